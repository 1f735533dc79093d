//! What the ranks on one machine have in common: its cores, and perhaps a job's memory file.

use crate::job::{self, Membership};
use std::io;
use std::num::NonZero;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// Why a process could not take its place in the job that started it.
#[derive(Debug, thiserror::Error)]
pub enum JoinError {
    /// A variable that the launcher sets is missing or garbled.
    #[error("{name} should be set by `rankwise run`, but is {value:?}")]
    Variable {
        /// The variable's name.
        name: &'static str,
        /// What it holds.
        value: String,
    },
    /// The job's memory could not be opened.
    #[error("cannot reach the job of the launcher with process id {launcher}: {cause}")]
    Unreachable {
        /// The launcher's process id.
        launcher: u32,
        /// What the system said.
        cause: io::Error,
    },
    /// The launcher lays its memory out in another way.
    #[error("the launcher comes from another version of Rankwise than this program")]
    Version,
    /// The rank has been taken already.
    #[error("rank {rank} has already joined this job once; a rank calls init() one time")]
    Taken {
        /// The rank that the launcher gave this process.
        rank: usize,
    },
    /// The system refused memory or a thread.
    #[error("cannot join the job: {0}")]
    System(#[from] io::Error),
}

/// How many ranks compete for how many cores.
#[derive(Default)]
#[repr(C)]
pub(crate) struct Census {
    pub ranks: AtomicU32,
    pub cores: AtomicU32,
}

/// The cores that affinity and the cgroup's quota allow this process.
pub(crate) fn allowed_cores() -> u32 {
    std::thread::available_parallelism().map_or(1, NonZero::get) as u32
}

enum Kind {
    Threads(Census),
    Processes(Membership),
}

/// The machine, as the ranks of one job see it.
pub struct Host {
    kind: Kind,
    forks: u32,
}

impl Host {
    pub(crate) fn of_threads(ranks: usize) -> Arc<Self> {
        let census = Census { ranks: (ranks as u32).into(), cores: allowed_cores().into() };
        Self::new(Kind::Threads(census))
    }

    pub(crate) fn of_processes(membership: Membership) -> Arc<Self> {
        Self::new(Kind::Processes(membership))
    }

    fn new(kind: Kind) -> Arc<Self> {
        job::watch_forks();
        Arc::new(Self { kind, forks: job::forks() })
    }

    #[inline]
    pub(crate) fn job(&self) -> Option<&Membership> {
        match &self.kind {
            Kind::Threads(_) => None,
            Kind::Processes(job) => Some(job),
        }
    }

    #[inline]
    fn census(&self) -> &Census {
        match &self.kind {
            Kind::Threads(census) => census,
            Kind::Processes(job) => job.census(),
        }
    }

    /// Whether this is a forked child's copy of its parent's host. Nothing that belongs to such a
    /// host may be used, only dropped.
    #[inline]
    pub fn is_inherited(&self) -> bool {
        self.forks != job::forks()
    }

    /// Whether ranks outnumber cores, so that one that spins may keep another from running.
    #[inline]
    pub fn is_crowded(&self) -> bool {
        let census = self.census();
        census.ranks.load(Relaxed) > census.cores.load(Relaxed)
    }

    /// Counts ranks that start (or, if negative, end) beside those that the host began with.
    pub fn count_ranks(&self, change: isize) {
        self.census().ranks.fetch_add(change as u32, Relaxed);
    }

    /// Has the launcher, if there is one, show the report of a long wait.
    pub fn note_wait(&self, text: &str) {
        self.job().inspect(|job| job.note_wait(text));
    }

    /// Leaves the text of a panic where peers and the launcher find it if the process dies of it.
    pub fn note_panic(&self, text: &str) {
        if let Some(job) = self.job().filter(|_| !self.is_inherited()) {
            job.note_panic(text);
        }
    }
}
