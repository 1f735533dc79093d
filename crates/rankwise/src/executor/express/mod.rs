//! A short cut for the calls that loops make most: small arrays, even pieces, outputs that already
//! have their shape, and few enough ranks for one round.
//!
//! Such a call is a cache-line transfer and little else, so the general code would double its time.
//! Here a rank writes the post that [`propose`](super::propose) would, and checks that its peers'
//! posts are just what it expects. On any surprise, or a wait, a [`Call`](super::call::Call) takes
//! over, so each rank may go either way in the same call.
//!
//! This module picks the copy of that [`run`](mod@run) which suits a call.

mod run;

use self::run::run;
use super::Member;
use super::terms::{Form, Head};
use crate::raw::{Collective, Request, View};
use rankwise_plan::carry_limit;
use rankwise_transport::Link;

pub(crate) enum Attempt {
    /// Nothing has been done.
    Declined,
    /// The call has its number, and its first post is published.
    Begun,
    Done,
}

/// For arrays that are not packed numbers or lists, in place of their number of axes.
const ANY: usize = 2;

/// The first two words of a call's terms, but that the flags pick its copy of the express.
///
/// A typed call knows nearly all of them as it is compiled, so they are worked out in line.
#[derive(Clone, Copy)]
pub(crate) struct Gist(u64, u64);

impl Gist {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn of(request: &Request) -> Self {
        let axes = |view: &Option<View>| match view {
            Some(view) if view.strides().is_none() => Some(view.shape().len().min(ANY)),
            Some(_) => Some(ANY),
            None => None,
        };
        let (input, output) = (axes(&request.input), axes(&request.output.view));
        let alike = input.zip(output).is_none_or(|(input, output)| input == output);
        let first = request.split_axis | request.join_axis == 0;
        let axes = input.or(output).filter(|_| alike & first).unwrap_or(ANY);
        let element = request
            .element
            .filter(|element| element.kind.name().is_none() && element.size <= u32::MAX as usize);
        let usual = element.is_some()
            && !request.chosen
            && request.objection.is_none()
            && !request.is_laborious();
        let copy = if usual { 1 + request.collective as usize * (ANY + 1) + axes } else { 0 };
        Self(
            bytemuck::cast(Head::of(request)),
            bytemuck::cast(Form::new(element, None, copy as u16)),
        )
    }
}

type Specialised = unsafe fn(&Link, &mut Member, &mut Request, Gist) -> Attempt;

/// The code for each collective and kind of array, with the others' branches compiled away.
static COPIES: [Specialised; 1 + Collective::ALL.len() * (ANY + 1)] = {
    macro_rules! copies {
        ($($collective:literal)*) => {
            [|_, _, _, _| Attempt::Declined, $(run::<$collective, 0>, run::<$collective, 1>, run::<$collective, ANY>),*]
        };
    }
    copies!(0 1 2 3 4 5 6 7 8 9)
};

/// # Safety
///
/// As for [`World::execute`](crate::World::execute), and the gist is the request's.
#[inline(always)]
pub(crate) unsafe fn attempt(
    link: &Link,
    member: &mut Member,
    request: &mut Request,
    gist: Gist,
) -> Attempt {
    let copy = bytemuck::cast::<_, Form>(gist.1).flags;
    // SAFETY: the caller's promise.
    unsafe { COPIES[usize::from(copy)](link, member, request, gist) }
}

/// For each collective, the least input that is too large for the express: if peers could not borrow
/// it, and if they could.
#[derive(Default)]
pub(super) struct Bounds([[usize; 2]; Collective::ALL.len()]);

impl Bounds {
    pub fn new(link: &Link, member: &Member) -> Self {
        let open = member.tuning.carry && member.rounds.len() == 1 && !link.spans_hosts();
        let plans = &member.transfer.plans;
        let bound = |collective, shared| match open {
            false => 0,
            true if plans.routes(collective) => 1,
            true => carry_limit(collective, link.size(), 1, shared || plans.one_process) + 1,
        };
        Self(
            Collective::ALL.map(|collective| [false, true].map(|shared| bound(collective, shared))),
        )
    }
}
