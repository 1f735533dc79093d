//! Everything that can be timed: how each is called, and what it must give.
//!
//! To add one, add a row to a table here and the same row to the table of that name in `bench/mpi`.

mod call;
mod forms;
mod grid;
mod layout;
mod layouts;
mod numbers;

use anyhow::{Result, anyhow, ensure};
use rankwise::World;

pub use self::call::Call;
use self::layout::Layout;
use self::numbers::Numbers;
pub use self::numbers::rewrite;
use super::halo::{self, Faces};
use crate::size::Size;

/// The name of the set whose mean is the headline figure.
pub const GRID: &str = "grid";
const SIZES: &[Size] = &[Size(8), Size(1 << 10), Size(64 << 10), Size(1 << 20), Size(16 << 20)];

/// The length of a buffer.
#[derive(Clone, Copy, PartialEq)]
pub enum Pieces {
    None,
    One,
    OneARank,
    /// An array with a halo, each of whose layers is a piece.
    Block,
}

impl Pieces {
    pub fn count(self, ranks: usize) -> usize {
        match self {
            Self::None => 0,
            Self::One => 1,
            Self::OneARank => ranks,
            Self::Block => halo::LAYERS,
        }
    }
}

/// The ranks that supply an input, or receive a result.
#[derive(Clone, Copy)]
pub enum Who {
    All,
    Root,
    AllButFirst,
}

impl Who {
    pub fn includes(self, call: &Call) -> bool {
        match self {
            Self::All => true,
            Self::Root => call.rank == call.root,
            Self::AllButFirst => call.rank > 0,
        }
    }
}

/// How a case departs from the method.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Plain,
    /// Half of a call's time is reported.
    RoundTrip,
    /// Only the faces of its input are rewritten.
    Halo(Faces),
    /// Rank 0 is always the root.
    FixedRoot,
    /// The call makes its result, which is then [`Call::owned`].
    Allocating,
    /// The input is [`Call::owned`]. So is the result, or else [`Call::list`] if there is an output.
    Owning,
}

type Run = fn(&World, &mut Call, &mut [f64], &mut [f64]) -> rankwise::Result<()>;

/// A row of one of the tables.
pub struct Collective {
    /// As on the command line.
    pub name: &'static str,
    /// The rows that it is reported with.
    pub set: &'static str,
    /// Those at which it is timed, unless others are asked for.
    pub sizes: &'static [Size],
    pub(crate) kind: Kind,
    /// The input and the output. With no output, the result replaces the input.
    pub(crate) buffers: (Pieces, Pieces),
    pub(crate) layouts: (Layout, Layout),
    pub(crate) numbers: Numbers,
    pub(crate) senders: Who,
    pub(crate) receivers: Who,
    pub(crate) run: Run,
    /// The result's element at an index, which counts piece by piece.
    pub(crate) expected: fn(&Call, usize) -> f64,
}

impl Collective {
    /// The `f64`s that its input and its output take up, with `len` in a piece.
    pub(crate) fn room(&self, ranks: usize, len: usize) -> [usize; 2] {
        [(self.buffers.0, self.layouts.0), (self.buffers.1, self.layouts.1)]
            .map(|(pieces, layout)| layout.room(pieces.count(ranks), len))
    }
}

/// Those that are timed unless others are asked for.
pub fn usual() -> impl Iterator<Item = &'static Collective> {
    grid::TABLE.iter()
}

/// Those of every set.
pub fn all() -> impl Iterator<Item = &'static Collective> {
    usual().chain(layouts::TABLE).chain(forms::TABLE)
}

/// Finds a collective by its name here or in the Rust API: `all-reduce` or `all_reduce`.
pub fn find(name: &str) -> Result<&'static Collective> {
    let name = spelling(name)?;
    all().find(|collective| collective.name == name).ok_or_else(|| anyhow!("{name} is a set"))
}

/// The usual spelling of the name of a collective or of a set.
pub fn spelling(name: &str) -> Result<String> {
    let name = name.trim().replace('_', "-").to_ascii_lowercase();
    let mut sets: Vec<_> = all().map(|collective| collective.set).collect();
    sets.dedup();
    ensure!(
        sets.contains(&&*name) || all().any(|collective| collective.name == name),
        "the collectives are {}, and those that --list shows in the sets {}",
        usual().map(|collective| collective.name).collect::<Vec<_>>().join(", "),
        sets.join(", ")
    );
    Ok(name)
}
