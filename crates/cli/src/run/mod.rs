//! `rankwise run`: starts a job's ranks as processes on this host and sees the job to its end.
//!
//! `docs/run.md` is the manual. This file holds the options; the work is in `linux`.

#[cfg(target_os = "linux")]
mod linux;

use std::ffi::OsString;
use std::path::PathBuf;

use rankwise_transport::MAX_RANKS;

#[cfg(target_os = "linux")]
pub use self::linux::placement::Machine;

/// The options of `rankwise run`.
#[derive(clap::Args)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "the launcher alone reads these"))]
pub struct Args {
    /// How many ranks to start [default: one a core]
    #[arg(short = 'n', value_name = "N", value_parser = parse_ranks, allow_negative_numbers = true)]
    ranks: Option<usize>,

    /// Let the other ranks run on when one fails
    #[arg(long)]
    keep_going: bool,

    /// Do not put "[rank] " before each line of output
    #[arg(long)]
    no_tags: bool,

    /// Do not bind each rank to its share of the cores
    #[arg(long)]
    no_bind: bool,

    /// How the ranks reach each other
    #[arg(long, value_enum, ignore_case = true)]
    transport: Option<Transport>,

    /// At the end, show where the time went and which rank the others waited for
    #[arg(long)]
    report: bool,

    /// Write a timeline of the ranks' calls, which Perfetto opens
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,

    /// The program that each rank runs, and its arguments
    #[arg(required = true, trailing_var_arg = true, value_names = ["PROGRAM", "ARGS"], num_args = 1..)]
    command: Vec<OsString>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Transport {
    /// Shared memory
    Shm,
    /// TCP on loopback, as though each rank had a host of its own
    Tcp,
}

pub fn parse_ranks(text: &str) -> Result<usize, String> {
    text.parse()
        .ok()
        .filter(|ranks| (1..=MAX_RANKS).contains(ranks))
        .ok_or_else(|| format!("expected a whole number from 1 to {MAX_RANKS}"))
}

/// Runs the job and gives its exit status.
#[cfg(target_os = "linux")]
pub fn main(args: Args) -> anyhow::Result<u8> {
    linux::launch(&args)
}

/// Refuses: ranks in separate processes need Linux.
#[cfg(not(target_os = "linux"))]
pub fn main(_: Args) -> anyhow::Result<u8> {
    anyhow::bail!("`run` needs Linux; on this system, use `rankwise::threads` in the program")
}
