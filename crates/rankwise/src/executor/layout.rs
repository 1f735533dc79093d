//! Reading and writing a range of a strided array's bytes, in row-major order.

use super::port::copy_bytes;
use crate::raw::{MAX_DIMENSIONS, View};
use smallvec::SmallVec;
use std::ops::Range;
use std::ptr::copy_nonoverlapping;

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

    /// [`Layout::copy`] for all of an array, of any layout.
    ///
    /// # Safety
    ///
    /// The layout describes the array, and both sides have its size of `bytes`.
    #[inline]
    pub unsafe fn copy_all<const PACK: bool>(&self, start: *mut u8, packed: *mut u8, bytes: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            match (self.is_one_run(), PACK) {
                (true, true) => copy_bytes(start, packed, bytes),
                (true, false) => copy_bytes(packed, start, bytes),
                (false, _) => self.copy::<PACK>(start, 0, packed, bytes),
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
unsafe fn copy_runs((from, from_stride): Runs, (to, to_stride): Runs, length: usize, count: usize) {
    macro_rules! each_run {
        ($length:expr) => {
            for index in 0..count as isize {
                // SAFETY: the caller's promise.
                unsafe {
                    let (from, to) =
                        (from.offset(index * from_stride), to.offset(index * to_stride));
                    copy_nonoverlapping(from, to, $length);
                }
            }
        };
    }
    // A length that is known here becomes one move, not a call.
    match length {
        1 => each_run!(1),
        2 => each_run!(2),
        4 => each_run!(4),
        8 => each_run!(8),
        12 => each_run!(12),
        16 => each_run!(16),
        24 => each_run!(24),
        32 => each_run!(32),
        _ => each_run!(length),
    }
}
