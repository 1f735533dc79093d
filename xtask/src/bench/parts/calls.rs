//! The parts that time single calls.

use std::process::{Child, Command};
use std::time::Duration;

use anyhow::Result;

use super::super::mode::Mode::{self, Alloc, Processes, Threads};
use super::super::peers::Peer;
use super::super::race::{Entry, Race};
use super::super::results::{Entrant, Results, Row, mean_ratio};
use super::super::{chosen, cores, list_cases, plot, table};
use super::summary::Target;
use super::{Findings, Meeting, was_given};

/// The grid without its barrier, which has no size.
const SIZED: &str =
    "all-reduce,broadcast,reduce,gather,scatter,all-gather,all-to-all,reduce-scatter";
const FORMS: &str = "allocating,elements,scans,uneven,values,non-blocking,groups,fixed-root";
/// Ranks for each two cores.
const CROWDS: [usize; 4] = [3, 4, 8, 16];

/// What a race is where the options do not say. An empty list is left to `rankwise bench`.
#[derive(Clone, Copy)]
struct Usual {
    only: &'static str,
    sizes: &'static str,
    modes: &'static [Mode],
    rounds: usize,
    milliseconds: u64,
}

const WIDE: Usual =
    Usual { only: "", sizes: "", modes: &[Processes, Threads], rounds: 3, milliseconds: 6 };

impl Meeting<'_> {
    pub fn grid(&self) -> Result<Findings> {
        let usual =
            Usual { modes: &[Processes, Threads, Alloc], rounds: 9, milliseconds: 20, ..WIDE };
        let results = self.race(self.args.ranks(), usual)?;
        let (grid, mut targets) = (results.grid(), Vec::new());
        for (mode, entrant) in results.modes.iter().enumerate() {
            let aims = if entrant.name == Processes.name() { [1.7, 2.0] } else { [2.4, 3.0] };
            targets.extend(mean_target(format!("all cases, {}", entrant.name), grid, mode, aims));
        }
        let cells =
            grid.iter().flat_map(|row| (0..results.modes.len()).map(move |mode| (row, mode)));
        if let Some((row, mode)) = cells.min_by(|a, b| a.0.ratio(a.1).total_cmp(&b.0.ratio(b.1))) {
            let name = format!("the worst: {}, {}", row.case, results.modes[mode].name);
            targets.push(Target { name, measured: row.ratio(mode), aims: [0.9, 1.0] });
        }
        let plot =
            ("grid.svg", "Speed-up for each collective and size", plot::speed_ups(&results)?);
        Ok(findings(results, Some(plot), targets))
    }

    pub fn sizes(&self) -> Result<Findings> {
        let ranks = self.args.ranks();
        let sizes = "32,128,512,2k,4k,8k,16k,32k,96k,256k,512k,2m,4m,8m";
        let mut results = self.race(ranks, Usual { only: SIZED, sizes, ..WIDE })?;
        if self.args.only.is_empty() && self.args.sizes.is_empty() {
            // These take seconds each, and vary little.
            for (only, sizes) in [(SIZED, "64m"), ("all-reduce,broadcast", "1g")] {
                for row in self.race(ranks, Usual { only, sizes, rounds: 1, ..WIDE })?.rows {
                    let is_like = |other: &Row| other.case.collective == row.case.collective;
                    let place = results.rows.iter().rposition(is_like).map_or(0, |last| last + 1);
                    results.rows.insert(place, row);
                }
            }
        }
        let targets = first_mode_target("all cases", &results, &results.rows, [1.6, 2.0]);
        let plot = ("sizes.svg", "Time for each byte, by size", plot::costs(&results)?);
        Ok(findings(results, Some(plot), Vec::from_iter(targets)))
    }

    pub fn layouts(&self) -> Result<Findings> {
        let results = self.race(self.args.ranks(), Usual { only: "layouts", ..WIDE })?;
        let target = |(mode, entrant): (usize, &Entrant)| {
            mean_target(format!("all cases, {}", entrant.name), &results.rows, mode, [2.0, 3.0])
        };
        let targets = results.modes.iter().enumerate().filter_map(target).collect();
        let plot = ("layouts.svg", "Speed-up for each layout and size", plot::speed_ups(&results)?);
        Ok(findings(results, Some(plot), targets))
    }

    pub fn forms(&self) -> Result<Findings> {
        let results = self.race(self.args.ranks(), Usual { only: FORMS, rounds: 5, ..WIDE })?;
        Ok(findings(results, None, Vec::new()))
    }

    pub fn crowded(&self) -> Result<Findings> {
        let usual = Usual { only: "grid", sizes: "8,1k,64k", rounds: 5, milliseconds: 10, ..WIDE };
        let crowds = CROWDS.map(|ranks| (ranks * cores()).div_ceil(2)).to_vec();
        let crowds = self.args.ranks.map_or(crowds, |ranks| vec![ranks.get()]);
        let races =
            crowds.iter().map(|&ranks| self.race(ranks, usual)).collect::<Result<Vec<_>>>()?;

        let small = |results: &Results| -> Vec<Row> {
            let is_small =
                |row: &&Row| row.case.collective == "all-reduce" && row.case.bytes <= 1024;
            results.rows.iter().filter(is_small).cloned().collect()
        };
        let modes = &races[0].modes;
        let columns = ["all cases", "all-reduce to 1 KiB"]
            .map(|cases| modes.iter().map(move |mode| format!("{cases}, {}", mode.name)));
        let header = ["ranks".to_owned()].into_iter().chain(columns.into_iter().flatten());
        let line = |results: &Results| {
            let means = [results.rows.clone(), small(results)].into_iter().flat_map(|rows| {
                (0..modes.len()).map(move |mode| format!("{:.2}×", mean_ratio(&rows, mode)))
            });
            [results.ranks.to_string()].into_iter().chain(means).collect()
        };
        let text = table::render(header.collect(), races.iter().map(line));

        let all: Vec<_> = races.iter().flat_map(|results| results.rows.clone()).collect();
        let small: Vec<_> = races.iter().flat_map(small).collect();
        let targets = first_mode_target("all cases", &races[0], &all, [1.2, 2.0])
            .into_iter()
            .chain(first_mode_target("all-reduce to 1 KiB", &races[0], &small, [2.0, 2.0]));
        Ok(Findings { targets: targets.collect(), races, text, plots: Vec::new() })
    }

    /// Whether a rank does better to spin or to yield is in doubt here, so an MPI tries both.
    pub fn busy(&self) -> Result<Findings> {
        let (ranks, only) = (self.args.ranks(), "barrier,all-reduce,broadcast,all-to-all");
        let mut peers = self.entries(ranks)?;
        for peer in self.peers(true).unwrap_or_default().into_iter().filter(|_| ranks <= cores()) {
            let name =
                if peer == Peer::OpenMpi { "Open MPI yielding" } else { "Intel MPI yielding" };
            peers.push((name, peer.launcher(ranks, true, self.scratch)?));
        }
        let _busy =
            Busy(Command::new("sh").args(["-c", "while kill -0 $PPID; do :; done"]).spawn()?);
        // Many of the scheduler's time slices.
        let usual = Usual { only, sizes: "8,1k,64k,1m", rounds: 5, milliseconds: 40, ..WIDE };
        Ok(findings(self.race_against(peers, ranks, usual)?, None, Vec::new()))
    }

    fn entries(&self, ranks: usize) -> Result<Vec<Entry>> {
        let crowded = ranks > cores();
        let entry = |peer: Peer| Ok((peer.name(), peer.launcher(ranks, crowded, self.scratch)?));
        self.peers(crowded)?.into_iter().map(entry).collect()
    }

    fn race(&self, ranks: usize, usual: Usual) -> Result<Results> {
        self.race_against(self.entries(ranks)?, ranks, usual)
    }

    fn race_against(&self, peers: Vec<Entry>, ranks: usize, usual: Usual) -> Result<Results> {
        let args = self.args;
        let or = |named: &[String], usual: &str| match named {
            [] if !usual.is_empty() => vec![usual.to_owned()],
            _ => named.to_vec(),
        };
        let (only, sizes) = (or(&args.only, usual.only), or(&args.sizes, usual.sizes));
        let cases = list_cases(&only, &sizes, self.rankwise, ranks)?;
        let modes = chosen(if args.modes.is_empty() { usual.modes } else { &args.modes });
        let modes = modes.map(|mode| (mode.name(), mode.launcher(self.rankwise, ranks))).collect();
        let usual_time = Duration::from_millis(usual.milliseconds);
        let time = if was_given("--time") { args.time } else { usual_time };
        Race { ranks, rounds: self.rounds(usual.rounds), time, peers, modes }.run(cases)
    }
}

/// A process that spins until this is dropped.
struct Busy(Child);

impl Drop for Busy {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// The table of means, and a plot with its file name and description.
fn findings(
    results: Results,
    plot: Option<(&'static str, &str, String)>,
    targets: Vec<Target>,
) -> Findings {
    let (mut text, mut plots) = (table::means(&results), Vec::new());
    if let Some((name, description, plot)) = plot {
        text += &format!("\n\n![{description}]({name})");
        plots.push((name, plot));
    }
    Findings { races: vec![results], text, plots, targets }
}

fn mean_target(name: String, rows: &[Row], mode: usize, aims: [f64; 2]) -> Option<Target> {
    (!rows.is_empty()).then(|| Target { name, measured: mean_ratio(rows, mode), aims })
}

fn first_mode_target(cases: &str, race: &Results, rows: &[Row], aims: [f64; 2]) -> Option<Target> {
    mean_target(format!("{cases}, {}", race.modes[0].name), rows, 0, aims)
}
