//! Each receiver copies its pieces from their senders.
//!
//! For collectives that only move data. Where inputs can be borrowed every byte is copied once,
//! by its receiver. Otherwise the sender streams it, once for all readers on its host.

use crate::builder::{Builder, Stream};
use crate::call::Collective;
use crate::plan::{Portion, Sink, Source};
use crate::select::FEW_RANKS;

/// Whether each stream is for one reader. Many ranks that gather do without that, since their
/// root would have to cut its memory into a ring for each.
fn is_paired(b: &Builder) -> bool {
    let few = if b.call.collective == Collective::Gather { FEW_RANKS } else { 2 };
    b.call.collective.splits() || (b.size <= few && !b.spans_hosts)
}

/// The stream in which a rank's input, or a piece of it, goes to `receiver`.
pub(super) fn stream(b: &Builder, receiver: usize) -> Stream {
    if is_paired(b) { Stream::to_one(receiver, 0) } else { Stream::to_many(0, 0) }
}

/// Makes room for the streams that [`stream`] names.
pub(super) fn limit_outlets(b: &mut Builder) {
    if is_paired(b) {
        b.pair_streams();
    } else {
        b.limit_outlets(1);
        b.allow_copies();
    }
}

/// The piece that goes from `sender` to `receiver`, and the stream for it.
pub(super) fn piece(b: &Builder, sender: usize, receiver: usize) -> (Portion, Stream) {
    let collective = b.call.collective;
    let portion = Portion {
        from: collective.joins().then_some(sender),
        to: collective.splits().then_some(receiver),
        part: 0,
    };
    (portion, stream(b, receiver))
}

/// The receivers of each piece that this rank sends: one at a time if it splits its input.
pub(super) fn audiences(b: &Builder) -> Vec<Vec<usize>> {
    let root = (b.call.collective == Collective::Gather).then_some(b.call.root);
    let receivers = b.one_or_all(root.or(b.only.and_then(|portion| portion.to)));
    match b.call.collective {
        collective if !collective.takes_from(b.rank, b.call.root) => Vec::new(),
        collective if collective.splits() => receivers.map(|rank| vec![rank]).collect(),
        _ => vec![receivers.collect()],
    }
}

/// The other ranks that send this one a piece.
pub(super) fn senders(b: &Builder) -> Vec<usize> {
    let root = (!b.call.collective.joins()).then_some(b.call.root);
    let senders = b.one_or_all(root.or(b.only.and_then(|portion| portion.from)));
    senders.take_while(|_| b.has_output(b.rank)).filter(|&rank| rank != b.rank).collect()
}

pub(super) fn build(b: &mut Builder) {
    let rank = b.rank;
    limit_outlets(b);
    for receivers in audiences(b) {
        let (portion, stream) = piece(b, rank, receivers[0]);
        let own = receivers.contains(&rank).then_some(Sink::Output(rank));
        let outlet = b.offer(receivers.into_iter(), stream);
        b.copy(portion, Source::Input(rank), outlet.into_iter().chain(own));
    }
    for sender in senders(b) {
        let (portion, stream) = piece(b, sender, rank);
        let source = b.fetch(sender, stream);
        b.copy(portion, source, [Sink::Output(rank)]);
    }
}
