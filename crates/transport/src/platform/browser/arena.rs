//! Deals out the pages of the one memory that the workers share.
//!
//! ```text
//! the package's pages | a byte of state for each page | the first world's region | segments
//! ```
//!
//! Pages are taken one by one with a compare-and-swap. A worker that traps holds no lock.

use super::imports;
use super::mirror::{Mirror, PAGE};
use crate::region::Offsets;
use std::io;
use std::ops::Range;

const UNTOUCHED: u32 = 0;
const TAKEN: u32 = 1;
const STALE: u32 = 2;

/// The offset of the pages' states. One page holds as many as a memory can have.
fn states() -> usize {
    imports::first_page() * PAGE
}

/// The first world's region has a fixed place, so the workers need not meet to find it.
pub(super) fn world_ticket() -> u64 {
    (states() + PAGE) as u64
}

fn segment_pages() -> Range<usize> {
    let world_end = world_ticket() as usize + Offsets::new(imports::size()).total();
    world_end.div_ceil(PAGE)..imports::page_limit()
}

fn release(pages: Range<usize>) {
    let states = states();
    pages.for_each(|page| imports::store8(states + page, STALE));
}

/// Takes the first run of `count` free pages, and zeroes them.
fn take(count: usize) -> Option<usize> {
    let (states, pages) = (states(), segment_pages());
    let is_taken = |page| imports::load8(states + page) == TAKEN;
    let mut first = pages.start;
    'search: while count <= pages.end.saturating_sub(first) {
        if let Some(taken) = (first..first + count).rfind(|&page| is_taken(page)) {
            first = taken + 1;
            continue;
        }
        imports::reach(first + count).then_some(())?;
        for page in first..first + count {
            let state = imports::load8(states + page);
            if state == TAKEN || imports::exchange8(states + page, state, TAKEN) != state {
                release(first..page);
                continue 'search;
            }
            if state != UNTOUCHED {
                imports::clear(page * PAGE, PAGE);
            }
        }
        return Some(first);
    }
    None
}

fn exhausted() -> io::Error {
    let limit = imports::page_limit() / ((1 << 20) / PAGE);
    let text = format!("the workers cannot share more; `sharedMiB` is {limit}");
    io::Error::new(io::ErrorKind::OutOfMemory, text)
}

/// One worker's view of some shared pages. Its ticket is their offset.
pub(crate) struct Pages {
    pages: Range<usize>,
    mirror: Mirror,
}

impl Pages {
    pub fn reserve(bytes: usize) -> io::Result<u64> {
        take(bytes.div_ceil(PAGE)).map(|first| (first * PAGE) as u64).ok_or_else(exhausted)
    }

    pub fn attach(ticket: u64, bytes: usize) -> io::Result<Self> {
        let (first, count) = (ticket as usize / PAGE, bytes.div_ceil(PAGE));
        imports::reach(first + count).then_some(()).ok_or_else(exhausted)?;
        Ok(Self { pages: first..first + count, mirror: Mirror::new(first, count)? })
    }

    /// # Safety
    ///
    /// None is needed here, but natively the ticket must be live.
    pub unsafe fn base(&self) -> *mut u8 {
        self.mirror.base()
    }

    /// # Safety
    ///
    /// No rank uses the pages afterwards.
    pub unsafe fn free(&self) {
        release(self.pages.clone());
    }
}
