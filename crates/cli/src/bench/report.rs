//! The results, as a table or as JSON.

use std::fmt;

use rankwise_timing::{Case, Mode, Timing};
use serde::Serialize;

#[derive(Serialize)]
pub struct Report {
    pub ranks: usize,
    pub modes: Vec<Mode>,
    /// For each case, each of `modes` in turn.
    pub results: Vec<Measurement>,
}

#[derive(Serialize)]
pub struct Measurement {
    #[serde(flatten)]
    pub case: Case,
    pub mode: Mode,
    #[serde(flatten)]
    pub timing: Timing,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plural = if self.ranks == 1 { "" } else { "s" };
        writeln!(f, "{} rank{plural}, microseconds a call\n", self.ranks)?;
        let names = self.results.iter().map(|result| result.case.collective.name.len());
        let width = names.fold(16, usize::max);
        write!(f, "{:<width$}{:>10}", "collective", "piece")?;
        for mode in &self.modes {
            write!(f, "{:>12}", mode.name())?;
        }
        for row in self.results.chunks(self.modes.len()) {
            write!(f, "\n{:<width$}{:>10}", row[0].case.collective.name, row[0].case.size())?;
            for measurement in row {
                write!(f, "{:>12}", microseconds(measurement.timing.seconds))?;
            }
        }
        Ok(())
    }
}

/// At least three significant digits, padded so that the decimal points of a column line up.
fn microseconds(seconds: f64) -> String {
    match seconds * 1e6 {
        time @ 100.0.. => format!("{time:.0}    "),
        time @ 10.0.. => format!("{time:.1}  "),
        time @ 1.0.. => format!("{time:.2} "),
        time => format!("{time:.3}"),
    }
}
