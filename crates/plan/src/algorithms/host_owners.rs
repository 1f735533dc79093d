//! `owners` on two levels: each host combines what it can, and hosts own equal [shares](Shares).
//!
//! A share's agent combines each whole subtree of the promised order that its host holds, and sends
//! it to the owner. A rank that is such a subtree by itself sends its input straight there. The
//! owner evaluates the rest of the tree and sends the result to the agents, which hand it out. So
//! there are at most four hops, two of them between hosts, and a result enters each host once.
//!
//! Where each host holds one subtree, as when the ranks lie in aligned blocks, a host's link
//! carries at most this each way, which is the least that the busiest can:
//!
//! | Collective | Bytes | The owners |
//! |---|---|---|
//! | all-reduce | `2m (H - 1) / H` | All hosts |
//! | reduce, broadcast | `m` | All but the root's host, whose link is full already |
//! | reduce-scatter | `m (H - 1) / H` | The rank that gets the piece |
//! | all-gather | `mn (H - 1) / H` | The rank that has the piece |
//!
//! A host that holds `s` subtrees must send each of them, so up to `s` times as much. A rank has
//! `O(n)` streams, and `O(H)` unless the collective has a piece for each rank or `s` is large.

use super::shares::Shares;
use crate::builder::{Builder, Stream};
use crate::call::Call;
use crate::call::Collective::*;
use crate::placement::Hosts;
use crate::plan::{Portion, Sink, Source, most_outlets};
use std::ops::Range;

/// This many parts still leave large chunks, so they are spent on spreading the work evenly.
const CHEAP_PARTS: usize = 16;
/// This many ranks use all of a host's memory bandwidth. More parts would only shrink the chunks.
const MOST_AGENTS: usize = 32;

/// The sources of a step, in order, with the ranks that each covers.
type Terms = Vec<(Range<usize>, Source)>;

/// Where each kind of stream starts among the outlets of a host's ranks, after those that hand out.
struct Numbers {
    inputs: usize,
    partials: usize,
    results: usize,
    limit: usize,
}

struct Scheme<'a> {
    hosts: &'a Hosts<'a>,
    /// By host: the whole subtrees that it holds, in order, apart from single ranks.
    held: Vec<Vec<Range<usize>>>,
    shares: Shares<'a>,
    /// By host.
    numbers: Vec<Numbers>,
}

pub(super) fn prepare<'a>(hosts: &'a Hosts, call: Call) -> impl Fn(&mut Builder) + 'a {
    let mut held = vec![Vec::new(); hosts.count()];
    for ranks in hosts.subtrees().filter(|ranks| ranks.len() > 1) {
        held[hosts.of(ranks.start)].push(ranks);
    }
    let (parts, scheme) = if call.collective.splits() || call.collective.joins() {
        (1, Scheme::new(call, hosts, held, Shares::by_rank(hosts)))
    } else {
        let scheme = Scheme::of_parts(call, hosts, held);
        (scheme.shares.count(), scheme)
    };
    let limit = scheme.outlet_limit();
    move |b| {
        b.cut_into(parts);
        b.limit_outlets(limit);
        build(b, &scheme);
    }
}

fn build(b: &mut Builder, scheme: &Scheme) {
    let collective = b.call.collective;
    for share in scheme.shares.rotation(b) {
        let owner = scheme.shares.owner(share);
        let portion = match collective {
            ReduceScatter => Portion { to: Some(owner), ..Portion::default() },
            AllGather => Portion { from: Some(owner), ..Portion::default() },
            _ => Portion { part: share, ..Portion::default() },
        };
        let total = match collective {
            Broadcast => scheme.leave_root(b, share, portion),
            AllGather => (b.rank == owner).then(|| vec![(0..1, Source::Input(owner))]),
            _ => scheme.combine(b, share, portion),
        };
        match collective {
            ReduceScatter => _ = total.map(|terms| b.total(portion, terms, [Sink::Output(owner)])),
            Reduce => scheme.send_to_root(b, share, portion, total),
            _ => scheme.spread(b, share, portion, total),
        }
    }
}

impl<'a> Scheme<'a> {
    fn new(call: Call, hosts: &'a Hosts, held: Vec<Vec<Range<usize>>>, shares: Shares<'a>) -> Self {
        let (collective, origin) = (call.collective, hosts.of(call.root));
        let number = |host: usize| {
            let (ranks, turns) = (hosts.members(host).len(), shares.turns(host));
            let streams_inputs = !hosts.all_borrow(host, call.reach.inputs);
            let has_loners = held[host].iter().map(Range::len).sum::<usize>() < ranks;
            let sends_inputs = match collective {
                Broadcast => streams_inputs && host == origin,
                _ => collective.combines() && (streams_inputs || has_loners),
            };
            let owned = shares.owned_by(host).len().div_ceil(ranks);
            let (handed_out, sent) = match collective {
                ReduceScatter => (0, 0),
                Reduce => (0, owned),
                Broadcast if host == origin => (shares.hand_out_outlets(call, host), turns),
                _ => (shares.hand_out_outlets(call, host), owned * (hosts.count() - 1)),
            };
            let partials = handed_out + if sends_inputs { shares.count() } else { 0 };
            let results =
                partials + if collective.combines() { turns * held[host].len() } else { 0 };
            Numbers { inputs: handed_out, partials, results, limit: results + sent }
        };
        let numbers = (0..hosts.count()).map(number).collect();
        Self { hosts, held, shares, numbers }
    }

    /// Cuts the array into equal parts, as many for each host that owns any.
    fn of_parts(call: Call, hosts: &'a Hosts, mut held: Vec<Vec<Range<usize>>>) -> Self {
        let (count, origin) = (hosts.count(), hosts.of(call.root));
        // The owners are a run of hosts, which starts so far after the root's.
        let (first, mut owners) = match call.collective {
            Broadcast if count > 1 => (1, count - 1),
            Reduce if count > 2 => (1, count - 1),
            // The root's host gets `m` bytes either way, and this way sends none.
            Reduce => (0, 1),
            _ => (0, count),
        };
        let ranks = (0..count).map(|host| hosts.members(host).len()).fold(1, usize::max);
        let mut each = (CHEAP_PARTS / owners).clamp(ranks.min(MOST_AGENTS).div_ceil(owners), ranks);
        loop {
            let owns = |host| (first..first + owners).contains(&hosts.distance(origin, host));
            let shares = Shares::new(hosts, |host| if owns(host) { each } else { 0 });
            let scheme = Self::new(call, hosts, held, shares);
            if scheme.outlet_limit() <= most_outlets(hosts.placement.size()) {
                return scheme;
            }
            held = scheme.held;
            // A host of few ranks, among very many hosts, has too many shares for each.
            if each > 1 {
                each -= 1;
            } else {
                owners -= owners.div_ceil(8);
            }
        }
    }

    fn outlet_limit(&self) -> usize {
        self.numbers.iter().map(|numbers| numbers.limit).fold(1, usize::max)
    }

    /// The stream for a share of `holder`'s input.
    fn input(&self, holder: usize, share: usize) -> Stream {
        Stream::laneless(self.numbers[self.hosts.of(holder)].inputs + share)
    }

    /// The stream for a share of the subtree at `index` of those that `host` holds.
    fn partial(&self, host: usize, share: usize, index: usize) -> Stream {
        let first = self.shares.turn(host, share) * self.held[host].len();
        Stream { partial: true, ..Stream::laneless(self.numbers[host].partials + first + index) }
    }

    /// The stream for copy `index` of the `copies` that an owner sends of its share.
    fn result(&self, share: usize, index: usize, copies: usize) -> Stream {
        let host = self.shares.owning_host(share);
        let turn = self.shares.turn(host, share - self.shares.owned_by(host).start);
        Stream::laneless(self.numbers[host].results + turn * copies + index)
    }

    fn leaves(&self, b: &mut Builder, ranks: Range<usize>, share: usize) -> Terms {
        ranks.map(|rank| (rank..rank + 1, b.fetch(rank, self.input(rank, share)))).collect()
    }

    /// Brings a share of every input to its owner, which gets the terms of the total.
    fn combine(&self, b: &mut Builder, share: usize, portion: Portion) -> Option<Terms> {
        let (rank, home, owner) = (b.rank, self.hosts.of(b.rank), self.shares.owner(share));
        if rank == owner {
            let mut terms = Vec::new();
            for ranks in self.hosts.subtrees() {
                let host = self.hosts.of(ranks.start);
                match self.index_of(ranks.start).filter(|_| host != home) {
                    Some(index) => {
                        let agent = self.shares.agent(host, share);
                        terms.push((ranks, b.inlet(agent, self.partial(host, share, index))));
                    }
                    None => terms.extend(self.leaves(b, ranks, share)),
                }
            }
            return Some(terms);
        }
        let agent = self.shares.agent(home, share);
        let worker = if self.index_of(rank).is_some() { agent } else { owner };
        let sinks = b.offer([worker].into_iter(), self.input(rank, share));
        b.copy(portion, Source::Input(rank), sinks);
        for (index, ranks) in self.held[home].iter().enumerate().take_while(|_| rank == agent) {
            let terms = self.leaves(b, ranks.clone(), share);
            let sinks = b.outlet(vec![owner], self.partial(home, share, index));
            b.total(portion, terms, sinks);
        }
        None
    }

    /// Which of the subtrees that its host holds has `rank` in it.
    fn index_of(&self, rank: usize) -> Option<usize> {
        let held = &self.held[self.hosts.of(rank)];
        let index = held.partition_point(|ranks| ranks.end <= rank);
        held.get(index)?.contains(&rank).then_some(index)
    }

    /// Hands a share of the root's array out on its host, and brings it to its owner on another.
    fn leave_root(&self, b: &mut Builder, share: usize, portion: Portion) -> Option<Terms> {
        let (rank, root, owner) = (b.rank, b.call.root, self.shares.owner(share));
        let origin = self.hosts.of(root);
        let agent = self.shares.agent(origin, share);
        let away = Stream::laneless(self.numbers[origin].results + self.shares.turn(origin, share));
        if rank == agent {
            let terms = self.leaves(b, root..root + 1, share);
            let mut sinks = b.outlet(Vec::from_iter((owner != agent).then_some(owner)), away);
            sinks.extend(self.shares.hand_out(b, share, Some(root)));
            b.total(portion, terms, sinks);
        } else if rank == root {
            let mut sinks = b.offer([agent].into_iter(), self.input(root, share));
            sinks.push(Sink::Output(root));
            b.copy(portion, Source::Input(root), sinks);
        } else if self.hosts.of(rank) == origin {
            self.shares.take(b, share, portion);
        } else if rank == owner {
            return Some(vec![(0..1, b.inlet(agent, away))]);
        }
        None
    }

    /// Gives the owner's `total` to the root.
    fn send_to_root(&self, b: &mut Builder, share: usize, portion: Portion, total: Option<Terms>) {
        let stream = self.result(share, 0, 1);
        if let Some(terms) = total {
            let sinks = b.deliver([b.call.root].into_iter(), stream);
            b.total(portion, terms, sinks);
        } else if b.rank == b.call.root {
            b.accept(self.shares.owner(share), portion, stream);
        }
    }

    /// Gives the owner's `total` to every rank that lacks it.
    fn spread(&self, b: &mut Builder, share: usize, portion: Portion, total: Option<Terms>) {
        let (hosts, home, top) =
            (self.hosts, self.hosts.of(b.rank), self.shares.owning_host(share));
        let served = (b.call.collective == Broadcast).then(|| hosts.of(b.call.root));
        let stream = |host| self.result(share, hosts.distance(top, host) - 1, hosts.count() - 1);
        if served == Some(home) {
            return;
        }
        if self.shares.agent(home, share) != b.rank {
            return self.shares.take(b, share, portion);
        }
        let mut sinks = Vec::new();
        if total.is_some() {
            for host in (top + 1..hosts.count()).chain(0..top).filter(|&host| served != Some(host))
            {
                sinks.extend(b.outlet(vec![self.shares.agent(host, share)], stream(host)));
            }
        }
        sinks.extend(self.shares.hand_out(b, share, None));
        let from_owner = || vec![(0..1, b.inlet(self.shares.owner(share), stream(home)))];
        let terms = total.unwrap_or_else(from_owner);
        b.total(portion, terms, sinks);
    }
}
