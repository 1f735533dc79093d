//! How long a worker spins before it sleeps.
//!
//! It cannot yield, so it spins for as long as a thread would spin and yield. But the peer may be
//! waiting for this very core, since a page shares the machine with the rest of the browser, and then
//! every spin runs its full length. So after spins that did, most are cut short.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

const LONG: Duration = Duration::from_micros(200);
/// Less than one tick of a browser's clock.
const SHORT: Duration = Duration::from_micros(2);
/// Ranks that both sleep miss each other with short spins, so two in this many are long all the same.
const RETRY: u32 = 64;

static RAN_OUT: AtomicBool = AtomicBool::new(false);
/// The spins in a row that have run out.
static STREAK: AtomicU32 = AtomicU32::new(0);

#[inline]
pub(crate) fn begin_spin() {
    let streak =
        if RAN_OUT.swap(false, Relaxed) { STREAK.load(Relaxed).wrapping_add(1) } else { 0 };
    STREAK.store(streak, Relaxed);
}

pub(crate) fn is_spin_over(waited: Duration) -> bool {
    let over = waited > if STREAK.load(Relaxed) % RETRY < 2 { LONG } else { SHORT };
    RAN_OUT.store(over, Relaxed);
    over
}
