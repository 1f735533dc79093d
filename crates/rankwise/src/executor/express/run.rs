//! One call on the express, written once and compiled for each collective and kind of array.

use super::{ANY, Attempt, Gist};
use crate::executor::Member;
use crate::executor::carried::Payloads;
use crate::executor::evaluate::{Combiner, Operand};
use crate::executor::layout::Layout;
use crate::executor::port::Port;
use crate::executor::scratch::Scratch;
use crate::executor::terms::{Form, OPEN, Post, Terms, flag};
use crate::raw::{Collective, Kernel, MAX_DIMENSIONS, Request, View, release_interpreter};
use rankwise_plan::{Action, RADIX, merges};
use rankwise_transport::platform::MIRRORED;
use rankwise_transport::{Link, Loans, Waiter, prefetch_to_write};
use smallvec::SmallVec;

/// How often a rank looks for a post before it leaves the waiting to the general code.
const LOOKS: usize = 256;
/// The same when ranks outnumber cores, and it yields between looks.
const TURNS: u32 = 4;
const NEEDED: u16 = flag::SOUND | flag::CARRIED | flag::FITS_IF_EVEN | flag::EVEN;

/// # Safety
///
/// As for [`attempt`](super::attempt), and the gist picks this copy.
pub(super) unsafe fn run<const COLLECTIVE: usize, const AXES: usize>(
    link: &Link,
    member: &mut Member,
    request: &mut Request,
    gist: Gist,
) -> Attempt {
    let collective = const { Collective::ALL[COLLECTIVE] };
    debug_assert!(collective == request.collective);
    let Some(express) = Express::<AXES>::new(link, member, request, collective) else {
        return Attempt::Declined;
    };
    let (split, joined) = (express.piece_rows, express.joined_rows());
    // SAFETY: the caller's promise.
    let attempt = unsafe { express.run(member, gist) };
    if collective.splits() {
        request.rows = link.rank() * split..(link.rank() + 1) * split;
    }
    if let (true, Some(received)) = (collective.joins(), &mut request.received) {
        received.clear();
        received.resize(link.size(), joined);
    }
    attempt
}

/// Lets the ranks that share this core have it, unless it has had its [`TURNS`].
#[inline(never)]
fn give_way(turns: &mut u32) -> bool {
    *turns += 1;
    release_interpreter();
    *turns <= TURNS && Waiter::new().give_way()
}

/// `Iterator::all`, but sure to be inlined: a call would force everything into memory.
#[inline(always)]
fn every(count: usize, holds: impl Fn(usize) -> bool) -> bool {
    let mut index = 0;
    while index < count && holds(index) {
        index += 1;
    }
    index == count
}

/// An array as pieces that are all alike.
#[derive(Clone, Copy)]
struct Cut {
    first: Port,
    /// The bytes from each piece to the next. Zero if the whole array is every piece.
    step: isize,
}

impl Cut {
    #[inline(always)]
    fn piece(&self, index: usize) -> Port {
        self.first.shifted(self.step.wrapping_mul(index as isize))
    }
}

/// Unless `AXES` is [`ANY`], the arrays are packed and have that many.
struct Express<'a, const AXES: usize> {
    link: &'a Link,
    request: &'a Request<'a>,
    collective: Collective,
    input: Option<&'a View<'a>>,
    output: Option<&'a View<'a>>,
    /// The shape of every input, but that it has `rows` along the axis that is split.
    shape: &'a [usize],
    rows: usize,
    piece_rows: usize,
    /// The bytes in an input, and in the part of it that goes to one rank.
    bytes: usize,
    piece: usize,
    element_size: usize,
}

impl<'a, const AXES: usize> Express<'a, AXES> {
    const PLAIN: bool = AXES != ANY;

    /// `None` unless this rank's arguments are valid, and of the kind that is handled here.
    #[inline(always)]
    fn new(
        link: &'a Link,
        member: &Member,
        request: &'a Request<'a>,
        collective: Collective,
    ) -> Option<Self> {
        let (rank, size, root) = (link.rank(), link.size(), request.root);
        (root < size).then_some(())?;
        let input =
            if collective.takes_from(rank, root) { Some(request.input.as_ref()?) } else { None };
        let output = if collective.gives_to(rank, root) {
            Some(request.output.view.as_ref()?)
        } else {
            None
        };
        // A receiver that can take any number of axes must not state the number that it has now.
        if input.is_none() && request.output.owner.as_ref().is_some_and(|o| o.ndim.is_none()) {
            return None;
        }
        let model = input.or(output)?;
        let (shape, element_size) = (Self::shape_of(model), request.moved_size(request.element?));
        // A receiver of a scatter expects the whole to be `size` pieces like its own.
        let scale = if input.is_none() && collective.splits() { size } else { 1 };
        let bytes = model.len.checked_mul(element_size)?.checked_mul(scale)?;
        let bound = member.bounds.0[collective as usize][usize::from(Loans::any_shared())];
        let [split, join] = Self::axes(request);
        let cut = collective.splits() || collective.joins();
        let extents = if cut { split.max(join).saturating_add(1) } else { 0 }..=MAX_DIMENSIONS;
        if bytes >= bound || !extents.contains(&shape.len()) {
            return None;
        }
        let (mut rows, mut piece_rows, mut piece) = (0, 0, bytes);
        if collective.splits() {
            rows = shape[split].checked_mul(scale)?;
            piece_rows = rows / size;
            piece = if Self::PLAIN { piece_rows * element_size } else { bytes / size };
        }
        let express = Self {
            link,
            request,
            collective,
            input,
            output,
            shape,
            rows,
            piece_rows,
            bytes,
            piece,
            element_size,
        };
        let even = piece_rows * size == rows;
        let fits = output.is_none_or(|output| express.fits(Self::shape_of(output)));
        (even && fits).then_some(express)
    }

    #[inline(always)]
    fn shape_of(view: &'a View) -> &'a [usize] {
        if Self::PLAIN { &std::slice::from_ref(&view.len)[..AXES] } else { view.shape() }
    }

    /// The axis that is split, and the one that is joined.
    #[inline(always)]
    fn axes(request: &Request) -> [usize; 2] {
        if Self::PLAIN { [0, 0] } else { [request.split_axis, request.join_axis] }
    }

    #[inline(always)]
    fn is_split(&self, axis: usize) -> bool {
        self.collective.splits() && axis == Self::axes(self.request)[0]
    }

    /// That of an input.
    #[inline(always)]
    fn extent(&self, axis: usize) -> usize {
        if self.is_split(axis) { self.rows } else { self.shape[axis] }
    }

    #[inline(always)]
    fn piece_extent(&self, axis: usize) -> usize {
        if self.is_split(axis) { self.piece_rows } else { self.shape[axis] }
    }

    /// The rows that each sender fills of an output that is joined.
    #[inline(always)]
    fn joined_rows(&self) -> usize {
        if self.collective.joins() { self.piece_extent(Self::axes(self.request)[1]) } else { 0 }
    }

    #[inline(always)]
    fn fits(&self, output: &[usize]) -> bool {
        let joined = |axis| self.collective.joins() && axis == Self::axes(self.request)[1];
        let pieces = |axis| if joined(axis) { self.link.size() } else { 1 };
        output.len() == self.shape.len()
            && every(output.len(), |axis| {
                self.piece_extent(axis).checked_mul(pieces(axis)) == Some(output[axis])
            })
    }

    /// `view` in pieces of so many rows along an axis, if it has any. They refer to `layout`.
    #[inline(always)]
    fn cut(&self, view: &View, pieces: Option<(usize, usize)>, layout: &mut Layout) -> Cut {
        if Self::PLAIN {
            let step = if pieces.is_some() { self.piece as isize } else { 0 };
            return Cut { first: Port::packed(view.start, false), step };
        }
        let rows = pieces.map(|(axis, rows)| (axis, 0..rows));
        let step = |(axis, rows)| view.stride(axis, self.element_size).wrapping_mul(rows as isize);
        let (first, _) = Port::of(view, self.element_size, rows, false, layout);
        Cut { first, step: pieces.map_or(0, step) }
    }

    #[inline(always)]
    fn payloads(&self, call: u64) -> Payloads<'a> {
        let Self { link, collective, bytes, .. } = *self;
        let (root, words) = (self.request.root, Terms::EXTENTS + self.shape.len());
        let piece = if collective.splits() { self.piece } else { 0 };
        Payloads { link, collective, root, call, words, bytes, piece }
    }

    #[inline(always)]
    unsafe fn run(&self, member: &mut Member, Gist(head, form): Gist) -> Attempt {
        let (link, rank) = (self.link, self.link.rank());
        member.calls += 1;
        let call = member.calls;
        let form = bytemuck::cast::<_, Form>(form).with(self.shape.len(), self.flags(member));
        let open = self.input.is_none() && self.request.output.owner.is_some();
        let (post, payloads) = (Post(link.draft(rank, call, 0)), self.payloads(call));
        let mut own = Port::packed(std::ptr::null(), false);
        // SAFETY: the post is this rank's and has room, and all have finished with its last use.
        unsafe {
            if let Some(input) = self.input.filter(|_| self.bytes > 0) {
                own = self.carry(member, input, &payloads);
            }
            post.set_word(0, head);
            post.set_word(1, bytemuck::cast(form));
            for axis in 0..self.shape.len() {
                post.set_word(
                    Terms::EXTENTS + axis,
                    if open { OPEN } else { self.extent(axis) } as u64,
                );
            }
        }
        if MIRRORED {
            let carried = if self.input.is_some() { self.bytes - payloads.piece } else { 0 };
            link.measure(call, 0, payloads.locate(call, rank, 0).addr() + carried - post.0.addr());
        }
        let output = self.output.filter(|_| self.bytes > 0).map(
            #[inline(always)]
            |output| {
                let pieces = (Self::axes(self.request)[1], self.joined_rows());
                self.cut(output, self.collective.joins().then_some(pieces), &mut member.layouts[1])
            },
        );
        let peers = &member.rounds[0].readers;
        link.publish(call, 0, peers);
        let mut turns = 0;
        for &peer in peers {
            if !self.hear(peer, call, &mut turns).is_some_and(|post| self.agrees(post, head, form))
            {
                return Attempt::Begun;
            }
        }
        payloads.look_ahead(peers);
        if let Some(output) = output {
            // SAFETY: every input is as expected and in its post, and the output fits.
            unsafe {
                match &self.request.kernel {
                    Some(kernel) if self.collective.combines() => {
                        self.combine(member, &payloads, kernel, own, output.first)
                    }
                    _ => self.collect(member, &payloads, own, output),
                }
            }
        }
        if link.host().is_crowded() {
            // Few peers are running, and so could take the line back before it is written.
            prefetch_to_write(link.draft(rank, call + 1, 0), 1);
        }
        link.complete(call);
        Attempt::Done
    }

    /// Packs what other ranks read of the input into its post. Gives what this rank reads.
    #[inline(always)]
    unsafe fn carry(&self, member: &mut Member, input: &View, payloads: &Payloads) -> Port {
        let (rank, call, splits) = (self.link.rank(), payloads.call, self.collective.splits());
        let pieces = splits.then_some((Self::axes(self.request)[0], self.piece_rows));
        let input = self.cut(input, pieces, &mut member.layouts[0]);
        let (mut own, payload) = (input.piece(rank), payloads.locate(call, rank, 0));
        // SAFETY: the post has room for all the pieces but this rank's.
        unsafe {
            match self.collective {
                Collective::Gather | Collective::Reduce if rank == self.request.root => {}
                _ if splits && Self::PLAIN => {
                    let before = rank * self.piece;
                    input.first.read(payload, before);
                    input
                        .piece(rank + 1)
                        .read(payload.add(before), self.bytes - self.piece - before);
                }
                _ if splits => {
                    for peer in (0..self.link.size()).filter(|&peer| peer != rank) {
                        input.piece(peer).read(payloads.locate(call, rank, peer), self.piece);
                    }
                }
                Collective::Broadcast | Collective::Gather | Collective::Reduce => {
                    own.read(payload, self.bytes)
                }
                // A post's cache lines go to its readers, so this rank keeps a copy.
                _ => {
                    own = Port::packed(self.packed(member, own), false);
                    own.read(payload, self.bytes);
                }
            }
        }
        own
    }

    /// Where the piece at `port` lies, packed.
    #[inline(always)]
    unsafe fn packed(&self, member: &mut Member, port: Port) -> *mut u8 {
        if let Some(address) = port.address() {
            return address;
        }
        let room = member.packed.room(self.piece);
        // SAFETY: both sides hold a piece.
        unsafe { port.read(room, self.piece) };
        room
    }

    #[inline(always)]
    fn flags(&self, member: &mut Member) -> u16 {
        let fixed = self.output.is_some() && self.request.output.owner.is_none();
        let depends = self.collective.joins() || (self.collective.splits() && self.input.is_none());
        let mut flags = if fixed && depends { NEEDED } else { NEEDED | flag::SETTLED };
        // Another rank's piece may be large.
        if self.collective.joins() {
            flags |= flag::LIGHT | flag::INPUT_BY_ROWS | flag::HALF_CACHE | flag::FULL_CACHE;
            flags |= if Self::PLAIN { flag::OUTPUT_BY_ROWS } else { 0 };
            flags |= if Loans::any_shared() { member.lendable(self.link, self.request) } else { 0 };
        }
        flags
    }

    /// `peer`'s post, if it comes soon.
    #[inline(always)]
    fn hear(&self, peer: usize, call: u64, turns: &mut u32) -> Option<Post> {
        let mut looks = 0;
        loop {
            match self.link.posted(peer, call, 0) {
                Some(post) => return Some(Post(post.cast_mut())),
                None if self.link.host().is_crowded() => give_way(turns).then_some(())?,
                None if looks == LOOKS => return None,
                None => std::hint::spin_loop(),
            }
            looks += 1;
        }
    }

    /// Whether a peer's post has the terms that this rank expects.
    #[inline(always)]
    fn agrees(&self, post: Post, head: u64, form: Form) -> bool {
        // SAFETY: the post is published, and its extents are read only if it has as many axes.
        let word = |index| unsafe { post.word(index) };
        let theirs: Form = bytemuck::cast(word(1));
        let alike =
            |axis| [self.extent(axis), OPEN].contains(&(word(Terms::EXTENTS + axis) as usize));
        (word(0) == head)
            & (theirs.unflagged() == form.unflagged())
            & (theirs.flags & NEEDED == NEEDED)
            && every(self.shape.len(), alike)
    }

    #[inline(always)]
    unsafe fn collect(&self, member: &mut Member, payloads: &Payloads, own: Port, output: Cut) {
        let (rank, root) = (self.link.rank(), self.request.root);
        // SAFETY: each side holds a piece.
        unsafe {
            // This comes first, while the peers' lines are on their way.
            let sink = output.piece(rank);
            if self.input.is_some() && !own.coincides(&sink) {
                match sink.address() {
                    Some(sink) => own.read(sink, self.piece),
                    None => sink.write(self.packed(member, own), self.piece),
                }
            }
            let senders =
                if self.collective.joins() { 0..self.link.size() } else { root..root + 1 };
            for sender in senders.filter(|&sender| sender != rank) {
                output
                    .piece(sender)
                    .write(payloads.locate(payloads.call, sender, rank), self.piece);
            }
        }
    }

    #[inline(always)]
    unsafe fn combine(
        &self,
        member: &mut Member,
        payloads: &Payloads,
        kernel: &Kernel,
        own: Port,
        output: Port,
    ) {
        let rank = self.link.rank();
        let ranks = self.collective.combines_up_to(rank, self.link.size());
        // SAFETY: the port holds a piece.
        let own = unsafe { self.packed(member, own) };
        let piece = self.piece;
        let result = output.address().unwrap_or_else(|| member.packed.room(piece));
        let combiner = Combiner { kernel, element_size: self.element_size };
        let (scratch, sinks) = (&mut member.scratch, [Port::packed(result, false)]);
        let count = self.output.map_or(0, |output| output.len);
        // SAFETY: each operand has as many elements as the output.
        unsafe {
            if ranks == 1 {
                let only = operand(payloads, own, 0, 1).port;
                if !only.coincides(&sinks[0]) {
                    only.read(result, piece);
                }
            } else if ranks == 2 {
                let operands = [operand(payloads, own, 0, 2), operand(payloads, own, 1, 2)];
                combiner.evaluate(scratch, &operands, Action::Total, &sinks, count);
            } else {
                combine_many(combiner, scratch, *payloads, (own, ranks), result, count);
            }
            if output.address().is_none() {
                output.write(result, self.piece);
            }
        }
    }
}

/// What this rank combines of `sender`'s input, which is one of so many `ranks`.
#[inline(always)]
fn operand(payloads: &Payloads, own: *mut u8, sender: usize, ranks: usize) -> Operand {
    let rank = payloads.link.rank();
    let at = if sender == rank { own } else { payloads.locate(payloads.call, sender, rank) };
    Operand { port: Port::packed(at, false), merges: merges(sender..sender + 1, ranks) }
}

/// Out of line, so that its list does not crowd the registers of the calls that need none.
#[inline(never)]
unsafe fn combine_many(
    combiner: Combiner,
    scratch: &mut Scratch,
    payloads: Payloads,
    (own, ranks): (*mut u8, usize),
    result: *mut u8,
    count: usize,
) {
    let operands = (0..ranks).map(|sender| operand(&payloads, own, sender, ranks));
    if combiner.is_one_plain_block(count) {
        // SAFETY: the caller passes packed ports of `count` elements.
        return unsafe { combiner.total(scratch, operands, result, count) };
    }
    let operands = SmallVec::<[_; RADIX]>::from_iter(operands);
    let sinks = [Port::packed(result, false)];
    // SAFETY: the caller passes ports of `count` elements.
    unsafe { combiner.evaluate(scratch, &operands, Action::Total, &sinks, count) };
}
