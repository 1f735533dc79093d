//! Carrying a halo's plan out.
//!
//! Two neighbours that agree have as many bytes for each other, and trade them a chunk for a chunk.
//! The first chunk opens with the sender's [`Terms`] and [`Order`]. A rank sends at once, but
//! writes its array only when it has seen every neighbour's terms.

use super::parts::{Cursor, Order};
use super::plan::{Neighbour, Plan};
use super::terms::Terms;
use crate::raw::Site;
use crate::waiting::{ENQUIRY, Progress, Task};
use crate::world::mesh::MeshWorld;
use crate::{Error, ErrorKind, Result};
use rankwise_transport::{Departure, Duplex, Link, Needs};
use std::time::Duration;

const LINE: usize = 64;

/// How the bytes between two neighbours lie in their chunks.
#[derive(Clone, Copy, Default)]
pub(super) struct Chunking {
    /// Where the bytes start in each slot, and the most that one holds.
    start: usize,
    capacity: usize,
    bytes: usize,
    chunks: usize,
}

impl Chunking {
    /// `None` if the terms leave no room in a slot.
    pub fn new(terms: &[u8], bytes: usize, slot_bytes: usize) -> Option<Self> {
        let preface = (Duplex::STAMP_BYTES + terms.len() + 1).next_multiple_of(size_of::<u64>());
        let start =
            if preface + bytes <= 2 * LINE { preface } else { preface.next_multiple_of(LINE) };
        let capacity = slot_bytes.checked_sub(start).filter(|&capacity| capacity > 0)?;
        Some(Self { start, capacity, bytes, chunks: bytes.div_ceil(capacity).max(1) })
    }

    #[inline]
    fn length(&self, chunk: usize) -> usize {
        (self.bytes - chunk * self.capacity).min(self.capacity)
    }
}

/// How far an exchange has come with one neighbour.
#[derive(Clone, Copy, Default)]
pub(super) struct Trade {
    sent: usize,
    received: usize,
    packing: Cursor,
    unpacking: Cursor,
}

pub(super) struct Exchange<'a> {
    grid: &'a MeshWorld,
    link: &'a Link,
    site: Site<'a>,
    neighbours: &'a mut [Neighbour],
    duplexes: &'a mut [Duplex],
    array: *mut u8,
    /// How many neighbours' terms have been found the same as this rank's.
    agreed: usize,
}

impl<'a> Exchange<'a> {
    /// # Safety
    ///
    /// The plan serves the array that starts at `array`, and nothing else touches that meanwhile.
    #[inline]
    pub unsafe fn new(
        grid: &'a MeshWorld,
        plan: &'a mut Plan,
        duplexes: &'a mut [Duplex],
        array: *mut u8,
        site: Site<'a>,
    ) -> Self {
        let (link, neighbours) = (&grid.private.group.link, &mut plan.neighbours[..]);
        for neighbour in neighbours.iter_mut() {
            neighbour.trade = Trade { packing: Cursor::new(neighbour.order), ..Trade::default() };
        }
        Self { grid, link, site, neighbours, duplexes, array, agreed: 0 }
    }

    /// Sends each neighbour its next chunk, if there is room.
    #[inline]
    fn send(&mut self) -> bool {
        let mut moved = false;
        for Neighbour { duplex, terms, order, sides, chunking, trade, .. } in &mut *self.neighbours
        {
            let duplex = &mut self.duplexes[*duplex];
            let Some(slot) = duplex.reserve().filter(|_| trade.sent < chunking.chunks) else {
                continue;
            };
            let length = chunking.length(trade.sent);
            // SAFETY: the slot has room for both, and the sides lie in the array. The neighbour
            // polls the slot's first line, so that is written last.
            unsafe {
                trade.packing.copy::<true>(sides, self.array, slot.add(chunking.start), length);
                if trade.sent == 0 {
                    let preface = slot.add(Duplex::STAMP_BYTES);
                    preface.write(order.to_byte());
                    preface.add(1).copy_from_nonoverlapping(terms.as_ptr(), terms.len());
                }
            }
            duplex.send(self.link, chunking.start + length);
            (trade.sent, moved) = (trade.sent + 1, true);
        }
        if moved {
            self.link.wake_when_settled(self.neighbours.iter().map(|neighbour| neighbour.rank));
        }
        moved
    }

    /// Checks the terms that have come, nearest neighbour first. A diagonal one that wants no
    /// corners sends none, but by then a nearer one has failed this rank or that one.
    #[inline]
    fn agree(&mut self) -> Result<bool> {
        let before = self.agreed;
        while let Some(neighbour) = self.neighbours.get_mut(self.agreed) {
            let duplex = &self.duplexes[neighbour.duplex];
            let Some(slot) = duplex.arrival(0) else { break };
            // SAFETY: the chunk has arrived, and its slot stays as it is until it is released.
            let preface = unsafe {
                let bytes = duplex.slot_bytes() - Duplex::STAMP_BYTES;
                std::slice::from_raw_parts(slot.add(Duplex::STAMP_BYTES), bytes)
            };
            if !preface[1..].starts_with(&neighbour.terms) {
                return Err(self.mismatch(&self.neighbours[self.agreed], &preface[1..]));
            }
            neighbour.trade.unpacking = Cursor::new(Order::from_byte(preface[0]));
            self.agreed += 1;
        }
        Ok(self.agreed > before)
    }

    /// Takes each neighbour's next chunk, if it has come.
    #[inline]
    fn receive(&mut self) -> bool {
        let mut moved = false;
        for Neighbour { duplex, rims, chunking, trade, .. } in &mut *self.neighbours {
            let duplex = &mut self.duplexes[*duplex];
            if trade.received < chunking.chunks
                && let Some(slot) = duplex.arrival(0)
            {
                let length = chunking.length(trade.received);
                // SAFETY: the neighbour agrees, so the chunk has that length. The rims lie in the array.
                unsafe {
                    let packed = slot.add(chunking.start).cast_mut();
                    trade.unpacking.copy::<false>(rims, self.array, packed, length);
                }
                duplex.release();
                (trade.received, moved) = (trade.received + 1, true);
            }
        }
        moved
    }

    /// The neighbours that have yet to send the chunk that is `ahead` of the next to be taken.
    fn lacking(&self, ahead: impl Fn(usize) -> usize) -> impl Iterator<Item = usize> {
        let lacks = move |Neighbour { duplex, chunking, trade, .. }: &&Neighbour| {
            let left = chunking.chunks - trade.received;
            left > 0 && self.duplexes[*duplex].arrival(ahead(left)).is_none()
        };
        self.neighbours.iter().filter(lacks).map(|neighbour| neighbour.rank)
    }

    #[cold]
    fn mismatch(&self, neighbour: &Neighbour, theirs: &[u8]) -> Error {
        let (grid, site) = (self.grid, self.site);
        let read = |bytes| Terms::decode(bytes, grid.mesh.ndim()).expect("it opens with terms");
        let mut sides = [(grid.rank(), read(&neighbour.terms)), (neighbour.rank, read(theirs))];
        sides.sort_by_key(|side| side.0);
        let [(low, lows), (high, highs)] = sides;
        let (aspect, width) = (lows.difference(&highs), high.to_string().len());
        let text = format!(
            "ranks disagree in exchange_halo at {site}: {aspect}\n  \
             rank {low:<width$}   {lows}\n  rank {high}   {highs}"
        );
        Error::new(ErrorKind::Mismatch, Some(neighbour.rank), text)
    }
}

impl Task for Exchange<'_> {
    #[inline]
    fn advance(&mut self) -> Result<Progress> {
        // All that there is room for goes first. The neighbours then never wait for this rank's
        // reading, and it does not take a line from them that they have yet to write.
        let mut moved = false;
        while self.send() {
            moved = true;
        }
        moved |= self.agree()?;
        if self.agreed < self.neighbours.len() {
            return Ok(if moved { Progress::Moved } else { Progress::Stuck });
        }
        moved |= self.receive();
        let is_done = |n: &Neighbour| n.trade.sent.min(n.trade.received) == n.chunking.chunks;
        Ok(match moved {
            _ if self.neighbours.iter().all(is_done) => Progress::Done,
            true => Progress::Moved,
            false => Progress::Stuck,
        })
    }

    fn awaited(&self) -> Option<usize> {
        let mut behind = self.lacking(|_| 0);
        let opening = self.neighbours.get(self.agreed).map(|neighbour| neighbour.rank);
        opening.or_else(|| behind.next().filter(|_| behind.next().is_none()))
    }

    /// A neighbour that has failed in the user's group will send nothing more in the private one.
    fn inspect(&mut self, waited: Duration) -> Option<Error> {
        let owing = || self.lacking(|left| left - 1);
        if waited >= ENQUIRY {
            owing().for_each(|rank| self.link.watch(rank));
        }
        // One whose terms are not due yet may be no neighbour by its own, and have rightly finished.
        let is_due = |rank| self.neighbours.iter().take(self.agreed + 1).any(|n| n.rank == rank);
        let counts = |rank, how: &Departure| *how != Departure::Finished || is_due(rank);
        let (own, private) = (&self.grid.group, &self.grid.private.group);
        let left = own.departure_among(owing(), counts);
        left.or_else(|| private.departure_among(owing(), counts)).or_else(|| own.recall())
    }

    fn needs(&self) -> Option<Needs> {
        let opening = self.neighbours.get(self.agreed).map(|neighbour| neighbour.rank);
        Some(match opening {
            Some(rank) => self.grid.group.needs([rank], false),
            None => self.grid.group.needs(self.lacking(|_| 0), false),
        })
    }

    fn describe(&self) -> String {
        format!("exchange_halo, at {}", self.site)
    }

    fn abandon(&mut self, error: Error) -> Error {
        self.grid.fail(error)
    }
}
