//! Any bytes in a journal. It lies in a rank's own memory, where a stray write can reach it.

use super::layout::{Header, Pages};
use crate::fuzz::{take, take_run};
use crate::job::Job;
use std::mem::offset_of;
use std::sync::atomic::Ordering::Relaxed;

pub fn records(mut bytes: &[u8]) {
    let Some(header) = take::<Header>(&mut bytes) else { return };
    let job = Job::create(1).expect("there is memory");
    let offset = job.file().reserve(size_of::<Pages>()).expect("there is memory");
    let journal = job.file().map(offset, size_of::<Pages>()).expect("there is memory");
    // SAFETY: the mapping has that size, and nothing else touches it.
    let pages = unsafe { std::slice::from_raw_parts_mut(journal.base(), size_of::<Pages>()) };
    pages[..size_of::<Header>()].copy_from_slice(bytemuck::bytes_of(&header));
    for table in [
        offset_of!(Pages, sites),
        offset_of!(Pages, waits),
        offset_of!(Pages, slots),
        offset_of!(Pages, text),
        offset_of!(Pages, events),
    ] {
        let rows = take_run(&mut bytes).unwrap_or_default();
        pages[table..][..rows.len()].copy_from_slice(rows);
    }
    job.file().directory().newest.store(offset, Relaxed);
    for record in job.records().into_iter().flat_map(|records| records.ranks) {
        for event in record.events.iter().chain(&record.unfinished) {
            let _ = (record.site(event), record.error(event));
        }
    }
}
