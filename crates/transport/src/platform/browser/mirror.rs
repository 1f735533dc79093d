//! A worker's private copy of a segment, and the copying between the two.

use super::{AtomicU64, imports};
use std::alloc::{self, Layout};
use std::io;
use std::ptr::NonNull;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// Wasm's page, which is the unit of both memories.
pub(super) const PAGE: usize = 64 << 10;
const WORD: usize = size_of::<u64>();
/// Up to this many bytes, a call for each word is quicker than one into JavaScript.
const FEW_BYTES: usize = 256;

/// For each page of a mirror, what to add to an address there to get its shared offset.
static SHIFTS: [AtomicUsize; 1 << 16] = [const { AtomicUsize::new(0) }; _];

/// Where in the shared memory a place in a mirror lies.
#[inline]
pub(super) fn offset_of(place: *const u8) -> usize {
    place.addr().wrapping_add(SHIFTS[place.addr() / PAGE].load(Relaxed))
}

/// It starts out undefined, and the system gives it memory only where it is touched.
pub(super) struct Mirror {
    base: NonNull<u8>,
    layout: Layout,
}

impl Mirror {
    /// A mirror of so many `pages` of the shared memory, from page `first` on.
    pub fn new(first: usize, pages: usize) -> io::Result<Self> {
        let layout = Layout::from_size_align(pages * PAGE, PAGE).map_err(io::Error::other)?;
        // SAFETY: no segment is empty.
        let base = NonNull::new(unsafe { alloc::alloc(layout) });
        let base = base.ok_or(io::ErrorKind::OutOfMemory)?;
        let shift = (first * PAGE).wrapping_sub(base.as_ptr().expose_provenance());
        SHIFTS[base.addr().get() / PAGE..][..pages].iter().for_each(|to| to.store(shift, Relaxed));
        Ok(Self { base, layout })
    }

    pub fn base(&self) -> *mut u8 {
        self.base.as_ptr()
    }
}

impl Drop for Mirror {
    fn drop(&mut self) {
        // SAFETY: `new` allocated it with this layout.
        unsafe { alloc::dealloc(self.base(), self.layout) };
    }
}

#[inline]
fn is_few_words(bytes: usize) -> bool {
    bytes <= FEW_BYTES && bytes.is_multiple_of(WORD)
}

/// Copies `bytes` into the shared memory behind `place`.
#[inline]
pub(crate) unsafe fn write(place: *mut u8, from: *const u8, bytes: usize) {
    let offset = offset_of(place);
    // SAFETY: the caller's promise.
    unsafe {
        if !is_few_words(bytes) {
            return imports::copy_in(offset, from, bytes);
        }
        for at in (0..bytes).step_by(WORD) {
            imports::put(offset + at, from.add(at).cast::<u64>().read_unaligned());
        }
    }
}

/// Copies `bytes` out of the shared memory behind `place`.
#[inline]
pub(crate) unsafe fn read(place: *const u8, to: *mut u8, bytes: usize) {
    let offset = offset_of(place);
    // SAFETY: the caller's promise.
    unsafe {
        if !is_few_words(bytes) {
            return imports::copy_out(offset, to, bytes);
        }
        for at in (0..bytes).step_by(WORD) {
            to.add(at).cast::<u64>().write_unaligned(imports::get(offset + at));
        }
    }
}

/// A stamp has its post's length below its call, so that a short post is still one cache line.
const LENGTH_BITS: u32 = u16::BITS;

fn post_after(stamp: &AtomicU64) -> *mut u8 {
    std::ptr::with_exposed_provenance_mut(stamp.as_ptr().addr() + WORD)
}

/// Notes the length of the post that follows `stamp`, in the mirror's own copy of the stamp.
#[inline]
pub(crate) fn measure_post(stamp: &AtomicU64, bytes: usize) {
    let length = u16::try_from(bytes.next_multiple_of(WORD)).expect("a post is under 64 KiB");
    // SAFETY: nothing else uses those bytes.
    unsafe { stamp.as_ptr().write(length.into()) };
}

/// Publishes the post that follows `stamp`, which has been measured.
#[inline]
pub(crate) fn publish_post(stamp: &AtomicU64, call: u64) {
    // SAFETY: the post has that length, and no peer reads it before it has its stamp.
    unsafe {
        let bytes = stamp.as_ptr().read();
        write(post_after(stamp), post_after(stamp), bytes as usize);
        stamp.store(call << LENGTH_BITS | bytes, Release);
    }
}

/// Whether the post that follows `stamp` is published. If so, the mirror now has it.
#[inline]
pub(crate) fn has_post(stamp: &AtomicU64, call: u64) -> bool {
    let word = stamp.load(Acquire);
    let published = word >> LENGTH_BITS == call;
    if published {
        // SAFETY: the post has that length, and stays as it is until this rank has done with it.
        unsafe { read(post_after(stamp), post_after(stamp), usize::from(word as u16)) };
    }
    published
}
