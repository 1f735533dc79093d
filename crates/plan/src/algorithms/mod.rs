//! The catalogue of algorithms. Each has a file, which opens with its idea and its cost.
//!
//! Costs are for `n` ranks and `m` bytes a rank.

mod everyone;
mod owners;
mod pull;
mod push;
pub(crate) mod routed;
mod tree;

use crate::builder::Builder;
use crate::call::{Call, Collective};
use crate::plan::Plan;

/// A way to carry out collectives. All give the same result, bit for bit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Algorithm {
    /// Each receiver copies its pieces from their senders.
    Pull,
    /// Each sender copies its pieces to their receivers.
    Push,
    /// Each rank that needs a result gets every input, and combines them itself.
    Everyone,
    /// Each rank owns a part, combines it, and hands the result out.
    Owners,
    /// Partial results go up a tree, and the result comes down.
    Tree,
    /// Like [`Algorithm::Tree`], with several trees that each take a part and use other ranks.
    Forest,
}

impl Algorithm {
    /// Every algorithm.
    pub const ALL: [Self; 6] =
        [Self::Pull, Self::Push, Self::Everyone, Self::Owners, Self::Tree, Self::Forest];

    /// Whether this algorithm can carry out `collective`.
    pub fn serves(self, collective: Collective) -> bool {
        use Collective::*;
        match self {
            Self::Pull => !collective.combines(),
            // A sender does not know where its piece lies in another's all-to-all output.
            Self::Push => !collective.combines() && collective != AllToAll,
            Self::Everyone => collective.combines() && collective != ReduceScatter,
            Self::Owners => collective.combines() || collective == Broadcast,
            Self::Tree => matches!(collective, Broadcast | Reduce | AllReduce),
            Self::Forest => matches!(collective, Reduce | AllReduce),
        }
    }

    /// Whether its streams may carry partial results.
    pub fn has_partial_results(self) -> bool {
        matches!(self, Self::Tree | Self::Forest)
    }

    /// The most hops that a byte takes from an input to an output, among `size` ranks.
    pub fn hops(self, collective: Collective, size: usize) -> usize {
        let Some(log) = size.saturating_sub(1).checked_ilog(tree::FAN) else { return 0 };
        let levels = log as usize + 1;
        match (self, collective) {
            (Self::Pull | Self::Push | Self::Everyone, _) => 1,
            (Self::Owners, Collective::ReduceScatter) => 1,
            (Self::Owners, _) => 2,
            (Self::Tree | Self::Forest, Collective::AllReduce) => 2 * levels,
            (Self::Tree, _) => levels,
            (Self::Forest, _) => levels + 1,
        }
    }

    /// The most streams that one of `size` ranks writes.
    fn outlet_limit(self, collective: Collective, size: usize) -> usize {
        match self {
            Self::Pull | Self::Push if collective.splits() => size,
            Self::Pull | Self::Push | Self::Everyone => 1,
            Self::Owners => owners::outlet_limit(collective, size),
            Self::Tree => 2,
            Self::Forest => 2 * tree::FAN,
        }
    }

    /// The steps of `rank`, in a group whose ranks run in these `processes`.
    ///
    /// # Panics
    ///
    /// If the algorithm does not [serve](Algorithm::serves) the call, or a rank is out of range.
    pub fn plan(self, processes: &[u32], rank: usize, call: Call) -> Plan {
        assert!(self.serves(call.collective), "{self:?} cannot do {:?}", call.collective);
        assert!(rank.max(call.root) < processes.len(), "a rank is out of range");
        let outlet_limit = self.outlet_limit(call.collective, processes.len());
        let mut builder = Builder::new(processes, rank, call, outlet_limit);
        match self {
            Self::Pull => pull::build(&mut builder),
            Self::Push => push::build(&mut builder),
            Self::Everyone => everyone::build(&mut builder),
            Self::Owners => owners::build(&mut builder),
            Self::Tree => tree::build(&mut builder, 1),
            Self::Forest => tree::build(&mut builder, tree::FAN),
        }
        builder.finish()
    }
}
