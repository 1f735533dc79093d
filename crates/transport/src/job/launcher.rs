//! The launcher's side of a job.

use super::control::{self, NEVER_JOINED, Vitals};
use super::file::MemoryFile;
use super::{JOB_VARIABLE, RANK_VARIABLE, SIZE_VARIABLE, cgroup};
use crate::MAX_RANKS;
use crate::departure::Report;
use crate::host::allowed_cores;
use crate::journal::Detail;
use crate::launch::ancestry::WRAPPED_VARIABLE;
use crate::region::Offsets;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// The memory of a job of processes, as its launcher holds it.
///
/// A rank opens it through the launcher's entry in `/proc`, which only the same user may do. No
/// descriptor is inherited, so wrappers that close theirs do no harm.
pub struct Job {
    file: MemoryFile,
    size: usize,
    /// The processes that had been killed for lack of memory before the job began.
    earlier_kills: u64,
}

impl Job {
    /// A job for `size` processes, which share the cores that this thread may use now.
    pub fn create(size: usize) -> io::Result<Self> {
        if !(1..=MAX_RANKS).contains(&size) {
            let text = format!("a job has 1 to {MAX_RANKS} ranks, not {size}");
            return Err(io::Error::new(io::ErrorKind::InvalidInput, text));
        }
        let file = MemoryFile::create(control::head_bytes(size))?;
        let mut random = [0u64; 5];
        rustix::rand::getrandom(
            bytemuck::bytes_of_mut(&mut random),
            rustix::rand::GetRandomFlags::empty(),
        )?;
        let control = file.control();
        control
            .secret
            .iter()
            .chain([&control.token])
            .zip(random)
            .for_each(|(word, bits)| word.store(bits, Relaxed));
        control.version.store(control::version(), Relaxed);
        control.launcher.store(std::process::id(), Relaxed);
        control.size.store(size as u32, Relaxed);
        control.core_limit.store(allowed_cores(), Relaxed);
        control.census.ranks.store(size as u32, Relaxed);
        control.world.store(file.reserve(Offsets::new(size).total())?, Relaxed);
        Ok(Self { file, size, earlier_kills: cgroup::kills() })
    }

    /// Whether a job's launcher started this process, or one of its ancestors.
    pub fn has_launched_this_process() -> bool {
        super::is_in_job()
    }

    /// Has the ranks that start from now on keep [records](Job::records) of their calls.
    pub fn keep_records(&self, detail: Detail) {
        self.file.directory().detail.store(detail as u32, Relaxed);
    }

    pub(crate) fn file(&self) -> &MemoryFile {
        &self.file
    }

    /// The memory of the `neighbours` on one host, in a job of `size` that another launcher started.
    pub(crate) fn for_host(size: usize, neighbours: usize) -> io::Result<Self> {
        let job = Self::create(size)?;
        let control = job.file.control();
        control.launcher.store(0, Relaxed);
        control.census.ranks.store(neighbours as u32, Relaxed);
        // This process may be bound to a share of the cores, which says nothing of the others'.
        if allowed_cores() >= rustix::thread::sched_getaffinity(None)?.count() {
            control.core_limit.store(u32::MAX, Relaxed);
        }
        Ok(job)
    }

    /// By which a process of the same user finds this job.
    pub(crate) fn address(&self) -> String {
        let (process, descriptor) = (std::process::id(), self.file.descriptor().as_raw_fd());
        format!("{process}:{descriptor}:{}", self.file.control().token.load(Relaxed))
    }

    /// The variables that make a process `rank` of this job.
    pub fn environment(&self, rank: usize) -> Vec<(&'static str, String)> {
        vec![
            (JOB_VARIABLE, self.address()),
            (RANK_VARIABLE, rank.to_string()),
            (SIZE_VARIABLE, self.size.to_string()),
        ]
    }

    /// Tells the other ranks how the process started for `rank` ended.
    pub fn record_exit(&self, rank: usize, status: ExitStatus) {
        let vitals = &self.file.control().vitals[..self.size][rank];
        let _ = vitals.process_id.compare_exchange(0, NEVER_JOINED, Relaxed, Relaxed);
        if status.signal() == Some(libc::SIGKILL) && cgroup::kills() > self.earlier_kills {
            let cause = format!(" after memory ran out{}", cgroup::note());
            // SAFETY: the head was mapped for `size` ranks.
            unsafe { self.file.last_words(rank) }.kill.write(&cause);
        }
        vitals.exit.store(Vitals::EXITED | status.into_raw() as u32, Release);
    }

    /// Says so if the process started for `rank` has ended without joining, though one of its
    /// descendants left the place to it.
    pub fn complaint(&self, rank: usize) -> Option<String> {
        let joiner = self.file.control().vitals[..self.size][rank].process_id.load(Relaxed);
        // SAFETY: the head was mapped for `size` ranks.
        let deferred = unsafe { self.file.last_words(rank) }.deferred.load(Relaxed);
        (deferred && joiner == NEVER_JOINED).then(|| {
            format!(
                "rank {rank} has Rankwise loaded but never called init(), so its child ran as a \
                 world of one; if it is only a wrapper, set {WRAPPED_VARIABLE}=1"
            )
        })
    }

    /// The report of a long wait that `rank` has made since the last look. A rank that makes one
    /// sends this process `SIGURG`, which does nothing unless it is handled.
    pub fn take_long_wait(&self, rank: usize) -> Option<String> {
        assert!(rank < self.size);
        // SAFETY: the head was mapped for `size` ranks.
        let note = &unsafe { self.file.last_words(rank) }.long_wait;
        note.read().inspect(|_| note.write(""))
    }

    /// What `rank` has said of its troubles.
    pub fn report(&self, rank: usize) -> Report {
        assert!(rank < self.size);
        // SAFETY: the head was mapped for `size` ranks.
        let words = unsafe { self.file.last_words(rank) };
        let blames = (words.blames.load(Acquire) as usize).checked_sub(1);
        Report {
            panic: words.panic.read(),
            error: words.error.read(),
            kill: words.kill.read().unwrap_or_default(),
            blames: blames.filter(|&other| other != rank && other < self.size),
        }
    }
}
