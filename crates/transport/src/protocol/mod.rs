//! The lock-free protocols between ranks, apart from the memory they live in, so that loom can
//! check them. `README.md` in this folder gives the argument for each.
//!
//! All-zero bytes are the initial state of every type here: fresh shared memory needs no set-up.

mod bell;
mod counter;
mod futex;
#[cfg(all(test, loom))]
mod models;
mod tenancy;

pub(crate) use bell::{Armed, Bell};
pub(crate) use counter::Counter;
pub(crate) use tenancy::{Claim, Standing, Status};

#[cfg(all(test, loom))]
pub(crate) use loom::sync::atomic;
#[cfg(not(all(test, loom)))]
pub(crate) use std::sync::atomic;

/// Orders this thread's earlier stores before its later loads. Two threads that each store, call
/// this and then load what the other stored cannot both miss.
#[inline]
pub(crate) fn fence() {
    atomic::fence(atomic::Ordering::SeqCst);
}
