//! Trays: room for one record's body, which goes with the record and stays with its reader.
//!
//! A member that answers a message, or passes one on, then writes the cache lines that it has just
//! read. Those cross between cores once for each message, and the lines of a ring twice. Each member
//! starts with a few trays in its seat. One that has sent them all uses its rings.

use super::Record;
use crate::link::Link;
use crate::platform::MIRRORED;
use crate::region::Region;
use std::num::NonZero;

/// The most that a tray holds.
pub const TRAY_BYTES: usize = 16 << 10;
/// The trays in a seat. A longer message gains nothing, as it passes through a ring that is in cache.
const TRAYS: usize = 8;
/// Mirrors have none, since there a body is copied wherever it lies.
pub(crate) const SEAT_BYTES: usize = if MIRRORED { 0 } else { TRAYS * TRAY_BYTES };

/// A tray's number in its group, from 1.
#[derive(Clone, Copy)]
pub(super) struct Tray(pub NonZero<u16>);

const _: () = assert!(crate::MAX_RANKS * TRAYS <= u16::MAX as usize);

impl Tray {
    #[inline]
    pub fn start(self, region: &Region) -> *mut u8 {
        let index = usize::from(self.0.get()) - 1;
        region.trays(index / TRAYS).wrapping_add(index % TRAYS * TRAY_BYTES)
    }
}

/// The trays that a member has, with the one that it read last at the end.
#[derive(Default)]
pub struct Trays(Vec<Tray>);

impl Trays {
    /// Those that a member starts with.
    ///
    /// # Safety
    ///
    /// A member takes them only once, and they are used only with its boxes in this group.
    pub unsafe fn new(link: &Link) -> Self {
        if MIRRORED {
            return Self::default();
        }
        let numbers =
            (link.rank() * TRAYS..(link.rank() + 1) * TRAYS).map(|index| index as u16 + 1);
        Self(numbers.filter_map(NonZero::new).map(Tray).collect())
    }

    /// Whether a body of this length would go on a tray.
    #[inline]
    pub fn has_room(&self, body: usize) -> bool {
        (1..=TRAY_BYTES).contains(&body) && !self.0.is_empty()
    }

    #[inline]
    pub(super) fn next(&self, body: usize) -> Option<Tray> {
        self.0.last().copied().filter(|_| self.has_room(body))
    }

    #[inline]
    pub(super) fn note_sent(&mut self, record: Record) {
        if record.tray.is_some() {
            self.0.pop();
        }
    }

    #[inline]
    pub(super) fn note_read(&mut self, record: Record) {
        if let Some(tray) = record.tray {
            self.0.push(tray);
        }
    }
}
