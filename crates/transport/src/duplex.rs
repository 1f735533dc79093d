//! A duplex: two members trade chunks, one for one, outside any call.
//!
//! Each has a ring of slots in its staging, and they swap rings on every lap. So a member writes
//! the slot that it has just read: those cache lines cross once for each chunk, not twice, and the
//! chunk itself tells the peer that its own was read. A slot opens with its stamp, so a short chunk
//! crosses in one line.

use crate::link::Link;
use crate::network::{Frame, Kind};
use crate::platform::{AtomicU64, has_post, measure_post, publish_post};
use crate::region::{self, Region};
use crate::wire::FRAME_BYTES;
use std::sync::atomic::Ordering::Release;

const LINE: usize = 64;
const SLOTS: u64 = Duplex::SLOTS as u64;
/// On one host, chunks are small enough for both rings to stay in cache.
const NEAR_SLOT: usize = (32 << 10) + LINE;

/// One member's end. The group makes no calls with streams, which would share its staging.
pub struct Duplex {
    peer: usize,
    /// This member's ring and the peer's, and where each lies in its owner's staging.
    rings: [*mut u8; 2],
    offsets: [usize; 2],
    slot_bytes: usize,
    sent: u64,
    received: u64,
}

// SAFETY: the pointers lead into a region, which any thread may use.
unsafe impl Send for Duplex {}

impl Duplex {
    /// How many chunks a member can be ahead.
    pub const SLOTS: usize = 4;
    /// The bytes at the start of a slot that are not the user's.
    pub const STAMP_BYTES: usize = size_of::<u64>();

    /// The bytes that each member has for the rings of all its duplexes.
    pub fn room(link: &Link) -> usize {
        region::near_staging_bytes(link.size())
    }

    /// The duplex whose rings have `bytes` each, at `offsets` of this member's room and of `peer`'s.
    /// The peer gives the same, with the offsets the other way round.
    ///
    /// # Safety
    ///
    /// Nothing else ever uses those bytes, and every method is given this link, which stays alive.
    pub unsafe fn new(link: &Link, peer: usize, offsets: [usize; 2], bytes: usize) -> Self {
        assert!(!link.region.is_reused(), "what an earlier group left could pass for a stamp");
        let fits =
            |offset: usize| offset.is_multiple_of(LINE) && offset + bytes <= Self::room(link);
        let most = if link.is_far(peer) { FRAME_BYTES } else { NEAR_SLOT };
        let slot_bytes = (bytes / Self::SLOTS / LINE * LINE).min(most);
        assert!(offsets.into_iter().all(fits) && slot_bytes > 0 && peer != link.rank());
        let ring = |member, offset| link.region.staging(member).wrapping_add(offset);
        let rings = [ring(link.rank(), offsets[0]), ring(peer, offsets[1])];
        Self { peer, rings, offsets, slot_bytes, sent: 0, received: 0 }
    }

    /// The size of a slot, which is whole cache lines.
    pub fn slot_bytes(&self) -> usize {
        self.slot_bytes
    }

    /// Which ring holds this member's `chunk`, or else the peer's, and where in that ring.
    #[inline]
    fn place(&self, chunk: u64, own: bool) -> (usize, usize) {
        (usize::from((chunk & SLOTS == 0) != own), (chunk % SLOTS) as usize * self.slot_bytes)
    }

    #[inline]
    fn slot(&self, chunk: u64, own: bool) -> *mut u8 {
        let (ring, offset) = self.place(chunk, own);
        self.rings[ring].wrapping_add(offset)
    }

    /// The slot for the next chunk, if it is free. Its first [`Duplex::STAMP_BYTES`] are taken.
    #[inline]
    pub fn reserve(&self) -> Option<*mut u8> {
        (self.sent < self.received + SLOTS).then(|| self.slot(self.sent, true))
    }

    /// Sends the first `bytes` of the reserved slot. The peer is owed a [`Link::wake`].
    #[inline]
    pub fn send(&mut self, link: &Link, bytes: usize) {
        assert!(self.reserve().is_some() && (Self::STAMP_BYTES..=self.slot_bytes).contains(&bytes));
        let ((ring, offset), slot) = (self.place(self.sent, true), self.slot(self.sent, true));
        self.sent += 1;
        match link.way_to(self.peer) {
            None => {
                // SAFETY: a slot opens with its stamp, as a post does.
                let stamp = unsafe { AtomicU64::from_ptr(slot.cast()) };
                measure_post(stamp, bytes - Self::STAMP_BYTES);
                publish_post(stamp, self.sent);
            }
            Some(far) => {
                // SAFETY: they lie in the slot, which is this member's until the peer has them.
                let chunk = unsafe { std::slice::from_raw_parts(slot, bytes) };
                let (first, number) = ((self.offsets[ring] + offset) as u32, self.sent);
                let frame = Frame { index: ring, first, number, ..Frame::new(Kind::Trade) };
                far.send(self.peer, frame, &chunk[Self::STAMP_BYTES..]);
            }
        }
    }

    /// The slot of the peer's chunk that comes after `ahead` more, if it has arrived.
    #[inline]
    pub fn arrival(&self, ahead: usize) -> Option<*const u8> {
        let chunk = self.received + ahead as u64;
        let slot = self.slot(chunk, false);
        // SAFETY: a slot opens with its stamp, and no two chunks in one slot have the same.
        let stamp = unsafe { AtomicU64::from_ptr(slot.cast()) };
        has_post(stamp, chunk + 1).then_some(slot.cast_const())
    }

    /// Has finished with the peer's next chunk, which has arrived.
    #[inline]
    pub fn release(&mut self) {
        self.received += 1;
    }
}

/// Puts a chunk from another host in its slot here. `None` if there is no such slot.
pub(crate) fn deliver(region: &Region, frame: Frame, chunk: &[u8]) -> Option<()> {
    let (owner, offset) = (*[frame.from, frame.to].get(frame.index)?, frame.first as usize);
    let end = offset + Duplex::STAMP_BYTES + chunk.len();
    (offset.is_multiple_of(LINE) && end <= region::staging_bytes(region.size())).then_some(())?;
    // SAFETY: it lies within the staging, in a slot whose last chunk the sender has had.
    unsafe {
        let slot = region.staging(owner).add(offset);
        slot.add(Duplex::STAMP_BYTES).copy_from_nonoverlapping(chunk.as_ptr(), chunk.len());
        AtomicU64::from_ptr(slot.cast()).store(frame.number, Release);
    }
    Some(())
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn counts_pass_the_limits_of_narrower_integers() {
        for edge in [1 << 16, 1 << 31, 1 << 32, 1 << 63] {
            let (links, start) = (Link::threads(2).unwrap(), edge - 11);
            let mut ends = [0, 1].map(|rank| Duplex {
                sent: start,
                received: start,
                // SAFETY: nothing else uses the staging, and the links outlive it.
                ..unsafe { Duplex::new(&links[rank], 1 - rank, [0, 0], 4096) }
            });
            for chunk in start..edge + 11 {
                for (rank, end) in ends.iter_mut().enumerate() {
                    assert!(rank == 1 || end.arrival(0).is_none());
                    // SAFETY: a slot has room after its stamp.
                    unsafe {
                        end.reserve().unwrap().cast::<u64>().add(1).write(chunk + rank as u64)
                    };
                    end.send(&links[rank], 16);
                }
                for (rank, end) in ends.iter_mut().enumerate() {
                    // SAFETY: the peer has written it.
                    let word = unsafe { end.arrival(0).unwrap().cast::<u64>().add(1).read() };
                    assert_eq!(word, chunk + 1 - rank as u64);
                    end.release();
                }
            }
        }
    }
}
