//! Under an operating system, where shared memory is simply there.

#[cfg(all(test, loom))]
pub use crate::protocol::models::memory::{AtomicBool, AtomicU8, AtomicU32, AtomicU64};
use memmap2::{MmapOptions, MmapRaw};
use std::io;
use std::sync::atomic::Ordering::{Acquire, Release};
#[cfg(not(all(test, loom)))]
pub use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64};
use std::time::Duration;
pub use std::time::Instant;

const SPIN: Duration = Duration::from_micros(20);

#[inline(always)]
pub(crate) fn begin_spin() {}

#[inline(always)]
pub(crate) fn is_spin_over(waited: Duration) -> bool {
    waited > SPIN
}

/// Copies `bytes` into a segment.
#[inline(always)]
pub(crate) unsafe fn write(place: *mut u8, from: *const u8, bytes: usize) {
    // SAFETY: the caller's promise.
    unsafe { place.copy_from(from, bytes) };
}

/// Copies `bytes` out of a segment.
#[inline(always)]
pub(crate) unsafe fn read(place: *const u8, to: *mut u8, bytes: usize) {
    // SAFETY: the caller's promise.
    unsafe { place.copy_to(to, bytes) };
}

/// Notes the length of the post that follows `stamp`, which only a mirror needs.
#[inline(always)]
pub(crate) fn measure_post(_stamp: &AtomicU64, _bytes: usize) {}

/// Publishes the post that follows `stamp`. Pairs with [`has_post`].
#[inline(always)]
pub(crate) fn publish_post(stamp: &AtomicU64, call: u64) {
    stamp.store(call, Release);
}

#[inline(always)]
pub(crate) fn has_post(stamp: &AtomicU64, call: u64) -> bool {
    stamp.load(Acquire) == call
}

/// A view of memory for ranks that have no job's file. Its ticket is the address of the box.
pub(crate) struct Pages(*mut MmapRaw);

impl Pages {
    pub fn reserve(bytes: usize) -> io::Result<u64> {
        let map = MmapOptions::new().len(bytes).no_reserve_swap().map_anon()?;
        Ok(Box::into_raw(Box::new(MmapRaw::from(map))).expose_provenance() as u64)
    }

    pub fn attach(ticket: u64, _bytes: usize) -> io::Result<Self> {
        Ok(Self(std::ptr::with_exposed_provenance_mut(ticket as usize)))
    }

    /// # Safety
    ///
    /// The ticket was reserved in this process, and has not been freed.
    pub unsafe fn base(&self) -> *mut u8 {
        // SAFETY: the caller's promise.
        unsafe { (*self.0).as_mut_ptr() }
    }

    /// # Safety
    ///
    /// As for [`Pages::base`], and no rank uses the memory afterwards.
    pub unsafe fn free(&self) {
        // SAFETY: the caller's promise.
        drop(unsafe { Box::from_raw(self.0) });
    }
}
