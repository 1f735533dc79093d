//! Leaving a group without pulling a lent buffer from under a borrower.

use super::atomic::AtomicU32;
use super::atomic::Ordering::{Acquire, Relaxed, Release};
use super::fence;

/// How a member stands in its group. It only ever moves down this list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Status {
    Present,
    /// It got an error, and makes no more calls in this group.
    GaveUp,
    /// It has given up, and wants a new group.
    Recovering,
    Finished,
    Failed,
}

impl Status {
    /// The inverse of `status as u32`.
    #[inline]
    pub fn from_code(code: u32) -> Self {
        use Status::*;
        [Present, GaveUp, Recovering, Finished, Failed][code.min(4) as usize]
    }
}

/// A member's [`Status`], written by that member alone.
#[derive(Default)]
#[repr(transparent)]
pub(crate) struct Standing(AtomicU32);

impl Standing {
    /// Pairs with [`Standing::leave`].
    #[inline]
    pub fn get(&self) -> Status {
        Status::from_code(self.0.load(Acquire))
    }

    /// Revokes the member's loans: a claim either began before this, and shows as held from now
    /// on, or is refused.
    pub fn leave(&self, status: Status) {
        self.0.store(status as u32, Release);
        fence();
    }
}

/// Held by a borrower while it touches one chunk of lent memory. It never waits while it holds it.
#[derive(Default)]
#[repr(transparent)]
pub(crate) struct Claim(AtomicU32);

impl Claim {
    /// Takes the claim, and says whether all of `lenders` still lend. Release it either way.
    #[inline]
    pub fn take<'a>(&self, mut lenders: impl Iterator<Item = &'a Standing>) -> bool {
        // Release, because a lender that reads this store in place of the last `release` must
        // still come after the previous chunk.
        self.0.store(1, Release);
        fence();
        lenders.all(|lender| lender.0.load(Relaxed) == Status::Present as u32)
    }

    /// Pairs with [`Claim::is_held`].
    #[inline]
    pub fn release(&self) {
        self.0.store(0, Release);
    }

    pub fn is_held(&self) -> bool {
        self.0.load(Acquire) != 0
    }
}
