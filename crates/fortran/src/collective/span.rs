//! How far apart a list's elements are, when its descriptor may not say.
//!
//! The compiler broadcasts a type that has allocatable components one component at a time. It
//! describes each as a list from 1 with a stride of 1, and leaves `offset` and `span` as the stack
//! had them. A pointer such as `p => x%r` looks the same but for those two, and there the span is
//! the size of `x`. An earlier descriptor in the same place leaves just such values behind.

use crate::descriptor::{Descriptor, Head, is_mapped};
use crate::job::image;
use crate::memory::is_shared;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The places and spans of recent descriptors that were not such pointers.
static SEEN: [AtomicUsize; 64] = [const { AtomicUsize::new(0) }; 64];

/// The bytes in one unit of stride.
#[inline(always)]
pub fn of(descriptor: Descriptor, may_be_component: bool) -> isize {
    let (head, place) = (descriptor.head(), descriptor.0.addr());
    let (size, [axis]) = (head.element_bytes as isize, descriptor.axes()) else { return head.span };
    let (slot, mark) =
        (&SEEN[place / 16 % SEEN.len()], place ^ head.span.cast_unsigned().rotate_left(48));
    let is_doubtful = head.span != size && may_be_component && axis.lower == 1 && axis.stride == 1;
    let is_left_over =
        is_doubtful && (slot.load(Relaxed) == mark || !could_be_set(head, axis.extent()));
    let span = if is_left_over { size } else { head.span };
    slot.store(if span == size { mark } else { 0 }, Relaxed);
    span
}

#[cold]
fn could_be_set(head: Head, len: usize) -> bool {
    let (size, span) = (head.element_bytes, head.span.cast_unsigned());
    head.offset == -1
        && (size..=u32::MAX as usize).contains(&span)
        && allocation(head.data, len * size)
            .is_none_or(|bytes| len.saturating_sub(1) * span + size <= bytes)
}

/// The size of the allocation that begins at `data`, if one of about `bytes` does.
fn allocation(data: *mut u8, bytes: usize) -> Option<usize> {
    /// glibc's `malloc` keeps the size of a chunk in the word before it, with these flags.
    const FLAGS: usize = 7;
    const MAPPED: usize = 2;
    if is_shared(data.addr()) {
        return image().heap.block(data.addr()).map(|block| block.0);
    }
    let header = data.cast::<usize>().wrapping_sub(1);
    // SAFETY: it is mapped and aligned.
    let word =
        (data.addr().is_multiple_of(16) && is_mapped(header.addr())).then(|| unsafe { *header })?;
    let slack = if word & MAPPED == 0 { 48 } else { 48 + rustix::param::page_size() };
    (word & !FLAGS)
        .checked_sub(size_of::<usize>())
        .filter(|chunk| (bytes..bytes + slack).contains(chunk))
}
