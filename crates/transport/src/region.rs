//! The memory that the members of one group share, and where each thing lies in it.
//!
//! ```text
//! header | succession | standings | fates | bells | seat 0 | seat 1 | ..
//! seat:    Seat | posts | filled and drained counters | consumed counters | mail | staging | trays
//! ```
//!
//! Most of it is never touched, and so costs address space only.

use crate::departure::Farewell;
use crate::host::Host;
use crate::loan::LoanRecord;
use crate::mail::{ReceiptLine, TRAYS_BYTES};
use crate::platform::{AtomicU64, MIRRORED};
use crate::protocol::{Bell, Claim, Counter, Standing};
use crate::segment::{Common, Segment, Ticket};
use crate::stall::StallRecord;
use crate::succession::{Succession, Will};
use std::io;
use std::mem::offset_of;
use std::ops::{Deref, Range};
use std::sync::Arc;

/// The posts that a member can publish in one call. Across hosts, only the first and the last three.
pub const ROUNDS: usize = 9;
/// The most that a post holds, between its stamp and its length.
pub const POST_BYTES: usize = POST_STRIDE - 2 * size_of::<u64>();
/// In a group that spans hosts, the first post runs on over the places of this many.
pub(crate) const LONG_POST_ROUNDS: usize = 5;
pub(crate) const LONG_POST_BYTES: usize = POST_BYTES + (LONG_POST_ROUNDS - 1) * POST_STRIDE;
/// The streams that can run from one member to another in one call.
pub const LANES: usize = 32;

/// Not a multiple of the page size, so that successive posts fall in different cache sets.
const POST_STRIDE: usize = 34 * 1024 + 256;
const PAGE: usize = 4096;

/// Keeps a value apart from its neighbours, also where processors fetch cache lines in pairs.
#[repr(C, align(128))]
pub(crate) struct Line<T>(T);

impl<T> Deref for Line<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

/// The part of a seat whose size is fixed. Only the seat's member writes it.
#[repr(C)]
pub(crate) struct Seat {
    pub completed: Line<AtomicU64>,
    /// When it came to its latest even and odd calls, if the job keeps records.
    pub arrivals: Line<[AtomicU64; 2]>,
    pub claim: Line<Claim>,
    pub returned: Line<Counter>,
    pub loan: Line<LoanRecord>,
    pub farewell: Farewell,
    pub will: Will,
    /// Why the rank itself ended. Like all below, it is used in a rank's first group only.
    pub fate: Farewell,
    pub stall: StallRecord,
}

/// Byte offsets that follow from the number of members.
#[derive(Clone, Copy)]
pub(crate) struct Offsets {
    size: usize,
    bells: usize,
    seats: usize,
    stride: usize,
    consumed: usize,
    receipts: usize,
    queues: usize,
    staging: usize,
}

impl Offsets {
    const SUCCESSION: usize = Common::HEADER;
    const STANDINGS: usize = Self::SUCCESSION + size_of::<Line<Succession>>();
    const POSTS: usize = size_of::<Seat>();
    const FILLED: usize = Self::POSTS + 2 * ROUNDS * POST_STRIDE;

    pub fn new(size: usize) -> Self {
        let consumed = Self::FILLED + 2 * outlets(size) * size_of::<Line<Counter>>();
        let receipts = consumed + size * LANES * size_of::<Counter>();
        let queues = receipts + size * size_of::<ReceiptLine>();
        let staging = (queues + size * size_of::<AtomicU64>()).next_multiple_of(PAGE);
        let bells = (Self::STANDINGS + 2 * size * size_of::<Standing>())
            .next_multiple_of(size_of::<Line<Bell>>());
        Self {
            size,
            bells,
            seats: (bells + size * size_of::<Line<Bell>>()).next_multiple_of(PAGE),
            stride: staging + staging_bytes(size) + TRAYS_BYTES,
            consumed,
            receipts,
            queues,
            staging,
        }
    }

    pub fn total(&self) -> usize {
        self.seats + self.size * self.stride
    }
}

/// The streams that one member can write in one call.
pub(crate) fn outlets(size: usize) -> usize {
    2 * size + 2 * LANES
}

/// The room that one member has for the rings of all its streams. A ring between hosts must last
/// for a round trip, so it needs more.
pub(crate) fn staging_bytes(size: usize) -> usize {
    near_staging_bytes(size) + if MIRRORED { 0 } else { 4 << 20 }
}

/// The part of that which is used on one host.
pub(crate) fn near_staging_bytes(size: usize) -> usize {
    (2 << 20) + size * PAGE
}

/// One member's hold on a region.
#[derive(Clone)]
pub(crate) struct Region {
    /// The same as the hold's, but a pointer nearer.
    base: *mut u8,
    offsets: Offsets,
    host: Arc<Host>,
    hold: Arc<Common>,
}

// SAFETY: the region is memory made for sharing, reached through atomics and raw pointers.
unsafe impl Send for Region {}
// SAFETY: as above.
unsafe impl Sync for Region {}

impl Region {
    /// Sets aside zeroed memory for a group of `size`.
    pub fn reserve(host: &Host, size: usize) -> io::Result<Ticket> {
        Segment::reserve(host, Offsets::new(size).total())
    }

    /// # Safety
    ///
    /// The ticket was reserved on this host for `size` members, and is used at most `holds` times.
    pub unsafe fn attach(
        host: &Arc<Host>,
        ticket: Ticket,
        size: usize,
        holds: usize,
    ) -> io::Result<Self> {
        let offsets = Offsets::new(size);
        // SAFETY: the caller's promise.
        let hold = Arc::new(unsafe { Common::attach(host, ticket, offsets.total(), holds) }?);
        Ok(Self { base: hold.base(), offsets, host: Arc::clone(host), hold })
    }

    /// Frees a region that no member will attach to.
    ///
    /// # Safety
    ///
    /// The ticket was reserved on this host for `size` members, and is not used again.
    pub unsafe fn cancel(host: &Arc<Host>, ticket: Ticket, size: usize) {
        // SAFETY: this is the only hold.
        drop(unsafe { Common::attach(host, ticket, Offsets::new(size).total(), 1) });
    }

    /// Clears the head, and gives a ticket for a set of members whom this hold will outlast.
    ///
    /// # Safety
    ///
    /// There is no other hold on the region now.
    pub unsafe fn keep(&self) -> Ticket {
        // SAFETY: the caller's promise.
        unsafe {
            self.clear(Offsets::SUCCESSION..self.offsets.seats);
            self.hold.keep()
        }
    }

    /// Whether all the members of a region that this hold keeps have let go of it.
    pub fn is_vacant(&self) -> bool {
        self.hold.is_vacant()
    }

    /// Whether an earlier group has had it. The bodies of posts, staging and trays are then not zeros.
    pub fn is_reused(&self) -> bool {
        self.hold.is_reused()
    }

    /// Makes all else in a seat as it is in a new region.
    ///
    /// # Safety
    ///
    /// No member looks at the seat meanwhile.
    pub unsafe fn clear_seat(&self, member: usize) {
        let stamps = (Offsets::POSTS..Offsets::FILLED).step_by(POST_STRIDE);
        let others = [0..offset_of!(Seat, fate), Offsets::FILLED..self.offsets.staging];
        let seat = self.seat_offset(member);
        for part in stamps.map(|stamp| stamp..stamp + size_of::<AtomicU64>()).chain(others) {
            // SAFETY: the caller's promise.
            unsafe { self.clear(seat + part.start..seat + part.end) };
        }
    }

    /// # Safety
    ///
    /// The bytes lie in the region, and nobody else touches them meanwhile.
    #[inline]
    unsafe fn clear(&self, bytes: Range<usize>) {
        // SAFETY: the caller's promise.
        unsafe { self.base.add(bytes.start).write_bytes(0, bytes.len()) };
    }

    #[inline]
    pub fn host(&self) -> &Arc<Host> {
        &self.host
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.offsets.size
    }

    /// # Safety
    ///
    /// The layout puts a `T` at `offset`, and `T` is made of atomics for which zero is valid.
    #[inline]
    unsafe fn at<T>(&self, offset: usize) -> &T {
        // SAFETY: the caller's promise.
        unsafe { &*self.base.add(offset).cast() }
    }

    #[inline]
    fn seat_offset(&self, member: usize) -> usize {
        assert!(member < self.offsets.size);
        self.offsets.seats + member * self.offsets.stride
    }

    #[inline]
    pub fn seat(&self, member: usize) -> &Seat {
        // SAFETY: a seat opens with its fixed part.
        unsafe { self.at(self.seat_offset(member)) }
    }

    /// The standings lie together, so that a look at all of them costs few cache lines.
    #[inline]
    pub fn standing(&self, member: usize) -> &Standing {
        assert!(member < self.offsets.size);
        // SAFETY: there are `size` standings and then `size` fates.
        unsafe { self.at(Offsets::STANDINGS + member * size_of::<Standing>()) }
    }

    /// How the rank itself stands, if this is its first group.
    pub fn fate(&self, member: usize) -> &Standing {
        assert!(member < self.offsets.size);
        let index = self.offsets.size + member;
        // SAFETY: there are `size` standings and then `size` fates.
        unsafe { self.at(Offsets::STANDINGS + index * size_of::<Standing>()) }
    }

    /// What the rank sleeps on, if this is its first group. Every call looks at its peers' bells, so
    /// they share pages: ranks that take turns on a core must find each page anew.
    #[inline]
    pub fn bell(&self, member: usize) -> &Bell {
        assert!(member < self.offsets.size);
        // SAFETY: there are `size` of them.
        unsafe { self.at(self.offsets.bells + member * size_of::<Line<Bell>>()) }
    }

    /// A post's stamp, and the bytes that follow it in the same cache line and beyond.
    ///
    /// Calls use two sets of posts in turn, so that none needs a closing barrier. Neighbours also
    /// trade places each time round: a member then writes cache lines that it was the last to
    /// read, which it can do without first taking them from another core.
    #[inline]
    pub fn post_of(&self, member: usize, call: u64, round: usize) -> (&AtomicU64, *mut u8) {
        let traded = member ^ (call as usize >> 1 & 1);
        let (seat, side) = (if traded < self.size() { traded } else { member }, call & 1 == 1);
        assert!(round < ROUNDS);
        let index = usize::from(side) * ROUNDS + round;
        let offset = self.seat_offset(seat) + Offsets::POSTS + index * POST_STRIDE;
        // SAFETY: a post opens with its stamp.
        (unsafe { self.at(offset) }, self.base.wrapping_add(offset + size_of::<AtomicU64>()))
    }

    /// The chunks that `writer` has sent through `outlet`.
    pub fn filled(&self, writer: usize, outlet: usize) -> &Counter {
        assert!(outlet < outlets(self.offsets.size));
        let offset = Offsets::FILLED + outlet * size_of::<Line<Counter>>();
        // SAFETY: the index was checked against the length of the array.
        unsafe { self.at(self.seat_offset(writer) + offset) }
    }

    /// The chunks that the only reader of `writer`'s `outlet` has finished with, if it has no lane.
    pub fn drained(&self, writer: usize, outlet: usize) -> &Counter {
        let outlets = outlets(self.offsets.size);
        assert!(outlet < outlets);
        let offset = Offsets::FILLED + (outlets + outlet) * size_of::<Line<Counter>>();
        // SAFETY: the index was checked against the length of the array.
        unsafe { self.at(self.seat_offset(writer) + offset) }
    }

    /// The chunks that `reader` has finished with, of the stream from `writer` in `lane`.
    pub fn consumed(&self, reader: usize, writer: usize, lane: usize) -> &Counter {
        assert!(writer < self.offsets.size && lane < LANES);
        let offset = self.offsets.consumed + (writer * LANES + lane) * size_of::<Counter>();
        // SAFETY: the index was checked against the length of the array.
        unsafe { self.at(self.seat_offset(reader) + offset) }
    }

    pub fn succession(&self) -> &Succession {
        // SAFETY: it follows the header.
        unsafe { self.at(Offsets::SUCCESSION) }
    }

    /// The address of the oldest ring in the queue from `writer` to `reader`, or zero.
    #[inline]
    pub fn queue(&self, reader: usize, writer: usize) -> &AtomicU64 {
        assert!(writer < self.offsets.size);
        // SAFETY: the index was checked against the length of the array.
        unsafe {
            self.at(self.seat_offset(reader)
                + self.offsets.queues
                + writer * size_of::<AtomicU64>())
        }
    }

    #[inline]
    pub fn receipts(&self, reader: usize, writer: usize) -> &ReceiptLine {
        assert!(writer < self.offsets.size);
        // SAFETY: the index was checked against the length of the array.
        unsafe {
            self.at(self.seat_offset(reader)
                + self.offsets.receipts
                + writer * size_of::<ReceiptLine>())
        }
    }

    #[inline]
    pub fn trays(&self, member: usize) -> *mut u8 {
        self.base.wrapping_add(self.seat_offset(member) + self.offsets.stride - TRAYS_BYTES)
    }

    pub fn staging(&self, member: usize) -> *mut u8 {
        self.base.wrapping_add(self.seat_offset(member) + self.offsets.staging)
    }
}
