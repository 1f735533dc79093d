//! A job of processes on one Linux host. They share one nameless memory file, which the system
//! frees when the last of them ends, however that happens.

mod cgroup;
mod control;
mod file;
mod launcher;
mod lifeline;
mod membership;
mod registry;
mod signal;

pub(crate) use file::{Mapping, MemoryFile};
pub use launcher::Job;
pub(crate) use membership::{Membership, visit};
pub(crate) use registry::{Block, Share, forks, locate, registry_version, watch_forks};
pub use signal::signal_name;

/// The launcher's process id, its descriptor for the file, and the job's token.
const JOB_VARIABLE: &str = "RANKWISE_JOB";
const RANK_VARIABLE: &str = "RANKWISE_RANK";
const SIZE_VARIABLE: &str = "RANKWISE_SIZE";

/// Whether `rankwise run` started this process or one of its ancestors.
pub(crate) fn is_in_job() -> bool {
    std::env::var_os(JOB_VARIABLE).is_some()
}

/// Nanoseconds on a clock that all the processes of this host share.
#[inline]
pub fn now() -> u64 {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}
