//! How the algorithms for large data on several hosts divide their work.
//!
//! The data is cut into *shares*. Each host owns a run of them, and has an *agent* for every share:
//! the one rank that handles it there. A host's ranks take shares in turn, so all do equal work.
//! The agent on the host that owns a share is its *owner*.

use crate::builder::{Builder, Stream};
use crate::call::Call;
use crate::placement::Hosts;
use crate::plan::{LANES, Portion, Sink};
use std::ops::Range;

pub(super) struct Shares<'a> {
    hosts: &'a Hosts<'a>,
    /// By host. Each starts where the last ends.
    owned: Vec<Range<usize>>,
}

impl<'a> Shares<'a> {
    /// Each host owns as many as `owns` says.
    pub fn new(hosts: &'a Hosts<'a>, owns: impl Fn(usize) -> usize) -> Self {
        let mut end = 0;
        let run = |host| {
            let start = end;
            end += owns(host);
            start..end
        };
        Self { hosts, owned: (0..hosts.count()).map(run).collect() }
    }

    /// One for each rank, which is its owner.
    pub fn by_rank(hosts: &'a Hosts<'a>) -> Self {
        Self::new(hosts, |host| hosts.members(host).len())
    }

    pub fn count(&self) -> usize {
        self.owned.last().map_or(0, |run| run.end)
    }

    pub fn owned_by(&self, host: usize) -> Range<usize> {
        self.owned[host].clone()
    }

    /// The shares whose steps are wanted, starting after those of the rank's own host, so that hosts
    /// do not all turn to the same peer.
    pub fn rotation(&self, b: &Builder) -> impl Iterator<Item = usize> + use<> {
        let end = self.owned[self.hosts.of(b.rank)].end;
        match b.only.map(|portion| self.share_of(portion)) {
            Some(share) => (share..share + 1).chain(0..0),
            None => (end..self.count()).chain(0..end),
        }
    }

    /// A rank's piece is the share that it owns. With no pieces, the parts are the shares.
    fn share_of(&self, portion: Portion) -> usize {
        portion.from.or(portion.to).map_or(portion.part, |owner| {
            let host = self.hosts.of(owner);
            self.owned[host].start + self.hosts.members(host).partition_point(|&m| m < owner)
        })
    }

    pub fn owning_host(&self, share: usize) -> usize {
        self.owned.partition_point(|run| run.end <= share)
    }

    pub fn owner(&self, share: usize) -> usize {
        self.agent(self.owning_host(share), share)
    }

    pub fn agent(&self, host: usize, share: usize) -> usize {
        let members = self.hosts.members(host);
        members[(share + members.len() - self.owned[host].start % members.len()) % members.len()]
    }

    /// Tells `share` from the others that have the same agent on `host`.
    pub fn turn(&self, host: usize, share: usize) -> usize {
        share / self.hosts.members(host).len()
    }

    /// Above any turn on `host`.
    pub fn turns(&self, host: usize) -> usize {
        self.count().div_ceil(self.hosts.members(host).len())
    }

    /// The outlets that [`Shares::hand_out`] takes on `host`. They are numbered from 0.
    pub fn hand_out_outlets(&self, call: Call, host: usize) -> usize {
        if self.hosts.all_borrow(host, call.reach.outputs) {
            return 0;
        }
        let (turns, others) = (self.turns(host), self.hosts.members(host).len() - 1);
        turns.min(LANES) + turns.saturating_sub(LANES) * others
    }

    /// The stream from a share's agent to `reader`, on the same host. One stream serves all readers
    /// while there are lanes, and after that each has its own.
    fn local_stream(&self, share: usize, reader: usize) -> Stream {
        let host = self.hosts.of(reader);
        let (members, turn) = (self.hosts.members(host), self.turn(host, share));
        let Some(late) = turn.checked_sub(LANES) else { return Stream::to_many(turn, turn) };
        let seat = members.partition_point(|&member| member < reader)
            - usize::from(self.agent(host, share) < reader);
        Stream::laneless(LANES + late * (members.len() - 1) + seat)
    }

    /// For a share's agent: the sinks that give it to its host's ranks, but for one that `has_it`.
    pub fn hand_out(&self, b: &mut Builder, share: usize, has_it: Option<usize>) -> Vec<Sink> {
        let (rank, host) = (b.rank, self.hosts.of(b.rank));
        let others = self.hosts.members(host).iter().copied();
        let others = others.filter(|&member| member != rank && Some(member) != has_it);
        let mut sinks = if self.turn(host, share) < LANES {
            b.deliver(others, self.local_stream(share, rank))
        } else {
            others
                .flat_map(|to| b.deliver([to].into_iter(), self.local_stream(share, to)))
                .collect()
        };
        sinks.push(Sink::Output(rank));
        sinks
    }

    /// For the other ranks: gets a share from its agent.
    pub fn take(&self, b: &mut Builder, share: usize, portion: Portion) {
        let agent = self.agent(self.hosts.of(b.rank), share);
        b.accept(agent, portion, self.local_stream(share, b.rank));
    }
}
