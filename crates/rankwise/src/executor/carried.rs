//! Calls whose inputs are small enough to ride in the opening exchange, and so need no plan.
//!
//! An input that is cut up lies in its post piece by piece, each in row-major order. The sender's own
//! is left out where it can be. Neighbours, who trade posts, then each write the lines that they read.

use super::Member;
use super::copy::copy;
use super::evaluate::{Combiner, Operand};
use super::geometry::Agreement;
use super::port::Port;
use super::terms::{IN_LINE, Post};
use crate::raw::{Collective, Request, View};
use rankwise_plan::{Action, RADIX, merges};
use rankwise_transport::{FETCHED_AHEAD, Link, prefetch_all, prefetch_to_write};
use smallvec::SmallVec;
use std::ops::Range;

/// To take more lines than these for the next call would hold up this one's reading.
const TAKEN_AHEAD: usize = 1536;

type Operands = SmallVec<[Operand; RADIX]>;

/// The data in the first posts of a call, once all ranks have begun it.
#[derive(Clone, Copy)]
pub(super) struct Payloads<'a> {
    pub link: &'a Link,
    pub collective: Collective,
    pub root: usize,
    pub call: u64,
    /// The length of the terms in each post, and of each input.
    pub words: usize,
    pub bytes: usize,
    /// The length of every piece, if inputs are cut into even ones. Otherwise zero.
    pub piece: usize,
}

impl Payloads<'_> {
    /// Where `sender`'s post for `call` has the data for `receiver`, which is another rank.
    #[inline(always)]
    pub fn locate(&self, call: u64, sender: usize, receiver: usize) -> *mut u8 {
        let whole = Post(self.link.draft(sender, call, 0)).payload(self.words, self.bytes);
        whole.wrapping_add((receiver - usize::from(receiver > sender)) * self.piece)
    }

    /// Asks at once for the cache lines that would else cross one after another: what this rank reads
    /// of each post of `peers`, and then those that a like post of its own will need.
    #[inline(always)]
    pub fn look_ahead(&self, peers: &[usize]) {
        let Self { link, collective, root, call, bytes, piece, .. } = *self;
        if bytes <= IN_LINE {
            return;
        }
        if collective.gives_to(link.rank(), root) {
            let read = if piece > 0 { piece } else { bytes };
            let length = read.min(FETCHED_AHEAD / peers.len().max(1));
            for &peer in peers.iter().filter(|&&peer| collective.takes_from(peer, root)) {
                prefetch_all(self.locate(call, peer, link.rank()), length);
            }
        }
        // Two ranks that read all of each other's posts hold those lines already.
        if (collective.has_root() || link.size() > 2) && bytes - piece <= TAKEN_AHEAD {
            prefetch_to_write(self.locate(call + 1, link.rank(), 0), bytes - piece);
        }
    }
}

/// How a sender's input is cut up in its post.
#[derive(Clone, Copy)]
pub(super) struct Pieces<'a> {
    agreement: Agreement<'a>,
    request: &'a Request<'a>,
    /// Whether a post has its sender's own piece: for later rounds, or to be sent as the input lies.
    pub whole: bool,
}

impl<'a> Pieces<'a> {
    #[inline]
    pub fn new(agreement: Agreement<'a>, request: &'a Request<'a>, rounds: usize) -> Self {
        Self { agreement, request, whole: rounds > 1 || agreement.link.spans_hosts() }
    }

    /// Where the `bytes` that `sender` carries have what is for `receiver`.
    #[inline]
    pub fn place(&self, sender: usize, receiver: usize, bytes: usize) -> Range<usize> {
        let Self { agreement, request, whole } = *self;
        if !request.collective.splits() || bytes == 0 {
            return 0..bytes;
        }
        let rows = |receiver| agreement.split(request, sender, receiver);
        let row = bytes / agreement.length(sender, request.split_axis);
        let left_out = if whole || receiver <= sender { 0 } else { rows(sender).len() };
        let Range { start, end } = rows(receiver);
        (start - left_out) * row..(end - left_out) * row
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
    let Member { terms, outline, layouts: [from, to], scratch, rounds, .. } = member;
    let agreement = Agreement { link, call, terms };
    let pieces = Pieces::new(agreement, request, rounds.len());
    let words = terms.words() + if request.chosen { link.size() } else { 0 };

    let senders = if collective.joins() { 0..link.size() } else { request.root..request.root + 1 };
    for sender in senders {
        let (source, bytes) = match request.input.as_ref().filter(|_| sender == rank) {
            Some(input) => {
                let rows = agreement.rows(request, rank, collective.splits().then_some(rank));
                Port::of(input, size, rows, false, from)
            }
            None => {
                let lengths = (0..terms.shape().len()).map(|axis| agreement.length(sender, axis));
                let bytes = lengths.fold(size, usize::saturating_mul);
                let (start, place) = (
                    agreement.post(sender).payload(words, bytes),
                    pieces.place(sender, rank, bytes),
                );
                (Port::packed(start.wrapping_add(place.start), false), place.len())
            }
        };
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

    /// Adds the totals of this round's first `blocks` blocks: this rank's piece of each in the last
    /// round, and else all of each.
    #[inline]
    fn totals(&self, member: &mut Member, blocks: usize, operands: &mut Operands) {
        let Self { link, request, call, round, .. } = *self;
        let (rank, rounds) = (link.rank(), member.rounds.len());
        let bytes = self.input.len * self.combiner.width(round > 0);
        let agreement = Agreement { link, call, terms: &member.terms };
        let pieces = Pieces::new(agreement, request, rounds);
        for &speaker in &member.rounds[round].speakers[..blocks] {
            let port = if speaker == rank && rounds == 1 {
                let rows =
                    agreement.rows(request, rank, request.collective.splits().then_some(rank));
                Port::of(
                    self.input,
                    self.combiner.element_size,
                    rows,
                    false,
                    &mut member.layouts[0],
                )
                .0
            } else {
                let start =
                    if round + 1 < rounds { 0 } else { pieces.place(speaker, rank, bytes).start };
                Port::packed(self.payload(member, speaker, round).wrapping_add(start), round > 0)
            };
            operands.push(Operand { port, merges: 0 });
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
        let size = self.combiner.element_size;
        let (sink, _) = Port::of(output, size, None, false, &mut member.layouts[1]);
        // SAFETY: each operand has as many elements as the output.
        unsafe { self.evaluate(member, &mut operands, sink, output.len) };
    }
}
