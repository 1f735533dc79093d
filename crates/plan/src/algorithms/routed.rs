//! Data travels along the edges of a given tree, and nowhere else.
//!
//! Whatever crosses an edge has a stream to itself: each piece of a scatter or gather, and each
//! whole subtree of the promised order that the child's branch holds. A member combines what makes
//! a larger subtree and relays the rest, so the route never changes a result. All streams flow at
//! once, so none waits behind another and a relay needs no more than its rings. Nothing is borrowed.
//!
//! It takes as many hops as the tree is deep, and twice that for an all-reduce. An edge carries `m`
//! bytes for each subtree: one where branches are aligned blocks of ranks, `O(log n)` where they
//! are runs of ranks, and up to `n / 2` in a tree that ignores rank order.

use crate::builder::{Builder, Stream};
use crate::call::Collective::{self, *};
use crate::order::subtrees;
use crate::plan::{Portion, Sink, Source};
use std::ops::Range;

/// What a rank needs to know of the tree.
#[derive(Clone, Default)]
pub(crate) struct Fork {
    pub parent: Option<usize>,
    pub children: Vec<usize>,
    /// All its descendants, as runs of ranks, each with the child that leads there.
    pub below: Vec<(Range<usize>, usize)>,
}

impl Fork {
    /// Sorts the runs, and joins those that meet.
    pub fn tidy(&mut self) {
        self.below.sort_unstable_by_key(|(ranks, _)| ranks.start);
        self.below.dedup_by(|(next, child), (run, same)| child == same && absorb(run, next));
    }
}

fn outlet_limit(collective: Collective, size: usize) -> usize {
    if collective == Broadcast { 1 } else { size + 1 }
}

/// The fork is [tidy](Fork::tidy).
pub(crate) fn build(b: &mut Builder, fork: &Fork) {
    b.limit_outlets(outlet_limit(b.call.collective, b.size));
    if b.call.collective != Scatter {
        b.allow_copies();
    }
    match b.call.collective {
        Scatter => scatter(b, fork),
        Gather => gather(b, fork),
        Broadcast => hand_down(b, fork, vec![(0..1, Source::Input(b.rank))]),
        _ => reduce(b, fork),
    }
}

/// Extends `run` by `next`, if that follows it.
fn absorb(run: &mut Range<usize>, next: &Range<usize>) -> bool {
    (run.end == next.start).then(|| run.end = next.end).is_some()
}

/// Each rank of this one's branch whose piece is wanted, with the child that leads there.
fn branch<'f>(
    b: &Builder,
    fork: &'f Fork,
) -> impl Iterator<Item = (usize, Option<usize>)> + use<'f> {
    let only = b.only.and_then(|portion| portion.from.or(portion.to));
    let wanted = only.map_or(0..b.size, |rank| rank..rank + 1);
    let runs = &fork.below[fork.below.partition_point(|(run, _)| run.end <= wanted.start)..];
    let run = move |&(ref run, child): &(Range<usize>, usize)| {
        (run.start.max(wanted.start)..run.end.min(wanted.end)).map(move |rank| (rank, Some(child)))
    };
    let runs = runs.iter().take_while(move |(run, _)| run.start < wanted.end);
    runs.flat_map(run).chain([(b.rank, None)])
}

/// Copies a piece from one peer to another. Where there is none, it takes this rank's array.
fn pass(b: &mut Builder, portion: Portion, stream: Stream, from: Option<usize>, to: Option<usize>) {
    let source = from.map_or(Source::Input(b.rank), |from| b.inlet(from, stream));
    let sink = to.map_or(vec![Sink::Output(b.rank)], |to| b.outlet(vec![to], stream));
    b.copy(portion, source, sink);
}

fn scatter(b: &mut Builder, fork: &Fork) {
    for (receiver, child) in branch(b, fork) {
        let portion = Portion { to: Some(receiver), ..Portion::default() };
        pass(b, portion, Stream::laneless(receiver), fork.parent, child);
    }
}

fn gather(b: &mut Builder, fork: &Fork) {
    for (sender, child) in branch(b, fork) {
        let portion = Portion { from: Some(sender), ..Portion::default() };
        pass(b, portion, Stream::laneless(sender), child, fork.parent);
    }
}

fn reduce(b: &mut Builder, fork: &Fork) {
    let (rank, size) = (b.rank, b.size);
    let up =
        |ranks: &Range<usize>| Stream { partial: ranks.len() > 1, ..Stream::laneless(ranks.start) };
    let mut held = vec![(rank..rank + 1, Source::Input(rank))];
    for (run, child) in fork.below.iter().cloned() {
        held.extend(subtrees(run, size).map(|ranks| (ranks.clone(), b.inlet(child, up(&ranks)))));
    }
    held.sort_unstable_by_key(|(ranks, _)| ranks.start);

    if let Some(parent) = fork.parent {
        let mut runs = Vec::from_iter(held.iter().map(|(ranks, _)| ranks.clone()));
        runs.dedup_by(|next, run| absorb(run, next));
        let mut rest = &held[..];
        for ranks in runs.into_iter().flat_map(|run| subtrees(run, size)) {
            let (within, later) = rest.split_at(rest.partition_point(|h| h.0.end <= ranks.end));
            let outlet = b.outlet(vec![parent], up(&ranks));
            b.total(Portion::default(), within.to_vec(), outlet);
            rest = later;
        }
    }
    if b.call.collective == AllReduce {
        hand_down(b, fork, held);
    } else if fork.parent.is_none() {
        b.total(Portion::default(), held, [Sink::Output(rank)]);
    }
}

/// Gives every rank the total of what the root has `held`.
fn hand_down(b: &mut Builder, fork: &Fork, held: Vec<(Range<usize>, Source)>) {
    let down = Stream::to_many(outlet_limit(b.call.collective, b.size) - 1, 0);
    let sources = fork.parent.map_or(held, |parent| vec![(0..1, b.inlet(parent, down))]);
    let sinks = b.outlet(fork.children.clone(), down).into_iter().chain([Sink::Output(b.rank)]);
    b.total(Portion::default(), sources, sinks);
}
