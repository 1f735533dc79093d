//! Each sender copies its pieces to their receivers.
//!
//! The mirror of `pull`, for when outputs can be borrowed. In a gather all ranks then copy at
//! once, where pulling would leave it all to the root.

use super::pull::{audiences, limit_outlets, piece, senders};
use crate::builder::Builder;
use crate::plan::Source;

pub(super) fn build(b: &mut Builder) {
    let rank = b.rank;
    limit_outlets(b);
    for receivers in audiences(b) {
        let (portion, stream) = piece(b, rank, receivers[0]);
        let sinks = b.deliver(receivers.into_iter(), stream);
        b.copy(portion, Source::Input(rank), sinks);
    }
    for sender in senders(b) {
        let (portion, stream) = piece(b, sender, rank);
        b.accept(sender, portion, stream);
    }
}
