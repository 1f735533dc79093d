//! A long message between two threads of a process, copied once, and half by each.
//!
//! The writer puts an offer in a record, and waits a moment. One compare-and-swap then decides
//! whether the reader takes it or the writer withdraws it. Once it is taken, neither returns until
//! both halves are copied, so no buffer is ever lent beyond one of these functions.

use crate::host::Host;
use crate::wait::Waiter;
use std::ptr::{null_mut, without_provenance_mut};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::time::Duration;
#[cfg(not(all(test, loom)))]
use std::{ptr::copy_nonoverlapping, sync::atomic::AtomicPtr, sync::atomic::AtomicU32};
#[cfg(all(test, loom))]
use {
    crate::protocol::models::memory::copy_nonoverlapping,
    loom::sync::atomic::{AtomicPtr, AtomicU32},
};

const OPEN: *mut u8 = null_mut();
const WITHDRAWN: *mut u8 = without_provenance_mut(usize::MAX);

/// Some bytes of the writer's, which a reader in the same process may take.
#[repr(C)]
pub struct Offer {
    source: *const u8,
    /// [`OPEN`], [`WITHDRAWN`], or where the reader wants the bytes.
    target: AtomicPtr<u8>,
    copied_halves: AtomicU32,
}

// SAFETY: `source` never changes, and is followed only under the methods' contracts.
unsafe impl Sync for Offer {}

impl Offer {
    /// An offer of the bytes at `source`. Whoever shows it to a reader must [`give`](Self::give) it.
    pub fn new(source: *const u8) -> Self {
        Self { source, target: AtomicPtr::new(OPEN), copied_halves: AtomicU32::new(0) }
    }

    /// The writer's part. False if no reader came within `patience`; none will from then on.
    ///
    /// # Safety
    ///
    /// The source holds `bytes` bytes, which nothing writes meanwhile.
    pub unsafe fn give(&self, host: &Host, bytes: usize, patience: Duration) -> bool {
        let (mut waiter, mut target) = (Waiter::new(), OPEN);
        while target == OPEN {
            // Both pair with the exchange in `take`.
            target = match waiter.spin(host) && waiter.waited() < patience {
                true => self.target.load(Acquire),
                false => match self.target.compare_exchange(OPEN, WITHDRAWN, Acquire, Acquire) {
                    Ok(_) => return false,
                    Err(target) => target,
                },
            };
        }
        // SAFETY: the reader stays in `take` until this half is counted.
        unsafe { copy_nonoverlapping(self.source, target, bytes / 2) };
        self.finish(host);
        true
    }

    /// The reader's part. False if the offer has been withdrawn.
    ///
    /// # Safety
    ///
    /// It is called once, in the writer's process and with the writer's `bytes`. The target has room
    /// for them, and nothing else touches it meanwhile.
    pub unsafe fn take(&self, host: &Host, target: *mut u8, bytes: usize) -> bool {
        if self.target.compare_exchange(OPEN, target, Release, Acquire).is_err() {
            return false;
        }
        let half = bytes / 2;
        // SAFETY: the writer stays in `give` until this half is counted.
        unsafe { copy_nonoverlapping(self.source.add(half), target.add(half), bytes - half) };
        self.finish(host);
        true
    }

    fn finish(&self, host: &Host) {
        // Each side's count pairs with the other's loads.
        self.copied_halves.fetch_add(1, AcqRel);
        let mut waiter = Waiter::new();
        while self.copied_halves.load(Acquire) < 2 {
            waiter.poll_slowly(host);
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    const SOURCE: [u8; 5] = [1, 2, 3, 4, 5];

    #[test]
    fn a_withdrawn_offer_cannot_be_taken() {
        let (host, offer, mut target) = (Host::of_threads(2), Offer::new(SOURCE.as_ptr()), [0; 5]);
        // SAFETY: both arrays have five bytes.
        unsafe {
            assert!(!offer.give(&host, 5, Duration::ZERO));
            assert!(!offer.take(&host, target.as_mut_ptr(), 5));
        }
        assert_eq!(target, [0; 5]);
    }

    #[test]
    fn a_taken_offer_is_given_however_late() {
        let (host, offer, mut target) = (Host::of_threads(2), Offer::new(SOURCE.as_ptr()), [0; 5]);
        std::thread::scope(|scope| {
            // SAFETY: both arrays have five bytes.
            scope.spawn(|| assert!(unsafe { offer.take(&host, target.as_mut_ptr(), 5) }));
            while offer.copied_halves.load(Acquire) == 0 {
                std::thread::yield_now();
            }
            // SAFETY: as above.
            assert!(unsafe { offer.give(&host, 5, Duration::ZERO) });
        });
        assert_eq!(target, SOURCE);
    }
}
