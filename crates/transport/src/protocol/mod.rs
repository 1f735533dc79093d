//! The lock-free protocols between ranks, apart from the memory they live in, so that loom can
//! check them. `README.md` in this folder gives the argument for each.
//!
//! All-zero bytes are the initial state of every type here: fresh shared memory needs no set-up.

mod bell;
mod counter;
mod futex;
#[cfg(all(test, loom))]
pub(crate) mod models;
mod tenancy;

pub(crate) use bell::{Armed, Bell};
pub(crate) use counter::Counter;
pub(crate) use tenancy::{Claim, Standing, Status};

pub(crate) mod atomic {
    pub use crate::platform::{AtomicU32, AtomicU64};
    #[cfg(all(test, loom))]
    pub use loom::sync::atomic::fence;
    pub use std::sync::atomic::Ordering;
    #[cfg(not(all(test, loom)))]
    pub use std::sync::atomic::fence;
}

/// Orders this thread's earlier stores before its later loads. Two threads that each store, call
/// this and then load what the other stored cannot both miss.
#[inline]
pub(crate) fn fence() {
    atomic::fence(atomic::Ordering::SeqCst);
}

/// A [`fence`] that also holds back speculative loads until the stores have left this core.
///
/// A rank that polls a peer's line before the peer has written it takes the line away, and it must
/// then cross twice more. After this, ranks in step mostly find each other's posts at first look.
#[inline]
pub(crate) fn settle() {
    fence();
    // An `mfence` would do the work of both, and takes longer.
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has the instruction, and it touches nothing.
    unsafe {
        std::arch::x86_64::_mm_lfence();
    }
}
