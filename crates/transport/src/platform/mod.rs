//! All that differs between an operating system and a browser: how shared memory is reached, the
//! clock, how long to spin, and whether there are threads.
//!
//! A worker cannot map memory that it shares. So it has a private *mirror* of each segment, and the
//! rest of this crate keeps its pointers into that. Code that touches a segment follows two rules:
//!
//! - It uses the atomics of this module, which in a browser act on the shared bytes themselves.
//! - It calls `flush` on plain bytes before it publishes them, and `refresh` before it reads what a
//!   peer has published. Natively both compile to nothing. For bytes that follow a stamp,
//!   `publish_post` and `has_post` do that.

#[cfg(target_family = "wasm")]
mod browser;
mod limits;
#[cfg(not(target_family = "wasm"))]
mod native;

#[cfg(target_family = "wasm")]
pub use browser::*;
#[cfg(not(target_family = "wasm"))]
pub(crate) use limits::allow_descriptors;
pub use limits::memory_limits;
#[cfg(not(target_family = "wasm"))]
pub use native::*;
use std::time::Duration;

/// Whether pointers into a segment lead to a mirror of it.
pub const MIRRORED: bool = cfg!(target_family = "wasm");
/// Whether a rank can start a thread, or yield to one.
pub const HAS_THREADS: bool = cfg!(not(target_family = "wasm"));
/// A smaller allocation may not hold one whole huge page.
#[cfg(target_os = "linux")]
const HUGE_PAGES_FROM: usize = 4 << 20;

/// Sleeps for `time`, however many signals come meanwhile.
///
/// After a signal `thread::sleep` sleeps for what Linux says is left, and that includes the timer's
/// slack of 50 µs. So it never ends under signals that come closer together than that.
pub fn pause(time: Duration) {
    #[cfg(target_os = "linux")]
    {
        use rustix::thread::{ClockId::Monotonic, Timespec, clock_nanosleep_absolute};
        let now = || rustix::time::clock_gettime(Monotonic);
        let end = Timespec::try_from(time).ok().and_then(|time| now().checked_add(time));
        let end = end.unwrap_or(Timespec { tv_sec: i64::MAX, tv_nsec: 0 });
        while now() < end && clock_nanosleep_absolute(Monotonic, &end).is_err() {}
    }
    #[cfg(not(target_os = "linux"))]
    std::thread::sleep(time);
}

/// Asks that a large vector's room be made of huge pages. Filling new memory otherwise spends most
/// of its time on a fault for each small one.
#[inline]
pub fn prefer_huge_pages<T>(vector: &mut Vec<T>) {
    #[cfg(target_os = "linux")]
    if let bytes @ HUGE_PAGES_FROM.. = vector.capacity() * size_of::<T>() {
        use rustix::mm::{Advice, madvise};
        let start = vector.as_mut_ptr().cast::<u8>();
        let page = rustix::param::page_size();
        let skipped = start.align_offset(page);
        let whole_pages = (bytes - skipped) / page * page;
        // SAFETY: the range lies within the allocation, and the advice changes none of its bytes.
        let _ = unsafe { madvise(start.add(skipped).cast(), whole_pages, Advice::LinuxHugepage) };
    }
    let _ = vector;
}

/// Makes the `bytes` that this rank has written at `place` what its peers find there.
///
/// # Safety
///
/// They lie in one segment, and no peer touches them meanwhile.
#[inline(always)]
pub(crate) unsafe fn flush(place: *mut u8, bytes: usize) {
    if MIRRORED {
        // SAFETY: the caller's promise.
        unsafe { write(place, place, bytes) };
    }
}

/// Makes the `bytes` that a peer has published at `place` what this rank finds there.
///
/// # Safety
///
/// They lie in one segment, and nothing writes them meanwhile.
#[inline(always)]
pub(crate) unsafe fn refresh(place: *mut u8, bytes: usize) {
    if MIRRORED {
        // SAFETY: the caller's promise.
        unsafe { read(place, place, bytes) };
    }
}
