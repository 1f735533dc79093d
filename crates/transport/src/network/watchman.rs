//! How often the wire's thread looks whether the ranks are still polling.
//!
//! Each look takes a core from a rank, and so holds up all the others. The looks therefore grow
//! rarer for as long as the ranks keep polling, unless something is waiting to be sent.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::Thread;
use std::time::Duration;

/// The least and the most time between two looks.
pub(super) const HAND_OVER: Duration = Duration::from_millis(2);
const LONGEST_REST: Duration = Duration::from_millis(16);

/// The flags are hints: a race costs one long rest.
#[derive(Default)]
pub(super) struct Watchman {
    /// Unset if the wire allows no thread.
    pub thread: OnceLock<Thread>,
    has_backlog: AtomicBool,
    is_dozing: AtomicBool,
}

impl Watchman {
    /// A frame could not be sent at once, and its rank may go on to compute.
    pub fn note_backlog(&self) {
        self.has_backlog.store(true, Relaxed);
        if self.is_dozing.load(Relaxed) && self.is_dozing.swap(false, Relaxed) {
            self.thread.get().inspect(|thread| thread.unpark());
        }
    }

    /// Rests the thread, which last rested for so long, and gives this rest's length.
    pub fn rest(&self, last: Duration) -> Duration {
        let most = if self.has_backlog.swap(false, Relaxed) { HAND_OVER } else { LONGEST_REST };
        let rest = (2 * last).clamp(HAND_OVER, most);
        self.is_dozing.store(rest > HAND_OVER, Relaxed);
        std::thread::park_timeout(rest);
        rest
    }
}
