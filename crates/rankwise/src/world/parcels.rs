//! How the collectives on values move their bytes: as arrays, in parcels.
//!
//! A rank decodes even what it has sent itself. It would otherwise keep what serde skips, and miss
//! an error, and so differ from its peers.

use super::composite::Composite;
use super::{GUESSED_BYTES, given, in_place, maybe_sending, sending};
use crate::array::refill;
use crate::raw::{Collective, Destination, Request};
use crate::value::{Attachment, decode_with, encode, encode_owned, encode_with, marks, with_words};
use crate::{Element, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::any::type_name;
use std::cell::Cell;
use std::mem::{swap, take};

/// The most room for bytes that a parcel keeps for the thread's next call.
const KEPT_BYTES: usize = 1 << 20;

/// Encoded values, end to end. No value is empty, so a length of zero stands for none.
#[derive(Default)]
pub(super) struct Parcel {
    pub bytes: Vec<u8>,
    pub lengths: Vec<usize>,
    attachments: Vec<Attachment>,
    /// Why this rank has nothing to send, which fails the call.
    objection: Option<String>,
}

impl Parcel {
    #[inline]
    fn note(&mut self, start: usize, encoded: Result<(), String>) {
        match encoded {
            Ok(()) => self.lengths.push(self.bytes.len() - start),
            Err(cause) => self.object(format!("its value will not encode: {cause}")),
        }
    }

    #[inline]
    pub fn add<T: Serialize>(&mut self, value: &T) {
        let (start, encoded) = (self.bytes.len(), encode(value, &mut self.bytes));
        self.note(start, encoded);
    }

    #[cold]
    pub fn object(&mut self, fault: String) {
        self.objection.get_or_insert(fault);
    }

    #[inline]
    fn clear(&mut self) {
        self.bytes.clear();
        self.lengths.clear();
        self.attachments.clear();
        self.objection = None;
    }
}

/// Each value in `bytes`, and its place among the `lengths`.
#[inline]
fn pieces<'a>(mut bytes: &'a [u8], lengths: &[usize]) -> impl Iterator<Item = (usize, &'a [u8])> {
    let lengths = lengths.iter().enumerate().filter(|(_, length)| **length > 0);
    lengths.filter_map(move |(index, &length)| Some((index, bytes.split_off(..length)?)))
}

#[derive(Default)]
pub(super) struct Parcels {
    pub outgoing: Parcel,
    pub arrived: Parcel,
    /// The rank that the first of the values which have arrived is from.
    first_sender: usize,
}

thread_local! {
    static SPARE: Cell<Option<Box<Parcels>>> = const { Cell::new(None) };
}

/// One rank's part in one of the user's calls.
pub(super) struct Courier<'a> {
    pub call: Composite<'a>,
    /// `None` only as it is dropped.
    parcels: Option<Box<Parcels>>,
}

impl Drop for Courier<'_> {
    fn drop(&mut self) {
        let Parcels { outgoing, arrived, .. } = self.parcels();
        outgoing.clear();
        arrived.attachments.clear();
        for parcel in [outgoing, arrived] {
            if parcel.bytes.capacity() > KEPT_BYTES {
                parcel.bytes = Vec::new();
            }
        }
        let _ = SPARE.try_with(|spare| spare.set(self.parcels.take()));
    }
}

impl<'a> Courier<'a> {
    #[inline]
    pub fn new(call: Composite<'a>) -> Self {
        let spare = SPARE.try_with(Cell::take).ok().flatten();
        Self { call, parcels: Some(spare.unwrap_or_default()) }
    }

    #[inline]
    pub fn parcels(&mut self) -> &mut Parcels {
        self.parcels.as_mut().expect("it has not been dropped")
    }

    /// Attachments go to every rank, by collectives that all must know of. Between hosts those would
    /// cost more than the copies that they save.
    #[inline]
    fn attaches(&self, collective: Collective) -> bool {
        matches!(collective, Collective::Broadcast | Collective::AllGather)
            && !self.call.world.group.link.spans_hosts()
    }

    /// Packs the one value that this rank sends in `collective`.
    #[inline]
    pub fn pack<T: Serialize>(&mut self, value: &T, collective: Collective) {
        let (attaches, parcel) = (self.attaches(collective), &mut self.parcels().outgoing);
        let attachments = attaches.then_some(&mut parcel.attachments);
        let encoded = encode_with(value, &mut parcel.bytes, attachments);
        parcel.note(0, encoded);
    }

    #[inline]
    pub fn pack_owned<T: Serialize>(&mut self, value: T, collective: Collective) {
        let (attaches, parcel) = (self.attaches(collective), &mut self.parcels().outgoing);
        let attachments = attaches.then_some(&mut parcel.attachments);
        let encoded = encode_owned(value, &mut parcel.bytes, attachments);
        parcel.note(0, encoded);
    }

    /// Packs a value for each rank.
    pub fn pack_each<T: Serialize>(&mut self, values: Vec<T>) {
        let (size, parcel) = (self.call.world.size(), &mut self.parcels().outgoing);
        match values.len() {
            count if count == size => values.into_iter().for_each(|value| parcel.add(&value)),
            count => parcel.object(format!("it gives {count} values for {size} ranks")),
        }
    }

    /// Sends what has been packed. A parcel that is split has a value, or none, for each rank.
    pub fn ship(&mut self, collective: Collective, root: usize) -> Result<()> {
        let (call, attaches) = (self.call, self.attaches(collective));
        let (rank, size) = (call.world.rank(), call.world.size());
        let Parcels { outgoing, arrived, first_sender } = self.parcels();
        let objection = outgoing.objection.as_deref();
        if collective == Collective::Broadcast && rank == root {
            call.run(Request { root, objection, ..in_place(collective, &mut outgoing.bytes) })?;
            swap(&mut outgoing.bytes, &mut arrived.bytes);
        } else {
            let is_given = collective.gives_to(rank, root);
            // A loop tends to send values of one size.
            let likely = match collective {
                Collective::Broadcast => arrived.bytes.len(),
                _ => outgoing.bytes.len().saturating_mul(size),
            };
            let likely = (!collective.splits() && likely <= GUESSED_BYTES).then_some(likely);
            let receive = |output: Destination| {
                let request = Request {
                    root,
                    chosen: collective.splits(),
                    lengths: &outgoing.lengths,
                    objection,
                    received: collective.joins().then_some(&mut arrived.lengths),
                    output,
                    ..sending(collective, &outgoing.bytes)
                };
                call.run(request).map(|()| is_given)
            };
            // SAFETY: a call that succeeds has written all of the output of a rank that it gives to.
            unsafe { refill(&mut arrived.bytes, likely.filter(|_| is_given), receive) }?;
        }
        *first_sender = if collective.joins() { 0 } else { root };
        if !collective.joins() {
            arrived.lengths.clear();
            arrived.lengths.push(arrived.bytes.len());
        }
        let is_marked = |(_, bytes)| !marks(bytes).is_empty();
        if attaches && pieces(&arrived.bytes, &arrived.lengths).any(is_marked) {
            self.ship_attachments()?;
        }
        self.parcels().outgoing.clear();
        Ok(())
    }

    /// Moves the attachments of the values that have arrived, as they have on every rank.
    fn ship_attachments(&mut self) -> Result<()> {
        let (call, rank) = (self.call, self.call.world.rank());
        let Parcels { outgoing, arrived, first_sender } = self.parcels();
        let announced: Vec<_> = pieces(&arrived.bytes, &arrived.lengths)
            .map(|(index, bytes)| (*first_sender + index, marks(bytes)))
            .collect();
        let mut own = take(&mut outgoing.attachments);
        if let ([(_, first), (_, second)], 2) = (&announced[..], call.world.size())
            && first == second
        {
            let trade =
                |own: &_| with_words!(own, |words| call.trade(words).map(Attachment::adopt));
            let traded = own.iter().map(trade).collect::<Result<_>>()?;
            let (first, second) = if rank == 0 { (own, traded) } else { (traded, own) };
            arrived.attachments.extend(first.into_iter().chain(second));
            return Ok(());
        }
        for (sender, marks) in announced {
            let mut attachments = match sender == rank {
                true => take(&mut own),
                false => marks.iter().copied().map(Attachment::announced_by).collect(),
            };
            for attachment in &mut attachments {
                with_words!(attachment, |words| call.spread(words, sender))?;
            }
            arrived.attachments.append(&mut attachments);
        }
        Ok(())
    }

    /// The number of values that have arrived, and each of them in rank order.
    #[inline]
    pub fn open<T: DeserializeOwned>(&mut self) -> (usize, impl Iterator<Item = Result<T>>) {
        let call = self.call;
        let Parcels { arrived, first_sender, .. } = self.parcels();
        let (first_sender, mut attachments) = (*first_sender, arrived.attachments.drain(..));
        let values = pieces(&arrived.bytes, &arrived.lengths).map(move |(index, bytes)| {
            decode_with(bytes, &mut attachments)
                .map_err(|cause| call.undecodable(first_sender + index, type_name::<T>(), &cause))
        });
        (arrived.lengths.iter().filter(|&&length| length > 0).count(), values)
    }

    #[inline]
    pub fn open_one<T: DeserializeOwned>(&mut self) -> Result<T> {
        given(self.open().1.next())
    }

    #[inline]
    pub fn open_all<T: DeserializeOwned>(&mut self) -> Result<Vec<T>> {
        let (count, values) = self.open();
        let mut all = Vec::with_capacity(count);
        for value in values {
            all.push(value?);
        }
        Ok(all)
    }
}

impl Composite<'_> {
    /// Gives every rank the root's `words`.
    fn spread<W: Element>(self, words: &mut Vec<W>, root: usize) -> Result<()> {
        if self.world.rank() == root {
            return self.run(Request { root, ..in_place(Collective::Broadcast, words) });
        }
        let request = Request { root, ..maybe_sending(Collective::Broadcast, None::<&[W]>) };
        self.run_fresh(request).map(|arrived| *words = given(arrived))
    }

    /// Gives the words of the other of two ranks. That keeps both ways busy, as broadcasts do not.
    fn trade<W: Element>(self, words: &[W]) -> Result<Vec<W>> {
        let lengths = [0, 1].map(|to| if to == self.world.rank() { 0 } else { words.len() });
        let request = sending(Collective::AllToAll, words);
        self.run_fresh(Request { chosen: true, lengths: &lengths, ..request }).map(given)
    }

    #[cold]
    fn undecodable(self, sender: usize, name: &str, cause: &str) -> crate::Error {
        let rank = self.world.rank();
        let fault = format!("rank {rank} cannot decode rank {sender}'s value as {name}: {cause}");
        self.mismatch(sender, &fault)
    }
}
