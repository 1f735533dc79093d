//! Reading and writing a range of a strided array's bytes, in row-major order.

use super::port::copy_bytes;
use crate::raw::{MAX_DIMENSIONS, View};
use smallvec::SmallVec;
use std::ops::Range;
use std::ptr::copy_nonoverlapping;

const FETCHED_AHEAD: usize = 4096;

#[derive(Clone, Copy)]
struct Step {
    extent: usize,
    stride: isize,
}

/// Runs of adjacent bytes, repeated along some axes. Axes that continue each other are merged.
#[derive(Clone, Default)]
pub(crate) struct Layout {
    run: usize,
    /// Innermost first. Empty if there is one run.
    steps: SmallVec<[Step; 4]>,
}

/// Some rows of an array, along one axis.
pub(crate) type Rows = Option<(usize, Range<usize>)>;

impl Layout {
    /// Becomes the layout of `rows` of `view`, and gives their first byte and their size in bytes.
    /// `by_columns` walks the axes in reverse.
    pub fn set(
        &mut self,
        view: &View,
        element_size: usize,
        rows: Rows,
        by_columns: bool,
    ) -> (*mut u8, usize) {
        let mut axes = SmallVec::<[Step; 8]>::new();
        let (mut start, mut packed) = (view.start, element_size);
        for (axis, &whole) in view.shape().iter().enumerate().rev() {
            let stride = view.strides().map_or(packed as isize, |s| s[axis] * view.unit as isize);
            let range = rows.clone().filter(|rows| rows.0 == axis).map_or(0..whole, |rows| rows.1);
            start = start.wrapping_offset(stride.wrapping_mul(range.start as isize));
            packed = packed.wrapping_mul(whole);
            axes.push(Step { extent: range.len(), stride });
        }
        if by_columns {
            axes.reverse();
        }
        self.run = element_size;
        self.steps.clear();
        if axes.iter().any(|axis| axis.extent == 0) {
            return (start, 0);
        }
        for axis in axes.iter().filter(|axis| axis.extent > 1) {
            match self.steps.last_mut() {
                None if axis.stride == self.run as isize => self.run *= axis.extent,
                Some(last) if axis.stride == last.stride.wrapping_mul(last.extent as isize) => {
                    last.extent *= axis.extent;
                }
                _ => self.steps.push(*axis),
            }
        }
        (start, self.steps.iter().fold(self.run, |bytes, step| bytes * step.extent))
    }

    /// The bytes in each run.
    pub fn run(&self) -> usize {
        self.run
    }

    pub fn is_one_run(&self) -> bool {
        self.steps.is_empty()
    }

    /// Copies `bytes` bytes, from `offset` on, between the array at `start` and `packed`: out of
    /// the array if `PACK`, and else into it.
    ///
    /// # Safety
    ///
    /// The layout has more than one run and describes the array, and the range lies within both.
    pub unsafe fn copy<const PACK: bool>(
        &self,
        start: *mut u8,
        offset: usize,
        mut packed: *mut u8,
        bytes: usize,
    ) {
        let stride = self.steps[0].stride;
        self.walk(start, offset, bytes, |spread, length, count| {
            let (there, here) = ((spread, stride), (packed, length as isize));
            let (from, to) = if PACK { (there, here) } else { (here, there) };
            // SAFETY: these runs lie within the caller's range.
            unsafe { copy_runs(from, to, length, count) };
            packed = packed.wrapping_add(length * count);
        });
    }

    /// [`Layout::copy`] for any layout.
    ///
    /// # Safety
    ///
    /// The layout describes the array, and the range lies within both.
    #[inline]
    pub unsafe fn copy_any<const PACK: bool>(
        &self,
        start: *mut u8,
        offset: usize,
        packed: *mut u8,
        bytes: usize,
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            match (self.is_one_run(), PACK) {
                _ if bytes == 0 => {}
                (true, true) => copy_bytes(start.add(offset), packed, bytes),
                (true, false) => copy_bytes(packed, start.add(offset), bytes),
                (false, _) => self.copy::<PACK>(start, offset, packed, bytes),
            }
        }
    }

    /// Copies the array at `from` to the one at `to`.
    ///
    /// # Safety
    ///
    /// The layout describes both, which have `bytes` bytes and no element in common.
    #[inline]
    pub unsafe fn duplicate(&self, from: *mut u8, to: *mut u8, bytes: usize) {
        let Some(&Step { stride, .. }) = self.steps.first() else {
            // SAFETY: the caller's promise.
            return unsafe { copy_bytes(from, to, bytes) };
        };
        self.walk(from, 0, bytes, |source, length, count| {
            let target = to.wrapping_add(source.addr().wrapping_sub(from.addr()));
            // SAFETY: these runs lie at the same places in both.
            unsafe { copy_runs((source, stride), (target, stride), length, count) };
        });
    }

    /// Calls `visit` with the address, length and number of the runs, or parts of runs, that make
    /// up a range of the bytes. Those of one call lie along the innermost axis.
    #[inline]
    fn walk(
        &self,
        start: *mut u8,
        offset: usize,
        mut bytes: usize,
        mut visit: impl FnMut(*mut u8, usize, usize),
    ) {
        let (inner, run) = (self.steps[0], self.run);
        if offset == 0 && bytes == inner.extent * run {
            return visit(start, run, inner.extent);
        }
        if self.steps.len() == 1 && run.is_power_of_two() && (offset | bytes) & (run - 1) == 0 {
            let (first, count) = (offset >> run.ilog2(), bytes >> run.ilog2());
            return visit(start.wrapping_offset(first as isize * inner.stride), run, count);
        }
        let mut index = [0; MAX_DIMENSIONS];
        let (mut runs_before, mut skip, mut at) = (offset / run, offset % run, start);
        for (position, step) in index.iter_mut().zip(&self.steps) {
            (*position, runs_before) = (runs_before % step.extent, runs_before / step.extent);
            at = at.wrapping_offset(*position as isize * step.stride);
        }
        while bytes > 0 {
            // Either part of one run, or all the whole runs that are left along the inner axis.
            let (length, count) = match (inner.extent - index[0]) * run {
                _ if skip > 0 || bytes < run => ((run - skip).min(bytes), 1),
                rest if rest <= bytes => (run, inner.extent - index[0]),
                _ => (run, bytes / run),
            };
            visit(at.wrapping_add(skip), length, count);
            (bytes, skip) = (bytes - length * count, 0);
            let mut advance = count;
            for (position, step) in index.iter_mut().zip(&self.steps) {
                *position += advance;
                at = at.wrapping_offset(advance as isize * step.stride);
                if *position < step.extent {
                    break;
                }
                at = at.wrapping_offset(-(step.extent as isize) * step.stride);
                (*position, advance) = (0, 1);
            }
        }
    }
}

/// The first of some runs, and the bytes from each to the next.
type Runs = (*mut u8, isize);

/// # Safety
///
/// Both sides have `count` runs of `length` bytes, which do not overlap.
#[inline]
unsafe fn copy_runs(from: Runs, to: Runs, length: usize, count: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        // A length that is known here becomes one move, not a call.
        match length {
            1 => copy_short_runs::<1>(from, to, count),
            2 => copy_short_runs::<2>(from, to, count),
            4 => copy_short_runs::<4>(from, to, count),
            8 => copy_short_runs::<8>(from, to, count),
            12 => copy_short_runs::<12>(from, to, count),
            16 => copy_short_runs::<16>(from, to, count),
            24 => copy_short_runs::<24>(from, to, count),
            32 => copy_short_runs::<32>(from, to, count),
            _ => copy_each(from, to, length, 0..count),
        }
    }
}

/// Packed bytes mostly come from another core, and a loop of small moves has too few of their
/// cache lines on the way at once. So it asks for those that are [`FETCHED_AHEAD`].
#[inline]
unsafe fn copy_short_runs<const LENGTH: usize>(from: Runs, to: Runs, count: usize) {
    let batch = (64 / LENGTH).min(8);
    let ahead = if from.1 == LENGTH as isize { FETCHED_AHEAD } else { 0 };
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

#[inline(always)]
fn prefetch(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch is a hint, and never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    let _ = address;
}
