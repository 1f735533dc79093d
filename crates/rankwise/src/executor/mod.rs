//! The one executor of collectives. It knows bytes, extents and strides, and no Rust types.
//!
//! A [`call`] opens with an exchange of [`terms`], which each rank first has to [`propose`]. If the
//! ranks disagree they [`diagnose`] it. Otherwise small data has been [`carried`] along, and large
//! data moves in a [`transfer`], which follows one of the member's [`plans`]. The commonest small calls
//! take the [`express`], and a large one that is made again follows its [`precedent`].

mod binding;
mod call;
mod carried;
mod copy;
mod diagnose;
mod evaluate;
mod express;
mod geometry;
mod layout;
mod naming;
mod plans;
mod port;
mod precedent;
mod propose;
mod scratch;
mod steps;
mod terms;
mod transfer;
mod workload;

use crate::raw::{Request, Tuning};
use crate::waiting::Progress;
pub(crate) use binding::borrow_failure;
pub(crate) use call::Call;
pub(crate) use diagnose::{dissenter, name_ranks, tabulate};
pub(crate) use express::{Attempt, Gist, attempt};
pub(crate) use layout::Layout;
pub(crate) use plans::BORROWED_CHUNK;
pub(crate) use port::{Port, copy_stretches};
use rankwise_plan::{Round, opening};
use rankwise_transport::Link;

/// What a rank keeps between its calls in one group, so that a warm call allocates nothing.
pub(crate) struct Member {
    calls: u64,
    tuning: Tuning,
    rounds: Vec<Round>,
    bounds: express::Bounds,
    terms: terms::Terms,
    outline: geometry::Outline,
    layouts: [layout::Layout; 2],
    scratch: scratch::Scratch,
    /// A carried scan's result so far.
    prefix: scratch::Scratch,
    /// The express's packed copies of a strided input and result.
    packed: scratch::Scratch,
    transfer: transfer::Transfer,
}

// SAFETY: its pointers lead into the group's region and the current call's arrays, and whichever
// thread runs the call may use those.
unsafe impl Send for Member {}

/// Between hosts the transport brings every post to every host, so the ranks need only one round.
/// Workers are few, and each can read only the posts that it has heard for itself.
fn rounds(link: &Link, tuning: Tuning) -> Vec<Round> {
    let radix = if link.copies() { link.size().max(2).next_power_of_two() } else { tuning.radix };
    opening(link.size(), link.rank(), radix)
}

impl Member {
    /// Whether the call's inputs may ride in its opening exchange, if they are small.
    #[inline]
    fn may_carry(&self, request: &Request) -> bool {
        self.tuning.carry & !self.transfer.plans.is_routed(request) & !request.is_laborious()
    }

    pub fn set_route(&mut self, link: &Link, route: Option<rankwise_plan::Route>) {
        self.transfer.plans.set_route(route);
        self.reconsider(link);
    }

    /// Drops what was worked out from the route and the tuning.
    fn reconsider(&mut self, link: &Link) {
        self.transfer.precedents.forget();
        self.bounds = express::Bounds::new(link, self);
    }

    pub fn skip_calls(&mut self, link: &Link, calls: u64) {
        // Posts come back to the same places every fourth call.
        self.calls += calls / 4 * 4;
        link.complete(self.calls);
    }

    pub fn tune(&mut self, link: &Link, tuning: Tuning) {
        (self.rounds, self.tuning) = (rounds(link, tuning), tuning);
        self.reconsider(link);
    }

    pub fn new(link: &Link) -> Self {
        let tuning = Tuning::default();
        let mut member = Self {
            calls: 0,
            bounds: Default::default(),
            tuning,
            rounds: rounds(link, tuning),
            terms: terms::Terms::new(),
            outline: geometry::Outline::new(),
            layouts: Default::default(),
            scratch: Default::default(),
            prefix: Default::default(),
            packed: Default::default(),
            transfer: transfer::Transfer::new(link),
        };
        member.reconsider(link);
        member
    }
}
