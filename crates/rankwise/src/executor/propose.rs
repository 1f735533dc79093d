//! Checks a rank's own arguments, and writes its first post.

use super::Member;
use super::binding::describe;
use super::carried::Pieces;
use super::geometry::Agreement;
use super::port::Port;
use super::precedent::Recall;
use super::terms::{Form, Head, OPEN, Post, Terms, flag};
use crate::raw::{Destination, MAX_DIMENSIONS, Request, View};
use rankwise_plan::{LEAST_ADDRESSED, carry_limit, partition};
use rankwise_transport::Link;

const _: () = assert!(rankwise_plan::DIRECT_HOSTS == rankwise_transport::DIRECT_HOSTS);

/// What is wrong with a rank's arguments.
pub(super) type Complaint = Box<str>;

/// Builds a complaint out of line, so that the checks stay small.
macro_rules! require {
    ($holds:expr, $($text:tt)*) => {
        if !$holds {
            return Err(complain(format_args!($($text)*)));
        }
    };
}

#[cold]
fn complain(text: std::fmt::Arguments) -> Complaint {
    text.to_string().into()
}

/// Drafts this rank's terms, and its input if that is small. They are unsound if it has a complaint.
#[inline]
pub(super) fn propose(
    link: &Link,
    member: &mut Member,
    request: &Request,
    call: u64,
    precedent: Recall,
) -> Option<Complaint> {
    member.terms.ragged = request.ragged_axis();
    let complaint = match member.transfer.precedents.proposal(precedent) {
        Some(proposal) => {
            member.terms.restore(proposal);
            link.measure(call, 0, size_of_val(proposal));
            debug_assert!(is_what_it_would_propose(link, member, request, call));
            None
        }
        None => draft(link, member, request, call),
    };
    if member.terms.has(flag::DESCRIBED) {
        describe(&mut member.transfer.loans, link, request);
    }
    // The first line is written last, in one go: peers are polling it.
    // SAFETY: the post is this rank's, and all have finished the call that last used it.
    unsafe { member.terms.write(Post(link.draft(link.rank(), call, 0))) };
    complaint
}

fn draft(link: &Link, member: &mut Member, request: &Request, call: u64) -> Option<Complaint> {
    let terms = &mut member.terms;
    terms.head = Head::of(request);
    let complaint = state(link, request, terms).err();
    link.measure(
        call,
        0,
        if complaint.is_some() { Terms::EXTENTS } else { terms.words() } * size_of::<u64>(),
    );
    match complaint {
        None => member.terms.form.flags |= offer(link, member, request, call),
        Some(_) => terms.form = Form::new(None, None, 0),
    }
    complaint
}

/// Shows up anything that terms depend on and that a precedent does not compare.
fn is_what_it_would_propose(
    link: &Link,
    member: &mut Member,
    request: &Request,
    call: u64,
) -> bool {
    let recalled = member.terms.clone();
    let sound = draft(link, member, request, call).is_none();
    // Another thread may have started or ended ranks since.
    member.terms.form.flags &= !flag::CROWDED;
    member.terms.form.flags |= recalled.form.flags & flag::CROWDED;
    sound && member.terms.listed().eq(recalled.listed())
}

/// Fills in the form and extents.
#[inline]
fn state(link: &Link, request: &Request, terms: &mut Terms) -> Result<(), Complaint> {
    let (rank, size) = (link.rank(), link.size());
    let Request { collective, root, split_axis, join_axis, .. } = *request;
    require!(request.objection.is_none(), "{}", request.objection.unwrap_or_default());
    require!(root < size, "root {root} is not one of the {size} ranks");
    require!(
        request.input.is_some() || !collective.takes_from(rank, root),
        "it is the root, but has no array to send"
    );
    require!(
        request.element.is_none_or(|element| element.size <= u32::MAX as usize),
        "an element is 4 GiB or more"
    );

    if let (Some(input), Some(element)) = (&request.input, request.element) {
        // Only a broadcast view can be this large.
        let bytes = input.len.saturating_mul(request.moved_size(element));
        require!(bytes <= isize::MAX as usize, "its array has more bytes than memory can hold");
    }

    let Destination { view, owner } = &request.output;
    let fixed = view.as_ref().filter(|_| owner.is_none()).map(View::shape);
    let output_ndim = owner.as_ref().map_or(fixed.map(<[_]>::len), |owner| owner.ndim);
    let input = request.input.as_ref().map(View::shape);
    let ndim = input.map(<[_]>::len).or(output_ndim);
    let flags = flag::SOUND | flag::SETTLED | flag::FITS_IF_EVEN | flag::EVEN;
    terms.form = Form::new(request.element, ndim, flags);
    let Some(ndim) = ndim else {
        // The terms keep an axis in a byte, where this one could pass for the sender's.
        let axis = split_axis.max(join_axis);
        require!(axis < MAX_DIMENSIONS, "there is no axis {axis} in any array");
        return Ok(());
    };
    require!(
        ndim <= MAX_DIMENSIONS,
        "its array has {ndim} axes, and the limit is {MAX_DIMENSIONS}"
    );
    for (used, axis) in [(collective.splits(), split_axis), (collective.joins(), join_axis)] {
        require!(!used || axis < ndim, "its array has no axis {axis}, as it has {ndim} axes");
    }
    let output_ndim = output_ndim.unwrap_or(ndim);
    require!(output_ndim == ndim, "its output has {output_ndim} axes, but its input has {ndim}");

    for (axis, extent) in terms.extents[..ndim].iter_mut().enumerate() {
        *extent = input.or(fixed).map_or(OPEN, |shape| shape[axis]);
    }
    if let (true, Some(input)) = (request.chosen, input) {
        check_lengths(request.lengths, size, input[split_axis])?;
        if let Some(expected) = request.expected {
            let count = expected.len();
            require!(count == size, "it expects {count} pieces from {size} ranks");
            unsettle(terms, false);
        }
    }
    match (input, fixed) {
        (Some(input), Some(output)) => bind_to_input(link, request, terms, input, output),
        (None, Some(output)) if collective.splits() => {
            // The length of a whole that would give every rank a piece like this one.
            terms.extents[split_axis] = output[split_axis].saturating_mul(size).min(OPEN - 1);
            unsettle(terms, !request.chosen);
            Ok(())
        }
        _ => Ok(()),
    }
}

fn check_lengths(lengths: &[usize], size: usize, rows: usize) -> Result<(), Complaint> {
    require!(lengths.len() == size, "it gives {} pieces for {size} ranks", lengths.len());
    let sum = lengths.iter().map(|&length| length as u128).sum::<u128>();
    require!(sum == rows as u128, "its pieces have {sum} rows in all, but its array has {rows}");
    Ok(())
}

/// Checks an output view against the rank's own input, and states what it needs of the others'.
#[inline]
fn bind_to_input(
    link: &Link,
    request: &Request,
    terms: &mut Terms,
    input: &[usize],
    output: &[usize],
) -> Result<(), Complaint> {
    let (rank, size, collective) = (link.rank(), link.size(), request.collective);
    for (axis, (&whole, &found)) in input.iter().zip(output).enumerate() {
        let piece = match collective.splits() && axis == request.split_axis {
            false => whole,
            true if request.chosen => request.lengths[rank],
            true => partition(whole, size, rank).len(),
        };
        if !(collective.joins() && axis == request.join_axis) {
            require!(
                found == piece,
                "its output has shape {output:?}, but needs a length of {piece} along axis {axis}"
            );
        } else {
            unsettle(terms, !request.chosen && Some(found) == piece.checked_mul(size));
        }
    }
    Ok(())
}

/// Notes that whether this rank's output fits depends on the others' inputs.
#[inline]
fn unsettle(terms: &mut Terms, fits_if_even: bool) {
    terms.form.flags &= !(flag::SETTLED | if fits_if_even { 0 } else { flag::FITS_IF_EVEN });
}

/// Puts a small input in the post, and gives the flags that say how the data can travel.
#[inline]
fn offer(link: &Link, member: &mut Member, request: &Request, call: u64) -> u16 {
    let post = Post(link.draft(link.rank(), call, 0));
    let mut words = member.terms.words();
    let mut flags = flag::CARRIED;
    if let (Some(input), Some(element)) = (&request.input, request.element) {
        if request.chosen {
            let mut end = 0;
            for length in request.lengths {
                end += length;
                // SAFETY: the post is this rank's, and has room for a word for each rank.
                unsafe { post.set_word(words, end as u64) };
                words += 1;
            }
        }
        link.measure(call, 0, words * size_of::<u64>());
        let size = request.moved_size(element);
        let bytes = input.len.saturating_mul(size);
        let limit =
            |lendable| carry_limit(request.collective, link.size(), link.host_count(), lendable);
        let small =
            bytes <= limit(true) || (bytes <= limit(false) && !member.is_lendable(link, input));
        // Later rounds carry partial results, which may be twice as wide.
        let growth = if member.rounds.len() > 1 && request.kernel.is_some() { 2 } else { 1 };
        let fits = || Post::holds(link.first_post_bytes(), words, bytes * growth);
        if !(small && member.may_carry(request) && fits()) {
            flags = 0;
        } else if bytes > 0 {
            // SAFETY: the post has room.
            unsafe {
                carry(link, member, request, call, (input, size), post.payload(words, bytes))
            };
        }
        // Inputs of one size are all carried or all not, so the other flags will not be needed.
        if flags != 0 && !request.collective.joins() {
            return flags;
        }
    }
    flags | member.abilities(link, request)
}

/// Packs an input with elements of `size` bytes into this rank's post.
///
/// # Safety
///
/// There is room for all of it at `payload`.
#[inline]
unsafe fn carry(
    link: &Link,
    member: &mut Member,
    request: &Request,
    call: u64,
    (input, size): (&View, usize),
    payload: *mut u8,
) {
    let (rank, collective, bytes) = (link.rank(), request.collective, input.len * size);
    let agreement = Agreement { link, call, terms: &member.terms };
    let pieces = Pieces::new(agreement, request, member.rounds.len());
    let start = payload.addr() - link.draft(rank, call, 0).addr();
    link.measure(call, 0, start + bytes);
    let in_order = !collective.splits() || (pieces.whole && request.split_axis == 0);
    let source = (in_order && input.strides().is_none()).then_some(input.start.cast_const());
    let needed = |receiver| match collective.gives_to(receiver, request.root) {
        true => pieces.place(rank, receiver, bytes),
        false => 0..0,
    };
    // SAFETY: even in place the input stays as it is until the opening exchange is over.
    if bytes >= LEAST_ADDRESSED && unsafe { link.address(call, start, source, needed) } {
        return;
    }
    let mut pack = |rows, place: usize| {
        let (port, bytes) = Port::of(input, size, rows, false, &mut member.layouts[0]);
        // SAFETY: the caller's promise.
        unsafe { port.read(payload.add(place), bytes) };
    };
    if in_order {
        return pack(None, 0);
    }
    for receiver in (0..link.size()).filter(|&receiver| pieces.whole || receiver != rank) {
        let rows = agreement.rows(request, rank, Some(receiver));
        pack(rows, pieces.place(rank, receiver, bytes).start);
    }
}
