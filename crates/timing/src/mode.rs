//! What a job's ranks are, and where their arrays live.

use serde::Serialize;

/// What a job's ranks are, and where their arrays live.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// Processes, with ordinary `Vec`s
    Processes,
    /// Threads of one process, with ordinary `Vec`s
    Threads,
    /// Processes, with arrays from `World::alloc`
    Alloc,
}

impl Mode {
    /// As on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Processes => "processes",
            Self::Threads => "threads",
            Self::Alloc => "alloc",
        }
    }
}
