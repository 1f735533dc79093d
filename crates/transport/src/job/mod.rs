//! A job of processes on one Linux host. They share one nameless memory file, which the system
//! frees when the last of them ends, however that happens.

mod control;
mod file;
mod launcher;
mod lifeline;
mod membership;
mod registry;

pub(crate) use file::Mapping;
pub use launcher::Job;
pub(crate) use membership::Membership;
pub(crate) use registry::{Block, Share, forks, locate, registry_version, watch_forks};

/// The launcher's process id, its descriptor for the file, and the job's token.
const JOB_VARIABLE: &str = "RANKWISE_JOB";
const RANK_VARIABLE: &str = "RANKWISE_RANK";
const SIZE_VARIABLE: &str = "RANKWISE_SIZE";

/// Whether `rankwise run` started this process or one of its ancestors.
pub fn is_in_job() -> bool {
    std::env::var_os(JOB_VARIABLE).is_some()
}
