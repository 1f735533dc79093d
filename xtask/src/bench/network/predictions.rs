//! Times collectives on shaped links, beside the times that `rankwise explain` predicts.

use std::hash::{BuildHasher, RandomState};
use std::iter::once;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::page;
use super::{SERVE, bare};
use crate::bench::contender::Contender;
use crate::bench::page::Section;
use crate::bench::results::{Case, median, quantile};
use crate::bench::{Args, list_cases, table};
use crate::command::Run;
use crate::hosts::{Hosts, address};

/// Links of one kind, and the jobs to run on them.
struct Links {
    megabits: f64,
    delay: Duration,
    /// The bytes that an idle link lets through at once.
    burst: usize,
    sizes: &'static str,
    layouts: &'static [Layout],
}

#[derive(Clone, Copy)]
struct Layout {
    hosts: usize,
    ranks: usize,
    round_robin: bool,
}

const fn blocks(hosts: usize, ranks: usize) -> Layout {
    Layout { hosts, ranks, round_robin: false }
}

const fn dealt(hosts: usize, ranks: usize) -> Layout {
    Layout { hosts, ranks, round_robin: true }
}

/// Ten hosts are the fewest whose posts take two hops.
const LINKS: [Links; 4] = [
    // The links' rate is the limit.
    Links {
        megabits: 100.0,
        delay: Duration::ZERO,
        burst: TWO_PACKETS,
        sizes: "16KiB,256KiB",
        layouts: &[blocks(2, 2), blocks(3, 7), dealt(4, 8), blocks(10, 10)],
    },
    // Hops count too.
    Links {
        megabits: 20.0,
        delay: Duration::from_millis(4),
        burst: TWO_PACKETS,
        sizes: "8,24KiB",
        layouts: &[blocks(4, 8), blocks(10, 10)],
    },
    // More is under way than a stream's window holds.
    Links {
        megabits: 100.0,
        delay: Duration::from_millis(25),
        burst: TWO_PACKETS,
        sizes: "2MiB",
        layouts: &[blocks(2, 2)],
    },
    // With less of a burst the kernel cuts up its large packets, and the cores become the limit.
    Links {
        megabits: 1000.0,
        delay: Duration::ZERO,
        burst: 72 << 10,
        sizes: "8,512KiB,4MiB",
        layouts: &[blocks(2, 2), blocks(3, 6)],
    },
];

const TWO_PACKETS: usize = 3200;
/// What a full packet leaves after the headers of Ethernet, IP, and TCP with timestamps.
const PAYLOAD: f64 = 1448.0 / 1514.0;
/// A link's queue. The model has no losses, and this has none either.
const QUEUE: &str = "32mb";
/// Each host has its own ports.
const PORT: u16 = 7000;

impl Layout {
    fn host_of(self, rank: usize) -> usize {
        let (each, spare) = (self.ranks / self.hosts, self.ranks % self.hosts);
        let end = |host: &usize| (host + 1) * each + spare.min(host + 1);
        let block = (0..self.hosts).take_while(|host| end(host) <= rank).count();
        if self.round_robin { rank % self.hosts } else { block }
    }

    fn placement(self) -> &'static str {
        if self.round_robin { "round-robin" } else { "block" }
    }

    /// Starts a process for each rank. Rank 0 has the standard streams, and the others end with it.
    fn launcher(self, hosts: &Hosts, rankwise: &Path) -> Command {
        let start = |rank| {
            format!("{} env RANKWISE_RANK={rank} \"$@\"", hosts.entrance(self.host_of(rank)))
        };
        let others: String = (1..self.ranks).map(|rank| start(rank) + " &\n").collect();
        let mut command = Command::new("sh");
        command.args(["-c", &format!("{others}exec {}", start(0)), "sh"]);
        command.arg(rankwise).args(SERVE).arg("--whole-calls").envs([
            ("RANKWISE_SIZE", self.ranks.to_string()),
            ("RANKWISE_RENDEZVOUS", format!("{}:{PORT}", address(0))),
            ("RANKWISE_SECRET", format!("{:032x}", RandomState::new().hash_one(()))),
        ]);
        command
    }
}

/// Seconds, for one case.
struct Outcome {
    case: Case,
    measured: f64,
    predicted: f64,
}

impl Outcome {
    fn error(&self) -> f64 {
        self.predicted / self.measured - 1.0
    }
}

/// One layout on one kind of link.
struct Trial {
    layout: Layout,
    /// In seconds, as bare sockets find it.
    latency: f64,
    /// In bytes a second.
    goodput: f64,
    version: String,
    outcomes: Vec<Outcome>,
}

impl Trial {
    fn run(args: &Args, rankwise: &Path, links: &Links, layout: Layout) -> Result<Self> {
        let (hosts, rate) =
            (Hosts::delayed(layout.hosts, links.delay)?, links.megabits * 1e6 / 8.0);
        hosts.shape(8.0 * rate, &format!("burst {} limit {QUEUE}", links.burst))?;
        let latency = bare::latency(&hosts)?;
        let goodput = rate * PAYLOAD;

        let usual = [links.sizes.to_owned()];
        let sizes = if args.sizes.is_empty() { &usual[..] } else { &args.sizes };
        let cases = list_cases(&args.only, sizes, rankwise, layout.ranks)?;
        let mut job = Contender::start("Rankwise", &mut layout.launcher(&hosts, rankwise))?;
        let version = job.await_ready(layout.ranks)?;
        let mut trial = Self { layout, latency, goodput, version, outcomes: Vec::new() };
        for case in cases.into_iter().filter(|case| case.grid && case.bytes > 0) {
            let measured =
                job.measure(&case, args.time).with_context(|| format!("timing {case}"))?;
            let predicted = trial.predict(rankwise, &case)?;
            trial.outcomes.push(Outcome { case, measured, predicted });
        }
        ensure!(!trial.outcomes.is_empty(), "no collective that moves data is left to time");
        Ok(trial)
    }

    fn predict(&self, rankwise: &Path, case: &Case) -> Result<f64> {
        let Self { layout, latency, goodput, .. } = self;
        let splits = ["scatter", "all-to-all", "reduce-scatter"].contains(&&*case.collective);
        let bytes = case.bytes * if splits { layout.ranks as u64 } else { 1 };
        let options = format!(
            "-n {} --hosts {} --placement {} --bytes {bytes} --latency {latency}s \
             --bandwidth {goodput}B/s --format json",
            layout.ranks,
            layout.hosts,
            layout.placement()
        );
        let mut explain = Command::new(rankwise);
        let answer = explain.args(["explain", &case.collective]).args(options.split(' ')).read()?;
        let seconds = serde_json::from_str::<Value>(&answer)?["prediction"]["seconds"].as_f64();
        seconds.with_context(|| format!("no prediction for {case}"))
    }

    /// A line for each size, with a cell for each collective.
    fn lines(&self) -> impl Iterator<Item = Vec<String>> {
        let collectives = || self.outcomes.chunk_by(|a, b| a.case.collective == b.case.collective);
        let Layout { hosts, ranks, .. } = self.layout;
        let sizes = collectives().next().unwrap_or_default().iter().enumerate();
        sizes.map(move |(index, first)| {
            let cell = |outcome: &Outcome| {
                format!(
                    "{} {:+.0}%",
                    table::microseconds(outcome.measured),
                    100.0 * outcome.error()
                )
            };
            let job = format!("{ranks} on {hosts}, {}", self.layout.placement());
            let cells = collectives().map(|sizes| cell(&sizes[index]));
            [job, first.case.size.clone()].into_iter().chain(cells).collect()
        })
    }
}

impl Links {
    fn name(&self) -> String {
        let delay = if self.delay.is_zero() {
            "no".into()
        } else {
            format!("{} ms", self.delay.as_millis())
        };
        format!("{} Mbit/s, {delay} delay", self.megabits)
    }

    fn summary(&self, trials: &[Trial]) -> Vec<String> {
        let errors = || trials.iter().flat_map(|trial| &trial.outcomes).map(Outcome::error);
        let size = |share| format!("{:.0}%", 100.0 * quantile(errors().map(f64::abs), share));
        let [least, most] = [0.0, 1.0].map(|share| 100.0 * quantile(errors(), share));
        vec![
            self.name(),
            table::microseconds(median(trials.iter().map(|trial| trial.latency))),
            errors().count().to_string(),
            size(0.5),
            size(0.9),
            format!("{least:+.0}% to {most:+.0}%"),
        ]
    }

    fn details(&self, trials: &[Trial]) -> String {
        let mut names =
            Vec::from_iter(trials[0].outcomes.iter().map(|o| o.case.collective.clone()));
        names.dedup();
        let header = ["ranks on hosts".into(), "piece".into()].into_iter().chain(names).collect();
        format!(
            "{}:\n\n{}",
            self.name(),
            table::render(header, trials.iter().flat_map(Trial::lines))
        )
    }
}

pub fn check(args: &Args, rankwise: &Path) -> Result<Section> {
    let (mut summaries, mut details, mut version) = (Vec::new(), Vec::new(), String::new());
    for links in &LINKS {
        let trials = links.layouts.iter().map(|&layout| Trial::run(args, rankwise, links, layout));
        let trials = trials.collect::<Result<Vec<_>>>()?;
        summaries.push(links.summary(&trials));
        details.push(links.details(&trials));
        version = format!("Rankwise {}", trials[0].version);
    }
    let header = "links|latency, µs|cases|median error|9 in 10 within|range";
    let summary =
        table::render(header.split('|').map(str::to_owned).collect(), summaries.into_iter());
    let key = "Each cell is the measured time, and the prediction's error as a share of that.";
    let tables = Vec::from_iter(once(summary).chain([key.into()]).chain(details)).join("\n\n");
    let title = "Predicted times on shaped links".into();
    Ok(page::described(title, &version, "Calls: the median of three or more", &tables)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_are_placed_as_explain_places_them() {
        let hosts = |layout: Layout| Vec::from_iter((0..7).map(|rank| layout.host_of(rank)));
        assert_eq!(hosts(blocks(3, 7)), [0, 0, 0, 1, 1, 2, 2]);
        assert_eq!(hosts(dealt(3, 7)), [0, 1, 2, 0, 1, 2, 0]);
    }
}
