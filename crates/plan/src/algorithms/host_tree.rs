//! Partial results go up a tree that keeps to the hosts, and the result comes down a tree of hosts.
//!
//! Upwards the nodes are subtrees of the promised order. One that lies on a single host is combined
//! there before it leaves, and any other has at most `FAN` children. So on any placement a rank
//! sends one stream, and hears from a few peers on each of `log n` levels. Downwards each host gets
//! the result once, passes it to at most `FAN` others, and hands it out to its own ranks.
//!
//! With aligned blocks the busiest link carries `m (FAN - 1) log H` bytes in and `m FAN` out, in
//! few messages: for data too small to give each host a part.

use super::tree;
use crate::builder::{Builder, Stream};
use crate::call::Collective::{self, *};
use crate::order::split;
use crate::placement::Hosts;
use crate::plan::{Portion, Sink, Source};
use std::ops::Range;

/// Two levels of the promised tree. The children of a node share its leader's link.
const FAN: usize = 4;

const UP: usize = 0;
const LOCAL: usize = 1;
/// The first of `FAN`.
const DOWN: usize = 2;

pub(super) fn hops(collective: Collective, size: usize, hosts: usize) -> usize {
    let levels = |count: usize| (count - 1).checked_ilog(FAN).map_or(0, |log| log as usize + 1);
    let (up, down) = (levels(size) + 1, levels(hosts) + 1);
    match collective {
        Broadcast => down,
        Reduce => up,
        _ => up + down,
    }
}

pub(super) fn build(b: &mut Builder, hosts: &Hosts) {
    let (rank, whole) = (b.rank, Portion::default());
    b.limit_outlets(if b.call.collective == Reduce { UP + 1 } else { DOWN + FAN });
    let total = match b.call.collective {
        Broadcast => (rank == b.call.root).then(|| vec![(0..1, Source::Input(rank))]),
        _ => go_up(b, hosts),
    };
    if b.call.collective != Reduce {
        come_down(b, hosts, total);
    } else if let Some(terms) = total {
        b.total(whole, terms, [Sink::Output(rank)]);
    }
}

fn children(hosts: &Hosts, block: Range<usize>) -> Vec<Range<usize>> {
    let halve = |ranks: Range<usize>| match hosts.one_has(&ranks) {
        true => vec![ranks],
        false => vec![ranks.start..split(ranks.clone()), split(ranks.clone())..ranks.end],
    };
    match hosts.one_has(&block) {
        true => tree::children(block).collect(),
        false => halve(block).into_iter().flat_map(halve).collect(),
    }
}

/// Sends on what this rank leads. The root leads everything, and gets the terms of the total.
fn go_up(b: &mut Builder, hosts: &Hosts) -> Option<Vec<(Range<usize>, Source)>> {
    let (rank, root) = (b.rank, b.call.root);
    let leader = |block: &Range<usize>| if block.contains(&root) { root } else { block.start };
    let (parent, below) = tree::place(rank, b.size, leader, |block| children(hosts, block));
    let up = |partial| Stream { partial, ..Stream::laneless(UP) };

    let mut terms = vec![(rank..rank + 1, Source::Input(rank))];
    for block in below {
        let source = match block.len() {
            1 => b.fetch(block.start, up(false)),
            _ => b.inlet(leader(&block), up(true)),
        };
        terms.push((block, source));
    }
    terms.sort_by_key(|(ranks, _)| ranks.start);
    let Some(parent) = parent else { return Some(terms) };
    let sinks = match terms.len() {
        1 => b.offer([parent].into_iter(), up(false)),
        _ => b.outlet(vec![parent], up(true)),
    };
    b.total(Portion::default(), terms, sinks);
    None
}

/// Gives the root's `total` to all. The hosts form a heap, by their distance from the root's.
fn come_down(b: &mut Builder, hosts: &Hosts, total: Option<Vec<(Range<usize>, Source)>>) {
    let root = b.call.root;
    let (origin, home) = (hosts.of(root), hosts.of(b.rank));
    let leader = |place| match place {
        0 => root,
        _ => hosts.members((origin + place) % hosts.count())[0],
    };
    let down = |place: usize| Stream::laneless(DOWN + (place - 1) % FAN);
    let (place, local) = (hosts.distance(origin, home), Stream::to_many(LOCAL, 0));
    if b.rank != leader(place) {
        return b.accept(leader(place), Portion::default(), local);
    }
    let terms =
        total.unwrap_or_else(|| vec![(0..1, b.inlet(leader((place - 1) / FAN), down(place)))]);
    let below = (place * FAN + 1..hosts.count()).take(FAN);
    let mut sinks = Vec::from_iter(below.flat_map(|to| b.outlet(vec![leader(to)], down(to))));
    sinks.extend(b.deliver(hosts.members(home).iter().copied(), local));
    b.total(Portion::default(), terms, sinks);
}
