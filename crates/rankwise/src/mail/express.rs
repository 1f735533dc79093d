//! A short cut for the messages that loops send most: one record long, with no other send or
//! receive in the way.
//!
//! Such a message is a cache-line transfer or two, so queueing a task for it would double its time.
//! These functions write and read the records that [`Send`](super::Send) and
//! [`Receive`](super::Receive) would. On any surprise they change nothing, and leave it to those.

use super::envelope::Expected;
use super::receive::{BYTE, store};
use super::send::{LEAST_CHUNK, load, prepare_next};
use super::{Envelope, Front, Office};
use crate::executor::Port;
use crate::group::Group;
use crate::raw::{Destination, ElementType, MAX_DIMENSIONS, View};
use rankwise_transport::{Link, Outbox, Record, prefetch_all};

/// How often a receive looks for its message while it keeps the rank's other threads from the office.
const POLLS: usize = 64;
/// This much of a body is fetched while its envelope is read.
const FETCHED: usize = 1 << 10;
/// An answer to a longer message is likely to take longer to write than its line would stay.
const ANSWERED: usize = 4 << 10;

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
        let mut office = self.office();
        let Office { outgoing, trays, .. } = &mut *office;
        let Some(outgoing) = outgoing.get_mut(to) else { return false };
        let idle = outgoing.ended == outgoing.started && !link.has_left(to);
        let Some(outbox) = outgoing.outbox.as_mut().filter(|_| idle) else { return false };
        let preamble = Envelope::preamble(shape.len(), *element);
        let inline = Envelope::is_inline(preamble, bytes);
        let body = if inline { 0 } else { preamble + bytes };
        let Ok(Some(record)) = outbox.reserve(link, trays, body, false) else { return false };
        if !outbox.try_charge(link, bytes) {
            return false;
        }
        // SAFETY: the record has room for the preamble and the data, and the view has the data.
        unsafe {
            load(view, size, 0, Envelope::data(record, preamble, inline), bytes);
            Envelope::seal(record, tag, *element, shape, inline);
        }
        outbox.send(link, trays, record);
        link.wake_when_settled([to]);
        prepare_next(outbox, trays, bytes);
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
        let (link, mut office) = (&self.link, self.office());
        let first_in_line = office.wishes.is_empty() && !office.unwanted.contains_key(&(tag, from));
        let Office { incoming, outgoing, trays, .. } = &mut *office;
        let Some(incoming) = incoming.get_mut(from) else { return false };
        if !first_in_line || !matches!(incoming.front, Front::Closed) {
            return false;
        }
        // All that can be worked out beforehand is, since the sender may be waiting for an answer.
        let expected = output.view.as_ref().and_then(|view| Expected::of(tag, *element, view));
        let mut polls = if link.host().is_crowded() || link.is_far(from) { 0 } else { POLLS };
        let record = loop {
            match incoming.inbox.front(link) {
                Ok(Some(record)) => break record,
                Ok(None) if polls > 0 => polls -= 1,
                _ => return false,
            }
            std::hint::spin_loop();
        };
        // An answer, if there is to be one, will be quicker for finding its line here. The peer is about
        // to poll that, so it is asked for only when nothing slow is left to do.
        let prepare_answer = || outgoing[from].outbox.iter().for_each(Outbox::prepare_answer);
        match record.length {
            0 => prepare_answer(),
            length => prefetch_all(record.body, length.min(FETCHED)),
        }
        // SAFETY: the record is at the front of its queue. If it is as expected, it holds just what
        // the output does.
        let length = unsafe {
            match expected.and_then(|expected| Some((expected, expected.data(record)?))) {
                Some((Expected { output, bytes, .. }, data)) => {
                    Port::packed(output, false).write(data, bytes);
                    Some(bytes)
                }
                None => accept(link, (output, *element), record, from, tag),
            }
        };
        let Some(length) = length else { return false };
        if (1..=ANSWERED).contains(&record.length) {
            prepare_answer();
        }
        incoming.opened += 1;
        incoming.inbox.pop(link, trays, record);
        incoming.inbox.credit(link, length);
        true
    }
}

/// Fills the output if the record holds all of a message that it can take, and gives its length.
///
/// # Safety
///
/// As for [`Group::receive_express`], and the record can be read.
#[inline(never)]
unsafe fn accept(
    link: &Link,
    (output, element): (&mut Destination, Option<ElementType>),
    record: Record,
    from: usize,
    tag: u32,
) -> Option<usize> {
    // SAFETY: the caller's promise.
    let (envelope, (data, length)) = unsafe { Envelope::open(from, record) }?;
    let wanted = envelope.tag == tag
        && (envelope.element == element || (envelope.element.is_some() && output.is_open()));
    (wanted && length == envelope.bytes() && output.can_take(&envelope.shape)).then_some(())?;
    let element = envelope.element.unwrap_or(BYTE);
    output.fit(&envelope.shape, element, link.rank()).ok()?;
    // SAFETY: the output has the message's size, and the record holds all of it.
    unsafe { store(output, element.size, 0, data, length) };
    Some(length)
}
