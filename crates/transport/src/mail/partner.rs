//! The other party to an [`Offer`](super::Offer), and the way to its buffer.

use crate::job::Share;
use crate::link::Link;
use crate::loan::Loans;

/// A member on this host. One in another process has only [shared](Loans::is_shared) buffers to show.
pub struct Partner<'a> {
    pub(super) link: &'a Link,
    loans: &'a mut Loans,
    member: usize,
    /// Where this member's buffer lies, if the partner is in another process.
    own: Option<Share>,
}

impl<'a> Partner<'a> {
    /// `None` if `member` cannot reach the buffer at `address`.
    #[inline]
    pub fn new(
        link: &'a Link,
        loans: &'a mut Loans,
        member: usize,
        address: *const u8,
    ) -> Option<Self> {
        let own = match link.processes()[member] == link.processes()[link.rank()] {
            true => None,
            false if link.is_far(member) || !Loans::any_shared() => return None,
            false => Some(loans.locate(link, address)?),
        };
        Some(Self { link, loans, member, own })
    }

    /// The room that the offer needs in its record's body, to say where the two buffers lie.
    pub fn room(&self) -> usize {
        if self.own.is_some() { size_of::<[Share; 2]>() } else { 0 }
    }

    /// Says where this member's buffer lies.
    ///
    /// # Safety
    ///
    /// The partner does not look at `place` meanwhile, which is part of the offer's room if it has any.
    pub(super) unsafe fn show(&self, place: *mut Share) {
        // SAFETY: the caller's promise.
        self.own.inspect(|&share| unsafe { place.write(share) });
    }

    /// The partner's `address`, as it is in this process.
    ///
    /// # Safety
    ///
    /// The partner has shown the buffer at `place`.
    pub(super) unsafe fn reach(
        &mut self,
        place: *const Share,
        address: *const u8,
    ) -> Option<*mut u8> {
        if self.own.is_none() {
            return Some(address.cast_mut());
        }
        self.loans.tidy(self.link);
        // SAFETY: the caller's promise.
        let Share { offset, bytes, base, .. } = unsafe { place.read() };
        let start = self.loans.map(self.link.host().job()?, offset, bytes).ok()?;
        Some(start.wrapping_add(address.addr() - base))
    }

    pub(super) fn is_dead(&self) -> bool {
        self.own.is_some() && self.link.endpoint().is_dead(self.link.members()[self.member])
    }
}
