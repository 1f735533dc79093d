//! The launcher's side of the journals.

use super::Author;
use super::layout::{Event, Header, Pages, Text, Totals, Wait};
use crate::job::{Job, MemoryFile};
use bytemuck::Pod;
use std::collections::HashSet;
use std::io;
use std::mem::offset_of;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

/// What the ranks of a job have recorded.
pub struct Records {
    /// In the order of their authors.
    pub ranks: Vec<Record>,
    /// How many more ranks there were, which got no memory for a journal.
    pub missing: usize,
}

/// What one rank has recorded.
pub struct Record {
    /// The rank.
    pub author: Author,
    /// Its call sites, which events refer to by index.
    pub sites: Vec<CallSite>,
    /// Its first and its latest events, in the order in which they ended.
    pub events: Vec<Event>,
    /// How many are missing from the middle of those.
    pub dropped: u64,
    /// The calls that never ended. The sites count them, but not their bytes or time.
    pub unfinished: Vec<Event>,
    text: Vec<u8>,
}

/// The totals of one rank's calls from one line.
pub struct CallSite {
    /// What was called.
    pub name: String,
    /// The source line.
    pub place: String,
    /// Whether the rank went on during the calls.
    pub background: bool,
    /// How many calls began.
    pub calls: u64,
    /// The size of their data.
    pub bytes: u64,
    /// How long they took.
    pub time: u64,
    /// Each rank that they waited for, and for how long.
    pub waits: Vec<(u32, u64)>,
}

impl Job {
    /// What the ranks have recorded. Call it once their processes are gone.
    pub fn records(&self) -> io::Result<Records> {
        let (file, mut ranks, mut visited) = (self.file(), Vec::new(), HashSet::new());
        let mut offset = file.directory().newest.load(Acquire);
        while offset != 0 {
            let journal = Reader { file, offset };
            let header: Header = journal.table(offset_of!(Pages, header), 1)?[0];
            if !(header.is_sound() && visited.insert(offset)) {
                return Err(overwritten());
            }
            ranks.push(journal.record(&header)?);
            offset = header.previous;
        }
        ranks.sort_by_key(|record| record.author);
        Ok(Records { ranks, missing: file.directory().missing.load(Relaxed) as usize })
    }
}

/// A journal lies in its rank's own memory, where a stray write can reach it.
fn overwritten() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "a rank has overwritten its own records")
}

struct Reader<'a> {
    file: &'a MemoryFile,
    offset: u64,
}

impl Reader<'_> {
    fn table<T: Pod>(&self, start: usize, rows: u32) -> io::Result<Vec<T>> {
        let mut table = vec![T::zeroed(); rows as usize];
        self.file
            .read(self.offset.saturating_add(start as u64), bytemuck::cast_slice_mut(&mut table))?;
        Ok(table)
    }

    fn record(&self, header: &Header) -> io::Result<Record> {
        let text = self.table(offset_of!(Pages, text), header.text)?;
        let site = |totals: Totals| CallSite {
            name: quote(&text, totals.name),
            place: quote(&text, totals.place),
            background: totals.background != 0,
            calls: totals.calls,
            bytes: totals.bytes,
            time: totals.time,
            waits: Vec::new(),
        };
        let sites = self.table(offset_of!(Pages, sites), header.sites)?;
        let mut sites = Vec::from_iter(sites.into_iter().map(site));
        for Wait { site, rank, time } in self.table(offset_of!(Pages, waits), header.waits)? {
            sites.get_mut(site as usize).ok_or_else(overwritten)?.waits.push((rank, time));
        }

        let rows = header.events.min(2 * u64::from(header.kept) + 1);
        let rows: Vec<Event> = self.table(offset_of!(Pages, events), rows as u32)?;
        let dropped = header.dropped();
        let kept = (0..dropped.start).chain(dropped.end..header.events);
        let events = Vec::from_iter(kept.map(|event| rows[header.row(event)]));

        // A rank that was killed just as a call ended may have left it in both places.
        let last = events.last().map(|last| (last.site, last.start));
        let mut unfinished: Vec<Event> = self.table(offset_of!(Pages, slots), header.slots)?;
        unfinished.retain(|call| call.start != 0 && Some((call.site, call.start)) != last);

        let (author, dropped) = (header.author, dropped.end - dropped.start);
        Ok(Record { author, sites, events, dropped, unfinished, text })
    }
}

fn quote(text: &[u8], Text { start, bytes }: Text) -> String {
    let part = text.get(start as usize..start as usize + bytes as usize);
    String::from_utf8_lossy(part.unwrap_or_default()).into_owned()
}

impl Record {
    /// Where a call was made. `None` for the event that marks a group's failure.
    pub fn site(&self, event: &Event) -> Option<&CallSite> {
        self.sites.get(event.site as usize)
    }

    /// The error with which an event ended, if any.
    pub fn error(&self, event: &Event) -> Option<String> {
        (event.error.bytes > 0).then(|| quote(&self.text, event.error))
    }
}

#[cfg(all(test, target_os = "linux", not(loom)))]
mod tests {
    use super::*;

    /// What the launcher makes of a journal to which `damage` has been done.
    fn read(damage: impl FnOnce(&mut Pages, u64)) -> io::Result<usize> {
        let job = Job::create(1)?;
        let offset = job.file().reserve(size_of::<Pages>())?;
        let journal = job.file().map(offset, size_of::<Pages>())?;
        // SAFETY: the mapping has that size, and any bytes will do for the type.
        damage(unsafe { &mut *journal.base().cast() }, offset);
        job.file().directory().newest.store(offset, Relaxed);
        Ok(job.records()?.ranks.len())
    }

    #[test]
    fn a_journal_that_has_been_overwritten_is_an_error() {
        assert_eq!(read(|_, _| ()).unwrap(), 1);
        let damages: [fn(&mut Pages, u64); 4] = [
            |pages, own| pages.header.previous = own,
            |pages, _| pages.header.slots = u32::MAX,
            |pages, _| (pages.header.kept, pages.header.events) = (1 << 31, u64::MAX),
            |pages, _| (pages.header.waits, pages.waits[0].site) = (1, 7),
        ];
        for damage in damages {
            assert!(read(damage).unwrap_err().to_string().contains("overwritten"));
        }
    }
}
