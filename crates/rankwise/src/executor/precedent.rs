//! What a member remembers of its large calls, so that a loop works each out only once.
//!
//! A rank's terms follow from its arguments, and the plan, chunks and ports from those and the terms
//! that are agreed. None depends on where an array lies. So a call with the arguments of an earlier
//! one posts the same terms, and if the same are agreed, runs the same steps. Nothing is taken on
//! trust: the opening is the usual one, and each rank may have a precedent or not.

use super::Member;
use super::binding::Bindings;
use super::geometry::Agreement;
use super::plans::Course;
use super::terms::{Form, Head, Terms, flag};
use crate::raw::{Request, View};
use rankwise_transport::Link;
use smallvec::SmallVec;

/// The precedents that a member keeps: enough for a few calls with each of a few roots.
const KEPT: usize = 32;
/// A call with no array of so many bytes is mostly carried, and so has no use for one.
const LEAST_BYTES: usize = 8 << 10;
/// The most axes of an array in a [`Signature`], and the most words that it then has.
const AXES: usize = 8;
const WORDS: usize = 6 + 2 * (2 + 2 * AXES);

/// What a member knows of calls like the one that it is beginning.
#[derive(Clone, Copy)]
pub(super) enum Recall {
    /// It is not of a kind that is remembered.
    Unfit,
    New,
    Known(usize),
}

/// All of a rank's arguments that its terms and steps depend on, word for word.
struct Signature {
    digest: u64,
    len: usize,
    words: [u64; WORDS],
}

impl Signature {
    #[inline]
    fn set(&mut self, request: &Request, flags: u16) {
        let Request { input, output, kernel, element, .. } = request;
        let (mut len, mut digest) = (0, 0u64);
        let mut note = |word: u64| {
            self.words[len] = word;
            (len, digest) = (len + 1, digest.rotate_left(11) ^ word);
        };
        let ndim = output.owner.as_ref().and_then(|owner| owner.ndim);
        note(bytemuck::cast(Head::of(request)));
        note(bytemuck::cast(Form::new(*element, ndim, flags)));
        // Those two have room only for valid arguments.
        note(request.root as u64);
        note((request.split_axis | request.join_axis | ndim.unwrap_or(0)) as u64);
        note(element.map_or(0, |element| element.size) as u64);
        let traits = [
            input.is_some(),
            output.view.is_some(),
            output.owner.is_some(),
            input.as_ref().zip(output.view.as_ref()).is_some_and(|(a, b)| a.start == b.start),
            kernel.is_some(),
            kernel.as_ref().is_some_and(|kernel| kernel.slow),
        ];
        let wide = kernel.as_ref().and_then(|kernel| kernel.wide).map_or(0, |wide| wide.size);
        note(traits.into_iter().fold(wide as u64, |word, bit| word << 1 | u64::from(bit)));
        input.iter().for_each(|view| view.describe(&mut note));
        output.view.iter().for_each(|view| view.describe(&mut note));
        (self.len, self.digest) = (len, digest);
    }

    #[inline]
    fn words(&self) -> &[u64] {
        &self.words[..self.len]
    }
}

/// A call that followed a plan.
#[derive(Default)]
pub(super) struct Precedent {
    /// Empty if no later call may follow it.
    signature: SmallVec<[u64; 20]>,
    proposed: SmallVec<[u64; 5]>,
    agreed: SmallVec<[u64; 5]>,
    /// What those leave open: see [`uneven_lengths`].
    lengths: Vec<usize>,
    /// `None` until it has been chosen for those terms.
    pub course: Option<Course>,
    pub bindings: Bindings,
}

pub(super) struct Precedents {
    /// That of the call which is beginning.
    signature: Signature,
    /// Those of the signatures that are kept, side by side for a quick search. A place with none has
    /// the head of its last call's terms.
    digests: Vec<u64>,
    kept: Vec<Precedent>,
    /// The place of the call that is running, and the last that was given to a new one.
    current: usize,
    newest: usize,
}

impl Member {
    /// Looks for an earlier call with the same arguments.
    #[inline]
    pub(super) fn recall(&mut self, link: &Link, request: &Request) -> Recall {
        let views = [request.input.as_ref(), request.output.view.as_ref()];
        let size = request.element.map_or(0, |element| request.moved_size(element));
        let large = |view: &View| view.len.saturating_mul(size) >= LEAST_BYTES;
        let usual = |view: &View| view.shape().len() <= AXES;
        if !views.into_iter().flatten().any(large)
            || !views.into_iter().flatten().all(usual)
            || request.chosen
            || request.objection.is_some()
        {
            return Recall::Unfit;
        }
        let crowded = if link.host().is_crowded() { flag::CROWDED } else { 0 };
        let flags = self.lendable(link, request) | crowded;
        let Precedents { signature, digests, kept, .. } = &mut self.transfer.precedents;
        signature.set(request, flags);
        let same = |&index: &usize| {
            digests[index] == signature.digest && kept[index].signature[..] == *signature.words()
        };
        (0..digests.len()).find(same).map_or(Recall::New, Recall::Known)
    }
}

/// The length of each input along the ragged axis, if they differ.
#[inline]
fn uneven_lengths(agreement: Agreement, request: &Request) -> impl Iterator<Item = usize> {
    let Agreement { link, terms, .. } = agreement;
    let senders = match request.collective.joins() {
        _ if terms.has(flag::EVEN) => 0..0,
        true => 0..link.size(),
        false => request.root..request.root + 1,
    };
    senders.filter_map(move |sender| Some(agreement.length(sender, terms.ragged?)))
}

impl Precedents {
    pub fn new() -> Self {
        let signature = Signature { digest: 0, len: 0, words: [0; WORDS] };
        Self { signature, digests: Vec::new(), kept: Vec::new(), current: 0, newest: 0 }
    }

    /// Must be called when anything else changes that terms or plans depend on.
    pub fn forget(&mut self) {
        self.kept.iter_mut().for_each(|precedent| precedent.signature.clear());
    }

    /// The terms that the member posted in the earlier call.
    #[inline]
    pub fn proposal(&self, recall: Recall) -> Option<&[u64]> {
        let Recall::Known(index) = recall else { return None };
        Some(&self.kept[index].proposed)
    }

    /// The call that was last taken up.
    #[inline]
    pub fn current(&self) -> &Precedent {
        &self.kept[self.current]
    }

    #[inline]
    pub fn current_mut(&mut self) -> &mut Precedent {
        &mut self.kept[self.current]
    }

    /// Makes a call that needs a plan the current one. It has a course if it follows a precedent.
    #[inline]
    pub fn take_up(
        &mut self,
        recall: Recall,
        agreement: Agreement,
        request: &Request,
        recurs: bool,
    ) {
        let holds = |Precedent { agreed, lengths, .. }: &Precedent| {
            agreement.terms.is(agreed)
                && uneven_lengths(agreement, request).eq(lengths.iter().copied())
        };
        match recall {
            Recall::Known(index) if holds(&self.kept[index]) => self.current = index,
            _ => self.record(recall, agreement, request, recurs),
        }
    }

    fn record(&mut self, recall: Recall, agreement: Agreement, request: &Request, recurs: bool) {
        let head = bytemuck::cast(agreement.terms.head);
        self.current = match recall {
            Recall::Known(index) => index,
            _ => self.vacancy(head),
        };
        self.digests[self.current] = head;
        let Precedent { signature, proposed, agreed, lengths, course, .. } =
            &mut self.kept[self.current];
        *course = None;
        signature.clear();
        if !recurs || matches!(recall, Recall::Unfit) {
            return;
        }
        let mut own = Terms::new();
        // SAFETY: this rank has published its terms.
        unsafe { own.read(agreement.post(agreement.link.rank())) };
        // To post the same terms again would not put the input there.
        if own.has(flag::CARRIED) && request.input.is_some() {
            return;
        }
        signature.extend_from_slice(self.signature.words());
        self.digests[self.current] = self.signature.digest;
        for (words, terms) in [(proposed, &own), (agreed, agreement.terms)] {
            words.clear();
            words.extend(terms.listed());
        }
        lengths.clear();
        lengths.extend(uneven_lengths(agreement, request));
    }

    /// A place that a like call has left empty, and so has the room; or a new one, or the oldest.
    fn vacancy(&mut self, head: u64) -> usize {
        let left =
            |&index: &usize| self.digests[index] == head && self.kept[index].signature.is_empty();
        if let Some(index) = (0..self.kept.len()).find(left) {
            return index;
        }
        if self.kept.len() < KEPT {
            self.kept.reserve_exact(1);
            self.kept.push(Precedent::default());
            self.digests.push(0);
            self.newest = self.kept.len() - 1;
        } else {
            self.newest = (self.newest + 1) % KEPT;
        }
        self.newest
    }
}
