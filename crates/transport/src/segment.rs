//! Memory that one rank sets aside and others attach to, whether they are threads or processes.

use crate::host::Host;
use crate::job::Mapping;
use crate::platform::{AtomicU32, Pages};
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::AcqRel;

/// Names a new segment to the ranks that are to attach to it. It is never zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket(pub u64);

enum Backing {
    Private(Pages),
    Shared(Mapping),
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
                let mapping = job.file().map(ticket.0, bytes)?;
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

/// One of a known number of holds on a segment. The last to end frees it.
pub(crate) struct Common {
    segment: Segment,
    holds: usize,
    host: Arc<Host>,
}

impl Common {
    /// The bytes at the start of the segment that count the holds which have ended.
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
        // SAFETY: the segment is not freed until this hold too has ended.
        let segment = unsafe { Segment::attach(host, ticket, bytes) }?;
        Ok(Self { segment, holds, host: Arc::clone(host) })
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
        // A child would go on to read zeros, so its parent's hold lasts until the job ends.
        if matches!(&self.segment.backing, Backing::Shared(mapping) if mapping.has_heirs()) {
            return;
        }
        // SAFETY: the segment opens with the count, and whoever ends the last hold is its last user.
        unsafe {
            if !self.host.is_inherited()
                && AtomicU32::from_ptr(self.base().cast()).fetch_add(1, AcqRel) as usize + 1
                    == self.holds
            {
                self.segment.free();
            }
        }
    }
}
