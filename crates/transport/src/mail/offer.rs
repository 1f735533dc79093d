//! A long message between buffers that both members can reach, copied once, and half by each.
//!
//! The writer puts an offer in a record, and waits a moment. One compare-and-swap then decides
//! whether the reader takes it or one of them withdraws it. Once it is taken, neither returns until
//! the other is done or dead, so no buffer is ever lent beyond one of these functions. If an offer
//! comes to nothing, the message follows in the queue.

use super::{Partner, Record};
use crate::cache::{copy_past_cache, outgrows_cache};
use crate::job::Share;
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

/// Added to the count of halves by a member that could not copy its own.
const SPOILT: u32 = 4;

/// Some bytes of the writer's, which the reader may take.
#[repr(C)]
pub struct Offer {
    source: *const u8,
    /// [`OPEN`], [`WITHDRAWN`], or where the reader wants the bytes.
    target: AtomicPtr<u8>,
    halves: AtomicU32,
}

// SAFETY: `source` never changes, and is followed only under the methods' contracts.
unsafe impl Sync for Offer {}

/// Where the source and the target are shown: at the end of the record's body.
fn shown(record: Record) -> [*mut Share; 2] {
    let end = record.body.wrapping_add(record.length).cast::<Share>();
    [end.wrapping_sub(2), end.wrapping_sub(1)]
}

/// # Safety
///
/// Both sides hold `bytes` bytes, and nothing else touches the target's half.
unsafe fn copy_half(from: *const u8, to: *mut u8, bytes: usize, second: bool) {
    let (start, length) = if second { (bytes / 2, bytes - bytes / 2) } else { (0, bytes / 2) };
    // SAFETY: the caller's promise.
    unsafe {
        match outgrows_cache(bytes) {
            true => copy_past_cache(from.add(start), to.add(start), length),
            false => copy_nonoverlapping(from.add(start), to.add(start), length),
        }
    }
}

impl Offer {
    /// An offer of the bytes at `source`. Whoever sends it to the reader must [`give`](Self::give) it.
    ///
    /// # Safety
    ///
    /// The reader was found for `source`. The record has yet to be sent, and its body ends with the
    /// [room](Partner::room) for that reader, aligned to 8.
    pub unsafe fn new(source: *const u8, record: Record, reader: &Partner) -> Self {
        // SAFETY: the caller's promise.
        unsafe { reader.show(shown(record)[0]) };
        Self { source, target: AtomicPtr::new(OPEN), halves: AtomicU32::new(0) }
    }

    /// The writer's part. False if the reader did not come within `patience`, or has not got it all.
    ///
    /// # Safety
    ///
    /// The source holds `bytes` bytes, which nothing writes meanwhile. The rest is as for `new`.
    pub unsafe fn give(
        &self,
        record: Record,
        reader: &mut Partner,
        bytes: usize,
        patience: Duration,
    ) -> bool {
        let (mut waiter, mut target) = (Waiter::new(), OPEN);
        while target == OPEN {
            // Both pair with the exchange in `take`.
            target = match waiter.spin(reader.link.host()) && waiter.waited() < patience {
                true => self.target.load(Acquire),
                false => (self.target.compare_exchange(OPEN, WITHDRAWN, Acquire, Acquire))
                    .map_or_else(|target| target, |_| WITHDRAWN),
            };
        }
        // SAFETY: the reader has shown the target, and stays in `take` until this half is counted.
        target != WITHDRAWN
            && unsafe {
                let target = reader.reach(shown(record)[1], target);
                target.inspect(|&target| copy_half(self.source, target, bytes, false));
                self.finish(reader, target.is_some())
            }
    }

    /// The reader's part. False if it has not got it all.
    ///
    /// # Safety
    ///
    /// It is called once, with the writer's record and `bytes`, and the writer was found for the
    /// target. That has room for them, and nothing else touches it meanwhile.
    pub unsafe fn take(
        &self,
        record: Record,
        writer: &mut Partner,
        target: *mut u8,
        bytes: usize,
    ) -> bool {
        let [theirs, own] = shown(record);
        // SAFETY: the writer looks for the target only after the exchange.
        unsafe { writer.show(own) };
        if self.target.compare_exchange(OPEN, target, Release, Acquire).is_err() {
            return false;
        }
        // SAFETY: the writer has shown the source, and stays in `give` until this half is counted.
        // If it dies, its block stays.
        unsafe {
            let source = writer.reach(theirs, self.source);
            source.inspect(|&source| copy_half(source, target, bytes, true));
            self.finish(writer, source.is_some())
        }
    }

    /// Spares the writer its wait, for a reader that will not [`take`](Self::take) the offer.
    pub fn decline(&self) {
        self.target.store(WITHDRAWN, Release);
    }

    fn finish(&self, partner: &Partner, copied: bool) -> bool {
        // Each side's count pairs with the other's loads.
        self.halves.fetch_add(if copied { 1 } else { 1 + SPOILT }, AcqRel);
        let mut waiter = Waiter::new();
        while self.halves.load(Acquire) % SPOILT < 2 && !partner.is_dead() {
            waiter.poll_slowly(partner.link.host());
        }
        self.halves.load(Acquire) == 2
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use crate::{Link, Loans};

    const SOURCE: [u8; 5] = [1, 2, 3, 4, 5];

    fn give(offer: &Offer, links: &[Link], patience: Duration) -> bool {
        let loans = &mut Loans::default();
        let reader = &mut Partner::new(&links[0], loans, 1, offer.source).unwrap();
        // SAFETY: the source has five bytes, and threads need no room.
        unsafe { offer.give(Record::EMPTY, reader, 5, patience) }
    }

    fn take(offer: &Offer, links: &[Link]) -> (bool, [u8; 5]) {
        let (loans, mut target) = (&mut Loans::default(), [0; 5]);
        let writer = &mut Partner::new(&links[1], loans, 0, target.as_ptr()).unwrap();
        // SAFETY: as above.
        (unsafe { offer.take(Record::EMPTY, writer, target.as_mut_ptr(), 5) }, target)
    }

    fn offer() -> (Offer, Vec<Link>) {
        let offer = Offer { source: SOURCE.as_ptr(), target: OPEN.into(), halves: 0.into() };
        (offer, Link::threads(2).unwrap())
    }

    #[test]
    fn a_withdrawn_offer_cannot_be_taken() {
        let (offer, links) = offer();
        assert!(!give(&offer, &links, Duration::ZERO));
        assert_eq!(take(&offer, &links), (false, [0; 5]));
    }

    #[test]
    fn a_declined_offer_is_not_given() {
        let (offer, links) = offer();
        offer.decline();
        assert!(!give(&offer, &links, Duration::MAX));
    }

    #[test]
    fn a_taken_offer_is_given_however_late() {
        let (offer, links) = offer();
        std::thread::scope(|scope| {
            scope.spawn(|| assert_eq!(take(&offer, &links), (true, SOURCE)));
            while offer.halves.load(Acquire) == 0 {
                std::thread::yield_now();
            }
            assert!(give(&offer, &links, Duration::ZERO));
        });
    }
}
