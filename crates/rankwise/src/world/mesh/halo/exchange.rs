//! Carrying a halo's plan out.
//!
//! Two neighbours that agree have as many bytes for each other, and trade them a chunk for a chunk.
//! The first chunk opens with the sender's [`Terms`] and [`Order`]. A rank sends at once, but
//! writes its array only when it has seen every neighbour's terms.

use super::channels::Channels;
use super::lending::{Borrowing, Loan, can_lend};
use super::parts::{Cursor, Order};
use super::plan::{Neighbour, Plan};
use super::terms::Terms;
use crate::raw::Site;
use crate::waiting::{ENQUIRY, Progress, Task};
use crate::world::mesh::MeshWorld;
use crate::{Error, ErrorKind, Result};
use rankwise_transport::{Departure, Duplex, Link, Loans, Needs};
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

    /// Whether to make an offer. A lender must wait for its neighbour to read, which it is spared as
    /// long as a ring holds all its chunks.
    pub fn suits(&self, offer: &[isize]) -> bool {
        self.chunks > Duplex::SLOTS && size_of_val(offer) <= self.capacity
    }

    /// The data in a chunk of a sender whose parts are in this `order`.
    #[inline]
    fn length(&self, chunk: usize, order: Order) -> usize {
        let Some(before) = chunk.checked_sub(usize::from(order.offers)) else { return 0 };
        self.bytes.saturating_sub(before * self.capacity).min(self.capacity)
    }
}

/// How far an exchange has come with one neighbour.
#[derive(Clone, Copy, Default)]
pub(super) struct Trade {
    /// How many chunks go each way, as far as is known.
    chunks: usize,
    sent: usize,
    received: usize,
    packing: Cursor,
    unpacking: Cursor,
    /// Only if both have made an offer.
    borrowing: Option<Borrowing>,
}

impl Trade {
    #[inline]
    fn is_borrowing(&self) -> bool {
        self.borrowing.is_some() && self.received == 0
    }
}

pub(super) struct Exchange<'a> {
    grid: &'a MeshWorld,
    link: &'a Link,
    site: Site<'a>,
    neighbours: &'a mut [Neighbour],
    duplexes: &'a mut [Duplex],
    loans: &'a mut Loans,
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
        Channels { duplexes, loans, .. }: &'a mut Channels,
        array: *mut u8,
        site: Site<'a>,
    ) -> Self {
        let (link, neighbours) = (&grid.private.group.link, &mut plan.neighbours[..]);
        for Neighbour { rank, order, offer, chunking, trade, .. } in neighbours.iter_mut() {
            let offers = offer.is_some() && can_lend(link, loans, *rank, array);
            if offers {
                loans.tidy(link);
                let _ = loans.describe(link, 0, array);
            }
            let chunks = if offers { 1 } else { chunking.chunks };
            *trade = Trade {
                chunks,
                packing: Cursor::new(Order { offers, ..*order }),
                ..Trade::default()
            };
        }
        Self { grid, link, site, neighbours, duplexes, loans, array, agreed: 0 }
    }

    /// Sends each neighbour its next chunk, if there is room.
    #[inline]
    fn send(&mut self) -> bool {
        let mut moved = false;
        for Neighbour { duplex, terms, offer, sides, chunking, trade, .. } in &mut *self.neighbours
        {
            let (duplex, order) = (&mut self.duplexes[*duplex], trade.packing.order);
            let is_due = trade.sent < trade.chunks && !trade.is_borrowing();
            let Some(slot) = duplex.reserve().filter(|_| is_due) else { continue };
            let mut length =
                if trade.borrowing.is_some() { 0 } else { chunking.length(trade.sent, order) };
            // SAFETY: the slot has room for both, and the sides lie in the array. The neighbour
            // polls the slot's first line, so that is written last.
            unsafe {
                trade.packing.copy::<true>(sides, self.array, slot.add(chunking.start), length);
                if trade.sent == 0 {
                    if let Some(offer) = offer.as_deref().filter(|_| order.offers) {
                        length = size_of_val(offer);
                        slot.add(chunking.start)
                            .copy_from_nonoverlapping(offer.as_ptr().cast(), length);
                    }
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
            let (trade, theirs) = (&mut neighbour.trade, Order::from_byte(preface[0]));
            let own = trade.packing.order;
            trade.unpacking = Cursor::new(theirs);
            if own.offers && theirs.offers && own.by_columns == theirs.by_columns {
                (trade.chunks, trade.borrowing) = (2, Some(Borrowing::default()));
            } else if own.offers || theirs.offers {
                trade.chunks = neighbour.chunking.chunks + 1;
            }
            self.agreed += 1;
        }
        Ok(self.agreed > before)
    }

    /// Takes each neighbour's next chunk, if it has come.
    #[inline]
    fn receive(&mut self) -> Result<bool> {
        let mut moved = false;
        for Neighbour { rank, duplex, rims, chunking, trade, .. } in &mut *self.neighbours {
            let (duplex, order) = (&mut self.duplexes[*duplex], trade.unpacking.order);
            let Some(slot) = (trade.received < trade.chunks).then(|| duplex.arrival(0)).flatten()
            else {
                continue;
            };
            let (packed, array) = (slot.wrapping_add(chunking.start), self.array);
            match &mut trade.borrowing {
                Some(borrowing) if !borrowing.is_done(rims) => {
                    let (offer, by_columns) = (packed.cast(), order.by_columns);
                    let loan = Loan { lender: *rank, offer, by_columns, array, rims };
                    // SAFETY: the neighbour agrees, and this is its first chunk.
                    moved |= unsafe { borrowing.advance(self.link, self.loans, loan) }?;
                    continue;
                }
                Some(_) => {}
                None => {
                    let length = chunking.length(trade.received, order);
                    // SAFETY: the neighbour agrees, so the chunk has that length. The rims lie in the array.
                    unsafe {
                        trade.unpacking.copy::<false>(rims, array, packed.cast_mut(), length)
                    };
                }
            }
            duplex.release();
            (trade.received, moved) = (trade.received + 1, true);
        }
        Ok(moved)
    }

    /// The neighbours that have yet to send the chunk that is `ahead` of the next to be taken, or
    /// whose arrays have yet to be copied.
    fn lacking(&self, ahead: impl Fn(usize) -> usize) -> impl Iterator<Item = usize> {
        let lacks = move |Neighbour { duplex, trade, .. }: &&Neighbour| {
            let left = trade.chunks - trade.received;
            trade.is_borrowing()
                || (left > 0 && self.duplexes[*duplex].arrival(ahead(left)).is_none())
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
        moved |= self.receive()?;
        let is_done = |n: &Neighbour| n.trade.sent.min(n.trade.received) == n.trade.chunks;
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
        let first = self.grid.fail(error);
        if self.neighbours.iter().any(|neighbour| neighbour.trade.packing.order.offers) {
            self.link.await_borrowers();
        }
        first
    }
}
