//! Taking this worker's place in its job. The page stands where a launcher would.

use super::{arena, imports};
use crate::departure::Departure;
use crate::host::{Census, Host};
use crate::job::MemoryFile;
use crate::link::Link;
use crate::segment::Ticket;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The most that is read of how a worker failed.
const ENDING_BYTES: usize = 4096;

/// Why a worker could not take its place in the job that started it.
#[derive(Debug, thiserror::Error)]
pub enum JoinError {
    /// The rank has been taken already.
    #[error("rank {rank} has already joined this job once; a rank calls init() one time")]
    Taken {
        /// The rank that the page gave this worker.
        rank: usize,
    },
    /// The browser refused memory.
    #[error("cannot join the job: {0}")]
    System(#[from] io::Error),
}

/// A worker's dealings with the page that started it.
pub(crate) struct Worker(Census);

impl Worker {
    pub fn census(&self) -> &Census {
        &self.0
    }

    pub fn file(&self) -> &MemoryFile {
        unreachable!("a worker's host keeps its groups in pages, not in a file")
    }

    pub fn is_dead(&self, rank: usize) -> bool {
        // SAFETY: nothing is written.
        unsafe { imports::ending(rank, std::ptr::null_mut(), 0) >= 0 }
    }

    pub fn death(&self, rank: usize) -> Option<Departure> {
        let mut text = self.is_dead(rank).then(|| vec![0; ENDING_BYTES])?;
        // SAFETY: the text has that much room.
        let length = unsafe { imports::ending(rank, text.as_mut_ptr(), text.len()) };
        text.truncate(length as usize);
        let how = String::from_utf8_lossy(&text).into_owned();
        Some(if how.is_empty() { Departure::Finished } else { Departure::Failed(how) })
    }

    pub fn note_error(&self, text: &str, culprit: Option<usize>) {
        let culprit = culprit.map_or(-1, usize::cast_signed);
        // SAFETY: the text has that length.
        unsafe { imports::note_error(text.as_ptr(), text.len(), culprit) };
    }

    /// The page is told of every panic, whether or not the worker has joined.
    pub fn note_panic(&self, _text: &str) {}

    pub fn note_wait(&self, text: &str) -> bool {
        eprintln!("rankwise: {text}");
        true
    }
}

impl Link {
    /// This worker's link in the job that started it. It is never `None`.
    pub fn join() -> Result<Option<Self>, JoinError> {
        static JOINED: AtomicBool = AtomicBool::new(false);
        let (rank, size) = (imports::rank(), imports::size());
        if JOINED.swap(true, Relaxed) {
            return Err(JoinError::Taken { rank });
        }
        let census = Census { ranks: (size as u32).into(), cores: imports::cores().into() };
        let host = Host::of_process(Some(Worker(census)), false, None);
        let (ticket, workers) = (Ticket(arena::world_ticket()), (0..size as u32).collect());
        // SAFETY: the pages are set aside for this size, and each worker comes here once.
        Ok(Some(unsafe { Self::first(&host, ticket, 0, rank, &workers) }?))
    }
}
