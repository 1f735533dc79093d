//! What a plan is asked to do.

/// A collective that moves data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Collective {
    /// The root's array goes to all.
    Broadcast,
    /// The root's array is split, and each rank gets a piece.
    Scatter,
    /// The ranks' pieces are joined on the root.
    Gather,
    /// The ranks' pieces are joined on all.
    AllGather,
    /// Each rank splits its array, and joins the pieces that it is sent.
    AllToAll,
    /// The ranks' arrays are combined on the root.
    Reduce,
    /// The ranks' arrays are combined on all.
    AllReduce,
    /// The ranks' arrays are combined, and each rank gets a piece.
    ReduceScatter,
    /// Each rank gets the combination of its own array and those before it.
    Scan,
    /// Each rank but the first gets the combination of the arrays before its own.
    ExclusiveScan,
}

use Collective::*;

impl Collective {
    /// Every collective.
    pub const ALL: [Self; 10] = [
        Broadcast,
        Scatter,
        Gather,
        AllGather,
        AllToAll,
        Reduce,
        AllReduce,
        ReduceScatter,
        Scan,
        ExclusiveScan,
    ];

    /// Whether one rank has a part of its own.
    #[inline]
    pub fn has_root(self) -> bool {
        matches!(self, Broadcast | Scatter | Gather | Reduce)
    }

    /// Whether elements are combined.
    #[inline]
    pub fn combines(self) -> bool {
        matches!(self, Reduce | AllReduce | ReduceScatter | Scan | ExclusiveScan)
    }

    /// Whether an input is cut into a piece for each rank.
    #[inline]
    pub fn splits(self) -> bool {
        matches!(self, Scatter | AllToAll | ReduceScatter)
    }

    /// Whether an output is made of a piece from each rank.
    #[inline]
    pub fn joins(self) -> bool {
        matches!(self, Gather | AllGather | AllToAll)
    }

    /// Whether `rank` has an input.
    #[inline]
    pub fn takes_from(self, rank: usize, root: usize) -> bool {
        rank == root || !matches!(self, Broadcast | Scatter)
    }

    /// Whether `rank` has an output.
    #[inline]
    pub fn gives_to(self, rank: usize, root: usize) -> bool {
        match self {
            Gather | Reduce => rank == root,
            ExclusiveScan => rank > 0,
            _ => true,
        }
    }

    /// The ranks whose inputs are combined for `rank` are those below this.
    #[inline]
    pub fn combines_up_to(self, rank: usize, size: usize) -> usize {
        match self {
            Scan => rank + 1,
            ExclusiveScan => rank,
            _ => size,
        }
    }
}

/// Which buffers ranks in different processes of one host can borrow. In one process they can
/// borrow any, and between hosts none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Reach {
    /// Every input.
    pub inputs: bool,
    /// Every output.
    pub outputs: bool,
}

/// All that a plan depends on, apart from the group. Shapes and sizes are not among it, so one
/// plan serves a whole run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Call {
    /// What is to be done.
    pub collective: Collective,
    /// Zero for a collective that has none.
    pub root: usize,
    /// What can be borrowed.
    pub reach: Reach,
}

impl Call {
    /// A call with root 0, on buffers that only their own process can reach.
    pub fn new(collective: Collective) -> Self {
        Self { collective, root: 0, reach: Reach::default() }
    }
}
