//! The word that a rank sleeps on.

use super::atomic::{AtomicU32, Ordering::Relaxed};
use super::{fence, futex};
use std::time::Duration;

/// The low half of the word says whom the sleepers await; the high half counts rings.
const AWAITED: u32 = 0xffff;
const NOBODY: u32 = 0;
const ANYBODY: u32 = AWAITED;

fn code(rank: Option<usize>) -> u32 {
    rank.map_or(ANYBODY, |rank| rank as u32 + 1)
}

/// One rank's bell. Any of the rank's threads may sleep on it, and any rank may ring it.
#[derive(Default)]
#[repr(transparent)]
pub(crate) struct Bell(AtomicU32);

/// The state of a bell when it was armed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Armed(u32);

impl Bell {
    /// Asks to be woken by `awaited`, or by anybody. Look once more before sleeping.
    pub fn arm(&self, awaited: Option<usize>) -> Armed {
        let wanted = code(awaited);
        let armed = |word: u32| match word & AWAITED {
            held if held == NOBODY || held == wanted => word | wanted,
            _ => word | ANYBODY,
        };
        let (Ok(before) | Err(before)) =
            self.0.fetch_update(Relaxed, Relaxed, |word| Some(armed(word)));
        fence();
        Armed(armed(before))
    }

    /// Sleeps for at most `limit`, unless the bell has rung since it was armed.
    pub fn sleep(&self, armed: Armed, limit: Duration) {
        futex::wait(&self.0, armed.0, limit);
    }

    /// Wakes the sleepers if they await `ringer`, or whomever they await if that is `None`.
    ///
    /// Certain only after a [`fence`] that follows the news; without one it is a hint.
    #[inline]
    pub fn ring(&self, ringer: Option<usize>) {
        if self.0.load(Relaxed) & AWAITED != NOBODY {
            self.ring_armed(code(ringer));
        }
    }

    #[cold]
    fn ring_armed(&self, ringer: u32) {
        let rung = self.0.fetch_update(Relaxed, Relaxed, |word| {
            let awaited = word & AWAITED;
            let concerned = awaited == ringer || awaited == ANYBODY || ringer == ANYBODY;
            (awaited != NOBODY && concerned).then_some((word | AWAITED).wrapping_add(1))
        });
        if rung.is_ok() {
            futex::wake_all(&self.0);
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn the_count_of_rings_wraps_round() {
        let bell = Bell(AtomicU32::new(!AWAITED - 2 * (AWAITED + 1)));
        for rank in [0, 4095, 7, 1, 2] {
            let armed = bell.arm(Some(rank));
            bell.ring(Some(rank + 1));
            assert_eq!(bell.0.load(Relaxed), armed.0, "another rank woke it");
            bell.ring(Some(rank));
            assert!(bell.arm(Some(rank)) != armed, "it would sleep through a ring");
            bell.ring(None);
            assert_eq!(bell.0.load(Relaxed) & AWAITED, NOBODY);
        }
        assert_eq!(bell.0.load(Relaxed) >> 16, 7);
    }
}
