//! Jobs of processes need Linux. Elsewhere these types have no values, and ranks are threads.

use crate::JoinError;
use crate::departure::{Departure, Report};
use crate::host::Census;
use crate::journal::{Detail, Directory};
use crate::segment::Ticket;
use std::io;

/// The memory of a job of processes, which this system cannot provide.
pub enum Job {}

impl Job {
    /// Always an error on this system.
    pub fn create(_size: usize) -> io::Result<Self> {
        Err(io::Error::new(io::ErrorKind::Unsupported, "jobs of processes need Linux"))
    }

    /// Has the ranks keep records of their calls.
    pub fn keep_records(&self, _detail: Detail) {
        match *self {}
    }

    pub(crate) fn file(&self) -> &MemoryFile {
        match *self {}
    }

    pub(crate) fn for_host(size: usize, _neighbours: usize) -> io::Result<Self> {
        Self::create(size)
    }

    pub(crate) fn address(&self) -> String {
        match *self {}
    }

    /// The variables that make a process a rank of this job.
    pub fn environment(&self, _rank: usize) -> Vec<(&'static str, String)> {
        match *self {}
    }

    /// Tells the other ranks how a process ended.
    pub fn record_exit(&self, _rank: usize, _status: std::process::ExitStatus) {
        match *self {}
    }

    /// A rank's report of a long wait.
    pub fn take_long_wait(&self, _rank: usize) -> Option<String> {
        match *self {}
    }

    /// What a rank has said of its troubles.
    pub fn report(&self, _rank: usize) -> Report {
        match *self {}
    }
}

/// Whether `rankwise run` started this process, which on this system it cannot have.
pub(crate) fn is_in_job() -> bool {
    false
}

pub(crate) fn visit() -> Option<(MemoryFile, usize, usize)> {
    None
}

/// The clock of a job's records. With no job, it stands still.
pub fn now() -> u64 {
    0
}

pub(crate) enum Never {}
#[cfg(target_family = "wasm")]
pub(crate) use crate::platform::Worker as Membership;
#[cfg(not(target_family = "wasm"))]
pub(crate) use Never as Membership;
pub(crate) use {Never as Mapping, Never as MemoryFile};

/// Methods that can never be called, since their receiver cannot exist.
macro_rules! uncallable {
    ($($name:ident($($argument:ty),*) -> $result:ty;)*) => {
        impl Never {
            $(pub fn $name(&self, $(_: $argument),*) -> $result { match *self {} })*
        }
    };
}

uncallable! {
    base() -> *mut u8;
    bequeath() -> io::Result<()>;
    census() -> &Census;
    death(usize) -> Option<Departure>;
    directory() -> &Directory;
    discard() -> ();
    file() -> &Never;
    has_heirs() -> bool;
    is_dead(usize) -> bool;
    map(u64, usize) -> io::Result<Mapping>;
    map_once(u64, usize) -> io::Result<std::sync::Arc<Mapping>>;
    note_error(&str, Option<usize>) -> ();
    note_panic(&str) -> ();
    note_wait(&str) -> bool;
    rank() -> usize;
    read(u64, &mut [u8]) -> io::Result<()>;
    reserve(usize) -> io::Result<u64>;
    secret() -> [u8; 32];
    size() -> usize;
    swap_cards(&[u8]) -> Result<Vec<Vec<u8>>, String>;
    world() -> Ticket;
}

impl Never {
    pub fn enter(_address: &str, _rank: usize, _size: usize) -> Result<Self, JoinError> {
        Err(io::Error::from(io::ErrorKind::Unsupported).into())
    }

    pub fn until_dropped(self) -> Self {
        self
    }

    pub fn join() -> Result<Option<Self>, JoinError> {
        Ok(None)
    }
}

pub(crate) enum Block {}

impl Block {
    pub fn new(file: &Never, _bytes: usize) -> io::Result<Self> {
        match *file {}
    }

    pub fn base(&self) -> *mut u8 {
        match *self {}
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Share {
    pub offset: u64,
    pub bytes: usize,
    pub base: usize,
}

pub(crate) fn locate(_file: &Never, _address: usize) -> Option<Share> {
    None
}

pub(crate) fn registry_version() -> u64 {
    0
}

pub(crate) fn forks() -> u32 {
    0
}

pub(crate) fn watch_forks() {}
