//! Memory that all the members of a group hold together, for their users' own ends.

use crate::link::Link;
use crate::platform::{flush, refresh};
use crate::segment::{Common, Segment, Ticket};
use std::io;

/// The users' bytes start on a page of their own, so that any element is aligned.
const START: usize = 4096;

/// One member's hold on some zeroed bytes. The last hold to end frees them.
pub struct Commons(Common);

impl Commons {
    /// The alignment of [`Commons::start`].
    pub const ALIGNMENT: usize = START;

    /// Sets `bytes` aside for the members of a group.
    pub fn reserve(link: &Link, bytes: usize) -> io::Result<Ticket> {
        let total = bytes.checked_add(START).filter(|&total| total <= isize::MAX as usize);
        Segment::reserve(link.host(), total.ok_or(io::ErrorKind::OutOfMemory)?)
    }

    /// # Safety
    ///
    /// A member on this host reserved the ticket for `bytes`, and each member here uses it at most once.
    pub unsafe fn attach(link: &Link, ticket: Ticket, bytes: usize) -> io::Result<Self> {
        let near = (0..link.size()).filter(|&member| !link.is_far(member)).count();
        // SAFETY: the caller's promise.
        unsafe {
            let commons = Self(Common::attach(link.host(), ticket, START + bytes, near)?);
            refresh(commons.start(), bytes);
            Ok(commons)
        }
    }

    /// Makes the first `bytes` what the members that attach later find.
    ///
    /// # Safety
    ///
    /// There are that many, and no other member has attached yet.
    pub unsafe fn publish(&self, bytes: usize) {
        // SAFETY: the caller's promise.
        unsafe { flush(self.start(), bytes) };
    }

    /// The first byte.
    pub fn start(&self) -> *mut u8 {
        self.0.base().wrapping_add(START)
    }

    /// Whether this is a forked child's copy, whose memory is not there.
    pub fn is_inherited(&self) -> bool {
        self.0.is_inherited()
    }

    /// Lets a forked child read the bytes, which nobody may write any more.
    pub fn bequeath(&self) -> io::Result<()> {
        self.0.bequeath()
    }
}
