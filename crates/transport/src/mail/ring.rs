//! One link of a queue: a ring of cells, each a cache line, and a ring of bytes for their bodies.
//!
//! A reader polls the next cell itself, so a record with no body crosses in one line. Cells are
//! kept apart from bodies because a stale body could look like a fresh cell.

use super::trays::{TRAY_BYTES, Tray};
use crate::cache::prefetch_to_write;
use crate::host::Host;
use crate::platform::{AtomicU32, AtomicU64, flush, refresh};
use crate::region::{Line, Region};
use crate::segment::{Segment, Ticket};
use std::io;
use std::num::NonZero;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// The bytes that travel in a record's own cache line.
pub const LABEL_BYTES: usize = 56;
/// The most that a record's body holds.
pub const BODY_BYTES: usize = 64 << 10;

const LINE: usize = 64;
const CELLS: usize = 256;
const BYTES: usize = 4 * BODY_BYTES;
/// How many times as large a ring is that takes what the reader has not kept up with.
const LARGE: usize = 16;
/// In place of a body's length: the queue goes on in the next ring.
const END: u32 = u32::MAX;
/// Added to the length of a body that lies on a tray, along with the tray's number above the length.
const ON_TRAY: u32 = 1 << 31;
const TRAY_SHIFT: u32 = ON_TRAY.ilog2() - u16::BITS;
const _: () = assert!(TRAY_BYTES < 1 << TRAY_SHIFT);

#[repr(C)]
struct Header {
    /// The reader's [`Position`].
    read: Line<[AtomicU64; 2]>,
    next: Line<AtomicU64>,
}

#[repr(C, align(64))]
struct Cell {
    /// The cell's number in the ring's life, from 1. A stale one is a lap behind, so 32 bits do.
    stamp: AtomicU32,
    body: AtomicU32,
    label: [u8; LABEL_BYTES],
}

/// A ring's ticket, with the lowest bit set if it is large. Zero for none.
#[derive(Clone, Copy)]
pub(super) struct Address(pub u64);

/// The cells and bytes that one end has got through.
#[derive(Clone, Copy, Default)]
struct Position {
    cells: u64,
    bytes: u64,
}

/// Where a record lies.
#[derive(Clone, Copy)]
pub struct Record {
    /// [`LABEL_BYTES`] bytes, aligned to 8.
    pub label: *mut u8,
    /// Aligned to a cache line.
    pub body: *mut u8,
    /// The bytes in the body.
    pub length: usize,
    /// The position in the ring of bytes after it.
    pub(super) end: u64,
    /// If it has one, its body takes no room in that ring.
    pub(super) tray: Option<Tray>,
}

impl Record {
    #[cfg(test)]
    pub(crate) const EMPTY: Self = Self {
        label: std::ptr::null_mut(),
        body: std::ptr::null_mut(),
        length: 0,
        end: 0,
        tray: None,
    };

    /// Gives a record with no body one that lies on `tray`.
    #[inline(always)]
    pub(super) fn on_tray(self, region: &Region, tray: Tray, length: usize) -> Self {
        Self { body: tray.start(region), length, tray: Some(tray), ..self }
    }

    /// Its label and its body, in whole words.
    #[inline(always)]
    fn parts(self) -> [(*mut u8, usize); 2] {
        [(self.label, LABEL_BYTES), (self.body, self.length.next_multiple_of(size_of::<u64>()))]
    }
}

pub(super) enum Front {
    Empty,
    Record(Record),
    End,
}

/// One end's view of a ring.
pub(super) struct Ring {
    segment: Segment,
    address: Address,
    cells: u64,
    bytes: u64,
    own: Position,
    /// For the writer: where the reader was at the last look.
    read: Position,
}

fn dimensions(large: bool) -> (usize, usize, usize) {
    let scale = if large { LARGE } else { 1 };
    // Most of what piles up is small messages, which need only cells.
    let (cells, bytes) = (CELLS * scale * scale, BYTES * scale);
    (cells, bytes, size_of::<Header>() + cells * LINE + bytes)
}

impl Ring {
    pub fn create(host: &Host, large: bool) -> io::Result<Self> {
        let ticket = Segment::reserve(host, dimensions(large).2)?;
        // SAFETY: it has just been reserved.
        Ok(unsafe { Self::attach(host, Address(ticket.0 | u64::from(large))) }?
            .expect("it is not zero"))
    }

    /// # Safety
    ///
    /// The address is zero, or that of a ring which is used only until it is freed.
    pub unsafe fn attach(host: &Host, address: Address) -> io::Result<Option<Self>> {
        if address.0 == 0 {
            return Ok(None);
        }
        let (cells, bytes, total) = dimensions(address.0 & 1 == 1);
        // SAFETY: the caller's promise.
        let segment = unsafe { Segment::attach(host, Ticket(address.0 & !1), total) }?;
        let (cells, bytes, start) = (cells as u64, bytes as u64, Position::default());
        Ok(Some(Self { segment, address, cells, bytes, own: start, read: start }))
    }

    /// # Safety
    ///
    /// As for [`Segment::free`].
    pub unsafe fn free(self) {
        // SAFETY: the caller's promise.
        unsafe { self.segment.free() };
    }

    pub fn address(&self) -> Address {
        self.address
    }

    #[inline]
    pub fn is_large(&self) -> bool {
        self.address.0 & 1 == 1
    }

    #[inline]
    fn header(&self) -> &Header {
        // SAFETY: a ring opens with its header, which is made of atomics.
        unsafe { &*self.segment.base().cast() }
    }

    #[inline]
    fn cell(&self) -> *mut Cell {
        let index = (self.own.cells & (self.cells - 1)) as usize;
        self.segment.base().wrapping_add(size_of::<Header>() + index * LINE).cast()
    }

    /// Where the next record lies if its body has `length` bytes. A body never wraps round.
    #[inline]
    fn place(&self, length: usize) -> Record {
        let rounded = length.next_multiple_of(LINE) as u64;
        let room = self.bytes - (self.own.bytes & (self.bytes - 1));
        let start = self.own.bytes + if rounded > room { room } else { 0 };
        let offset =
            size_of::<Header>() + (self.cells * LINE as u64 + (start & (self.bytes - 1))) as usize;
        let label = self.cell().cast::<u8>().wrapping_add(std::mem::offset_of!(Cell, label));
        Record {
            label,
            body: self.segment.base().wrapping_add(offset),
            length,
            end: start + rounded,
            tray: None,
        }
    }

    fn look_at_reader(&mut self) {
        // Pairs with the stores in `pop`.
        let [cells, bytes] = self.header().read.each_ref().map(|word| word.load(Acquire));
        self.read = Position { cells, bytes };
    }

    /// Whether the reader has taken all that has been written, and that is something.
    pub fn is_drained(&mut self) -> bool {
        self.look_at_reader();
        self.read.cells == self.own.cells && self.own.cells > 0
    }

    #[inline(always)]
    pub fn reserve(&mut self, length: usize) -> Option<Record> {
        assert!(length <= BODY_BYTES);
        let record = self.place(length);
        // One cell is kept back for the mark that ends the ring.
        let fits = |ring: &Self| {
            ring.own.cells + 1 < ring.read.cells + ring.cells
                && record.end <= ring.read.bytes + ring.bytes
        };
        if !fits(self) {
            self.look_at_reader();
        }
        fits(self).then_some(record)
    }

    #[inline]
    fn stamp(&mut self, body: u32) {
        let cell = self.cell();
        self.own.cells += 1;
        // SAFETY: the reader has finished with the cell's last use, and waits for this stamp.
        unsafe {
            (*cell).body.store(body, Relaxed);
            (*cell).stamp.store(self.own.cells as u32, Release);
        }
    }

    #[inline]
    pub fn publish(&mut self, record: Record) {
        self.own.bytes = record.end;
        // SAFETY: the record is the writer's until it has its stamp.
        record.parts().into_iter().for_each(|(start, bytes)| unsafe { flush(start, bytes) });
        let tray = record.tray.map_or(0, |tray| ON_TRAY | u32::from(tray.0.get()) << TRAY_SHIFT);
        self.stamp(record.length as u32 | tray);
    }

    #[inline]
    pub fn prepare(&self, length: usize) {
        prefetch_to_write(self.place(length).body, length);
    }

    #[inline]
    pub fn prepare_cell(&self) {
        prefetch_to_write(self.cell().cast(), LINE);
    }

    /// Ends this ring, which the reader may free from then on, and becomes a new one.
    #[cold]
    pub fn succeed(&mut self, host: &Host, large: bool) -> io::Result<()> {
        let next = Self::create(host, large)?;
        self.header().next.store(next.address.0, Release);
        self.stamp(END);
        *self = next;
        Ok(())
    }

    pub fn next(&self) -> Address {
        Address(self.header().next.load(Acquire))
    }

    #[inline]
    pub fn front(&mut self, region: &Region) -> Front {
        let cell = self.cell();
        // SAFETY: the stamp is atomic, and pairs with the store that publishes the rest of the cell.
        let body = unsafe {
            if (*cell).stamp.load(Acquire) != (self.own.cells + 1) as u32 {
                return Front::Empty;
            }
            (*cell).body.load(Relaxed)
        };
        if body == END {
            return Front::End;
        }
        if body & ON_TRAY != 0
            && let Some(tray) = NonZero::new((body >> TRAY_SHIFT) as u16)
        {
            let length = body as usize % (1 << TRAY_SHIFT);
            return Front::Record(self.place(0).on_tray(region, Tray(tray), length));
        }
        let record = self.place(body as usize);
        // SAFETY: the record is the reader's until it is popped.
        record.parts().into_iter().for_each(|(start, bytes)| unsafe { refresh(start, bytes) });
        Front::Record(record)
    }

    #[inline]
    pub fn pop(&mut self, record: Record) {
        self.own = Position { cells: self.own.cells + 1, bytes: record.end };
        let [cells, bytes] = &*self.header().read;
        bytes.store(self.own.bytes, Release);
        cells.store(self.own.cells, Release);
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn stamps_wrap_round() {
        let link = crate::Link::threads(1).unwrap().remove(0);
        let host = link.host();
        let mut writer = Ring::create(host, false).unwrap();
        // SAFETY: it is freed only at the end.
        let mut reader = unsafe { Ring::attach(host, writer.address()) }.unwrap().unwrap();
        let start = Position { cells: (1 << 32) - 2 * CELLS as u64, bytes: (1 << 32) - 9 * 4096 };
        (writer.own, writer.read, reader.own) = (start, start, start);
        let [cells, bytes] = &*writer.header().read;
        cells.store(start.cells, Relaxed);
        bytes.store(start.bytes, Relaxed);

        let (mut sent, mut received) = (0, 0);
        for burst in [1, 300, 254, 1, 1, 1, 300, 5, 300] {
            for _ in 0..burst {
                let Some(record) = writer.reserve(sent % 700 + 8) else { break };
                // SAFETY: the body has room for it.
                unsafe { record.body.cast::<usize>().write(sent) };
                writer.publish(record);
                sent += 1;
            }
            while let Front::Record(record) = reader.front(&link.region) {
                // SAFETY: the body holds one.
                let number = unsafe { record.body.cast::<usize>().read() };
                assert_eq!((number, record.length), (received, received % 700 + 8));
                reader.pop(record);
                received += 1;
            }
            assert_eq!(received, sent);
        }
        assert!(reader.own.cells > (1 << 32) + CELLS as u64);
        // SAFETY: neither end uses it again.
        unsafe { reader.free() };
    }
}
