//! Copying runs of bytes that lie a fixed distance apart.

use super::transpose::LINE;
use multiversion::multiversion;
use rankwise_transport::{FETCHED_AHEAD, prefetch};
use std::ops::Range;
use std::ptr::copy_nonoverlapping;

/// From this length on, a run repays a call to `memcpy`.
const CALLED_FROM: usize = 4096;
/// Fewer runs than this do not repay the choice of a vector loop.
const VECTOR_RUNS: usize = 32;

/// The first of some runs, and the bytes from each to the next.
type Runs = (*mut u8, isize);

/// # Safety
///
/// Both sides have `count` runs of `length` bytes, which do not overlap.
#[inline]
pub unsafe fn copy_runs(from: Runs, to: Runs, length: usize, count: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        // A length that is known here becomes one move, not a call.
        match length {
            1 => copy_numbers::<u8, 1>(from, to, count),
            2 => copy_numbers::<u16, 2>(from, to, count),
            4 => copy_numbers::<u32, 4>(from, to, count),
            8 => copy_numbers::<u64, 8>(from, to, count),
            12 => copy_short_runs::<12>(from, to, count),
            16 => copy_short_runs::<16>(from, to, count),
            24 => copy_short_runs::<24>(from, to, count),
            32 => copy_short_runs::<32>(from, to, count),
            LINE..CALLED_FROM => copy_lines(from, to, length, count),
            _ => copy_each(from, to, length, 0..count),
        }
    }
}

/// Moves whole cache lines of the target, and a line's length at each end of a run.
#[multiversion(targets("x86_64+avx512f+avx512bw+avx512dq+avx512vl", "x86_64+avx2"))]
unsafe fn copy_lines(from: Runs, to: Runs, length: usize, count: usize) {
    let (ahead, last) = (ahead(from, length, count), length - LINE);
    for index in 0..count as isize {
        let (from, to) =
            (from.0.wrapping_offset(index * from.1), to.0.wrapping_offset(index * to.1));
        let copy = |at: usize| {
            prefetch(from.wrapping_add(at + ahead));
            // SAFETY: the caller's promise, and `at` is at most `last`.
            unsafe { copy_nonoverlapping(from.add(at), to.add(at), LINE) };
        };
        if last > 0 {
            copy(0);
        }
        let mut at = LINE - to.addr() % LINE;
        while at < last {
            copy(at);
            at += LINE;
        }
        copy(last);
    }
}

/// Packed bytes mostly come from another core, and a loop of small moves has too few of their cache
/// lines on the way at once. So it asks for those that are this far ahead, unless the copy is so
/// short that they would be another's.
#[inline(always)]
fn ahead(from: Runs, length: usize, count: usize) -> usize {
    if from.1 == length as isize && length * count >= FETCHED_AHEAD / 2 { FETCHED_AHEAD } else { 0 }
}

/// Reversed arrays and every other element, such as the real parts, have loops that move vectors.
#[inline]
unsafe fn copy_numbers<T, const LENGTH: usize>(from: Runs, to: Runs, count: usize) {
    let unit = LENGTH as isize;
    let (source, target) = (from.0.cast::<T>(), to.0.cast::<T>());
    // SAFETY: the caller's promise.
    unsafe {
        match (from.1, to.1) {
            _ if count < VECTOR_RUNS => copy_each(from, to, LENGTH, 0..count),
            strides if strides == (-unit, unit) => copy_at::<T, -1, 1>(source, target, count),
            strides if strides == (unit, -unit) => copy_at::<T, 1, -1>(source, target, count),
            strides if strides == (2 * unit, unit) => copy_at::<T, 2, 1>(source, target, count),
            #[cfg(target_arch = "x86_64")]
            strides if strides == (unit, 2 * unit) && super::avx512::moves(LENGTH) => {
                let done = super::avx512::spread::<LENGTH>(
                    from.0,
                    to.0,
                    count,
                    ahead(from, LENGTH, count),
                );
                copy_each(from, to, LENGTH, done..count);
            }
            _ => copy_short_runs::<LENGTH>(from, to, count),
        }
    }
}

/// The strides are in elements. Knowing them, the compiler moves whole vectors and shuffles them.
#[multiversion(targets("x86_64+avx512f+avx512bw+avx512dq+avx512vl", "x86_64+avx2"))]
unsafe fn copy_at<T, const FROM: isize, const TO: isize>(from: *const T, to: *mut T, count: usize) {
    for index in 0..count as isize {
        // SAFETY: the caller's promise.
        unsafe {
            to.offset(index * TO).write_unaligned(from.offset(index * FROM).read_unaligned())
        };
    }
}

#[inline]
unsafe fn copy_short_runs<const LENGTH: usize>(from: Runs, to: Runs, count: usize) {
    let (batch, ahead) = ((LINE / LENGTH).min(8), ahead(from, LENGTH, count));
    for first in (0..count / batch).map(|index| index * batch) {
        prefetch(from.0.wrapping_offset(first as isize * from.1).wrapping_add(ahead));
        // SAFETY: the caller's promise.
        unsafe { copy_each(from, to, LENGTH, first..first + batch) };
    }
    // SAFETY: as above.
    unsafe { copy_each(from, to, LENGTH, count - count % batch..count) };
}

#[inline(always)]
unsafe fn copy_each(from: Runs, to: Runs, length: usize, indices: Range<usize>) {
    for index in indices.map(|index| index as isize) {
        // SAFETY: the caller's promise.
        unsafe {
            copy_nonoverlapping(from.0.offset(index * from.1), to.0.offset(index * to.1), length)
        };
    }
}
