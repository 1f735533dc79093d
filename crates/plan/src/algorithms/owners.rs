//! Each rank owns a part: it gets that part of every input, combines them, and hands the result out.
//!
//! Two hops, and a rank reads and writes about `m` bytes in each, which is the least possible. It
//! talks to all `n - 1` peers. Unlike a ring, it keeps the promised order, since one rank
//! evaluates the whole tree for each element. With loans the two hops are one pass, with no copy.

use crate::builder::{Builder, Stream};
use crate::call::Collective::*;
use crate::order::merges;
use crate::plan::{Action, Portion, Sink, Source, Step};

const INPUTS: usize = 0;
const RESULTS: usize = 1;

pub(super) fn build(b: &mut Builder) {
    let (rank, size, root, collective) = (b.rank, b.size, b.call.root, b.call.collective);
    let scans = matches!(collective, Scan | ExclusiveScan);
    let contributors = match collective {
        Broadcast => root..root + 1,
        _ => 0..collective.combines_up_to(size - 1, size),
    };
    let portion = |owner| match collective {
        ReduceScatter => Portion { to: Some(owner), ..Portion::default() },
        _ => Portion { part: owner, ..Portion::default() },
    };
    let input = |owner| Stream::to_one(owner, INPUTS);
    let result = |receiver| match scans {
        true => Stream::to_one(size + receiver, RESULTS),
        false => Stream::to_many(size, RESULTS),
    };
    b.cut_into(if collective == ReduceScatter { 1 } else { size });
    match collective {
        ReduceScatter => b.limit_outlets(size),
        Scan | ExclusiveScan => b.limit_outlets(2 * size),
        _ => {
            b.limit_outlets(size + 1);
            b.allow_copies();
        }
    }
    let only = b.only.map(|portion| portion.to.unwrap_or(portion.part));
    let others = b.one_or_all(only).filter(|&owner| owner != rank);

    for owner in others.clone().filter(|_| contributors.contains(&rank)) {
        let outlet = b.offer([owner].into_iter(), input(owner));
        b.copy(portion(owner), Source::Input(rank), outlet);
    }

    if only.is_none_or(|owner| owner == rank) {
        let leaves =
            contributors.map(|peer| (peer..peer + 1, b.fetch(peer, input(rank)))).collect();
        let mut step = Step::total(portion(rank), leaves, []);
        let receivers = (0..size).filter(|&peer| collective.gives_to(peer, root));
        if scans {
            step.action = Action::Prefixes;
            for (index, term) in step.terms.iter_mut().enumerate() {
                term.merges = merges(index..index + 1, usize::MAX);
            }
            step.sinks = receivers.flat_map(|to| b.deliver([to].into_iter(), result(to))).collect();
        } else if collective == ReduceScatter {
            step.sinks = vec![Sink::Output(rank)];
        } else {
            step.sinks = b.deliver(receivers, result(rank));
        }
        b.step(step);
    }

    if collective != ReduceScatter && b.has_output(rank) {
        others.for_each(|owner| b.accept(owner, portion(owner), result(rank)));
    }
}
