//! Mail: records from one member to another, in order, outside any call.
//!
//! Each ordered pair of members that talks has a queue, which is a chain of [`ring`]s. While the
//! reader keeps up there is one small ring, which stays in cache. A writer that will not wait moves
//! on to large ones, and back to a small one once the reader has caught up. The reader frees each
//! ring as it leaves it, so mail outlives its writer. Short bodies travel on [`trays`] while those last.

mod far;
mod ledger;
mod offer;
mod partner;
mod ring;
mod trays;

use crate::link::Link;
use crate::network::{Frame, Kind};
use crate::platform::AtomicU64;
use crate::protocol::Status;
use crate::region::{Line, Region};
pub use far::FAR_BODY_BYTES;
pub(crate) use far::Feed;
use far::Parcel;
use ledger::Account;
pub use ledger::HELD_BYTES;
pub(crate) use ledger::Ledger;
pub use offer::Offer;
pub use partner::Partner;
use ring::{Address, Front, Ring};
pub use ring::{BODY_BYTES, LABEL_BYTES, Record};
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
pub(crate) use trays::SEAT_BYTES as TRAYS_BYTES;
pub use trays::{TRAY_BYTES, Trays};

/// What a reader tells one writer. It lies in the reader's seat.
#[repr(C)]
pub(crate) struct Receipts {
    /// The charges of the messages that have been received.
    credited: AtomicU64,
    /// The number of the last message that a receive has begun to take.
    granted: AtomicU64,
}

impl Receipts {
    pub(crate) fn set_credited(&self, charges: u64) {
        self.credited.fetch_max(charges, Relaxed);
    }

    pub(crate) fn set_granted(&self, message: u64) {
        self.granted.store(message, Relaxed);
    }
}

pub(crate) type ReceiptLine = Line<Receipts>;

enum Way {
    Near(Ring),
    /// The record that is being written for another host.
    Far(Box<Parcel>),
}

/// The writing end of a queue. It must be dropped before [`Link::close_mail`].
pub struct Outbox {
    reader: usize,
    way: Way,
    account: Arc<Account>,
}

fn open_queue(region: &Region, reader: usize, writer: usize, large: bool) -> io::Result<Ring> {
    let ring = Ring::create(region.host(), large)?;
    // Pairs with the load in `Inbox::front`.
    region.queue(reader, writer).store(ring.address().0, Release);
    Ok(ring)
}

impl Outbox {
    /// Opens the queue to `reader`.
    ///
    /// # Safety
    ///
    /// A member opens each only once. Every method is given this link, and sends only the record
    /// that it reserved last, with the trays as they were then.
    pub unsafe fn open(link: &Link, reader: usize) -> io::Result<Self> {
        let way = match link.is_far(reader) {
            true => Way::Far(Parcel::new()),
            false => Way::Near(open_queue(&link.region, reader, link.rank(), false)?),
        };
        Ok(Self { reader, way, account: link.endpoint().ledger().open(link, reader) })
    }

    /// Counts a message against the rank's limit of [`HELD_BYTES`], unless that would pass it.
    #[inline]
    pub fn try_charge(&self, link: &Link, bytes: usize) -> bool {
        link.endpoint().ledger().try_charge(&self.account, bytes)
    }

    /// Counts a message that is being received already.
    pub fn charge(&self, link: &Link, bytes: usize) {
        link.endpoint().ledger().charge(&self.account, bytes);
    }

    /// Whether a receive has begun to take the message with this number, counting from 1.
    #[inline]
    pub fn is_granted(&self, link: &Link, message: u64) -> bool {
        link.region.receipts(self.reader, link.rank()).granted.load(Relaxed) >= message
    }

    /// Room for a record with `body` bytes, up to [`BODY_BYTES`]. If there is none it gives
    /// `None`, or with `spill` takes more memory.
    #[inline(always)]
    pub fn reserve(
        &mut self,
        link: &Link,
        trays: &Trays,
        body: usize,
        spill: bool,
    ) -> io::Result<Option<Record>> {
        let ring = match &mut self.way {
            Way::Near(ring) => ring,
            Way::Far(parcel) => return Ok(parcel.reserve(link, self.reader, body, spill)),
        };
        if ring.is_large() && ring.is_drained() {
            ring.succeed(link.host(), false)?;
        }
        let tray = trays.next(body);
        let in_ring = if tray.is_some() { 0 } else { body };
        let record = match ring.reserve(in_ring) {
            None if spill || ring.is_large() => {
                ring.succeed(link.host(), true)?;
                ring.reserve(in_ring)
            }
            record => record,
        };
        Ok(record
            .map(|record| tray.map_or(record, |tray| record.on_tray(&link.region, tray, body))))
    }

    /// Sends the record that was reserved last. The reader is owed a [`Link::wake`].
    #[inline]
    pub fn send(&mut self, link: &Link, trays: &mut Trays, record: Record) {
        trays.note_sent(record);
        match &mut self.way {
            Way::Near(ring) => ring.publish(record),
            Way::Far(parcel) => parcel.send(link, self.reader, record, &[]),
        }
        link.nudge(self.reader);
    }

    /// [`Outbox::send`] to another host, with `more` after the body and [`FAR_BODY_BYTES`] in all at
    /// most. The reader gets that in as many records as it fills, and only the first label counts.
    pub fn send_with(&mut self, link: &Link, record: Record, more: &[u8]) {
        let Way::Far(parcel) = &self.way else { panic!("the reader is on this host") };
        parcel.send(link, self.reader, record, more);
    }

    /// Starts taking the cache lines that a body of `bytes` would be written to next.
    #[inline]
    pub fn prepare(&self, trays: &Trays, bytes: usize) {
        if let Way::Near(ring) = &self.way
            && !trays.has_room(bytes)
        {
            ring.prepare(bytes);
        }
    }

    /// Starts taking the line for the next label. A reader that awaits an answer polls that line, so
    /// this is of use only as the answer is about to be written.
    #[inline]
    pub fn prepare_answer(&self) {
        if let Way::Near(ring) = &self.way {
            ring.prepare_cell();
        }
    }
}

/// The reading end of a queue. It must be dropped before [`Link::close_mail`].
pub struct Inbox {
    writer: usize,
    ring: Option<Ring>,
}

impl Inbox {
    /// The queue from `writer`.
    ///
    /// # Safety
    ///
    /// A member has only one of each, since it frees the queue's rings. Every method is given that
    /// member's link.
    pub unsafe fn new(writer: usize) -> Self {
        Self { writer, ring: None }
    }

    /// The first record, which stays there until [`Inbox::pop`].
    #[inline(always)]
    pub fn front(&mut self, link: &Link) -> io::Result<Option<Record>> {
        match self.ring.as_mut().map(|ring| ring.front(&link.region)) {
            Some(Front::Record(record)) => Ok(Some(record)),
            Some(Front::Empty) => Ok(None),
            None | Some(Front::End) => self.next_ring(link),
        }
    }

    fn next_ring(&mut self, link: &Link) -> io::Result<Option<Record>> {
        let oldest = link.region.queue(link.rank(), self.writer);
        let address = self.ring.as_ref().map_or_else(|| Address(oldest.load(Acquire)), Ring::next);
        // SAFETY: only this reader frees the queue's rings while it is present, each as it leaves it.
        unsafe {
            let Some(next) = Ring::attach(link.host(), address)? else { return Ok(None) };
            if let Some(finished) = self.ring.replace(next) {
                oldest.store(address.0, Release);
                finished.free();
            }
        }
        self.front(link)
    }

    /// Drops the record that [`Inbox::front`] gave, and keeps its tray.
    #[inline]
    pub fn pop(&mut self, link: &Link, trays: &mut Trays, record: Record) {
        trays.note_read(record);
        self.ring.as_mut().expect("it has a record").pop(record);
        link.nudge(self.writer);
    }

    /// Tells the writer that a receive has begun to take its message with this number. The writer
    /// may then wait for room, and is owed a [`Link::wake`] for this and for each pop. Another host
    /// is told only if the writer may have `awaited` it.
    #[inline]
    pub fn grant(&self, link: &Link, message: u64, awaited: bool) {
        link.region.receipts(link.rank(), self.writer).set_granted(message);
        if let Some(far) = link.way_to(self.writer).filter(|_| awaited) {
            far.send(self.writer, Frame { number: message, ..Frame::new(Kind::Grant) }, &[]);
        }
        link.nudge(self.writer);
    }

    /// Takes a received message off its writer's account.
    #[inline]
    pub fn credit(&self, link: &Link, bytes: usize) {
        let credited = &link.region.receipts(link.rank(), self.writer).credited;
        let before = credited.load(Relaxed);
        let number = before + ledger::charge_for(bytes);
        credited.store(number, Relaxed);
        if let Some(far) = link.way_to(self.writer)
            && let step = far::credit_step(link.size())
            && before / step != number / step
        {
            far.send(self.writer, Frame { number, ..Frame::new(Kind::Credit) }, &[]);
        }
    }
}

/// Frees what is left of the queue from `writer` to `reader`, if nobody has yet.
///
/// # Safety
///
/// Neither member will touch it again.
unsafe fn discard(region: &Region, reader: usize, writer: usize) {
    let mut address = Address(region.queue(reader, writer).swap(0, AcqRel));
    // SAFETY: the swap made this the only user of the chain. What cannot be mapped is merely kept.
    while let Ok(Some(ring)) = unsafe { Ring::attach(region.host(), address) } {
        address = ring.next();
        // SAFETY: as above.
        unsafe { ring.free() };
    }
}

impl Link {
    /// Frees each of this member's queues whose other end is gone too. Both ends call this after
    /// they have left, so at least one of them sees that the other has.
    ///
    /// # Safety
    ///
    /// The member has finished or failed, has dropped its boxes, and wrote only to `readers`.
    pub unsafe fn close_mail(&self, readers: &[usize]) {
        self.far().inspect(|far| far.stop_feeds());
        let gone = |peer: usize| {
            self.is_far(peer)
                || self.region.standing(peer).get() >= Status::Finished
                || self.endpoint().is_dead(self.members()[peer])
        };
        let incoming = (0..self.size()).map(|writer| (writer, self.rank(), writer));
        let outgoing = readers.iter().map(|&reader| (reader, reader, self.rank()));
        for (peer, reader, writer) in incoming.chain(outgoing) {
            if gone(peer) && self.region.queue(reader, writer).load(Relaxed) != 0 {
                // SAFETY: both are gone.
                unsafe { discard(&self.region, reader, writer) };
            }
        }
    }
}
