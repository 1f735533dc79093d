//! Where each thing lies in a journal. Pages that are never written take no memory.

use super::Author;
use bytemuck::{Pod, Zeroable};
use std::ops::Range;

/// The events that the ranks of one world keep between them.
pub(super) const EVENTS: usize = 1 << 19;
pub(super) const SITES: usize = 1 << 13;
const WAITS: usize = 1 << 18;
const SLOTS: usize = 1 << 14;
pub(super) const TEXT_BYTES: usize = 4 << 20;

#[repr(C)]
pub(super) struct Pages {
    pub header: Header,
    pub sites: [Totals; SITES],
    pub waits: [Wait; WAITS],
    /// The calls that are under way. A free slot's start is zero.
    pub slots: [Event; SLOTS],
    pub text: [u8; TEXT_BYTES],
    /// One more than are kept, so that a write which is cut short spoils none.
    pub events: [Event; EVENTS + 1],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Header {
    pub previous: u64,
    /// The events so far, kept or not.
    pub events: u64,
    pub author: Author,
    /// So many of the first events are kept, and as many of the latest.
    pub kept: u32,
    /// How much of each table has been used.
    pub sites: u32,
    pub waits: u32,
    pub slots: u32,
    pub text: u32,
}

impl Header {
    /// Whether it counts no more rows than the tables have.
    pub fn is_sound(&self) -> bool {
        let used = [self.kept, self.sites, self.waits, self.slots, self.text];
        let room = [EVENTS / 2, SITES, WAITS, SLOTS, TEXT_BYTES];
        used.into_iter().zip(room).all(|(used, room)| used as usize <= room)
    }

    /// The row that holds the event with this number.
    #[inline]
    pub fn row(&self, event: u64) -> usize {
        let kept = u64::from(self.kept);
        event.checked_sub(kept).map_or(event, |late| kept + late % (kept + 1)) as usize
    }

    /// The numbers of the events that are not kept.
    pub fn dropped(&self) -> Range<u64> {
        let first = self.events.min(self.kept.into());
        first..self.events.saturating_sub(self.kept.into()).max(first)
    }
}

/// A part of the journal's text.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Text {
    pub start: u32,
    pub bytes: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Totals {
    pub name: Text,
    pub place: Text,
    pub background: u64,
    pub calls: u64,
    pub bytes: u64,
    pub time: u64,
}

/// How long the calls at one site have waited for one rank.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Wait {
    pub site: u32,
    pub rank: u32,
    pub time: u64,
}

/// One call of one rank.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Event {
    /// When it began.
    pub start: u64,
    /// When it ended.
    pub end: u64,
    /// The size of its data.
    pub bytes: u64,
    /// Its number among its group's collectives, or zero.
    pub call: u64,
    /// How long it waited for [`Event::awaited`].
    pub waited: u64,
    /// A number in the author's first world. It means nothing unless the call waited.
    pub awaited: u32,
    /// Its place among the journal's sites.
    pub site: u32,
    pub(super) error: Text,
}

impl Event {
    /// The site of an event that is no call, but the moment at which a group failed.
    pub(super) const NO_SITE: u32 = u32::MAX;

    /// A call that begins at `start`.
    #[inline]
    pub fn new(site: u32, start: u64, bytes: u64, call: u64) -> Self {
        Self { site, start, bytes, call, ..Self::default() }
    }
}
