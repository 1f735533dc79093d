//! The times of a race, and the figures drawn from them.

use std::fmt;

use serde::Deserialize;

/// A collective at one size, as `rankwise bench --list` gives it.
#[derive(Clone, Deserialize)]
pub struct Case {
    pub collective: String,
    /// Bytes in a piece; 0 for a collective that moves no data.
    pub bytes: u64,
    /// The same for people to read.
    pub size: String,
    /// Whether it counts in the mean of the whole grid.
    pub grid: bool,
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(format!("{} {}", self.collective, self.size).trim_end())
    }
}

/// The seconds that a call took for each contender, in one round of one case.
#[derive(Clone)]
pub struct Heat {
    pub peers: Vec<f64>,
    pub modes: Vec<f64>,
}

#[derive(Clone)]
pub struct Row {
    pub case: Case,
    /// One for each round.
    pub heats: Vec<Heat>,
}

impl Row {
    /// Each contender's median time: the peers, then Rankwise's modes.
    pub fn times(&self) -> Vec<f64> {
        let Heat { peers, modes } = &self.heats[0];
        let peers = (0..peers.len()).map(|i| median(self.heats.iter().map(|heat| heat.peers[i])));
        let modes = (0..modes.len()).map(|i| median(self.heats.iter().map(|heat| heat.modes[i])));
        peers.chain(modes).collect()
    }

    /// How many times faster than the fastest peer a mode was, in each round. The machine's speed
    /// drifts between rounds, so times are compared only within one.
    fn ratios(&self, mode: usize) -> impl Iterator<Item = f64> {
        let fastest = |heat: &Heat| heat.peers.iter().copied().fold(f64::INFINITY, f64::min);
        self.heats.iter().map(move |heat| fastest(heat) / heat.modes[mode])
    }

    pub fn ratio(&self, mode: usize) -> f64 {
        median(self.ratios(mode))
    }

    /// The range of the middle half of the rounds' ratios.
    pub fn quartiles(&self, mode: usize) -> [f64; 2] {
        [0.25, 0.75].map(|share| quantile(self.ratios(mode), share))
    }
}

/// A contender's name and its library's version.
pub struct Entrant {
    pub name: &'static str,
    pub version: String,
}

pub struct Results {
    pub ranks: usize,
    pub rounds: usize,
    pub peers: Vec<Entrant>,
    pub modes: Vec<Entrant>,
    pub rows: Vec<Row>,
}

impl Results {
    /// The rows of each collective.
    pub fn collectives(&self) -> impl Iterator<Item = &[Row]> {
        self.rows.chunk_by(|a, b| a.case.collective == b.case.collective)
    }

    /// The rows that count in the overall figure. They are listed first.
    pub fn grid(&self) -> &[Row] {
        &self.rows[..self.rows.partition_point(|row| row.case.grid)]
    }

    pub fn peer_versions(&self) -> String {
        let peers = self.peers.iter().map(|peer| format!("{} {}", peer.name, peer.version));
        peers.collect::<Vec<_>>().join(", ")
    }
}

/// The geometric mean of a mode's ratios over `rows`.
pub fn mean_ratio(rows: &[Row], mode: usize) -> f64 {
    (rows.iter().map(|row| row.ratio(mode).ln()).sum::<f64>() / rows.len() as f64).exp()
}

pub fn median(values: impl Iterator<Item = f64>) -> f64 {
    quantile(values, 0.5)
}

/// Interpolates between the two nearest values.
pub fn quantile(values: impl Iterator<Item = f64>, share: f64) -> f64 {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    let place = share * (values.len() - 1) as f64;
    let (below, above) = (values[place.floor() as usize], values[place.ceil() as usize]);
    below + (above - below) * place.fract()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(heats: &[([f64; 2], f64)]) -> Row {
        let case = Case { collective: "barrier".into(), bytes: 0, size: String::new(), grid: true };
        let heat = |&(peers, own): &([f64; 2], f64)| Heat { peers: peers.into(), modes: vec![own] };
        Row { case, heats: heats.iter().map(heat).collect() }
    }

    #[test]
    fn a_ratio_compares_times_of_one_round_with_its_fastest_peer() {
        let row = row(&[([2.0, 9.0], 1.0), ([50.0, 30.0], 10.0), ([8.0, 8.0], 1.0)]);
        assert_eq!(row.times(), [8.0, 9.0, 1.0]);
        assert_eq!(row.ratio(0), 3.0);
        assert_eq!(row.quartiles(0), [2.5, 5.5]);
    }

    #[test]
    fn an_even_number_of_rounds_has_its_median_between_two() {
        assert_eq!(row(&[([2.0, 9.0], 1.0), ([3.0, 9.0], 1.0)]).ratio(0), 2.5);
    }

    #[test]
    fn a_win_and_a_loss_by_the_same_factor_cancel() {
        let rows = [row(&[([4.0, 4.0], 1.0)]), row(&[([1.0, 1.0], 4.0)])];
        assert!((mean_ratio(&rows, 0) - 1.0).abs() < 1e-12);
    }
}
