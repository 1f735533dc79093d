//! Whether an accessor could leave the heap, by following a pointer in another image's object.
//!
//! Nothing says where a type has its pointers, or which of them an accessor follows. So any word
//! that could be an address in a process's own memory counts as one. A number that looks so costs
//! only time.

use super::Contents;
use super::component::descriptor_bytes;
use crate::job::Image;
use crate::{lock, remote};
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex};

const WORD: usize = size_of::<usize>();
/// It takes about as long to look through this many bytes as to wake the owner.
const BUDGET: usize = 128 << 10;
/// Where stacks, libraries, `mmap` and position-independent programs lie.
const HIGH: Range<usize> = 1 << 44..1 << 48;

/// Where this program begins. Any other kind lies low, and its `malloc` goes on from there.
static PROGRAM: LazyLock<usize> = LazyLock::new(|| {
    // SAFETY: `getauxval` has no preconditions.
    unsafe { libc::getauxval(libc::AT_PHDR) as usize }
});

/// Whether all that can be reached from `object`, which is in the heap, is there too. It gives
/// up if finding out would take longer than so many `errands`.
pub(super) fn is_closed(image: &Image, owner: usize, object: Range<usize>, errands: usize) -> bool {
    let heap = &image.heap;
    // A descriptor's rank and type make a word whose lower half is zero.
    let low = *PROGRAM..HIGH.start;
    let is_address = |word| HIGH.contains(&word) || (low.contains(&word) && word as u32 != 0);
    let (mut next, mut rest, mut spent) = (Some(object), Vec::new(), 0);
    while let Some(Range { start, end }) = next {
        spent += (end - start).max(WORD);
        if spent > BUDGET.saturating_mul(errands) {
            return false;
        }
        let (start, mut at) = (start.next_multiple_of(WORD), end / WORD * WORD);
        while at > start {
            at -= WORD;
            // SAFETY: the heap stays mapped. The owner may be writing other components.
            let word = unsafe { AtomicUsize::from_ptr(std::ptr::with_exposed_provenance_mut(at)) };
            let word = word.load(Relaxed);
            if let Some(bytes) = descriptor_bytes(word) {
                // Only its first word is a pointer, and the rest may never have been set.
                at = (at - bytes + WORD).clamp(start, at);
            } else if is_address(word) && heap.contents(word) != Some(Contents::Plain) {
                match heap.contents(word).and_then(|_| heap.records_at(word)) {
                    Some(block) => rest.push(block),
                    None if is_padding(owner, at, word) => {}
                    None => return false,
                }
            }
        }
        next = rest.pop();
    }
    true
}

/// The padding after a small integer often keeps the upper half of an address that was on the
/// stack. The owner is asked, once for each such place, whether anything lies at the whole word.
fn is_padding(owner: usize, place: usize, word: usize) -> bool {
    const SMALL: u32 = 1 << 20;
    const REMEMBERED: usize = 1 << 16;
    static KNOWN: Mutex<BTreeSet<(usize, usize)>> = Mutex::new(BTreeSet::new());
    let key = (place, word >> 32);
    if (word as i32).unsigned_abs() > SMALL {
        return false;
    } else if lock(&KNOWN).contains(&key) {
        return true;
    }
    let is_padding = matches!(remote::has_memory_at(owner, word), Ok(false));
    let mut known = lock(&KNOWN);
    if known.len() >= REMEMBERED {
        known.clear();
    }
    known.extend(is_padding.then_some(key));
    is_padding
}
