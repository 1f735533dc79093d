//! A short cut for the calls that loops make most: small packed arrays, even pieces along the first
//! axis, outputs that already have their shape, and few enough ranks for one round.
//!
//! Such a call is a cache-line transfer and little else, so the general code would double its time.
//! Here a rank writes the post that [`propose`](super::propose) would, and checks that its peers'
//! posts are just what it expects. On any surprise, or a wait, a [`Call`](super::call::Call) takes
//! over, so each rank may go either way in the same call.

use super::Member;
use super::carried::Payloads;
use super::evaluate::{Combiner, Operand};
use super::port::{Port, copy_bytes};
use super::terms::{Form, Head, IN_LINE, OPEN, Post, Terms, flag};
use crate::raw::{Collective, Kernel, MAX_DIMENSIONS, Request, View, release_interpreter};
use rankwise_plan::{Action, RADIX, carry_limit, merges};
use rankwise_transport::platform::MIRRORED;
use rankwise_transport::{Link, Loans, Waiter, prefetch_to_write};
use smallvec::SmallVec;
use std::ops::Range;

/// How often a rank looks for a post before it leaves the waiting to the general code.
const LOOKS: usize = 256;
/// The same when ranks outnumber cores, and it yields between looks.
const TURNS: u32 = 4;
const NEEDED: u16 = flag::SOUND | flag::CARRIED | flag::FITS_IF_EVEN | flag::EVEN;

pub(crate) enum Attempt {
    /// Nothing has been done.
    Declined,
    /// The call has its number, and its first post is published.
    Begun,
    Done,
}

/// # Safety
///
/// As for [`World::execute`](crate::World::execute).
#[inline(always)]
pub(crate) unsafe fn attempt(link: &Link, member: &mut Member, request: &mut Request) -> Attempt {
    // A copy of the code for each collective, with the others' branches compiled away.
    macro_rules! specialise {
        ($($name:ident)*) => {
            match request.collective {
                $(Collective::$name => {
                    #[inline(never)]
                    unsafe fn run(link: &Link, member: &mut Member, request: &mut Request) -> Attempt {
                        let Some(express) = Express::new(link, member, request, Collective::$name) else {
                            return Attempt::Declined;
                        };
                        // SAFETY: the caller's promise.
                        let (attempt, rows) = (unsafe { express.run(member) }, express.piece_rows);
                        if Collective::$name.splits() {
                            request.rows = link.rank() * rows..(link.rank() + 1) * rows;
                        }
                        if Collective::$name.joins() && let Some(received) = &mut request.received {
                            received.clear();
                            received.resize(link.size(), rows);
                        }
                        attempt
                    }
                    // SAFETY: the caller's promise.
                    unsafe { run(link, member, request) }
                })*
            }
        };
    }
    specialise!(Broadcast Scatter Gather AllGather AllToAll Reduce AllReduce ReduceScatter Scan ExclusiveScan)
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

struct Express<'a> {
    link: &'a Link,
    request: &'a Request<'a>,
    collective: Collective,
    input: Option<&'a View<'a>>,
    output: Option<&'a View<'a>>,
    /// The shape of every input, but that its first extent is `rows`.
    shape: &'a [usize],
    rows: usize,
    piece_rows: usize,
    /// The bytes in an input, and in the part of it that goes to one rank.
    bytes: usize,
    piece: usize,
    element_size: usize,
}

impl<'a> Express<'a> {
    /// `None` unless this rank's arguments are valid, and of the kind that is handled here.
    #[inline(always)]
    fn new(
        link: &'a Link,
        member: &Member,
        request: &'a Request<'a>,
        collective: Collective,
    ) -> Option<Self> {
        let (rank, size, root) = (link.rank(), link.size(), request.root);
        let usual = (request.split_axis | request.join_axis == 0) & !request.chosen & (root < size);
        let plain = request.objection.is_none();
        let carries = member.may_carry(request);
        if !(usual & plain & carries & (member.rounds.len() == 1) & !link.spans_hosts()) {
            return None;
        }
        let packed = |view: &'a Option<View<'a>>| view.as_ref().filter(|v| v.strides().is_none());
        let input =
            if collective.takes_from(rank, root) { Some(packed(&request.input)?) } else { None };
        let output = if collective.gives_to(rank, root) {
            Some(packed(&request.output.view)?)
        } else {
            None
        };
        // A receiver that can take any number of axes must not state the number that it has now.
        if input.is_none() && request.output.owner.as_ref().is_some_and(|o| o.ndim.is_none()) {
            return None;
        }
        let model = input.or(output)?;
        let element = request.element.filter(|element| element.kind.name().is_none())?;
        let (shape, element_size) = (model.shape(), request.moved_size(element));
        let cut = collective.splits() || collective.joins();
        // A receiver of a scatter expects the whole to be `size` pieces like its own.
        let scale = if input.is_none() && cut { size } else { 1 };
        let bytes = model.len.checked_mul(element_size)?.checked_mul(scale)?;
        let lendable = member.transfer.one_process || Loans::any_shared();
        let extents = usize::from(cut)..=MAX_DIMENSIONS;
        if bytes > carry_limit(collective, size, 1, lendable) || !extents.contains(&shape.len()) {
            return None;
        }
        let rows = shape.first().map_or(Some(1), |rows| rows.checked_mul(scale))?;
        let (piece_rows, piece) =
            if collective.splits() { (rows / size, bytes / size) } else { (rows, bytes) };
        let output_rows =
            if collective.joins() { piece_rows.checked_mul(size)? } else { piece_rows };
        let fits = |output: &View| match (output.shape(), shape) {
            ([first, rest @ ..], [_, like @ ..]) => {
                *first == output_rows
                    && rest.len() == like.len()
                    && every(rest.len(), |axis| rest[axis] == like[axis])
            }
            (found, _) => found.len() == shape.len(),
        };
        let even = !collective.splits() || piece_rows * size == rows;
        (even && output.is_none_or(fits) && element_size <= u32::MAX as usize).then_some(Self {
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
        })
    }

    #[inline(always)]
    fn extent(&self, axis: usize) -> usize {
        if axis == 0 { self.rows } else { self.shape[axis] }
    }

    /// The bytes of any input that go to this rank.
    #[inline(always)]
    fn own_piece(&self) -> Range<usize> {
        let start = if self.collective.splits() { self.link.rank() * self.piece } else { 0 };
        start..start + self.piece
    }

    #[inline(always)]
    fn payload(&self, rank: usize, call: u64) -> *mut u8 {
        Post(self.link.draft(rank, call, 0)).payload(Terms::EXTENTS + self.shape.len(), self.bytes)
    }

    #[inline(always)]
    unsafe fn run(&self, member: &mut Member) -> Attempt {
        let (link, rank) = (self.link, self.link.rank());
        member.calls += 1;
        let (call, head) = (member.calls, bytemuck::cast(Head::of(self.request)));
        let form = Form::new(self.request.element, Some(self.shape.len()), self.flags(member));
        let open = self.input.is_none() && self.request.output.owner.is_some();
        let post = Post(link.draft(rank, call, 0));
        // SAFETY: the post is this rank's and has room, and all have finished with its last use.
        unsafe {
            if let Some(input) = self.input {
                self.carry(input, self.payload(rank, call));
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
            let carried = if self.input.is_some() { self.bytes } else { 0 };
            link.measure(call, 0, self.payload(rank, call).addr() + carried - post.0.addr());
        }
        let peers = &member.rounds[0].readers;
        link.publish(call, 0, peers);
        let mut turns = 0;
        for &peer in peers {
            if !self.hear(peer, call, &mut turns).is_some_and(|post| self.agrees(post, head, form))
            {
                return Attempt::Begun;
            }
        }
        let Self { collective, bytes, .. } = *self;
        let (root, words) = (self.request.root, Terms::EXTENTS + self.shape.len());
        Payloads { link, collective, root, call, words, bytes }.look_ahead(peers, self.own_piece());
        if let Some(output) = self.output.filter(|_| self.bytes > 0) {
            // SAFETY: every input is as expected and in its post, and the output fits.
            unsafe {
                match &self.request.kernel {
                    Some(kernel) if self.collective.combines() => {
                        self.combine(member, kernel, output)
                    }
                    _ => self.collect(call, output),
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

    /// Copies the input to its post, but for what only this rank reads.
    #[inline(always)]
    unsafe fn carry(&self, input: &View, payload: *mut u8) {
        let rank = self.link.rank();
        let own = match self.collective {
            _ if self.bytes <= IN_LINE => 0..0,
            Collective::Gather | Collective::Reduce if rank == self.request.root => return,
            collective if collective.splits() => self.own_piece(),
            _ => 0..0,
        };
        // SAFETY: both sides have the input's size.
        unsafe {
            copy_bytes(input.start, payload, own.start);
            copy_bytes(input.start.add(own.end), payload.add(own.end), self.bytes - own.end);
        }
    }

    #[inline(always)]
    fn flags(&self, member: &mut Member) -> u16 {
        let fixed = self.output.is_some() && self.request.output.owner.is_none();
        let depends = self.collective.joins() || (self.collective.splits() && self.input.is_none());
        let mut flags = if fixed && depends { NEEDED } else { NEEDED | flag::SETTLED };
        // Another rank's piece may be large.
        if self.collective.joins() && Loans::any_shared() {
            flags |= member.abilities(self.link, self.request);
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

    /// This rank's piece of `sender`'s input.
    #[inline(always)]
    fn source(&self, sender: usize, call: u64) -> *const u8 {
        let rank = self.link.rank();
        let own = self.input.filter(|_| sender == rank).map(|input| input.start);
        let whole = own.unwrap_or_else(|| self.payload(sender, call));
        whole.wrapping_add(self.own_piece().start)
    }

    #[inline(always)]
    unsafe fn collect(&self, call: u64, output: &View) {
        let root = self.request.root;
        let senders = if self.collective.joins() { 0..self.link.size() } else { root..root + 1 };
        for (index, sender) in senders.enumerate() {
            let (from, to) =
                (self.source(sender, call), output.start.wrapping_add(index * self.piece));
            if from != to {
                // SAFETY: both sides hold a piece.
                unsafe { copy_bytes(from, to, self.piece) };
            }
        }
    }

    #[inline(always)]
    unsafe fn combine(&self, member: &mut Member, kernel: &Kernel, output: &View) {
        let ranks = self.collective.combines_up_to(self.link.rank(), self.link.size());
        let call = member.calls;
        let operand = |rank| Operand {
            port: Port::packed(self.source(rank, call), false),
            merges: merges(rank..rank + 1, ranks),
        };
        let combiner = Combiner { kernel, element_size: self.element_size };
        let (scratch, sinks) = (&mut member.scratch, [Port::packed(output.start, false)]);
        // SAFETY: each operand has as many elements as the output.
        unsafe {
            if ranks == 2 {
                combiner.evaluate(
                    scratch,
                    &[operand(0), operand(1)],
                    Action::Total,
                    &sinks,
                    output.len,
                );
            } else {
                let mut operands = SmallVec::<[_; RADIX]>::new();
                for rank in 0..ranks {
                    operands.push(operand(rank));
                }
                combiner.evaluate(scratch, &operands, Action::Total, &sinks, output.len);
            }
        }
    }
}
