//! The command line.

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use rankwise::plan::{Collective, Traversal};
use rankwise::raw::Operation;
use rankwise::{Mesh, Tiling};
use rankwise_timing::{Mode, Size};

use super::hosts::Dealing;
use super::speeds::Speeds;

/// Keeps a slip such as `0-99999999999` from filling the memory.
const MOST_FAILED: usize = 1 << 20;

/// Shows how a collective would be carried out: its algorithm, steps, order, cost and time.
#[derive(clap::Args)]
pub struct Args {
    /// Such as broadcast or all-reduce
    #[arg(value_name = "COLLECTIVE", value_parser = parse_collective)]
    pub(super) called: Called,

    /// Number of ranks
    #[arg(short = 'n', long, value_name = "N", value_parser = parse_ranks)]
    #[arg(allow_negative_numbers = true)]
    pub(super) ranks: Option<usize>,

    /// Number of hosts that the ranks run on
    #[arg(long, value_name = "H", default_value = "1", value_parser = parse_hosts)]
    #[arg(allow_negative_numbers = true)]
    pub(super) hosts: usize,

    /// How the ranks are dealt out to the hosts
    #[arg(long, default_value = "block", ignore_case = true)]
    pub(super) placement: Dealing,

    /// The ranks as a grid, such as 2x4 or host=2,gpu=4
    #[arg(long, value_name = "SHAPE", allow_hyphen_values = true)]
    pub(super) mesh: Option<Mesh>,

    /// Follow the tree of block, bisection or fanout:K [default with --mesh: block]
    #[arg(long)]
    pub(super) tiling: Option<Tiling>,

    /// The order in which a tree's edges are listed
    #[arg(long, default_value = "bfs", ignore_case = true)]
    pub(super) traversal: Listing,

    /// [default: the first live rank]
    #[arg(long, value_name = "RANK", value_parser = parse_rank, allow_negative_numbers = true)]
    pub(super) root: Option<usize>,

    /// Ranks that have died, such as 4,9 or 4-7
    #[arg(long, value_name = "RANK,..", value_parser = parse_failed, allow_hyphen_values = true)]
    pub(super) failed: Vec<Failed>,

    /// Size of one rank's input, such as 8 or 64KiB
    #[arg(long, value_name = "SIZE", default_value = "1MiB", value_parser = parse_bytes)]
    #[arg(allow_hyphen_values = true)]
    pub(super) bytes: u64,

    /// What the ranks are, and where their arrays live
    #[arg(long, default_value = "processes", ignore_case = true)]
    pub(super) mode: Mode,

    /// What to print
    #[arg(long, default_value = "text", ignore_case = true)]
    pub(super) format: Format,

    #[command(flatten)]
    pub(super) speeds: Speeds,
}

/// A call by its name, and how it moves data. A barrier is an all-reduce of nothing.
#[derive(Clone, Copy)]
pub struct Called {
    pub operation: Operation,
    pub collective: Collective,
}

impl Called {
    pub fn name(self) -> String {
        self.operation.to_string().replace('_', "-")
    }
}

#[derive(Clone)]
pub struct Failed(pub Vec<usize>);

#[derive(Clone, Copy, ValueEnum)]
pub enum Listing {
    /// Breadth-first
    #[value(alias = "breadth-first")]
    Bfs,
    /// Depth-first
    #[value(alias = "depth-first")]
    Dfs,
}

impl From<Listing> for Traversal {
    fn from(listing: Listing) -> Self {
        match listing {
            Listing::Bfs => Self::BreadthFirst,
            Listing::Dfs => Self::DepthFirst,
        }
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Text,
    Svg,
    Json,
}

fn parse_collective(text: &str) -> Result<Called> {
    let barrier = Called { operation: Operation::Barrier, collective: Collective::AllReduce };
    let named =
        Collective::ALL.map(|collective| Called { operation: collective.into(), collective });
    let all = || named.into_iter().chain([barrier]);
    let letters = |name: &str| name.to_lowercase().replace(['-', '_', ' '], "");
    let found = all().find(|called| letters(&called.name()) == letters(text));
    found
        .with_context(|| format!("expected {}", Vec::from_iter(all().map(Called::name)).join(", ")))
}

fn parse_rank(text: &str) -> Result<usize> {
    text.trim().parse().ok().with_context(|| format!("{text:?} is not a rank"))
}

fn parse_count(text: &str, noun: &str) -> Result<usize> {
    let count = text.trim().replace('_', "").parse().ok().filter(|&count| count > 0);
    count.with_context(|| format!("expected a number of {noun}, from 1 up"))
}

fn parse_ranks(text: &str) -> Result<usize> {
    parse_count(text, "ranks")
}

fn parse_hosts(text: &str) -> Result<usize> {
    parse_count(text, "hosts")
}

fn parse_failed(text: &str) -> Result<Failed> {
    let mut failed = Vec::new();
    for item in text.split([',', ' ']).filter(|item| !item.is_empty()) {
        let ends = item.split_once('-').filter(|(first, _)| !first.is_empty());
        let (first, last) = ends.unwrap_or((item, item));
        let (first, last) = (parse_rank(first)?, parse_rank(last)?);
        ensure!(first <= last, "{item} runs backwards");
        ensure!(last - first < MOST_FAILED - failed.len(), "at most {MOST_FAILED} can be listed");
        failed.extend(first..=last);
    }
    Ok(Failed(failed))
}

fn parse_bytes(text: &str) -> Result<u64> {
    if text.trim() == "0" { Ok(0) } else { text.parse().map(|Size(bytes)| bytes) }
}
