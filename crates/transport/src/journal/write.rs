//! A rank's side of its journal.

use super::layout::{EVENTS, Event, Pages, SITES, TEXT_BYTES, Text, Totals, Wait};
use super::{Author, Detail, WorldId, now};
use crate::endpoint::Endpoint;
use crate::job::{self, Mapping, MemoryFile};
use std::collections::BTreeMap;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::compiler_fence;

/// However many ranks there are, each keeps this many of its first events and of its latest.
const LEAST_KEPT: usize = 64;
/// A longer text is cut.
const LONGEST_TEXT: usize = 4096;
/// The two texts that every journal opens with.
const OTHER_CALLS: &str = "(other calls)";
const OTHER_ERROR: &str = "(an error for whose text there was no room)";

/// This process's way to the journals of a job that keeps them.
pub struct Recording {
    file: MemoryFile,
    process: u32,
    processes: usize,
    traces: bool,
    forks: u32,
}

impl Recording {
    /// `None` unless the launcher asked for records. The process need not have joined the job.
    pub fn get() -> Option<&'static Self> {
        static RECORDING: OnceLock<Option<Recording>> = OnceLock::new();
        let open = || {
            let (file, process, processes) = job::visit()?;
            let detail = file.directory().detail.load(Relaxed);
            let (process, traces) = (process as u32, detail == Detail::Events as u32);
            (detail != 0).then(|| Self { file, process, processes, traces, forks: job::forks() })
        };
        RECORDING.get_or_init(open).as_ref().filter(|recording| !recording.is_inherited())
    }

    /// Whether this is a forked child's copy, in which case no journal may be touched.
    #[inline]
    pub fn is_inherited(&self) -> bool {
        self.forks != job::forks()
    }

    /// When the latest process joined the job.
    pub fn joined(&self) -> u64 {
        self.file.directory().joined.load(Relaxed)
    }

    /// How `endpoint` signs its journal.
    pub fn author(&self, endpoint: &Endpoint) -> Author {
        let private = endpoint.host().launcher().is_none();
        let first_process = if private { self.process } else { endpoint.process(0) };
        let world =
            WorldId { private: private.into(), size: endpoint.ranks() as u32, first_process };
        Author { world, rank: endpoint.number() as u32, process: self.process }
    }

    /// A new journal. If there is no memory for one, the launcher learns that.
    pub fn journal(&self, author: Author) -> Option<Journal> {
        let (directory, bytes) = (self.file.directory(), size_of::<Pages>());
        let made = self.file.reserve(bytes).and_then(|at| Ok((at, self.file.map(at, bytes)?)));
        let Ok((offset, mapping)) = made else {
            directory.missing.fetch_add(1, Relaxed);
            return None;
        };
        let mut journal = Journal {
            mapping,
            free_slots: Vec::new(),
            waits: BTreeMap::new(),
            errors: BTreeMap::new(),
            other_error: Text::default(),
        };
        journal.other_error = journal.store(OTHER_ERROR, TEXT_BYTES).unwrap_or_default();
        journal.add_site(OTHER_CALLS, "", false);

        let WorldId { private, size, .. } = author.world;
        let sharers = size as usize * if private == 1 { self.processes } else { 1 };
        let header = &mut journal.pages().header;
        header.author = author;
        header.kept = if self.traces { (EVENTS / 2 / sharers).max(LEAST_KEPT) as u32 } else { 0 };
        let link = |previous| {
            header.previous = previous;
            Some(offset)
        };
        directory.newest.fetch_update(Release, Relaxed, link).ok()?;
        if author.world == WorldId::of_job(self.processes) {
            directory.joined.fetch_max(now(), Relaxed);
        }
        Some(journal)
    }
}

/// Where a call is noted while it is under way.
#[derive(Clone, Copy)]
pub struct Slot(Option<u32>);

/// One rank's records.
pub struct Journal {
    mapping: Mapping,
    free_slots: Vec<u32>,
    /// The row for each site and awaited rank.
    waits: BTreeMap<(u32, u32), u32>,
    errors: BTreeMap<String, Text>,
    other_error: Text,
}

/// Fills the next row of a table, unless it is full, and gives its index.
fn push<T>(table: &mut [T], used: &mut u32, row: T) -> Option<u32> {
    *table.get_mut(*used as usize)? = row;
    compiler_fence(Release);
    *used += 1;
    Some(*used - 1)
}

impl Journal {
    /// The site that takes the calls of those for which there is no room.
    pub const OTHER_SITES: u32 = 0;

    #[inline]
    fn pages(&mut self) -> &mut Pages {
        // SAFETY: the mapping has this size, and any bytes will do for the type. Nothing else maps
        // it: the launcher reads the file.
        unsafe { &mut *self.mapping.base().cast() }
    }

    /// Adds to the text, unless that would then be longer than `limit`.
    fn store(&mut self, text: &str, limit: usize) -> Option<Text> {
        let (pages, text) = (self.pages(), &text[..text.floor_char_boundary(LONGEST_TEXT)]);
        let stored = Text { start: pages.header.text, bytes: text.len() as u32 };
        let room = pages.text[..limit].get_mut(stored.start as usize..)?;
        room.get_mut(..text.len())?.copy_from_slice(text.as_bytes());
        pages.header.text += stored.bytes;
        Some(stored)
    }

    /// Errors leave half of the text to the sites.
    #[cold]
    fn store_error(&mut self, error: &str) -> Text {
        let stored = self.errors.get(error).copied().or_else(|| {
            let text = self.store(error, TEXT_BYTES / 2)?;
            self.errors.insert(error.to_owned(), text);
            Some(text)
        });
        stored.unwrap_or(self.other_error)
    }

    /// Adds a call site, if there is room. The rank goes on during a call in the `background`.
    pub fn add_site(&mut self, name: &str, place: &str, background: bool) -> Option<u32> {
        if self.pages().header.sites as usize == SITES {
            return None;
        }
        let (name, place) = (self.store(name, TEXT_BYTES)?, self.store(place, TEXT_BYTES)?);
        let totals =
            Totals { name, place, background: background.into(), calls: 0, bytes: 0, time: 0 };
        let pages = self.pages();
        push(&mut pages.sites, &mut pages.header.sites, totals)
    }

    /// Notes that a call has begun, and counts it unless it is a `sequel` to the one before.
    #[inline]
    pub fn begin(&mut self, event: &Event, sequel: bool) -> Slot {
        let (free, pages) = (self.free_slots.pop(), self.pages());
        pages.sites[event.site as usize].calls += u64::from(!sequel);
        let slot =
            free.or_else(|| push(&mut pages.slots, &mut pages.header.slots, Event::default()));
        if let Some(slot) = slot {
            let row = &mut pages.slots[slot as usize];
            *row = Event { start: 0, ..*event };
            compiler_fence(Release);
            row.start = event.start;
        }
        Slot(slot)
    }

    /// Notes that the call in `slot` has ended.
    #[inline]
    pub fn end(&mut self, slot: Slot, event: &Event, sequel: bool, error: Option<&str>) {
        let totals = &mut self.pages().sites[event.site as usize];
        totals.bytes = totals.bytes.saturating_add(event.bytes);
        totals.time = totals.time.saturating_add(event.end - event.start);
        if event.waited > 0 {
            self.add_wait(event);
        }
        self.keep(*event, sequel, error);
        if let Slot(Some(slot)) = slot {
            compiler_fence(Release);
            self.pages().slots[slot as usize].start = 0;
            self.free_slots.push(slot);
        }
    }

    /// Notes that one of the rank's groups fails now.
    pub fn mark_failure(&mut self, error: &str) {
        let start = now();
        self.keep(
            Event { end: start, ..Event::new(Event::NO_SITE, start, 0, 0) },
            false,
            Some(error),
        );
    }

    fn add_wait(&mut self, &Event { site, awaited: rank, waited: time, .. }: &Event) {
        if let Some(&row) = self.waits.get(&(site, rank)) {
            self.pages().waits[row as usize].time += time;
            return;
        }
        let pages = self.pages();
        let row = push(&mut pages.waits, &mut pages.header.waits, Wait { site, rank, time });
        self.waits.extend(row.map(|row| ((site, rank), row)));
    }

    /// Adds an event to the timeline, if one is kept. A sequel lengthens the event before it.
    #[inline]
    fn keep(&mut self, mut event: Event, sequel: bool, error: Option<&str>) {
        if self.pages().header.kept == 0 {
            return;
        }
        if let Some(error) = error {
            event.error = self.store_error(error);
        }
        let Pages { header, events, .. } = self.pages();
        let latest = header.events.checked_sub(1).filter(|_| sequel);
        match latest.map(|latest| &mut events[header.row(latest)]) {
            Some(first) if first.site == event.site => {
                if event.waited > first.waited {
                    (first.awaited, first.waited) = (event.awaited, event.waited);
                }
                first.bytes = first.bytes.saturating_add(event.bytes);
                (first.end, first.error) = (event.end, event.error);
            }
            _ => {
                events[header.row(header.events)] = event;
                compiler_fence(Release);
                header.events += 1;
            }
        }
    }
}
