//! Where this process stands with another.

use super::connection::{Backlog, Connection};
use super::dial::Dial;
use crate::wire::Loss;
use std::time::{Duration, Instant};

/// How long a process whose connection broke has to show that it is still there.
const INQUEST: Duration = Duration::from_millis(500);

pub enum Peer {
    Idle,
    Dialling(Box<Dial>, Backlog),
    Connected(Box<Connection>),
    Doubted(Box<Inquest>),
    /// With the explanation.
    Lost(String),
}

impl Peer {
    /// Whether the pair can still come to have a connection.
    pub fn is_unconnected(&self) -> bool {
        matches!(self, Self::Idle | Self::Dialling(..))
    }

    pub fn is_cut_off(&self) -> bool {
        matches!(self, Self::Doubted(_) | Self::Lost(_))
    }

    pub fn backlog(&self) -> usize {
        match self {
            Self::Dialling(_, backlog) => backlog.bytes(),
            Self::Connected(connection) => connection.backlog.bytes(),
            _ => 0,
        }
    }

    pub fn due(&self) -> Option<Instant> {
        match self {
            Self::Dialling(dial, _) => dial.due(),
            Self::Doubted(inquest) => {
                inquest.dial.due().into_iter().chain([inquest.deadline]).min()
            }
            _ => None,
        }
    }
}

/// One more call to a process whose connection broke.
///
/// A connection also breaks when a live process cuts this one off, or a firewall resets it. To take
/// that for a death would let both sides of a partition think that they were the only survivors.
pub struct Inquest {
    pub dial: Dial,
    cause: String,
    deadline: Instant,
}

impl Inquest {
    pub fn new(dial: Dial, cause: String) -> Self {
        Self { dial, cause, deadline: Instant::now() + INQUEST }
    }

    /// `proven` says that the dial has just succeeded.
    pub fn verdict(&self, proven: bool, now: Instant) -> Option<(Loss, String)> {
        let late = now >= self.deadline;
        if proven || self.dial.is_answered() || (late && self.dial.is_connected()) {
            let text =
                format!("{}, though it still listens: it has cut this process off", self.cause);
            return Some((Loss::Silent, text));
        }
        (late || self.dial.verdict().is_some()).then(|| (Loss::Broken, self.cause.clone()))
    }
}
