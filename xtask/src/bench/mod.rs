//! `cargo xtask bench`: races Rankwise against the MPIs.

mod browser;
mod contender;
mod network;
mod peers;
mod plot;
mod python;
mod race;
mod results;
mod table;
mod torch;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use self::contender::Mode;
use self::peers::Peer;
pub use self::peers::confined;
use self::race::Race;
use self::results::Case;
use crate::command::{Run, build_rankwise, root};

/// Races Rankwise against Open MPI, MPICH and Intel MPI.
///
/// With no options, also rewrites grid.md and grid.svg in docs/bench.
#[derive(clap::Args)]
pub struct Args {
    /// Number of ranks [default: one a core, and at least 2]
    #[arg(short = 'n', long, value_name = "N")]
    ranks: Option<NonZeroUsize>,

    /// Race only these collectives, such as all-reduce,gather
    #[arg(long, value_name = "NAME,..")]
    only: Vec<String>,

    /// Sizes of one rank's piece [default: those of `rankwise bench`]
    #[arg(long, value_name = "SIZE,..")]
    sizes: Vec<String>,

    /// Rankwise's modes [default: all]
    #[arg(long = "mode", visible_alias = "modes", value_name = "MODE,..", value_delimiter = ',')]
    modes: Vec<Mode>,

    /// The MPIs [default: all]
    #[arg(long, value_name = "PEER,..", value_delimiter = ',')]
    peers: Vec<Peer>,

    /// How often each contender runs each case
    #[arg(long, value_name = "N", default_value = "11")]
    rounds: NonZeroUsize,

    /// Time for one contender to run one case once
    #[arg(long, default_value = "30ms", value_parser = humantime::parse_duration)]
    time: Duration,

    /// Race between hosts instead; with no other option, rewrites network.md [default: all]
    #[arg(long, value_name = "RACE,..", num_args = 0.., value_delimiter = ',')]
    #[arg(conflicts_with = "modes")]
    network: Option<Vec<network::Course>>,

    /// Race Web Workers in Chromium against `postMessage` instead
    #[arg(long, conflicts_with_all = ["modes", "peers", "network", "output"])]
    browser: bool,

    /// Race Gloo through torch.distributed instead; with no other option, rewrites torch.md
    #[arg(long, conflicts_with_all = ["modes", "peers", "only", "network", "browser"])]
    torch: bool,

    /// Race mpi4py from Python instead; with no other option, rewrites python.md
    #[arg(long, conflicts_with_all = ["modes", "peers", "only", "network", "browser", "torch"])]
    python: bool,

    /// Write grid.md and grid.svg, or network.md, in this directory
    #[arg(long, value_name = "DIRECTORY")]
    output: Option<PathBuf>,
}

impl Args {
    fn ranks(&self) -> usize {
        self.ranks.map_or(cores().max(2), NonZeroUsize::get)
    }

    /// Where to write. Only the run with the `standard` options replaces published figures unasked.
    fn directory(&self, standard: &[&str]) -> Option<PathBuf> {
        let is_standard = env::args().skip(2).eq(standard.iter().copied());
        self.output.clone().or_else(|| is_standard.then(|| root().join("docs/bench")))
    }
}

pub fn main(args: &Args) -> Result<()> {
    let ranks = args.ranks();
    let crowded = ranks > cores();
    if args.python {
        return python::main(args);
    }
    let rankwise = build_rankwise()?;
    if args.browser {
        return browser::main(args, &rankwise);
    }
    let scratch = tempfile::tempdir_in(rankwise.parent().context("a program has a directory")?)?;
    if args.torch {
        return torch::main(args, &rankwise);
    }
    if let Some(courses) = &args.network {
        return network::main(args, courses, &rankwise, scratch.path());
    }
    let cases = list_cases(&args.only, &args.sizes, &rankwise, ranks)?;

    let mut peers = Vec::new();
    for peer in chosen(&args.peers) {
        match peer.excuse(crowded) {
            Some(reason) => eprintln!("Leaving out {}: {reason}", peer.name()),
            None => peers.push((peer.name(), peer.launcher(ranks, crowded, scratch.path())?)),
        }
    }
    ensure!(!peers.is_empty(), "no peer is left to race");
    let modes = chosen(&args.modes).map(|mode| (mode.name(), mode.launcher(&rankwise, ranks)));

    let (rounds, time) = (args.rounds.get(), args.time);
    let results = Race { ranks, rounds, time, peers, modes: modes.collect() }.run(cases)?;
    println!("{ranks} ranks, f64: microseconds a call, and speed-up (×) over the fastest MPI\n");
    println!("{}\n\n{}", table::cases(&results), table::means(&results));

    let Some(directory) = args.directory(&[]) else { return Ok(()) };
    save(&directory, "grid.md", &table::page(&results, &command_line(), "grid.svg"))?;
    save(&directory, "grid.svg", &plot::svg(&results)?)
}

/// The cores that this process may use. Like the MPI launchers, counts no hardware threads.
fn cores() -> usize {
    num_cpus::get_physical().min(num_cpus::get())
}

/// The values that were `named`, each once, or all of them if none was.
fn chosen<T: ValueEnum + Copy + PartialEq + 'static>(named: &[T]) -> impl Iterator<Item = T> {
    T::value_variants().iter().copied().filter(|value| named.is_empty() || named.contains(value))
}

/// Leaves the filters to `rankwise bench`, so that the two commands read them alike.
fn list_cases(
    only: &[String],
    sizes: &[String],
    rankwise: &Path,
    ranks: usize,
) -> Result<Vec<Case>> {
    let list = Command::new(rankwise)
        .args(["bench", "--list", "--json", "-n", &ranks.to_string()])
        .args(only.iter().map(|names| format!("--only={names}")))
        .args(sizes.iter().map(|sizes| format!("--sizes={sizes}")))
        .read()?;
    Ok(serde_json::from_str(&list)?)
}

/// The command that started this run.
fn command_line() -> String {
    env::args().skip(1).fold("cargo xtask".into(), |line, word| format!("{line} {word}"))
}

fn save(directory: &Path, name: &str, text: &str) -> Result<()> {
    let path = directory.join(name);
    fs::create_dir_all(directory)
        .and_then(|()| fs::write(&path, text))
        .with_context(|| format!("cannot write {}", path.display()))?;
    eprintln!("Wrote {}", path.display());
    Ok(())
}
