//! A rank's journal, and the numbers that its call sites have there.

use crate::Error;
use crate::group::lock;
use crate::raw::{Site, interpreter};
use rankwise_transport::Endpoint;
use rankwise_transport::journal::{Author, Journal, Recording};
use std::collections::BTreeMap;
use std::sync::Mutex;

/// What the user called, and where.
#[derive(Clone, Copy)]
pub(crate) struct Label<'a> {
    name: &'static str,
    site: Site<'a>,
    manner: Manner,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Manner {
    Blocking,
    Started,
    Awaited,
}

impl<'a> Label<'a> {
    #[inline]
    pub fn blocking(name: &'static str, site: Site<'a>) -> Self {
        Self { name, site, manner: Manner::Blocking }
    }

    /// The non-blocking form of `name`.
    pub fn started(name: &'static str, site: Site<'a>) -> Self {
        Self { name, site, manner: Manner::Started }
    }

    pub fn awaited(site: Site<'a>) -> Self {
        Self { name: "await", site, manner: Manner::Awaited }
    }
}

/// Tells sites apart. For Rust's, addresses do, and no text need be made.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Key<P> {
    place: P,
    /// Its length too, since one name may be stored as the start of another.
    name: (usize, usize),
    manner: Manner,
}

pub(super) struct Book {
    pub journal: Journal,
    rust_sites: BTreeMap<Key<usize>, u32>,
    foreign_sites: BTreeMap<Key<String>, u32>,
}

impl Book {
    #[inline]
    pub fn site(&mut self, label: Label) -> u32 {
        let journal = &mut self.journal;
        match label.site {
            Site::Rust(location) if interpreter().is_none() => {
                look_up(&mut self.rust_sites, std::ptr::from_ref(location).addr(), label, journal)
            }
            site => look_up(&mut self.foreign_sites, site.to_string(), label, journal),
        }
    }
}

#[inline]
fn look_up<P: Ord>(
    known: &mut BTreeMap<Key<P>, u32>,
    place: P,
    Label { name, site, manner }: Label,
    journal: &mut Journal,
) -> u32 {
    let key = Key { place, name: (name.as_ptr().addr(), name.len()), manner };
    let index = known.get(&key).copied().or_else(|| {
        let name = if manner == Manner::Started { format!("start_{name}") } else { name.into() };
        let index = journal.add_site(&name, &site.to_string(), manner != Manner::Blocking)?;
        known.insert(key, index);
        Some(index)
    });
    index.unwrap_or(Journal::OTHER_SITES)
}

/// What all the groups and threads of one rank write to.
pub(crate) struct Recorder {
    pub(super) recording: &'static Recording,
    /// The rank's number in its first world.
    pub(super) rank: usize,
    pub(super) book: Mutex<Book>,
}

impl Recorder {
    /// The recorder for `endpoint`, if the launcher asked for records. It lasts as long as the
    /// process, and serves the same rank of every like world: making worlds in a loop takes no memory.
    pub fn of(endpoint: &Endpoint) -> Option<&'static Self> {
        static ALL: Mutex<BTreeMap<Author, Option<&'static Recorder>>> =
            Mutex::new(BTreeMap::new());
        let recording = Recording::get()?;
        let author = recording.author(endpoint);
        *lock(&ALL).entry(author).or_insert_with(|| {
            let (journal, rank) = (recording.journal(author)?, endpoint.number());
            let book =
                Book { journal, rust_sites: BTreeMap::new(), foreign_sites: BTreeMap::new() };
            Some(Box::leak(Box::new(Self { recording, rank, book: Mutex::new(book) })))
        })
    }

    /// Some errors come before a call is recorded or after it, so a group's first is noted apart.
    pub fn mark_failure(&self, error: &Error) {
        if !self.recording.is_inherited() {
            lock(&self.book).journal.mark_failure(&error.to_string());
        }
    }
}
