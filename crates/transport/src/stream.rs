//! Streams: any number of bytes from one member to others, a chunk at a time, through a ring of
//! slots that is small enough to stay in cache.
//!
//! A member's staging memory is dealt out to its streams afresh in each call.

use crate::link::Link;
use crate::platform::{self, MIRRORED};
use crate::protocol::Counter;
use crate::region::{self, LANES};
use std::ops::{Range, RangeInclusive};

const LINE: usize = 64;
/// Enough to keep both ends busy, and few enough to stay in cache.
const SLOTS: usize = 4;
/// When ranks take turns on a core, each lap of a ring costs a turn; between hosts, a round trip.
const CROWDED_SLOTS: usize = 16;

/// The shape of every ring in one call. All members must use the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rings {
    slot_bytes: usize,
    /// A power of two.
    slots: usize,
}

impl Rings {
    /// Rings for a group of `size` whose members write up to `outlets` streams each. A slot holds
    /// `wanted` bytes if there is room. `None` if it cannot even hold `least`.
    pub fn new(
        size: usize,
        outlets: usize,
        least: usize,
        wanted: usize,
        crowded: bool,
    ) -> Option<Self> {
        let slots = if crowded { CROWDED_SLOTS } else { SLOTS };
        Self::within(region::near_staging_bytes(size), size, outlets, least..=wanted, slots)
    }

    /// The same for a group that spans hosts.
    pub fn between_hosts(size: usize, outlets: usize, least: usize, wanted: usize) -> Option<Self> {
        Self::within(region::staging_bytes(size), size, outlets, least..=wanted, CROWDED_SLOTS)
    }

    fn within(
        room: usize,
        size: usize,
        outlets: usize,
        slot: RangeInclusive<usize>,
        most_slots: usize,
    ) -> Option<Self> {
        let (ring, (least, wanted)) = (room / outlets.max(1) / LINE * LINE, slot.into_inner());
        let slot_bytes =
            wanted.min(ring / 2 / LINE * LINE).max(least).max(1).next_multiple_of(LINE);
        let slots = 1 << (ring / slot_bytes).min(most_slots).checked_ilog2()?;
        (outlets <= region::outlets(size)).then_some(Self { slot_bytes, slots })
    }

    /// The most that one chunk can hold.
    pub fn slot_bytes(&self) -> usize {
        self.slot_bytes
    }

    /// The most chunks by which a stream's writer can be ahead.
    pub fn slots(&self) -> usize {
        self.slots
    }
}

/// One end of a stream.
struct End {
    /// The ring used on even laps and the one used on odd laps: the same, but for twins.
    rings: [*mut u8; 2],
    /// The ring in its writer's staging.
    home: *mut u8,
    filled: *const Counter,
    outlet: usize,
    lane: Option<usize>,
    next: usize,
    chunks: usize,
    /// Chunks below this are known to be ready, or to have room, with no look at a counter.
    known: usize,
    /// An outlet's chunks below this go to slots that were last read here.
    traded: usize,
    /// The index of the stream that runs the other way on the same rings.
    twin: Option<usize>,
}

struct Inlet {
    end: End,
    writer: usize,
    consumed: *const Counter,
}

struct Outlet {
    end: End,
    readers: Range<usize>,
}

/// One member's streams in one call. It keeps its memory from call to call.
#[derive(Default)]
pub struct Streams {
    call: u64,
    rings: Rings,
    inlets: Vec<Inlet>,
    outlets: Vec<Outlet>,
    readers: Vec<(usize, *const Counter)>,
}

/// What a member's [twins](Streams::twin) with each peer leave for its later calls.
#[derive(Default)]
pub struct Trades(Vec<Lanes>);

/// A bit for each lane.
#[derive(Clone, Copy, Default)]
struct Lanes {
    /// Whether the next twins start on each other's ring.
    traded: u32,
    /// Whether this member read from the last twins.
    read: u32,
}

// SAFETY: the pointers lead into a region, which any thread may use.
unsafe impl Send for Streams {}

const _: () = assert!(LANES <= u32::BITS as usize);

/// Where `reader` counts the chunks that it has finished with.
fn consumed(
    link: &Link,
    reader: usize,
    writer: usize,
    outlet: usize,
    lane: Option<usize>,
) -> *const Counter {
    match lane {
        Some(lane) => link.region.consumed(reader, writer, lane),
        None => link.region.drained(writer, outlet),
    }
}

impl Streams {
    /// Forgets the streams of the last call.
    ///
    /// # Safety
    ///
    /// Until the next `begin`, every method is given the same link, which stays alive.
    pub unsafe fn begin(&mut self, call: u64, rings: Rings) {
        (self.call, self.rings) = (call, rings);
        self.inlets.clear();
        self.outlets.clear();
        self.readers.clear();
    }

    /// Starts the same streams again, in a later call.
    #[inline]
    pub fn repeat(&mut self, call: u64, trades: &mut Trades) {
        self.call = call;
        self.inlets.iter_mut().for_each(|inlet| (inlet.end.next, inlet.end.known) = (0, 0));
        for outlet in 0..self.outlets.len() {
            let end = &mut self.outlets[outlet].end;
            (end.next, end.known) = (0, 0);
            if let Some(inlet) = end.twin {
                self.twin(outlet, inlet, trades);
            }
        }
    }

    fn end(
        &self,
        link: &Link,
        writer: usize,
        outlet: usize,
        lane: Option<usize>,
        chunks: usize,
    ) -> End {
        assert!(self.call > 0, "a stream belongs to a call, so `begin` comes first");
        let ring_bytes = self.rings.slots * self.rings.slot_bytes;
        assert!((outlet + 1) * ring_bytes <= region::staging_bytes(link.size()));
        let ring = link.region.staging(writer).wrapping_add(outlet * ring_bytes);
        let filled = link.region.filled(writer, outlet);
        End {
            rings: [ring; 2],
            home: ring,
            filled,
            outlet,
            lane,
            next: 0,
            chunks,
            known: 0,
            traded: 0,
            twin: None,
        }
    }

    /// Adds the next inlet: `chunks` chunks from `writer`'s `outlet`. Streams between the same two
    /// members in the same direction differ in `lane`, unless they have none: a stream with one
    /// reader and no twin needs none.
    pub fn add_inlet(
        &mut self,
        link: &Link,
        writer: usize,
        outlet: usize,
        lane: Option<usize>,
        chunks: usize,
    ) {
        let consumed = consumed(link, link.rank(), writer, outlet, lane);
        let end = self.end(link, writer, outlet, lane, chunks);
        self.inlets.push(Inlet { end, writer, consumed });
    }

    /// Adds the next outlet: `chunks` chunks through `outlet`, each read by all of `readers`.
    pub fn add_outlet(
        &mut self,
        link: &Link,
        readers: &[usize],
        outlet: usize,
        lane: Option<usize>,
        chunks: usize,
    ) {
        let first = self.readers.len();
        self.readers.extend(
            readers
                .iter()
                .map(|&reader| (reader, consumed(link, reader, link.rank(), outlet, lane))),
        );
        let end = self.end(link, link.rank(), outlet, lane, chunks);
        self.outlets.push(Outlet { end, readers: first..self.readers.len() });
    }

    /// Makes twins of two streams that run opposite ways between the same two members, in one
    /// lane. The peer must do the same.
    ///
    /// Twins trade rings on every lap, so that each side writes the slot that it has just read.
    /// Those cache lines are then in its own cache, and move once for each chunk, not twice.
    #[inline]
    pub fn twin(&mut self, outlet: usize, inlet: usize, trades: &mut Trades) {
        let Inlet { end: from, writer, .. } = &mut self.inlets[inlet];
        let to = &mut self.outlets[outlet].end;
        let lane = to.lane.expect("twins have a lane");
        if trades.0.len() <= *writer {
            trades.0.resize(*writer + 1, Lanes::default());
        }
        let Lanes { traded, read } = &mut trades.0[*writer];
        let (mut mine, mut theirs) = (to.home, from.home);
        if *traded >> lane & 1 == 1 {
            (mine, theirs) = (theirs, mine);
        }
        let slots = self.rings.slots;
        let laps = (to.chunks.max(from.chunks) + slots - 1) >> slots.trailing_zeros();
        *traded ^= (laps as u32 & 1) << lane;
        to.traded = from.chunks.max(if *read >> lane & 1 == 1 { slots } else { 0 });
        *read = *read & !(1 << lane) | u32::from(from.chunks > 0) << lane;
        (to.rings, to.twin) = ([mine, theirs], Some(inlet));
        (from.rings, from.twin) = ([theirs, mine], Some(outlet));
    }

    #[inline]
    fn slot(&self, end: &End) -> *mut u8 {
        let Rings { slots, slot_bytes } = self.rings;
        let ring = end.rings[usize::from(end.next & slots != 0)];
        ring.wrapping_add((end.next & (slots - 1)) * slot_bytes)
    }

    #[inline]
    fn count(&self, counter: *const Counter) -> usize {
        // SAFETY: the counter lies in the link's region, which `begin`'s caller keeps alive.
        unsafe { &*counter }.get(self.call) as usize
    }

    /// The inlet's next chunk, if it has arrived. It stays there until [`Streams::release`].
    #[inline]
    pub fn peek(&mut self, inlet: usize) -> Option<*const u8> {
        let End { next, known, filled, .. } = self.inlets[inlet].end;
        if next >= known {
            self.inlets[inlet].end.known = self.count(filled);
        }
        let end = &self.inlets[inlet].end;
        (next < end.known).then(|| self.slot(end).cast_const())
    }

    /// Copies the `bytes` of the chunk that was peeked at. A [mirror](crate::platform) has them
    /// only once they have been copied to where the peek found them.
    ///
    /// # Safety
    ///
    /// `to` has room for them.
    #[inline]
    pub unsafe fn fetch(&self, inlet: usize, to: *mut u8, bytes: usize) {
        assert!(bytes <= self.rings.slot_bytes);
        // SAFETY: the slot holds that much, and the caller's promise.
        unsafe { platform::read(self.slot(&self.inlets[inlet].end), to, bytes) };
    }

    /// Hands the chunk's slot back. The writer is owed a [`Link::wake`].
    #[inline]
    pub fn release(&mut self, link: &Link, inlet: usize) {
        let Inlet { end, writer, consumed } = &mut self.inlets[inlet];
        let reused_by = end.next + self.rings.slots;
        end.next += 1;
        let awaited = match end.twin {
            None => reused_by < end.chunks,
            // While the twin lasts, its chunk in this slot says that this one was read.
            Some(twin) => {
                reused_by >= self.outlets[twin].end.chunks
                    && reused_by + self.rings.slots < end.chunks
            }
        };
        if let Some(far) = link.way_to(*writer) {
            // Each word to the writer costs a system call, so it comes twice a lap.
            let last = end.next + self.rings.slots >= end.chunks;
            if awaited && (last || end.next.is_multiple_of(self.rings.slots.div_ceil(2))) {
                far.send_read(*writer, (self.call, end.outlet, end.next), end.lane);
            }
        } else if awaited {
            // SAFETY: the counter lies in the link's region.
            unsafe { &**consumed }.set(self.call, end.next as u64);
            link.nudge(*writer);
        }
    }

    /// The slot for the outlet's next chunk, if it is free.
    #[inline]
    pub fn reserve(&mut self, outlet: usize) -> Option<*mut u8> {
        if self.outlets[outlet].end.next >= self.outlets[outlet].end.known {
            self.outlets[outlet].end.known = self.room(&self.outlets[outlet]);
        }
        let end = &self.outlets[outlet].end;
        (end.next < end.known).then(|| self.slot(end))
    }

    /// Whether the outlet's next slot was last read here, as it is while a twin keeps pace, or when
    /// two members take turns to send.
    #[inline]
    pub fn is_trading(&self, outlet: usize) -> bool {
        let end = &self.outlets[outlet].end;
        end.next < end.traded
    }

    /// The first chunk of the outlet that may have no free slot.
    #[inline]
    fn room(&self, outlet: &Outlet) -> usize {
        let slots = self.rings.slots;
        let read = || {
            let readers = self.readers[outlet.readers.clone()].iter();
            readers.map(|&(_, consumed)| self.count(consumed)).min().unwrap_or(outlet.end.next)
        };
        match outlet.end.twin.map(|twin| &self.inlets[twin].end) {
            _ if outlet.end.next < slots => slots,
            None => read() + slots,
            Some(twin) if outlet.end.next < twin.chunks + slots => twin.next + slots,
            // Past the end of its twin, a stream has both rings to itself.
            Some(twin) if twin.next == twin.chunks => read() + 2 * slots,
            Some(_) => 0,
        }
    }

    /// Whether some of a stream to or from `member` has yet to cross.
    pub fn is_crossing(&self, member: usize) -> bool {
        let unsent = |outlet: &Outlet| {
            outlet.end.next < outlet.end.chunks
                && self.readers[outlet.readers.clone()].iter().any(|r| r.0 == member)
        };
        let awaited = |inlet: &Inlet| {
            inlet.writer == member && self.count(inlet.end.filled) < inlet.end.chunks
        };
        self.outlets.iter().any(unsent) || self.inlets.iter().any(awaited)
    }

    /// Whether all that was sent to other hosts has left this process. A member that went on to
    /// compute before that would hold their members up.
    #[inline]
    pub fn is_flushed(&self, link: &Link) -> bool {
        let waits = |reader| link.way_to(reader).is_some_and(|far| far.is_choked(reader, 0));
        !link.spans_hosts() || !self.readers.iter().any(|&(reader, _)| waits(reader))
    }

    /// Sends the `bytes` written in the reserved slot. The readers are owed a [`Link::wake`]. A
    /// stream to another host has one reader and no twin.
    #[inline]
    pub fn send(&mut self, link: &Link, outlet: usize, bytes: usize) {
        let slot = self.slot(&self.outlets[outlet].end);
        // SAFETY: a slot holds that much, and only this member writes it.
        if !unsafe { self.send_from(link, outlet, slot, bytes.min(self.rings.slot_bytes)) } {
            self.count_filled(link, outlet);
        }
    }

    #[inline]
    fn count_filled(&mut self, link: &Link, outlet: usize) {
        let Outlet { end, readers } = &mut self.outlets[outlet];
        end.next += 1;
        // SAFETY: the counter lies in the link's region.
        unsafe { &*end.filled }.set(self.call, end.next as u64);
        self.readers[readers.clone()].iter().for_each(|&(reader, _)| link.nudge(reader));
    }

    /// If the outlet leads to another host or out of a mirror, sends the `bytes` at `start` as its
    /// next chunk, for which a slot has been reserved, and says so. It is done with them on return.
    ///
    /// # Safety
    ///
    /// Those bytes can be read, and nothing writes them meanwhile.
    #[inline]
    pub unsafe fn send_from(
        &mut self,
        link: &Link,
        outlet: usize,
        start: *const u8,
        bytes: usize,
    ) -> bool {
        let Outlet { end, readers } = &self.outlets[outlet];
        if MIRRORED {
            assert!(bytes <= self.rings.slot_bytes);
            // SAFETY: the slot holds that much, and the caller's promise.
            unsafe { platform::write(self.slot(end), start, bytes) };
            self.count_filled(link, outlet);
            return true;
        }
        let [(reader, _)] = self.readers[readers.clone()] else { return false };
        let Some(far) = link.way_to(reader) else { return false };
        assert!(bytes <= self.rings.slot_bytes);
        let offset = self.slot(end).addr() - link.region.staging(link.rank()).addr();
        // SAFETY: the caller's promise.
        let chunk = unsafe { std::slice::from_raw_parts(start, bytes) };
        far.send_chunk(reader, (self.call, end.outlet, end.next + 1), offset, chunk);
        self.outlets[outlet].end.next += 1;
        true
    }
}
