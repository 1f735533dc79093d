//! The command line, and the cases that it selects.

use std::time::Duration;

use anyhow::{Context, Result};
use rankwise_timing::{Case, Collective, Figure, Mode, Size};

use crate::run::parse_ranks;

/// Times the collectives on this machine.
///
/// Starts its own ranks, or uses the job's when it is started by `rankwise run`.
#[derive(clap::Args)]
pub struct Args {
    /// Number of ranks [default: one a core, and at least 2]
    #[arg(short = 'n', long, value_name = "N", value_parser = parse_ranks)]
    #[arg(allow_negative_numbers = true)]
    pub(super) ranks: Option<usize>,

    /// What the ranks are, and where their arrays live [default: all]
    #[arg(long = "mode", visible_alias = "modes", value_name = "MODE,..", value_delimiter = ',')]
    modes: Vec<Mode>,

    /// Time only these collectives, or sets of them, such as all-reduce,gather or layouts
    #[arg(long, value_name = "NAME,..", value_delimiter = ',', value_parser = rankwise_timing::spelling)]
    only: Vec<String>,

    /// Sizes of one rank's piece, or of a halo's face [default: those that --list shows]
    #[arg(long, value_name = "SIZE,..", value_delimiter = ',', value_parser = Size::parse_piece)]
    sizes: Vec<Size>,

    /// Time to spend on each case, such as 200ms or 1.5 (seconds)
    #[arg(long, default_value = "30ms", value_parser = parse_time)]
    pub(super) time: Duration,

    /// Leave out cases whose arrays need more than this on all the ranks together
    #[arg(long, value_name = "SIZE", default_value = "4GiB")]
    pub(super) max_memory: Size,

    /// Print JSON instead of a table
    #[arg(long)]
    pub(super) json: bool,

    /// List the cases without timing them
    #[arg(long)]
    pub(super) list: bool,

    /// Time the cases that arrive on standard input, in one mode
    #[arg(long, hide = true)]
    pub(super) serve: bool,

    /// Serve the times of whole calls, as `rankwise explain` predicts them
    #[arg(long, hide = true, requires = "serve")]
    whole_calls: bool,
}

impl Args {
    pub(super) fn figure(&self) -> Figure {
        if self.whole_calls { Figure::WholeCall } else { Figure::SlowestMean }
    }

    /// The modes asked for, each once, or else `default`.
    pub(super) fn modes_or(&self, default: &[Mode]) -> Vec<Mode> {
        if self.modes.is_empty() { default.to_vec() } else { sorted_once(&self.modes) }
    }

    /// The cases asked for, in the grid's order: those that fit in memory, and those that do not.
    pub(super) fn cases(&self, ranks: usize) -> (Vec<Case>, Vec<Case>) {
        let named = sorted_once(&self.sizes);
        let sizes = |row: &Collective| if named.is_empty() { row.sizes } else { &named };
        let wanted = |row: &&Collective| match &self.only[..] {
            [] => rankwise_timing::usual().any(|usual| usual.name == row.name),
            only => only.iter().any(|name| name == row.name || name == row.set),
        };
        rankwise_timing::all()
            .filter(wanted)
            .flat_map(|collective| Case::at_sizes(collective, sizes(collective)))
            .partition(|case| case.memory(ranks) <= self.max_memory.0)
    }
}

fn sorted_once<T: Clone + Ord>(items: &[T]) -> Vec<T> {
    let mut items = items.to_vec();
    items.sort();
    items.dedup();
    items
}

fn parse_time(text: &str) -> Result<Duration> {
    let time = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    time.context("expected a time such as 200ms, 2s or 1.5")
}
