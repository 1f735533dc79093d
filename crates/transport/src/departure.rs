//! Why a rank no longer takes part.

use crate::note::Note;
use crate::platform::AtomicU32;
use crate::protocol::Status;
use std::sync::atomic::Ordering::Relaxed;

/// Why a member no longer takes part in a group.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Departure {
    /// It ended normally, or dropped the group.
    Finished,
    /// It failed. The text completes the sentence "rank 2 …", as in "exited with status 3".
    Failed(String),
    /// Its process has gone without a word, and nobody knows its status. The text, which is empty or
    /// opens with a space or punctuation, may give a clue.
    Vanished(String),
    /// It is alive, but got an error in this group and makes no more calls there.
    GaveUp {
        /// The error's kind, in the caller's own numbering.
        kind: u32,
        /// The member at fault.
        culprit: Option<usize>,
        /// The error's text.
        message: String,
    },
}

impl Departure {
    /// Completes the sentence "rank 2 …", if it has failed or vanished.
    pub fn failure(&self) -> Option<String> {
        match self {
            Self::Failed(how) => Some(how.clone()),
            Self::Vanished(clue) => Some(format!("was killed or crashed{clue}")),
            Self::Finished | Self::GaveUp { .. } => None,
        }
    }
}

/// What a launcher knows of how a process ended, mostly from the process itself.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Report {
    /// Its last panic, which it may have caught.
    pub panic: Option<String>,
    /// The first error that a call gave it.
    pub error: Option<String>,
    /// Why it was killed, to follow the signal's name. Empty if that is not known.
    pub kill: String,
    /// The other process that is at fault for that error.
    pub blames: Option<usize>,
}

/// The details of a [`Departure`] in shared memory. The [`Status`] that follows publishes them.
#[repr(C)]
pub(crate) struct Farewell {
    kind: AtomicU32,
    culprit: AtomicU32,
    error: Note,
    failure: Note,
}

impl Farewell {
    pub fn write(&self, departure: &Departure) -> Status {
        match departure {
            Departure::Finished => Status::Finished,
            Departure::Failed(_) | Departure::Vanished(_) => {
                self.failure.write(&departure.failure().unwrap_or_default());
                Status::Failed
            }
            Departure::GaveUp { kind, culprit, message } => {
                self.kind.store(*kind, Relaxed);
                self.culprit.store(culprit.map_or(0, |rank| rank as u32 + 1), Relaxed);
                self.error.write(message);
                Status::GaveUp
            }
        }
    }

    /// The first reason that the member gave: an error outranks whatever it did next.
    pub fn read(&self, status: Status) -> Option<Departure> {
        if status == Status::Present {
            return None;
        }
        Some(match self.error.read() {
            Some(message) => Departure::GaveUp {
                kind: self.kind.load(Relaxed),
                culprit: (self.culprit.load(Relaxed) as usize).checked_sub(1),
                message,
            },
            None => self.failure.read().map_or(Departure::Finished, Departure::Failed),
        })
    }
}
