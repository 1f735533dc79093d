//! Messages between two ranks: envelopes, matching, and the order of a group's sends and receives.
//!
//! A message is one or more of the transport's records, and its first opens with an [`Envelope`].
//! Whoever finds an envelope gives it to the earliest receive that wants it, and that receive then
//! reads the rest straight into its output. A message that nobody wants yet is copied out of the
//! way only when something behind it is needed.

mod envelope;
mod express;
mod receive;
mod send;
mod wishes;

use crate::{Error, ErrorKind, Result};
pub use envelope::Envelope;
use rankwise_transport::{Inbox, Link, Loans, Outbox, Partner, Trays};
pub(crate) use receive::{Probe, Receive};
pub(crate) use send::Send;
use std::collections::{BTreeMap, VecDeque};
use wishes::{Wish, Wishes};

/// A task moves this much before it lets go of the office, since that waits for all its stores to land.
const STEP_BYTES: usize = rankwise_transport::BODY_BYTES;

/// A message whose envelope has been read.
struct Letter {
    envelope: Envelope,
    /// Its place among its sender's messages to this rank, from 1.
    number: u64,
    /// As much of it as has been copied out of the queue.
    held: Vec<u8>,
}

/// What is being done with the message at the front of a queue.
enum Front {
    /// The next record, when it comes, is an envelope.
    Closed,
    /// No receive wants it yet.
    Unwanted(Letter),
    /// It has been given to the receive with this number.
    Taken(u64),
}

struct Incoming {
    inbox: Inbox,
    front: Front,
    opened: u64,
    /// The bytes of the front message that are still in the queue.
    left: usize,
    /// Where the data lies in the next record, if that is the envelope's own.
    first: Option<(*const u8, usize)>,
}

impl Incoming {
    /// Hands the front message's next bytes to `take`, if they have come, and drops their record.
    #[inline]
    fn pull(
        &mut self,
        link: &Link,
        trays: &mut Trays,
        take: impl FnOnce(*const u8, usize) -> Result<()>,
    ) -> Result<bool> {
        let Some(record) = self.inbox.front(link).map_err(|cause| no_room(link, &cause))? else {
            return Ok(false);
        };
        let (start, length) = self.first.take().unwrap_or((record.body, record.length));
        let left = self.left.checked_sub(length).ok_or_else(|| garbled(link))?;
        take(start, length)?;
        self.left = left;
        self.inbox.pop(link, trays, record);
        Ok(true)
    }

    /// Takes all of the front message at once, if its sender offers that and can reach the `target`.
    ///
    /// # Safety
    ///
    /// The sender is on this host. The target has room for the message, and is the caller's alone.
    unsafe fn take_offer(
        &mut self,
        (link, loans, from): (&Link, &mut Loans, usize),
        target: impl FnOnce() -> Option<*mut u8>,
    ) -> Option<()> {
        self.first.filter(|first| first.1 == 0)?;
        let record = self.inbox.front(link).ok()??;
        // SAFETY: it is the message's first record, which is dropped next.
        let offer = unsafe { Envelope::offer(record) }?;
        let reachable = target().and_then(|to| Some((to, Partner::new(link, loans, from, to)?)));
        let Some((target, mut sender)) = reachable else {
            offer.decline();
            return None;
        };
        // SAFETY: the caller's promise.
        unsafe { offer.take(record, &mut sender, target, self.left) }.then(|| self.left = 0)
    }

    #[inline]
    fn is_complete(&self) -> bool {
        self.left == 0 && self.first.is_none()
    }
}

#[derive(Default)]
struct Outgoing {
    outbox: Option<Outbox>,
    /// Sends to one rank go in the order in which they were started.
    started: u64,
    ended: u64,
    /// The first message that may be offered, since the last offer was not taken.
    next_offer: u64,
}

#[cold]
fn no_room(link: &Link, cause: &dyn std::error::Error) -> Error {
    let text = format!("rank {} has no memory for messages: {cause}", link.rank());
    Error::new(ErrorKind::Resources, Some(link.rank()), text)
}

#[cold]
fn garbled(link: &Link) -> Error {
    let text = format!("rank {} got a message that was damaged on its way", link.rank());
    Error::new(ErrorKind::RankFailed, None, text)
}

/// A rank's messages in one group.
#[derive(Default)]
pub(crate) struct Office {
    /// One of each for every member, from the first message on.
    incoming: Vec<Incoming>,
    outgoing: Vec<Outgoing>,
    trays: Trays,
    /// For offers between processes.
    loans: Loans,
    /// Whole messages that no receive has wanted yet, by tag and sender.
    unwanted: BTreeMap<(u32, usize), VecDeque<Letter>>,
    wishes: Wishes,
    /// Messages that have been given to a receive which has yet to notice.
    assigned: Vec<(u64, Letter)>,
    receives: u64,
    /// Where a search among all senders starts, so that none is passed over for long.
    turn: usize,
}

// SAFETY: its pointers lead into rings that it keeps mapped, which any thread may use.
unsafe impl std::marker::Send for Office {}

impl Office {
    #[inline]
    fn open(&mut self, link: &Link) {
        if self.incoming.is_empty() {
            let incoming = |from| Incoming {
                // SAFETY: a member has one office, which does this once.
                inbox: unsafe { Inbox::new(from) },
                front: Front::Closed,
                opened: 0,
                left: 0,
                first: None,
            };
            self.incoming.extend((0..link.size()).map(incoming));
            self.outgoing.resize_with(link.size(), Outgoing::default);
            // SAFETY: a member has one office, which comes here once.
            self.trays = unsafe { Trays::new(link) };
        }
    }

    /// Drops every box, and gives the members that this rank has written to.
    pub fn into_readers(self) -> Vec<usize> {
        (0..self.outgoing.len()).filter(|&to| self.outgoing[to].outbox.is_some()).collect()
    }

    /// The senders that could grant `wish`, in the order in which to try them.
    #[inline]
    fn senders(&self, wish: Wish) -> impl Iterator<Item = usize> + use<> {
        let (first, size) = (wish.from.unwrap_or(self.turn), self.incoming.len());
        let count = if wish.from.is_some() { 1 } else { size };
        (first..first + count).map(move |from| if from < size { from } else { from - size })
    }

    /// Whether anything is left in the queues that could grant `wish`.
    fn has_records(&mut self, link: &Link, wish: Wish) -> bool {
        self.senders(wish).any(|from| matches!(self.incoming[from].inbox.front(link), Ok(Some(_))))
    }

    /// The receives that have been given a message which is in one of those senders' queues.
    fn takers(&self, wish: Wish) -> impl Iterator<Item = u64> {
        self.senders(wish).filter_map(|from| match self.incoming[from].front {
            Front::Taken(receive) => Some(receive),
            _ => None,
        })
    }

    /// The first message that has been opened, is not a receive's, and fits `wish`.
    fn find(&self, wish: Wish) -> Option<&Letter> {
        self.senders(wish).find_map(|from| {
            let whole = self.unwanted.get(&(wish.tag, from)).and_then(VecDeque::front);
            whole.or(match &self.incoming[from].front {
                Front::Unwanted(letter) if wish.fits(&letter.envelope) => Some(letter),
                _ => None,
            })
        })
    }

    /// Takes what [`Office::find`] finds. If it is not whole, the rest is at the front of its queue.
    #[inline]
    fn take(&mut self, wish: Wish, receive: u64) -> Option<(Letter, bool)> {
        let from = self.find(wish)?.envelope.from;
        if let Some(letters) = self.unwanted.get_mut(&(wish.tag, from)) {
            let letter = letters.pop_front();
            if letters.is_empty() {
                self.unwanted.remove(&(wish.tag, from));
            }
            return letter.map(|letter| (letter, true));
        }
        match std::mem::replace(&mut self.incoming[from].front, Front::Taken(receive)) {
            Front::Unwanted(letter) => Some((letter, false)),
            _ => unreachable!("it was just found"),
        }
    }

    /// Takes one step with the queue from `from`, and says whether there was one to take.
    #[inline]
    fn pump(&mut self, link: &Link, from: usize) -> Result<bool> {
        let incoming = &mut self.incoming[from];
        match &incoming.front {
            Front::Taken(_) => Ok(false),
            Front::Unwanted(_) => self.set_aside(link, from),
            Front::Closed => {
                let Some(record) =
                    incoming.inbox.front(link).map_err(|cause| no_room(link, &cause))?
                else {
                    return Ok(false);
                };
                // SAFETY: it is at the front of its queue.
                let opened = unsafe { Envelope::open(from, record) };
                let (envelope, first) = opened.ok_or_else(|| garbled(link))?;
                (incoming.left, incoming.first) = (envelope.bytes(), Some(first));
                incoming.opened += 1;
                let letter = Letter { envelope, number: incoming.opened, held: Vec::new() };
                incoming.front = match self.wishes.grant(&letter.envelope) {
                    Some(receive) => {
                        self.assigned.push((receive, letter));
                        Front::Taken(receive)
                    }
                    None => Front::Unwanted(letter),
                };
                Ok(true)
            }
        }
    }

    /// Copies the next part of an unwanted message out of its queue.
    fn set_aside(&mut self, link: &Link, from: usize) -> Result<bool> {
        let incoming = &mut self.incoming[from];
        let Front::Unwanted(mut letter) = std::mem::replace(&mut incoming.front, Front::Closed)
        else {
            unreachable!("the caller has looked")
        };
        let left = incoming.left;
        let moved = incoming.pull(link, &mut self.trays, |start, length| {
            // A message that waits for its receiver has no data yet, and needs no room.
            let room = if length > 0 { left } else { 0 };
            letter.held.try_reserve_exact(room).map_err(|cause| no_room(link, &cause))?;
            // SAFETY: the record holds that many bytes.
            letter.held.extend_from_slice(unsafe { std::slice::from_raw_parts(start, length) });
            Ok(())
        })?;
        if incoming.is_complete() {
            self.unwanted.entry((letter.envelope.tag, from)).or_default().push_back(letter);
        } else {
            incoming.front = Front::Unwanted(letter);
        }
        Ok(moved)
    }

    /// Takes one step with each queue that could grant `wish`.
    #[inline]
    fn pump_for(&mut self, link: &Link, wish: Wish) -> Result<bool> {
        let mut moved = false;
        for from in self.senders(wish) {
            moved |= self.pump(link, from)?;
            if moved && !self.assigned.is_empty() {
                break;
            }
        }
        Ok(moved)
    }
}
