//! Calls whose inputs are small enough to ride in the opening exchange, and so need no plan.

use super::Member;
use super::evaluate::{Combiner, Operand, copy};
use super::geometry::Agreement;
use super::port::Port;
use super::terms::{IN_LINE, Post};
use crate::raw::{Collective, Request, View};
use rankwise_plan::{Action, RADIX, merges};
use rankwise_transport::{Link, prefetch_all, prefetch_to_write};
use smallvec::SmallVec;
use std::ops::Range;

/// About as much as a core can have on its way at once.
const FETCHED_AHEAD: usize = 4096;
/// To take more lines than these for the next call would hold up this one's reading.
const TAKEN_AHEAD: usize = 1536;

type Operands = SmallVec<[Operand; RADIX]>;

/// The data in the first posts of a call, once all ranks have begun it.
pub(super) struct Payloads<'a> {
    pub link: &'a Link,
    pub collective: Collective,
    pub root: usize,
    pub call: u64,
    /// The length of the terms in each post, and of its data.
    pub words: usize,
    pub bytes: usize,
}

impl Payloads<'_> {
    /// Asks at once for the cache lines that would else cross one after another: the `piece` that
    /// this rank reads of each post of `peers`, and then those that a like post of its own will need.
    #[inline(always)]
    pub fn look_ahead(&self, peers: &[usize], piece: Range<usize>) {
        let Self { link, collective, root, call, words, bytes } = *self;
        let payload = |rank, call| Post(link.draft(rank, call, 0)).payload(words, bytes);
        if bytes <= IN_LINE {
            return;
        }
        if collective.gives_to(link.rank(), root) {
            let length = piece.len().min(FETCHED_AHEAD / peers.len().max(1));
            for &peer in peers.iter().filter(|&&peer| collective.takes_from(peer, root)) {
                prefetch_all(payload(peer, call).wrapping_add(piece.start), length);
            }
        }
        let unwritten = if piece.len() < bytes { piece } else { 0..0 };
        // Two ranks that read all of each other's posts hold those lines already.
        let partly_read = collective.has_root() || collective.splits() || link.size() > 2;
        if partly_read && bytes - unwritten.len() <= TAKEN_AHEAD {
            let next = payload(link.rank(), call + 1);
            prefetch_to_write(next, unwritten.start);
            prefetch_to_write(next.wrapping_add(unwritten.end), bytes - unwritten.end);
        }
    }
}

/// Copies this rank's pieces out of their senders' posts.
///
/// # Safety
///
/// The ranks agree, all inputs are carried, and `output` has the outline's shape.
#[inline]
pub(super) unsafe fn collect(
    link: &Link,
    member: &mut Member,
    request: &Request,
    call: u64,
    output: &View,
    size: usize,
) {
    let (rank, collective) = (link.rank(), request.collective);
    let Member { terms, outline, layouts: [from, to], scratch, sender_shape, .. } = member;
    let agreement = Agreement { link, call, terms };
    let words = terms.words() + if request.chosen { link.size() } else { 0 };
    let shape = &mut sender_shape[..terms.shape().len()];
    shape.iter_mut().zip(terms.shape()).for_each(|(to, &from)| *to = from);

    let senders = if collective.joins() { 0..link.size() } else { request.root..request.root + 1 };
    for sender in senders {
        // A post's cache lines may have gone to its readers, so the input itself is nearer.
        let input = request.input.filter(|_| sender == rank).unwrap_or_else(|| {
            if let Some(axis) = terms.ragged {
                shape[axis] = agreement.length(sender, axis);
            }
            let mut input = View::packed(std::ptr::null(), shape);
            input.start = agreement.post(sender).payload(words, input.len * size);
            input
        });
        let rows = agreement.rows(request, sender, collective.splits().then_some(rank));
        let (source, bytes) = Port::of(&input, size, rows, false, from);
        if bytes > 0 {
            let rows = collective.joins().then(|| (request.join_axis, outline.joined(sender)));
            // SAFETY: both sides are the same piece, by the agreed terms.
            unsafe { copy(scratch, source, &[Port::of(output, size, rows, false, to).0], bytes) };
        }
    }
}

/// A reduction's work in one round of the opening exchange.
pub(super) struct Reduction<'a> {
    pub link: &'a Link,
    pub request: &'a Request<'a>,
    pub combiner: Combiner<'a>,
    pub input: &'a View<'a>,
    pub call: u64,
    pub round: usize,
}

impl Reduction<'_> {
    fn scans(&self) -> bool {
        matches!(self.request.collective, Collective::Scan | Collective::ExclusiveScan)
    }

    /// Where `rank`'s post for `round` has its block's total. After the first it is a partial result.
    #[inline]
    fn payload(&self, member: &Member, rank: usize, round: usize) -> *mut u8 {
        let bytes = self.input.len * self.combiner.width(round > 0);
        Post(self.link.draft(rank, self.call, round)).payload(member.terms.words(), bytes)
    }

    /// Adds the totals of this round's first `blocks` blocks.
    #[inline]
    fn totals(&self, member: &Member, blocks: usize, operands: &mut Operands) {
        let (round, rank) = (self.round, self.link.rank());
        for &speaker in &member.rounds[round].speakers[..blocks] {
            // A post's cache lines may have gone to its readers, so the input itself is nearer.
            let at = match speaker == rank && round == 0 {
                true if self.input.strides().is_none() => self.input.start,
                true => member.packed.contents(),
                false => self.payload(member, speaker, round),
            };
            operands.push(Operand { port: Port::packed(at, round > 0), merges: 0 });
        }
    }

    /// Adds what a scan has to combine: the blocks before this rank's, and its share of its own.
    fn prefix(&self, member: &mut Member, operands: &mut Operands) {
        let inclusive = self.request.collective == Collective::Scan;
        let own = member.rounds[self.round].own;
        self.totals(member, own + usize::from(inclusive && self.round == 0), operands);
        let earlier = &member.rounds[..self.round];
        if earlier.iter().any(|round| inclusive || round.own > 0) {
            operands.push(Operand { port: self.running_prefix(member), merges: 0 });
        }
    }

    fn running_prefix(&self, member: &mut Member) -> Port {
        Port::packed(member.prefix.room(self.input.len * self.combiner.width(true)), true)
    }

    #[inline]
    unsafe fn evaluate(
        &self,
        member: &mut Member,
        operands: &mut [Operand],
        sink: Port,
        count: usize,
    ) {
        let end = operands.len();
        for (index, operand) in operands.iter_mut().enumerate() {
            operand.merges = merges(index..index + 1, end);
        }
        // SAFETY: the caller passes ports of `count` elements.
        unsafe {
            self.combiner.evaluate(&mut member.scratch, operands, Action::Total, &[sink], count)
        };
    }

    /// After a round that is not the last, puts the total so far in this rank's next post.
    ///
    /// # Safety
    ///
    /// The ranks heard from so far agree, and have all carried their inputs.
    pub unsafe fn relay(&self, member: &mut Member) {
        let next = Port::packed(self.payload(member, self.link.rank(), self.round + 1), true);
        let mut operands = Operands::new();
        self.totals(member, member.rounds[self.round].speakers.len(), &mut operands);
        // SAFETY: every post has a whole array, and the next has room for one of partial results.
        unsafe { self.evaluate(member, &mut operands, next, self.input.len) };
        operands.clear();
        if self.scans() {
            self.prefix(member, &mut operands);
        }
        if !operands.is_empty() {
            let running = self.running_prefix(member);
            // SAFETY: as above.
            unsafe { self.evaluate(member, &mut operands, running, self.input.len) };
        }
    }

    /// After the last round, writes the result.
    ///
    /// # Safety
    ///
    /// The ranks agree, all inputs are carried, and `output` has the outline's shape.
    #[inline]
    pub unsafe fn finish(&self, member: &mut Member, output: &View) {
        let mut operands = Operands::new();
        match self.scans() {
            true => self.prefix(member, &mut operands),
            false => self.totals(member, member.rounds[self.round].speakers.len(), &mut operands),
        }
        let [pieces, outputs] = &mut member.layouts;
        if self.request.collective.splits() {
            let whole = View::packed(std::ptr::null(), self.input.shape());
            let rows = Some((self.request.split_axis, self.request.rows.clone()));
            let (piece, _) =
                Port::of(&whole, self.combiner.width(self.round > 0), rows, false, pieces);
            operands.iter_mut().for_each(|operand| operand.port = piece.within(operand.port));
        }
        let (sink, _) = Port::of(output, self.combiner.element_size, None, false, outputs);
        // SAFETY: each operand has as many elements as the output.
        unsafe { self.evaluate(member, &mut operands, sink, output.len) };
    }
}
