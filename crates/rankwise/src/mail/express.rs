//! A short cut for the messages that loops send most: one record long, with no other send or
//! receive in the way.
//!
//! Such a message is a cache-line transfer or two, so queueing a task for it would double its time.
//! These functions write and read the records that [`Send`](super::Send) and
//! [`Receive`](super::Receive) would. On any surprise they change nothing, and leave it to those.

use super::receive::{BYTE, store};
use super::send::{LEAST_CHUNK, load, prepare_next};
use super::{Envelope, Front};
use crate::group::Group;
use crate::raw::{Destination, ElementType, MAX_DIMENSIONS, View};

/// How often a receive looks for its message while it keeps the rank's other threads from the office.
const POLLS: usize = 64;

impl Group {
    /// Errors and records of calls are left to the tasks.
    #[inline]
    fn runs_express(&self) -> bool {
        self.recorder.is_none() && self.check().is_ok()
    }

    /// Sends the message, or else does nothing and gives false.
    ///
    /// # Safety
    ///
    /// As for [`Send::new`](super::Send::new).
    #[inline]
    pub unsafe fn send_express(
        &self,
        (view, element): &(View, Option<ElementType>),
        to: usize,
        tag: u32,
    ) -> bool {
        let (link, shape, size) = (&self.link, view.shape(), element.unwrap_or(BYTE).size);
        let bytes = view.len.saturating_mul(size);
        if bytes.max(size) > LEAST_CHUNK || shape.len() > MAX_DIMENSIONS || !self.runs_express() {
            return false;
        }
        rankwise_transport::mark_thread();
        let mut office = self.office();
        let Some(outgoing) = office.outgoing.get_mut(to) else { return false };
        let idle = outgoing.ended == outgoing.started && !link.has_left(to);
        let Some(outbox) = outgoing.outbox.as_mut().filter(|_| idle) else { return false };
        let preamble = Envelope::preamble(shape.len(), *element);
        let inline = Envelope::is_inline(preamble, bytes);
        let body = if inline { 0 } else { preamble + bytes };
        let Ok(Some(record)) = outbox.reserve(link, body, false) else { return false };
        if !outbox.try_charge(link, bytes) {
            return false;
        }
        // SAFETY: the record has room for the preamble and the data, and the view has the data.
        unsafe {
            load(view, size, 0, Envelope::data(record, preamble, inline), bytes);
            Envelope::seal(record, tag, *element, shape, inline);
        }
        outbox.send(link, record);
        link.wake_when_settled([to]);
        prepare_next(outbox, bytes);
        outgoing.started += 1;
        outgoing.ended += 1;
        true
    }

    /// Receives the message, or else leaves it in its queue and gives false.
    ///
    /// # Safety
    ///
    /// As for [`Receive::new`](super::Receive::new).
    #[inline]
    pub unsafe fn receive_express(
        &self,
        (output, element): &mut (Destination, Option<ElementType>),
        from: usize,
        tag: u32,
    ) -> bool {
        if !self.runs_express() {
            return false;
        }
        rankwise_transport::mark_thread();
        let (link, mut office) = (&self.link, self.office());
        let first_in_line = office.wishes.is_empty() && !office.unwanted.contains_key(&(tag, from));
        let Some(incoming) = office.incoming.get_mut(from) else { return false };
        if !first_in_line || !matches!(incoming.front, Front::Closed) {
            return false;
        }
        let mut polls = if link.host().is_crowded() || link.is_far(from) { 0 } else { POLLS };
        let record = loop {
            match incoming.inbox.front(link) {
                Ok(Some(record)) => break record,
                Ok(None) if polls > 0 => polls -= 1,
                _ => return false,
            }
            std::hint::spin_loop();
        };
        // SAFETY: it is at the front of its queue.
        let Some((envelope, (data, length))) = (unsafe { Envelope::open(from, record) }) else {
            return false;
        };
        let wanted = envelope.tag == tag
            && (envelope.element == *element || (envelope.element.is_some() && output.is_open()));
        let element = envelope.element.unwrap_or(BYTE);
        if !(wanted && length == envelope.bytes() && output.can_take(&envelope.shape))
            || output.fit(&envelope.shape, element, link.rank()).is_err()
        {
            return false;
        }
        // SAFETY: the output has the message's size, and the record holds all of it.
        unsafe { store(output, element.size, 0, data, length) };
        incoming.opened += 1;
        incoming.inbox.pop(link, record);
        incoming.inbox.credit(link, length);
        true
    }
}
