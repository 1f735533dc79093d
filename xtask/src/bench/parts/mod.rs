//! `cargo xtask bench`: races the Rust library against the MPIs on one host, part by part.

mod calls;
mod programs;
mod summary;

use std::path::Path;
use std::time::Instant;
use std::{env, fs};

use anyhow::{Result, ensure};
use clap::ValueEnum;

use self::summary::{Loss, Target};
use super::page::{self, Section};
use super::peers::Peer;
use super::results::Results;
use super::{Args, chosen, save};
use crate::command::root;

const PAGE: &str = "mpi.md";
const INTRODUCTION: &str = "# Rankwise against MPI on one host

Each section is written by the command that it names. [The method](../bench.md) says what each case
is and how its figure is taken. Other races have pages of their own: [between hosts](network.md),
[Python](python.md), [PyTorch](torch.md), [Fortran](fortran.md) and [the browser](../browser.md#speed).

Times are microseconds a call, the median of the rounds. A ratio (×) is the median of each round's
speed-up over that round's fastest MPI, so it need not equal the ratio of the times shown. A figure
for several cases is the geometric mean of their ratios.
";

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Part {
    /// The grid, messages and halos
    Grid,
    /// The grid's calls at other sizes, up to 1 GiB
    Sizes,
    /// Strided, reversed and transposed arrays, and inner axes
    Layouts,
    /// Allocating forms, other elements, scans, uneven pieces, values, non-blocking calls, groups
    Forms,
    /// The grid to 64 KiB on more ranks than cores
    Crowded,
    /// Beside a process that never sleeps
    Busy,
    /// Start-up, and the CG and k-means examples
    Programs,
}

impl Part {
    fn title(self) -> &'static str {
        match self {
            Self::Grid => "The grid",
            Self::Sizes => "Other sizes",
            Self::Layouts => "Layouts",
            Self::Forms => "Other calls",
            Self::Crowded => "More ranks than cores",
            Self::Busy => "Beside a busy process",
            Self::Programs => "Whole programs",
        }
    }
}

/// What a part has found.
struct Findings {
    races: Vec<Results>,
    /// What its section shows. The tables of every case are added to that.
    text: String,
    /// Each plot's file name and content.
    plots: Vec<(&'static str, String)>,
    targets: Vec<Target>,
}

struct Meeting<'a> {
    args: &'a Args,
    rankwise: &'a Path,
    scratch: &'a Path,
}

pub fn main(args: &Args, rankwise: &Path, scratch: &Path) -> Result<()> {
    let meeting = Meeting { args, rankwise, scratch };
    let is_adapted = ADAPTING.iter().any(|option| was_given(option));
    let parts = match &args.part {
        None if is_adapted => vec![Part::Grid],
        named => chosen(named.as_deref().unwrap_or_default()).collect(),
    };
    let directory =
        args.output.clone().or_else(|| (!is_adapted).then(|| root().join("docs/bench")));
    for part in parts {
        let start = Instant::now();
        let findings = match part {
            Part::Grid => meeting.grid(),
            Part::Sizes => meeting.sizes(),
            Part::Layouts => meeting.layouts(),
            Part::Forms => meeting.forms(),
            Part::Crowded => meeting.crowded(),
            Part::Busy => meeting.busy(),
            Part::Programs => meeting.programs(),
        }?;
        let section = findings.section(part);
        println!("## {}\n{}", section.title, section.text);
        eprintln!("{} took {} s", part.title(), start.elapsed().as_secs());
        if let Some(directory) = &directory {
            publish(directory, part, section, findings)?;
        }
    }
    Ok(())
}

/// The options that change what a part measures. A run with one replaces no published figure unasked.
const ADAPTING: [&str; 8] =
    ["-n", "--ranks", "--only", "--sizes", "--mode", "--peers", "--rounds", "--time"];

fn was_given(option: &str) -> bool {
    env::args().any(|word| word.starts_with(option))
}

impl Meeting<'_> {
    fn rounds(&self, usual: usize) -> usize {
        if was_given("--rounds") { self.args.rounds.get() } else { usual }
    }

    /// The peers that were chosen and can race.
    fn peers(&self, crowded: bool) -> Result<Vec<Peer>> {
        let mut peers = Vec::new();
        for peer in chosen(&self.args.peers) {
            match peer.excuse(crowded) {
                Some(reason) => eprintln!("Leaving out {}: {reason}", peer.name()),
                None => peers.push(peer),
            }
        }
        ensure!(!peers.is_empty(), "no peer is left to race");
        Ok(peers)
    }
}

impl Findings {
    fn section(&self, part: Part) -> Section {
        let mut body = self.text.clone();
        for results in &self.races {
            let summary = format!("<summary>Every case, on {} ranks</summary>", results.ranks);
            body += &format!(
                "\n\n<details>{summary}\n\n{}\n\n</details>",
                super::table::cases(results)
            );
        }
        let first = &self.races[0];
        let ranks: Vec<_> = self.races.iter().map(|results| results.ranks.to_string()).collect();
        let runs = format!("Ranks: {}; rounds: {}", ranks.join(", "), first.rounds);
        Section::new(part.title().into(), "", &page::versions(first), &runs, &body)
    }
}

/// Replaces the part's section, its plots and its rows of the summary.
fn publish(directory: &Path, part: Part, section: Section, findings: Findings) -> Result<()> {
    let old = fs::read_to_string(directory.join(PAGE)).unwrap_or_default();
    let losses = findings.races.iter().flat_map(Loss::all_in).collect();
    let titles: Vec<_> = Part::value_variants().iter().map(|part| part.title()).collect();
    let [targets, losses] = summary::revise(&old, &titles, part.title(), findings.targets, losses);
    let order = [&[summary::TARGETS], &titles[..], &[summary::LOSSES]].concat();
    findings.plots.iter().try_for_each(|(name, plot)| save(directory, name, plot))?;
    save(directory, PAGE, &page::revise(INTRODUCTION, &order, &old, &[targets, section, losses]))
}
