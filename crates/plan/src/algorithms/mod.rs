//! The catalogue of algorithms. Each has a file, which opens with its idea and its cost.
//!
//! Costs are for `n` ranks on `H` hosts, and `m` bytes a rank.

mod everyone;
mod host_owners;
mod host_ring;
mod host_tree;
mod owners;
mod pull;
mod push;
pub(crate) mod routed;
mod shares;
mod tree;

use crate::call::{Call, Collective};
use crate::placement::{Hosts, Placement};
use crate::plan::Plan;
use crate::planner::Planner;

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
    /// Each host combines what it holds, and owns a share of the rest. A result enters a host once.
    HostOwners,
    /// Like [`Algorithm::Tree`], with trees that cross between hosts as seldom as they can.
    HostTree,
    /// Each piece goes once round the hosts.
    HostRing,
}

impl Algorithm {
    /// Every algorithm.
    pub const ALL: [Self; 9] = [
        Self::Pull,
        Self::Push,
        Self::Everyone,
        Self::Owners,
        Self::Tree,
        Self::Forest,
        Self::HostOwners,
        Self::HostTree,
        Self::HostRing,
    ];

    /// Whether this algorithm can carry out `collective` in a group on so many `hosts`.
    pub fn serves(self, collective: Collective, hosts: usize) -> bool {
        use Collective::*;
        match self {
            Self::Pull | Self::Push => !collective.combines(),
            Self::Everyone => collective.combines() && collective != ReduceScatter,
            Self::Owners => collective.combines() || collective == Broadcast,
            Self::Tree | Self::HostTree => matches!(collective, Broadcast | Reduce | AllReduce),
            // A copy of each tree's result for each reader would take too many streams.
            Self::Forest => hosts == 1 && matches!(collective, Reduce | AllReduce),
            Self::HostOwners => {
                matches!(collective, Broadcast | AllGather | Reduce | AllReduce | ReduceScatter)
            }
            Self::HostRing => collective == AllGather,
        }
    }

    /// Whether its streams may carry partial results.
    pub fn has_partial_results(self) -> bool {
        matches!(self, Self::Tree | Self::Forest | Self::HostOwners | Self::HostTree)
    }

    /// The most hops that a byte takes from an input to an output, among `size` ranks on so many
    /// `hosts`. Where that depends on the placement, it is for the worst.
    pub fn hops(self, collective: Collective, size: usize, hosts: usize) -> usize {
        let Some(log) = size.saturating_sub(1).checked_ilog(tree::FAN) else { return 0 };
        let levels = log as usize + 1;
        match (self, collective) {
            (Self::Pull | Self::Push | Self::Everyone, _) => 1,
            (Self::Owners, Collective::ReduceScatter) => 1,
            (Self::Owners, _) => 2,
            (Self::Tree | Self::Forest, Collective::AllReduce) => 2 * levels,
            (Self::Tree, _) => levels,
            (Self::Forest, _) => levels + 1,
            (Self::HostOwners, Collective::AllGather | Collective::ReduceScatter) => 2,
            (Self::HostOwners, Collective::Reduce) => 3,
            (Self::HostOwners, _) => 4,
            (Self::HostTree, _) => host_tree::hops(collective, size, hosts),
            (Self::HostRing, _) => hosts,
        }
    }

    /// The steps of `rank`.
    ///
    /// # Panics
    ///
    /// If the algorithm does not [serve](Algorithm::serves) the call, or a rank is out of range.
    pub fn plan(self, placement: Placement, rank: usize, call: Call) -> Plan {
        assert!(rank < placement.size(), "a rank is out of range");
        self.planner(&Hosts::new(placement), call).plan(rank, None)
    }

    pub(crate) fn planner<'a>(self, hosts: &'a Hosts, call: Call) -> Planner<'a> {
        assert!(call.root < hosts.placement.size(), "a rank is out of range");
        assert!(self.serves(call.collective, hosts.count()), "{self:?} cannot do {call:?} here");
        match self {
            Self::Pull => Planner::new(hosts, call, pull::build),
            Self::Push => Planner::new(hosts, call, push::build),
            Self::Everyone => Planner::new(hosts, call, everyone::build),
            Self::Owners => Planner::new(hosts, call, owners::build),
            Self::Tree => Planner::new(hosts, call, |b| tree::build(b, 1)),
            Self::Forest => Planner::new(hosts, call, |b| tree::build(b, tree::FAN)),
            Self::HostOwners => Planner::new(hosts, call, host_owners::prepare(hosts, call)),
            Self::HostTree => Planner::new(hosts, call, |b| host_tree::build(b, hosts)),
            Self::HostRing => Planner::new(hosts, call, host_ring::prepare(hosts, call)),
        }
    }
}
