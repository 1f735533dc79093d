//! `cargo xtask bench`: races Rankwise against the MPIs.

mod browser;
mod contender;
mod fortran;
// Not a dependency, or every task would wait for the library to compile.
#[path = "../../../crates/timing/src/mode.rs"]
mod mode;
mod network;
mod page;
mod parts;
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

use anyhow::{Context, Result};
use clap::ValueEnum;

use self::mode::Mode;
use self::peers::Peer;
pub use self::peers::confined;
use self::results::Case;
use crate::command::{Run, build_rankwise, root};

/// Races Rankwise against Open MPI, MPICH and Intel MPI.
///
/// With no option but --part, also rewrites mpi.md and its plots in docs/bench.
#[derive(clap::Args)]
pub struct Args {
    /// The parts to run [default: all; the grid, if an option says what to race or how]
    #[arg(long, visible_alias = "parts", value_name = "PART,..", num_args = 0..)]
    #[arg(value_delimiter = ',', conflicts_with_all = ["network", "browser", "torch", "python"])]
    part: Option<Vec<parts::Part>>,

    /// Number of ranks [default: one a core, and at least 2]
    #[arg(short = 'n', long, value_name = "N")]
    ranks: Option<NonZeroUsize>,

    /// Race only these collectives, or sets of them, such as all-reduce,gather or values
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

    /// How often each contender runs each case; a part has a default of its own
    #[arg(long, value_name = "N", default_value = "11")]
    rounds: NonZeroUsize,

    /// Time for one contender to run one case once; a part has a default of its own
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

    /// Race the coarray runtimes instead; with no other option, rewrites fortran.md
    #[arg(long, conflicts_with_all = ["modes", "peers", "network", "browser", "torch", "python"])]
    fortran: bool,

    /// Race mpi4py from Python instead; with no other option, rewrites python.md
    #[arg(long, conflicts_with_all = ["modes", "peers", "only", "network", "browser", "torch"])]
    python: bool,

    /// Write the page and its plots in this directory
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
    if args.python {
        return python::main(args);
    }
    let rankwise = build_rankwise()?;
    if args.browser {
        return browser::main(args, &rankwise);
    }
    let scratch = tempfile::tempdir_in(rankwise.parent().context("a program has a directory")?)?;
    if args.fortran {
        return fortran::main(args, &rankwise, scratch.path());
    }
    if args.torch {
        return torch::main(args, &rankwise);
    }
    if let Some(courses) = &args.network {
        return network::main(args, courses, &rankwise, scratch.path());
    }
    parts::main(args, &rankwise, scratch.path())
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
