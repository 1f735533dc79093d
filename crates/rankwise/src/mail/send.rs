//! Sending one message.

use super::{Envelope, Office, STEP_BYTES, Wish, no_room};
use crate::executor::{Layout, Port};
use crate::group::Group;
use crate::raw::{ElementType, MAX_DIMENSIONS, Site, View};
use crate::waiting::{Lane, Progress, Task};
use crate::{Error, ErrorKind, Result};
use rankwise_transport::{
    BODY_BYTES, FAR_BODY_BYTES, Link, Needs, Offer, Outbox, Partner, TRAY_BYTES, Trays,
};
use std::time::Duration;

/// A sender whose queue is full waits this long for the receiver before it takes more memory.
/// Fresh pages cost ten times as much as a ring that is in cache.
const PATIENCE: Duration = Duration::from_micros(150);
/// The least that a record carries of a long message. Smaller ones let the receiver start sooner.
pub(super) const LEAST_CHUNK: usize = TRAY_BYTES;
/// From this size, sparing a copy pays for the exchange that an offer takes.
const LEAST_OFFERED: usize = 32 << 10;
/// An offer stays open for about as long as copying the message to the queue would take.
const BYTES_A_NANOSECOND: usize = 32;
/// After an offer that was not taken, this many messages go without one.
const SPURNED: u64 = 8;

pub(crate) struct Send<'a> {
    group: &'a Group,
    to: usize,
    tag: u32,
    view: View<'a>,
    /// `None` for a value.
    element: Option<ElementType>,
    site: Site<'a>,
    bytes: usize,
    /// Its place among this rank's messages to the receiver, from 1.
    number: u64,
    sealed: bool,
    sent: usize,
    /// Whether it is on the rank's account. Until then only its envelope may go.
    charged: bool,
    may_offer: bool,
    impatient: bool,
    owes_wake: bool,
}

impl<'a> Send<'a> {
    /// Takes the message's place in the queue.
    ///
    /// # Safety
    ///
    /// The view describes elements of that type, or bytes, which nothing writes while this lives.
    #[inline]
    pub unsafe fn new(
        group: &'a Group,
        (view, element): (View<'a>, Option<ElementType>),
        to: usize,
        tag: u32,
        site: Site<'a>,
    ) -> Result<Self> {
        group.check_message(Some(to), "send", site)?;
        let size = element.map_or(1, |element| element.size);
        let bytes = view.len.checked_mul(size).filter(|_| size <= u32::MAX as usize);
        let Some(bytes) = bytes.filter(|_| view.shape().len() <= MAX_DIMENSIONS) else {
            let text = format!(
                "sends an array at {site} that is too large, or has over {MAX_DIMENSIONS} axes"
            );
            return Err(group.blame_self(ErrorKind::InvalidArgument, text));
        };
        let mut office = group.office();
        office.open(&group.link);
        office.outgoing[to].started += 1;
        let number = office.outgoing[to].started;
        let [sealed, charged, may_offer, impatient, owes_wake] = [false; 5];
        Ok(Self {
            group,
            to,
            tag,
            view,
            element,
            site,
            bytes,
            number,
            sealed,
            sent: 0,
            charged,
            may_offer,
            impatient,
            owes_wake,
        })
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Lets the send begin with an offer. That blocks for the whole copy, so it suits only a call
    /// that has nothing else to do.
    #[inline]
    pub fn allow_offer(&mut self) {
        self.may_offer = self.bytes >= LEAST_OFFERED;
    }

    /// Offers a long message to a receiver that is waiting for it, and says whether that took it. If
    /// not, the send goes on as usual.
    fn hand_over(&mut self) -> bool {
        let (link, to) = (&self.group.link, self.to);
        !(to == link.rank() || link.host().is_crowded() || link.has_left(to))
            && self.offer(link).is_some()
    }

    fn offer(&mut self, link: &Link) -> Option<()> {
        let size = self.element.map_or(1, |element| element.size);
        let source = packed(&self.view, size)?;
        let (shape, mut office) = (self.view.shape(), self.group.office());
        let Office { outgoing, trays, loans, .. } = &mut *office;
        let (outgoing, mut receiver) =
            (&mut outgoing[self.to], Partner::new(link, loans, self.to, source)?);
        // With no later send started, none is waiting for this one to end.
        let alone = outgoing.ended + 1 == self.number && outgoing.started == self.number;
        let outbox = outgoing.outbox.as_mut()?;
        (alone && self.number >= outgoing.next_offer).then_some(())?;
        let body = Envelope::preamble(shape.len(), self.element) + receiver.room();
        let record = outbox.reserve(link, trays, body, false).ok()??;
        outbox.try_charge(link, self.bytes).then_some(())?;
        (self.charged, self.sealed) = (true, true);
        let patience = Duration::from_nanos((self.bytes / BYTES_A_NANOSECOND) as u64);
        // SAFETY: the record has room for the preamble, and the office stays locked. The view has
        // that many bytes at `source`, which nothing writes.
        let taken = unsafe {
            Envelope::seal(record, self.tag, self.element, shape, false);
            let offer = Envelope::add_offer(record, Offer::new(source, record, &receiver));
            outbox.send(link, trays, record);
            link.wake(&[self.to]);
            offer.give(record, &mut receiver, self.bytes, patience)
        };
        match taken {
            true => outgoing.ended += 1,
            false => outgoing.next_offer = self.number + 1 + SPURNED,
        }
        taken.then_some(())
    }

    /// Writes one record, if it can.
    #[inline]
    fn write(&mut self, link: &Link, outbox: &mut Outbox, trays: &mut Trays) -> Result<bool> {
        // A look at the grant takes a line from the receiver, so it is left until it matters.
        let matters = self.sealed && (self.impatient || !self.charged);
        let granted = matters && outbox.is_granted(link, self.number);
        if !self.charged {
            self.charged = granted || outbox.try_charge(link, self.bytes);
            if granted {
                outbox.charge(link, self.bytes);
            } else if !self.charged && self.sealed {
                return Ok(false);
            }
        }
        let shape = self.view.shape();
        let preamble = if self.sealed { 0 } else { Envelope::preamble(shape.len(), self.element) };
        let inline = self.charged && !self.sealed && Envelope::is_inline(preamble, self.bytes);
        let size = self.element.map_or(1, |element| element.size);
        // Each record to another host costs a system call, and packed bytes need no copy first.
        let far = link.is_far(self.to);
        let straight = if far && !inline { packed(&self.view, size) } else { None };
        let most = match straight {
            Some(_) => FAR_BODY_BYTES,
            None if far => BODY_BYTES,
            None => (self.bytes / 8).clamp(LEAST_CHUNK, BODY_BYTES) / 64 * 64,
        };
        let length = if self.charged {
            most.saturating_sub(preamble).max(64).min(self.bytes - self.sent)
        } else {
            0
        };
        let copied = if straight.is_some() { 0 } else { length };
        let body = if inline { 0 } else { preamble + copied };
        let spill = self.impatient && !granted;
        let Some(record) =
            outbox.reserve(link, trays, body, spill).map_err(|cause| no_room(link, &cause))?
        else {
            return Ok(false);
        };
        // SAFETY: the record has room for the preamble and the data, and the view has the data.
        unsafe {
            // The receiver polls the label's line, so that is written last and all at once.
            let data =
                if self.sealed { record.body } else { Envelope::data(record, preamble, inline) };
            load(&self.view, size, self.sent, data, copied);
            if !self.sealed {
                Envelope::seal(record, self.tag, self.element, shape, inline);
            }
        }
        match straight.filter(|_| length > 0) {
            // SAFETY: the view has that many bytes left, which nothing writes.
            Some(start) => outbox.send_with(link, record, unsafe {
                std::slice::from_raw_parts(start.add(self.sent), length)
            }),
            None => outbox.send(link, trays, record),
        }
        (self.sealed, self.sent) = (true, self.sent + length);
        (self.impatient, self.owes_wake) = (false, true);
        Ok(true)
    }

    /// Two ranks that both send first get on by taking in each other's messages.
    fn make_way(&self, office: &mut Office) -> Result<bool> {
        let link = &self.group.link;
        let outbox = office.outgoing[self.to].outbox.as_ref();
        if outbox.is_some_and(|outbox| outbox.is_granted(link, self.number)) {
            return Ok(false);
        }
        let assigned = office.assigned.len();
        let moved = office.pump_for(link, Wish { from: None, tag: 0 })?;
        if office.assigned.len() > assigned {
            link.endpoint().rouse();
        }
        Ok(moved)
    }
}

/// Where the bytes of `view` lie, if they are adjacent and in order.
fn packed(view: &View, size: usize) -> Option<*mut u8> {
    Port::of(view, size, None, false, &mut Layout::default()).0.address()
}

/// Copies `length` bytes of `view`, whose elements have this `size`, from `offset` on.
///
/// # Safety
///
/// The range lies within the view, and there is room for it at `to`.
#[inline(always)]
pub(super) unsafe fn load(view: &View, size: usize, offset: usize, to: *mut u8, length: usize) {
    if view.strides().is_none() {
        // SAFETY: the caller's promise.
        unsafe { Port::packed(view.start, false).after(offset).read(to, length) };
    } else if length > 0 {
        let mut layout = Layout::default();
        let (source, _) = Port::of(view, size, None, false, &mut layout);
        // SAFETY: the caller's promise.
        unsafe { source.after(offset).read(to, length) };
    }
}

#[inline(always)]
pub(super) fn prepare_next(outbox: &Outbox, trays: &Trays, bytes: usize) {
    if !Envelope::is_inline(0, bytes) {
        outbox.prepare(trays, bytes);
    }
}

impl Task for Send<'_> {
    #[inline]
    fn advance(&mut self) -> Result<Progress> {
        if std::mem::take(&mut self.may_offer) && self.hand_over() {
            return Ok(Progress::Done);
        }
        let (link, mut office) = (&self.group.link, self.group.office());
        if link.has_left(self.to)
            && !self.sealed
            && let Some(error) = self.inspect(Duration::ZERO)
        {
            return Err(error.while_in(self.describe()));
        }
        let Office { outgoing, trays, .. } = &mut *office;
        let outgoing = &mut outgoing[self.to];
        if outgoing.ended + 1 < self.number {
            return Ok(Progress::Stuck);
        }
        let outbox = match &mut outgoing.outbox {
            Some(outbox) => outbox,
            none => {
                // SAFETY: a member has one office, which keeps the box.
                let outbox = unsafe { Outbox::open(link, self.to) };
                none.insert(outbox.map_err(|cause| no_room(link, &cause))?)
            }
        };
        let before = self.sent;
        if !self.write(link, outbox, trays)? {
            return Ok(if self.make_way(&mut office)? { Progress::Moved } else { Progress::Stuck });
        }
        while self.sent < self.bytes.min(before + STEP_BYTES) && self.write(link, outbox, trays)? {}
        if self.sent < self.bytes {
            return Ok(Progress::Moved);
        }
        // An empty message past the limit is only its envelope, and that has gone.
        if !self.charged {
            outbox.charge(link, self.bytes);
        }
        self.settle();
        prepare_next(outbox, trays, self.bytes);
        outgoing.ended += 1;
        if outgoing.ended < outgoing.started {
            link.endpoint().rouse();
        }
        Ok(Progress::Done)
    }

    #[inline]
    fn settle(&mut self) {
        if std::mem::take(&mut self.owes_wake) {
            self.group.link.wake(&[self.to]);
        }
    }

    fn inspect(&mut self, waited: Duration) -> Option<Error> {
        self.impatient = waited >= PATIENCE;
        let left = self.group.departure_among([self.to].into_iter(), |_, _| true);
        left.or_else(|| self.group.recall())
    }

    /// Past the limit, any rank that has messages to receive could make room.
    fn needs(&self) -> Option<Needs> {
        let mut needs = self.group.needs([self.to], true);
        needs.ranks.extend(self.group.link.endpoint().debtors());
        needs.ranks.sort_unstable();
        needs.ranks.dedup();
        let behind_another = self.group.office().outgoing[self.to].ended + 1 < self.number;
        (!self.charged && (self.sealed || behind_another)).then_some(needs)
    }

    fn describe(&self) -> String {
        format!("a send to rank {} with tag {}, at {}", self.to, self.tag, self.site)
    }

    fn abandon(&mut self, error: Error) -> Error {
        self.group.fail(error)
    }

    fn place(&self) -> Option<(Lane, u64)> {
        Some((Lane::Sends(self.to), self.number))
    }
}

impl Group {
    /// Whether a message can go to or come from `peer` now.
    #[inline]
    pub(super) fn check_message(&self, peer: Option<usize>, call: &str, site: Site) -> Result<()> {
        self.check()?;
        rankwise_transport::mark_thread();
        match peer.filter(|&peer| peer >= self.link.size()) {
            None => Ok(()),
            Some(peer) => {
                let size = self.link.size();
                let text =
                    format!("names rank {peer} in a {call} at {site}, but there are {size} ranks");
                Err(self.blame_self(ErrorKind::InvalidArgument, text))
            }
        }
    }
}
