//! A coarray runtime for gfortran 15 and 16: the `_gfortran_caf_*` functions that
//! `-fcoarray=lib` calls. `rankwise fc` links it, and `docs/fortran.md` is its manual.
//!
//! An *image* is a process, and a rank of Rankwise. Here images are counted from 0 in the initial
//! team; an *index* is what the program sees, from 1 in some team.
//!
//! | Module | Job |
//! |---|---|
//! | `job` | joining the other images, what each knows of the rest, and how one ends |
//! | `memory` | the heap that all images map at one address, and the coarrays in it |
//! | `remote` | puts and gets |
//! | `team` | teams, and their collective calls, which outlive stopped and failed images |
//! | `collective` | `co_sum` and its kin, as requests to the core |
//! | `order` | `sync`, locks, events and atomics |
//!
//! Every entry point trusts that its arguments are as the compiler passes them, which
//! `-fdump-tree-original` shows. That is the promise that its `unsafe` blocks rely on.

#![cfg(target_os = "linux")]

#[cfg(not(test))]
mod anchor;
mod collective;
mod compiler;
mod descriptor;
mod fault;
mod job;
mod memory;
mod order;
mod random;
mod remote;
mod site;
mod team;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A panic aborts at the entry point, so nothing ever sees a poisoned lock.
#[inline]
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
