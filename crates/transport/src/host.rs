//! What the ranks on one machine have in common: its cores, and perhaps a job's memory file.

use crate::job::{self, Membership};
use crate::network::Network;
use crate::platform::HAS_THREADS;
use crate::segment::IdleMappings;
use std::num::NonZero;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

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

/// The machine, as the ranks of one job see it.
pub struct Host {
    job: Option<Membership>,
    /// Whether the job's processes use its memory file for their groups.
    shares_memory: bool,
    /// Used if there is no job.
    census: Census,
    network: Option<Arc<Network>>,
    forks: u32,
    idle_mappings: IdleMappings,
}

impl Host {
    pub(crate) fn of_threads(ranks: usize) -> Arc<Self> {
        Self::new(None, false, None, ranks)
    }

    pub(crate) fn of_process(
        job: Option<Membership>,
        shares_memory: bool,
        network: Option<Arc<Network>>,
    ) -> Arc<Self> {
        Self::new(job, shares_memory, network, 1)
    }

    fn new(
        job: Option<Membership>,
        shares_memory: bool,
        network: Option<Arc<Network>>,
        ranks: usize,
    ) -> Arc<Self> {
        job::watch_forks();
        let census = Census { ranks: (ranks as u32).into(), cores: allowed_cores().into() };
        let (forks, idle_mappings) = (job::forks(), IdleMappings::default());
        Arc::new(Self { job, shares_memory, census, network, forks, idle_mappings })
    }

    /// The job whose memory file holds the groups.
    #[inline]
    pub(crate) fn job(&self) -> Option<&Membership> {
        self.job.as_ref().filter(|_| self.shares_memory)
    }

    /// The job that keeps track of the processes, whether or not they share memory.
    #[inline]
    pub(crate) fn launcher(&self) -> Option<&Membership> {
        self.job.as_ref()
    }

    #[inline]
    pub(crate) fn network(&self) -> Option<&Arc<Network>> {
        self.network.as_ref()
    }

    pub(crate) fn idle_mappings(&self) -> &IdleMappings {
        &self.idle_mappings
    }

    /// The host that `process` runs on.
    pub(crate) fn of(&self, process: u32) -> u32 {
        self.network().map_or(0, |network| network.hosts[process as usize])
    }

    /// Whether a thread of Rankwise's own may move data. The program's own use of MPI can forbid it.
    pub fn allows_background(&self) -> bool {
        HAS_THREADS && self.network().is_none_or(|network| network.has_thread())
    }

    #[inline]
    fn census(&self) -> &Census {
        self.job.as_ref().map_or(&self.census, Membership::census)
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

    /// The job's ranks on this machine.
    pub fn ranks(&self) -> usize {
        self.census().ranks.load(Relaxed) as usize
    }

    /// Counts ranks that start (or, if negative, end) beside those that the host began with.
    pub fn count_ranks(&self, change: isize) {
        self.census().ranks.fetch_add(change as u32, Relaxed);
    }

    /// Has the launcher show the report of a long wait. False if there is none that will.
    pub fn note_wait(&self, text: &str) -> bool {
        self.launcher().is_some_and(|job| job.note_wait(text))
    }

    /// Leaves the text of a panic where peers and the launcher find it if the process dies of it.
    pub fn note_panic(&self, text: &str) {
        if let Some(job) = self.launcher().filter(|_| !self.is_inherited()) {
            job.note_panic(text);
        }
    }
}
