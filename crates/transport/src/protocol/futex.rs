//! Sleeping on a word until another thread or process changes it.

pub(super) use system::{wait, wake_all};

#[cfg(all(target_os = "linux", not(all(test, loom))))]
mod system {
    use rustix::thread::futex::{self, Flags, Timespec};
    use std::{sync::atomic::AtomicU32, time::Duration};

    pub fn wait(word: &AtomicU32, expected: u32, limit: Duration) {
        let limit = Timespec::try_from(limit).ok();
        // A changed word, a signal and a time-out all mean "look again".
        let _ = futex::wait(word, Flags::empty(), expected, limit.as_ref());
    }

    pub fn wake_all(word: &AtomicU32) {
        let _ = futex::wake(word, Flags::empty(), i32::MAX as u32);
    }
}

#[cfg(target_family = "wasm")]
use crate::platform as system;

#[cfg(not(any(target_os = "linux", target_family = "wasm", all(test, loom))))]
mod system {
    use parking_lot_core::{DEFAULT_PARK_TOKEN, DEFAULT_UNPARK_TOKEN, park, unpark_all};
    use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
    use std::time::{Duration, Instant};

    pub fn wait(word: &AtomicU32, expected: u32, limit: Duration) {
        let unchanged = || word.load(Relaxed) == expected;
        let (key, deadline) = (word.as_ptr().addr(), Instant::now() + limit);
        // SAFETY: the key is the address of our own word, and no callback panics or parks.
        unsafe { park(key, unchanged, || (), |_, _| (), DEFAULT_PARK_TOKEN, Some(deadline)) };
    }

    pub fn wake_all(word: &AtomicU32) {
        // SAFETY: the key is the address of our own word.
        unsafe { unpark_all(word.as_ptr().addr(), DEFAULT_UNPARK_TOKEN) };
    }
}

/// The kernel's side of a futex, with no time-out: a lost wake-up is a deadlock that loom reports.
#[cfg(all(test, loom))]
mod system {
    use crate::platform::AtomicU32;
    use loom::sync::{Condvar, Mutex};
    use std::sync::atomic::Ordering::Relaxed;

    loom::lazy_static! {
        static ref QUEUE: (Mutex<()>, Condvar) = (Mutex::new(()), Condvar::new());
    }

    pub fn wait(word: &AtomicU32, expected: u32, _: std::time::Duration) {
        let guard = QUEUE.0.lock().unwrap();
        if word.load(Relaxed) == expected {
            drop(QUEUE.1.wait(guard));
        }
    }

    pub fn wake_all(_: &AtomicU32) {
        drop(QUEUE.0.lock());
        QUEUE.1.notify_all();
    }
}
