//! Records of the ranks' calls, kept in the job's memory file so that they outlive the ranks.
//!
//! Each rank writes a [`Journal`] of its own, of a fixed size. The launcher reads them all, as
//! [`Records`], once the job's processes are gone. A rank may be killed between any two
//! instructions, so it fills a row first and only then counts it.
//!
//! Times are nanoseconds on the host's monotonic clock, which is [`now`].

mod arrivals;
#[cfg(all(fuzzing, target_os = "linux"))]
pub(crate) mod fuzz;
mod layout;
mod read;
mod write;

pub use crate::job::now;
use bytemuck::{Pod, Zeroable};
pub use layout::Event;
pub use read::{CallSite, Record, Records};
use std::sync::atomic::{AtomicU32, AtomicU64};
pub use write::{Journal, Recording, Slot};

/// How much the ranks of a job record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    /// Totals for each call site, and the calls that are under way.
    Totals = 1,
    /// Those, and each call.
    Events = 2,
}

/// The rank that writes a journal. Worlds that are alike in all this, such as those that a loop
/// makes, count as one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
pub struct Author {
    /// Its first world.
    pub world: WorldId,
    /// Its number there.
    pub rank: u32,
    /// The process of the job that it runs in.
    pub process: u32,
}

/// Tells apart the worlds of one job, each of which numbers its ranks from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
pub struct WorldId {
    /// 1 for threads that have nothing to do with the job's other processes, and else 0.
    private: u32,
    size: u32,
    first_process: u32,
}

impl WorldId {
    /// The world whose ranks are the job's `size` processes.
    pub fn of_job(size: usize) -> Self {
        Self { private: 0, size: size as u32, first_process: 0 }
    }
}

/// The part of the job's file that leads to the journals.
#[repr(C)]
pub(crate) struct Directory {
    /// Zero, or a [`Detail`].
    pub detail: AtomicU32,
    /// The ranks that got no memory for a journal.
    missing: AtomicU32,
    /// Zero, or where the newest journal lies. Each leads to the one before it.
    newest: AtomicU64,
    /// When the latest process joined the job.
    joined: AtomicU64,
}
