//! The start of the job's file: what the launcher and the processes tell each other.

use super::file::MemoryFile;
use super::lifeline::Lifeline;
use crate::MAX_RANKS;
use crate::host::Census;
use crate::journal::Directory;
use crate::note::Note;
use crate::region::{Line, Offsets};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

/// Words in a mask of cores.
pub(super) const MASK_WORDS: usize = rustix::thread::CpuSet::MAX_CPU / 64;

/// Stands in for the process id of a rank that ended without joining.
pub(super) const NEVER_JOINED: u32 = u32::MAX;

#[repr(C)]
pub(super) struct Control {
    /// Belongs to [`MemoryFile`].
    _grains: AtomicU64,
    /// These two keep their places in every version.
    pub token: AtomicU64,
    pub version: AtomicU64,
    pub size: AtomicU32,
    /// Zero if the job's own first process made it.
    pub launcher: AtomicU32,
    pub secret: [AtomicU64; 4],
    /// The cores that the launcher was allowed, its cgroup's quota included.
    pub core_limit: AtomicU32,
    /// The ticket of the first group's region.
    pub world: AtomicU64,
    /// The cores that any process which has joined may run on.
    pub affinity: [AtomicU64; MASK_WORDS],
    journals: Directory,
    pub census: Line<Census>,
    pub vitals: [Vitals; MAX_RANKS],
}

/// What is looked at on every tick, kept small so that all ranks' lie together.
#[repr(C)]
pub(super) struct Vitals {
    pub process_id: AtomicU32,
    pub lifeline: Lifeline,
    /// Zero, or [`Vitals::EXITED`] and the status that `wait` gave the launcher.
    pub exit: AtomicU32,
}

impl Vitals {
    pub const EXITED: u32 = 1 << 31;
    /// Peers have waited for the status once, and need not wait again.
    pub const UNEXPLAINED: u32 = 1;
}

/// One for each process, after the [`Control`].
#[repr(C)]
pub(super) struct LastWords {
    pub panic: Note,
    pub error: Note,
    /// From the launcher, if it knows why the process was killed.
    pub kill: Note,
    /// How to reach it by TCP, if the job uses that.
    pub card: Note,
    /// Emptied by the launcher once it has shown it.
    pub long_wait: Note,
    /// Zero until an error is noted; then one more than the rank at fault, or than its own.
    pub blames: AtomicU32,
    /// Whether a process has left this place to an ancestor.
    pub deferred: AtomicBool,
}

pub(super) fn head_bytes(size: usize) -> usize {
    size_of::<Control>() + size * size_of::<LastWords>()
}

/// Differs between builds that cannot share a job.
pub(super) fn version() -> u64 {
    let release = env!("CARGO_PKG_VERSION").bytes().map(usize::from);
    let layout = [head_bytes(1), Offsets::new(3).total()];
    release.chain(layout).fold(0, |sum, part| sum.wrapping_mul(257).wrapping_add(part as u64))
}

impl MemoryFile {
    pub fn directory(&self) -> &Directory {
        &self.control().journals
    }

    pub(super) fn control(&self) -> &Control {
        // SAFETY: the head opens with a `Control`, which is made of atomics.
        unsafe { &*self.head().cast() }
    }

    /// # Safety
    ///
    /// The head was mapped for a job with more than `rank` ranks.
    pub(super) unsafe fn last_words(&self, rank: usize) -> &LastWords {
        // SAFETY: the caller's promise, and `LastWords` is made of atomics.
        unsafe { &*self.head().add(head_bytes(rank)).cast() }
    }
}
