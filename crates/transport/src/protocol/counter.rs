//! A count that one rank raises during a call and others read.

use super::atomic::AtomicU64;
use super::atomic::Ordering::{Acquire, Release};

/// Stamped with its call, so that it reads as zero in every later call without being reset.
#[derive(Default)]
#[repr(C)]
pub(crate) struct Counter {
    call: AtomicU64,
    count: AtomicU64,
}

impl Counter {
    /// Publishes `count` and everything written before it. Pairs with [`Counter::get`].
    #[inline]
    pub fn set(&self, call: u64, count: u64) {
        self.count.store(count, Release);
        self.call.store(call, Release);
    }

    /// The count in `call`. The writer must not have begun counting in a later one.
    #[inline]
    pub fn get(&self, call: u64) -> u64 {
        if self.call.load(Acquire) == call { self.count.load(Acquire) } else { 0 }
    }
}
