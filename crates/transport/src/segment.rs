//! Memory that one rank sets aside and others attach to, whether they are threads or processes.

use crate::host::Host;
use crate::job::Mapping;
use crate::platform::{AtomicU32, Pages};
use std::io;
use std::mem::ManuallyDrop;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

/// Names a new segment to the ranks that are to attach to it. It is never zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket(pub u64);

enum Backing {
    Private(Pages),
    Shared(Arc<Mapping>),
}

/// One rank's view of a segment. Dropping it leaves the memory to the others.
pub(crate) struct Segment {
    base: *mut u8,
    backing: Backing,
}

// SAFETY: a segment only hands out raw pointers.
unsafe impl Send for Segment {}
// SAFETY: as above.
unsafe impl Sync for Segment {}

impl Segment {
    /// Sets aside `bytes` of zeros, which take no memory until they are touched.
    pub fn reserve(host: &Host, bytes: usize) -> io::Result<Ticket> {
        Ok(Ticket(match host.job() {
            Some(job) => job.file().reserve(bytes)?,
            None => Pages::reserve(bytes)?,
        }))
    }

    /// # Safety
    ///
    /// The ticket was reserved on this host for `bytes`, and the memory is used only until it is freed.
    pub unsafe fn attach(host: &Host, ticket: Ticket, bytes: usize) -> io::Result<Self> {
        Ok(match host.job() {
            Some(job) => {
                let mapping = job.file().map_once(ticket.0, bytes)?;
                Self { base: mapping.base(), backing: Backing::Shared(mapping) }
            }
            None => {
                let pages = Pages::attach(ticket.0, bytes)?;
                // SAFETY: the caller's promise.
                Self { base: unsafe { pages.base() }, backing: Backing::Private(pages) }
            }
        })
    }

    #[inline]
    pub fn base(&self) -> *mut u8 {
        self.base
    }

    /// Gives the memory back to the system.
    ///
    /// # Safety
    ///
    /// No rank uses it, attaches to it or frees it afterwards.
    pub unsafe fn free(&self) {
        match &self.backing {
            // SAFETY: the caller's promise.
            Backing::Private(pages) => unsafe { pages.free() },
            Backing::Shared(mapping) => mapping.discard(),
        }
    }
}

/// The mappings of kept segments that this process has let go of. To attach to one again then takes
/// no system call and no page fault. If the segment has been freed, they cost address space only.
#[derive(Default)]
pub(crate) struct IdleMappings(Mutex<Vec<(Ticket, Segment)>>);

impl IdleMappings {
    const MOST: usize = 8;

    fn take(&self, ticket: Ticket) -> Option<Segment> {
        let mut idle = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let index = idle.iter().position(|entry| entry.0 == ticket)?;
        Some(idle.remove(index).1)
    }

    fn put(&self, ticket: Ticket, segment: Segment) {
        let mut idle = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if idle.len() == Self::MOST {
            idle.remove(0);
        }
        idle.push((ticket, segment));
    }
}

/// The start of a segment that is held in common.
#[repr(C)]
struct Header {
    /// The holds that have ended, less one while the segment is kept.
    ended: AtomicU32,
    /// Zero, [`KEPT`] or [`REUSED`].
    history: AtomicU32,
}

const KEPT: u32 = 1;
const REUSED: u32 = 2;

/// One of a known number of holds on a segment. The last to end frees it.
pub(crate) struct Common {
    segment: ManuallyDrop<Segment>,
    ticket: Ticket,
    holds: usize,
    host: Arc<Host>,
}

impl Common {
    /// The bytes at the start of the segment that are the holds' own.
    pub const HEADER: usize = 128;

    /// # Safety
    ///
    /// The ticket was reserved on this host for `bytes`, and is used at most `holds` times.
    pub unsafe fn attach(
        host: &Arc<Host>,
        ticket: Ticket,
        bytes: usize,
        holds: usize,
    ) -> io::Result<Self> {
        let segment = match host.job().and_then(|_| host.idle_mappings().take(ticket)) {
            Some(segment) => segment,
            // SAFETY: the segment is not freed until this hold too has ended.
            None => unsafe { Segment::attach(host, ticket, bytes) }?,
        };
        Ok(Self { segment: ManuallyDrop::new(segment), ticket, holds, host: Arc::clone(host) })
    }

    fn header(&self) -> &Header {
        // SAFETY: the segment opens with it, and it is made of atomics.
        unsafe { &*self.base().cast() }
    }

    /// Makes this hold one more than the known number, so that the segment outlasts those.
    ///
    /// # Safety
    ///
    /// There is no other hold on it now.
    pub unsafe fn keep(&self) -> Ticket {
        let Header { ended, history } = self.header();
        history.store(if history.load(Relaxed) == 0 { KEPT } else { REUSED }, Relaxed);
        ended.store(u32::MAX, Relaxed);
        self.ticket
    }

    /// Whether all the holds have ended but this, the one that keeps it.
    pub fn is_vacant(&self) -> bool {
        // Pairs with the end of each hold.
        self.header().ended.load(Acquire) == self.holds as u32 - 1
    }

    /// Whether the segment has what an earlier set of holders left in it, and not zeros.
    pub fn is_reused(&self) -> bool {
        self.header().history.load(Relaxed) == REUSED
    }

    pub fn base(&self) -> *mut u8 {
        self.segment.base()
    }

    pub fn is_inherited(&self) -> bool {
        self.host.is_inherited()
    }

    /// Lets a forked child inherit the mapping. It has a copy of private memory anyway.
    pub fn bequeath(&self) -> io::Result<()> {
        match &self.segment.backing {
            Backing::Private(_) => Ok(()),
            Backing::Shared(mapping) => mapping.bequeath(),
        }
    }
}

impl Drop for Common {
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        let segment = unsafe { ManuallyDrop::take(&mut self.segment) };
        // A child would go on to read zeros, so its parent's hold lasts until the job ends.
        let has_heirs = matches!(&segment.backing, Backing::Shared(mapping) if mapping.has_heirs());
        if has_heirs || self.host.is_inherited() {
            return;
        }
        // SAFETY: as in `header`.
        let Header { ended, history } = unsafe { &*segment.base().cast() };
        let is_kept = history.load(Relaxed) != 0;
        if ended.fetch_add(1, AcqRel).wrapping_add(1) as usize == self.holds {
            // SAFETY: whoever ends the last hold is its last user.
            unsafe { segment.free() };
        } else if is_kept && matches!(segment.backing, Backing::Shared(_)) {
            self.host.idle_mappings().put(self.ticket, segment);
        }
    }
}
