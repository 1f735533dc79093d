//! Where each rank's piece lies, once the ranks agree.

use super::layout::Rows;
use super::terms::{Post, Terms, flag};
use crate::raw::{Collective, MAX_DIMENSIONS, Request};
use rankwise_plan::{Portion, partition};
use rankwise_transport::Link;
use std::ops::Range;

/// The shape of this rank's result, and where the pieces that it joins start.
pub(super) struct Outline {
    extents: [usize; MAX_DIMENSIONS],
    ndim: usize,
    /// The length of every joined piece, if they are all alike.
    even: Option<usize>,
    /// Otherwise, one more than there are ranks.
    starts: Vec<usize>,
}

impl Outline {
    pub fn new() -> Self {
        Self { extents: [0; MAX_DIMENSIONS], ndim: 0, even: None, starts: Vec::new() }
    }

    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.extents[..self.ndim]
    }

    /// The rows of a joined output that come from `sender`.
    #[inline]
    pub fn joined(&self, sender: usize) -> Range<usize> {
        match self.even {
            Some(length) => sender * length..(sender + 1) * length,
            None => self.starts[sender]..self.starts[sender + 1],
        }
    }

    /// Describes the first joined piece that does not have the `expected` number of rows.
    pub fn surprise(&self, expected: &[usize]) -> Option<String> {
        expected.iter().enumerate().find_map(|(sender, &rows)| {
            let sent = self.joined(sender).len();
            (sent != rows).then(|| format!("it expects {rows} rows from rank {sender}, not {sent}"))
        })
    }
}

/// A call on whose terms all ranks agree. Every rank's first post can be read.
#[derive(Clone, Copy)]
pub(super) struct Agreement<'a> {
    pub link: &'a Link,
    pub call: u64,
    pub terms: &'a Terms,
}

impl Agreement<'_> {
    #[inline]
    pub fn post(&self, rank: usize) -> Post {
        Post(self.link.draft(rank, self.call, 0))
    }

    /// The length of `sender`'s input along `axis`.
    #[inline]
    pub fn length(&self, sender: usize, axis: usize) -> usize {
        if Some(axis) == self.terms.ragged && !self.terms.has(flag::EVEN) {
            // SAFETY: the sender has an input, so its post has all its extents.
            unsafe { self.post(sender).word(Terms::EXTENTS + axis) as usize }
        } else {
            self.terms.extents[axis]
        }
    }

    /// The rows of `sender`'s input that go to `receiver`.
    #[inline]
    pub fn split(&self, request: &Request, sender: usize, receiver: usize) -> Range<usize> {
        if request.chosen {
            // SAFETY: a sender that chooses posts the end of each rank's piece after its terms.
            let end = |rank| unsafe { self.post(sender).word(self.terms.words() + rank) as usize };
            receiver.checked_sub(1).map_or(0, end)..end(receiver)
        } else {
            partition(self.length(sender, request.split_axis), self.link.size(), receiver)
        }
    }

    /// [`Agreement::split`] if there is a receiver to split for, and else all of the input.
    #[inline]
    pub fn rows(&self, request: &Request, sender: usize, receiver: Option<usize>) -> Rows {
        receiver.map(|receiver| (request.split_axis, self.split(request, sender, receiver)))
    }

    /// The rows that `sender` fills of `receiver`'s joined output.
    pub fn joined(&self, request: &Request, sender: usize, receiver: usize) -> Range<usize> {
        let length = |sender| self.joined_length(request, sender, receiver);
        let start = match self.is_even(request) {
            true => sender * length(sender),
            false => (0..sender).map(length).sum(),
        };
        start..start + length(sender)
    }

    #[inline]
    fn joined_length(&self, request: &Request, sender: usize, receiver: usize) -> usize {
        match request.rejoins() {
            true => self.split(request, sender, receiver).len(),
            false => self.length(sender, request.join_axis),
        }
    }

    /// Whether all the pieces of a joined output have one length.
    #[inline]
    fn is_even(&self, request: &Request) -> bool {
        self.terms.has(flag::EVEN) && !request.chosen
    }

    /// The elements in a portion's piece, for a rank that relays it and so has no array to measure.
    #[cold]
    pub fn elements(&self, request: &Request, portion: Portion) -> usize {
        let sender = portion.from.unwrap_or(request.root);
        let length = |axis| match self.rows(request, sender, portion.to) {
            Some((split, rows)) if split == axis => rows.len(),
            _ => self.length(sender, axis),
        };
        (0..self.terms.shape().len()).map(length).fold(1, usize::saturating_mul)
    }

    /// Works out this rank's result, and tells the request of its pieces.
    #[inline]
    pub fn outline(&self, request: &mut Request, outline: &mut Outline) {
        let (rank, collective) = (self.link.rank(), request.collective);
        outline.ndim = self.terms.shape().len();
        outline.extents.iter_mut().zip(self.terms.shape()).for_each(|(to, &from)| *to = from);
        if collective.splits() {
            let sender = if collective == Collective::Scatter { request.root } else { rank };
            request.rows = self.split(request, sender, rank);
            outline.extents[request.split_axis] = request.rows.len();
        }
        if collective.joins() {
            outline.extents[request.join_axis] = self.join(request, outline);
            if let Some(received) = &mut request.received {
                received.clear();
                received.extend((0..self.link.size()).map(|sender| outline.joined(sender).len()));
            }
        }
    }

    /// Lays the pieces end to end, and gives their total length.
    #[inline]
    fn join(&self, request: &Request, outline: &mut Outline) -> usize {
        let (rank, size) = (self.link.rank(), self.link.size());
        let length = |sender| self.joined_length(request, sender, rank);
        outline.even = self.is_even(request).then(|| length(rank));
        if let Some(length) = outline.even {
            return length.saturating_mul(size);
        }
        outline.starts.clear();
        outline.starts.push(0);
        for sender in 0..size {
            outline.starts.push(outline.starts[sender].saturating_add(length(sender)));
        }
        outline.starts[size]
    }
}
