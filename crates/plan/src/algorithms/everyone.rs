//! Each rank that needs a result gets every input, and combines them itself.
//!
//! One hop, and one stream a rank, but a rank reads `(n - 1) m` bytes: for few ranks or little
//! data. It never borrows, since in place a peer's input turns into its output.

use super::pull::{limit_outlets, stream};
use crate::builder::Builder;
use crate::plan::{Portion, Sink, Source, Step};

pub(super) fn build(b: &mut Builder) {
    let (rank, size, collective) = (b.rank, b.size, b.call.collective);
    let whole = Portion::default();
    limit_outlets(b);

    let needs_ours = |&peer: &usize| {
        peer != rank && b.has_output(peer) && rank < collective.combines_up_to(peer, size)
    };
    let (sent, received) = (stream(b, (rank + 1) % size), stream(b, rank));
    let outlet = b.outlet(b.rotation().filter(needs_ours).collect(), sent);
    let sending = b.copy(whole, Source::Input(rank), outlet);

    if b.has_output(rank) {
        let leaf = |peer| {
            (
                peer..peer + 1,
                if peer == rank { Source::Input(rank) } else { b.inlet(peer, received) },
            )
        };
        let leaves = (0..collective.combines_up_to(rank, size)).map(leaf).collect();
        b.step(Step { after: sending, ..Step::total(whole, leaves, [Sink::Output(rank)]) });
    }
}
