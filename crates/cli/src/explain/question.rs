//! The call to be explained, checked and with its defaults filled in.

use std::ops::Range;

use anyhow::{Result, bail, ensure};
use rankwise::plan::simulation::Machine;
use rankwise::plan::{Call, Collective, MeshError, RADIX, Reach, SpanningTree, Traversal};
use rankwise::raw::Operation;
use rankwise::{Mesh, Route, Tiling};
use rankwise_timing::Mode;

use super::args::{Args, Called};
use super::hosts::Hosts;
use crate::words::count;
use crate::words::name_runs;

/// The live ranks form a group, in which they are numbered from 0. Plans use those numbers; a
/// *member* is a rank by its original number, which is all that the user sees.
pub struct Question {
    pub called: Called,
    pub mesh: Mesh,
    /// Ascending.
    pub failed: Vec<usize>,
    pub hosts: Hosts,
    /// The hosts that have a live rank.
    pub live_hosts: usize,
    /// Only if the call follows it.
    pub tiling: Option<Tiling>,
    /// Whether a mesh or tiling was given for a call that follows none.
    pub ignores_route: bool,
    pub traversal: Traversal,
    /// The member that the user named as the root.
    pub origin: Option<usize>,
    pub bytes: u64,
    pub mode: Mode,
    /// If a prediction is wanted.
    pub machine: Option<Machine>,
}

impl Question {
    pub fn new(args: &Args) -> Result<Self> {
        let mesh = match (&args.mesh, args.ranks) {
            (Some(mesh), _) => mesh.clone(),
            (None, Some(ranks)) => Mesh::new([ranks])?,
            (None, None) => bail!("say how many ranks, as in -n 8 or --mesh 2x4"),
        };
        let (size, ranks) = (mesh.size(), args.ranks.unwrap_or(mesh.size()));
        ensure!(ranks == size, "-n asks for {ranks} ranks, but the mesh {mesh} has {size}");

        let mut failed = Vec::from_iter(args.failed.iter().flat_map(|list| &list.0).copied());
        failed.sort_unstable();
        failed.dedup();
        for (what, rank) in [("root", args.root), ("failed rank", failed.last().copied())] {
            let rank = rank.unwrap_or(0);
            ensure!(rank < size, "{what} {rank} is out of range: the ranks are 0 to {}", size - 1);
        }
        ensure!(failed.len() < size, MeshError::AllFailed { size });
        ensure!(
            args.hosts <= size,
            "{} hosts are too many for {}",
            args.hosts,
            count(size, "rank")
        );
        let hosts = Hosts { count: args.hosts, members: size, dealing: args.placement };

        let Called { operation, collective } = args.called;
        let barrier = operation == Operation::Barrier;
        let route = args.tiling.or(args.mesh.as_ref().map(|_| Tiling::default()));
        let tiling = route.filter(|_| Route::serves(collective) && !barrier);
        if let Some(root) = args.root {
            ensure!(!failed.contains(&root), "the root, rank {root}, has failed");
            let has_root = collective.has_root() || tiling.is_some();
            ensure!(has_root || root == 0, "{} has no root", args.called.name());
        }
        Ok(Self {
            called: args.called,
            mesh,
            hosts,
            live_hosts: hosts.live(&failed),
            failed,
            tiling,
            ignores_route: route != tiling,
            traversal: args.traversal.into(),
            origin: args.root,
            bytes: if barrier { 0 } else { args.bytes },
            mode: args.mode,
            machine: args.speeds.machine(),
        })
    }

    pub fn collective(&self) -> Collective {
        self.called.collective
    }

    /// The number of live ranks.
    pub fn size(&self) -> usize {
        self.mesh.size() - self.failed.len()
    }

    /// The process and the host of each live rank. What ranks can borrow is left to the call.
    pub fn places(&self) -> [Vec<u32>; 2] {
        let hosts = (0..self.size()).map(|rank| self.hosts.of(self.member(rank)) as u32);
        [(0..self.size() as u32).collect(), hosts.collect()]
    }

    /// The most posts that a rank reads in a round of the opening exchange. Hosts relay their
    /// posts to each other, and then every rank reads them all.
    pub fn radix(&self) -> usize {
        let all = self.size().checked_next_power_of_two().unwrap_or(1 << (usize::BITS - 1));
        if self.live_hosts > 1 { all } else { RADIX }
    }

    /// The rounds of the opening exchange.
    pub fn opening_rounds(&self) -> usize {
        (self.size() - 1).checked_ilog(self.radix()).map_or(1, |log| log as usize + 1)
    }

    pub fn member(&self, rank: usize) -> usize {
        // The live ranks before each failed one never fall in number, so they can be searched.
        let (mut before, mut after) = (0, self.failed.len());
        while before < after {
            let middle = before.midpoint(after);
            if self.failed[middle] - middle <= rank {
                before = middle + 1;
            } else {
                after = middle;
            }
        }
        rank + before
    }

    pub fn rank(&self, member: usize) -> usize {
        member - self.failed.partition_point(|&failed| failed < member)
    }

    /// The members that have these ranks, as `0-3, 5`.
    pub fn name(&self, ranks: Range<usize>) -> String {
        name_runs(ranks.map(|rank| self.member(rank)))
    }

    pub fn root(&self) -> usize {
        self.origin.unwrap_or_else(|| self.member(0))
    }

    pub fn call(&self) -> Call {
        let (collective, lendable) = (self.collective(), self.mode != Mode::Processes);
        let root = if collective.has_root() { self.rank(self.root()) } else { 0 };
        Call { collective, root, reach: Reach { inputs: lendable, outputs: lendable } }
    }

    /// With no root named, the mesh is tiled as it stands, and a stand-in leads it if 0 has failed.
    pub fn tree(&self) -> Result<Option<SpanningTree>, MeshError> {
        let origin = self.origin.unwrap_or(0);
        let tree = |tiling| SpanningTree::new(&self.mesh, tiling, origin, &self.failed);
        self.tiling.map(tree).transpose()
    }
}
