//! How far apart a list's elements are, when its descriptor may not say.
//!
//! The compiler broadcasts a type that has allocatable components one component at a time. It
//! describes each as a list from 1 with a stride of 1, and leaves `offset` and `span` as the stack
//! had them. A pointer such as `p => x%r` looks the same but for those two, and there the span is
//! the size of `x`. An earlier descriptor in the same place leaves just such values behind.
//!
//! `rankwise fc` has the compiler give each descriptor of a procedure a place of its own, so only
//! the frames of earlier procedures leave any. A list that could be either is refused if there is
//! a sign that it is a component. Nothing at all tells a pointer from a component of fixed size
//! that lies where a list which the runtime never saw has been.

use crate::descriptor::{Descriptor, Head, is_mapped};
use crate::job::image;
use crate::memory::{Heap, is_shared};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The places and spans of recent descriptors that were not such pointers.
static SEEN: [AtomicUsize; 64] = [const { AtomicUsize::new(0) }; 64];

pub const AMBIGUOUS: &str = "gfortran does not say whether this is a pointer such as p => x%r, or \
    a component of a type that has allocatable ones; add stat= for the first, or broadcast the \
    components one by one";

/// The bytes in one unit of stride, or `None` if it is [`AMBIGUOUS`].
#[inline(always)]
pub fn of(descriptor: Descriptor, may_be_component: bool) -> Option<isize> {
    let (head, place) = (descriptor.head(), descriptor.0.addr());
    let (size, [axis]) = (head.element_bytes as isize, descriptor.axes()) else {
        return Some(head.span);
    };
    let (slot, mark) =
        (&SEEN[place / 16 % SEEN.len()], place ^ head.span.cast_unsigned().rotate_left(48));
    let span = match head.span != size && may_be_component && axis.lower == 1 && axis.stride == 1 {
        true => judge(head, axis.extent(), slot.load(Relaxed) == mark)?,
        false => head.span,
    };
    slot.store(if span == size { mark } else { 0 }, Relaxed);
    Some(span)
}

/// `was_here` if an earlier descriptor in this place had this span.
#[cold]
fn judge(head: Head, len: usize, was_here: bool) -> Option<isize> {
    let (size, span) = (head.element_bytes, head.span.cast_unsigned());
    let (component, pointer) = (Some(size as isize), Some(head.span));
    let could_be_set = head.offset == -1 && (size..=u32::MAX as usize).contains(&span);
    if head.data.is_null() || len <= 1 || !could_be_set {
        return component;
    }
    let reach = (len - 1).saturating_mul(span).saturating_add(size);
    match allocation(head.data, len * size) {
        _ if !is_mapped(head.data.addr().saturating_add(reach - 1)) => component,
        Some(bytes) if bytes < reach || was_here => component,
        None if !was_here => pointer,
        _ => None,
    }
}

/// The size of the allocation that begins at `data`, if one of about `bytes` does.
fn allocation(data: *mut u8, bytes: usize) -> Option<usize> {
    /// glibc's `malloc` keeps the size of a chunk in the word before it, with these flags.
    const FLAGS: usize = 7;
    const MAPPED: usize = 2;
    /// What it may add to a request, by rounding up and by not splitting a chunk.
    const SLACK: usize = 32;
    const LEAST: usize = 24;
    if is_shared(data.addr()) {
        let block = image().heap.block(data.addr())?.0;
        return (block == Heap::block_bytes(bytes)).then_some(block);
    }
    let header = data.cast::<usize>().wrapping_sub(1);
    // SAFETY: it is mapped and aligned.
    let word =
        (data.addr().is_multiple_of(16) && is_mapped(header.addr())).then(|| unsafe { *header })?;
    let (chunk, page) = (word & !FLAGS, rustix::param::page_size());
    // The word may as well be a number of the program's, so it must fit all that a chunk's does.
    let (is_whole, slack) = match word & MAPPED {
        0 => (chunk.is_multiple_of(16), SLACK),
        _ => (chunk.is_multiple_of(page) && data.addr() % page == 16, SLACK + page),
    };
    let usable = chunk.checked_sub(size_of::<usize>())?;
    (is_whole && (bytes..bytes.max(LEAST) + slack).contains(&usable)).then_some(usable)
}
