//! Reading and writing a range of a strided array's bytes, in row-major order.

#[cfg(target_arch = "x86_64")]
mod avx512;
mod runs;
mod transpose;

use self::runs::copy_runs;
use self::transpose::{Ahead, LINE, Lines, transpose};
use super::port::copy_bytes;
use crate::raw::{MAX_DIMENSIONS, View};
use rankwise_transport::{outgrows_cache, prefetch_all};
use smallvec::SmallVec;
use std::ops::Range;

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

/// A place among evenly spaced runs.
#[derive(Clone, Copy)]
pub(crate) struct Strip {
    pub at: *mut u8,
    /// The bytes left in this run. Zero at the end of the last.
    pub left: usize,
    /// How many runs follow, the size of each, and the bytes from the end of one to the next.
    more: usize,
    run: usize,
    gap: isize,
}

impl Strip {
    #[inline]
    pub fn endless(at: *mut u8) -> Self {
        Self { at, left: usize::MAX, more: 0, run: 0, gap: 0 }
    }

    /// Moves past so many of the bytes that are left in its run.
    #[inline]
    pub fn pass(&mut self, bytes: usize) {
        (self.at, self.left) = (self.at.wrapping_add(bytes), self.left - bytes);
        if self.left == 0 && self.more > 0 {
            (self.at, self.left) = (self.at.wrapping_offset(self.gap), self.run);
            self.more -= 1;
        }
    }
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
        let (shape, mut start, mut bytes) = (view.shape(), view.start, element_size);
        self.run = element_size;
        self.steps.clear();
        for index in 0..shape.len() {
            let axis = if by_columns { index } else { shape.len() - 1 - index };
            let (mut extent, stride) = (shape[axis], view.stride(axis, element_size));
            if let Some((_, range)) = rows.as_ref().filter(|rows| rows.0 == axis) {
                start = start.wrapping_offset(stride.wrapping_mul(range.start as isize));
                extent = range.len();
            }
            bytes = bytes.wrapping_mul(extent);
            match self.steps.last_mut() {
                _ if extent == 1 => {}
                None if stride == self.run as isize => self.run = self.run.wrapping_mul(extent),
                Some(last) if stride == last.stride.wrapping_mul(last.extent as isize) => {
                    last.extent = last.extent.wrapping_mul(extent);
                }
                _ => self.steps.push(Step { extent, stride }),
            }
        }
        if bytes == 0 {
            self.run = element_size;
            self.steps.clear();
        }
        (start, bytes)
    }

    /// The bytes in each run.
    pub fn run(&self) -> usize {
        self.run
    }

    pub fn is_one_run(&self) -> bool {
        self.steps.is_empty()
    }

    /// The bytes in a row along the innermost axis, if it is the rows that are adjacent and not
    /// their runs. Copying one row of such an array uses a scrap of each cache line.
    #[inline]
    fn transposed_row(&self) -> Option<usize> {
        let [inner, outer, ..] = self.steps[..] else { return None };
        let tiles = self.run.is_power_of_two() && self.run <= LINE / 4;
        (tiles && outer.stride == self.run as isize).then_some(inner.extent * self.run)
    }

    /// The bytes that a copy should take at once, to use all of each cache line that it touches.
    pub fn grain(&self) -> usize {
        self.transposed_row().map_or(0, |row| row.saturating_mul(LINE / self.run))
    }

    /// The bytes from `offset` to the next row of the array at `start` that begins cache lines.
    pub fn lead(&self, start: *mut u8, offset: usize) -> usize {
        let Some(row) = self.transposed_row() else { return 0 };
        let (first, grain) = (start.align_offset(LINE) / self.run * row, self.grain());
        (first + grain - offset % grain) % grain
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
        packed: *mut u8,
        bytes: usize,
    ) {
        let Some(row) = self.transposed_row().filter(|row| bytes / 2 >= *row) else {
            // SAFETY: the caller's promise.
            return unsafe { self.copy_by_runs::<PACK>(start, offset, packed, bytes) };
        };
        let head = offset.next_multiple_of(row) - offset;
        let tail = (bytes - head) % row;
        for (at, bytes) in [(0, head), (bytes - tail, tail)].into_iter().filter(|end| end.1 > 0) {
            // SAFETY: this is a part of the caller's range.
            unsafe { self.copy_by_runs::<PACK>(start, offset + at, packed.add(at), bytes) };
        }
        let (Step { extent, stride }, mut packed) = (self.steps[0], packed.wrapping_add(head));
        let large = outgrows_cache(stride.unsigned_abs().saturating_mul(extent));
        // Packed bytes mostly come from another core.
        let ahead = Ahead { source: large || !PACK, target: large && !PACK };
        walk(
            row,
            &self.steps[1..],
            start,
            offset + head,
            bytes - head - tail,
            |spread, _, rows| {
                let there = Lines { start: spread, stride, count: extent };
                let here = Lines { start: packed, stride: row as isize, count: rows };
                let (from, to) = if PACK { (there, here) } else { (here, there) };
                // SAFETY: these rows lie within the caller's range.
                unsafe { transpose(from, to, self.run, ahead) };
                packed = packed.wrapping_add(row * rows);
            },
        );
    }

    /// [`Layout::copy`], in the order of the packed bytes.
    #[inline]
    unsafe fn copy_by_runs<const PACK: bool>(
        &self,
        start: *mut u8,
        offset: usize,
        mut packed: *mut u8,
        bytes: usize,
    ) {
        let stride = self.steps[0].stride;
        walk(self.run, &self.steps, start, offset, bytes, |spread, length, count| {
            let (there, here) = ((spread, stride), (packed, length as isize));
            let (from, to) = if PACK { (there, here) } else { (here, there) };
            // SAFETY: these runs lie within the caller's range.
            unsafe { copy_runs(from, to, length, count) };
            packed = packed.wrapping_add(length * count);
        });
    }

    /// The runs along the innermost axis, from `offset` in the array at `start` on.
    pub fn strip(&self, start: *mut u8, offset: usize) -> Strip {
        let (mut before, skip, mut at) = (offset / self.run, offset % self.run, start);
        let Step { extent, stride } = self.steps[0];
        let more = extent - 1 - before % extent;
        for step in &self.steps {
            at = at.wrapping_offset((before % step.extent) as isize * step.stride);
            before /= step.extent;
        }
        let (run, gap) = (self.run, stride - self.run as isize);
        Strip { at: at.wrapping_add(skip), left: run - skip, more, run, gap }
    }

    /// Starts fetching what [`Layout::copy`] would read of the array.
    pub fn prefetch(&self, start: *mut u8, offset: usize, bytes: usize) {
        let stride = self.steps[0].stride;
        walk(self.run, &self.steps, start, offset, bytes, |first, length, count| {
            let last = first.wrapping_offset((count as isize - 1) * stride);
            if stride.unsigned_abs() <= LINE {
                prefetch_all(first.min(last), first.addr().abs_diff(last.addr()) + length);
            } else if length >= LINE {
                (0..count as isize)
                    .for_each(|run| prefetch_all(first.wrapping_offset(run * stride), length));
            }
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
        walk(self.run, &self.steps, from, 0, bytes, |source, length, count| {
            let target = to.wrapping_add(source.addr().wrapping_sub(from.addr()));
            // SAFETY: these runs lie at the same places in both.
            unsafe { copy_runs((source, stride), (target, stride), length, count) };
        });
    }
}

/// Calls `visit` with the address, length and number of the runs, or parts of runs, that make
/// up a range of the bytes. Those of one call lie along the innermost axis.
#[inline]
fn walk(
    run: usize,
    steps: &[Step],
    start: *mut u8,
    offset: usize,
    mut bytes: usize,
    mut visit: impl FnMut(*mut u8, usize, usize),
) {
    let inner = steps[0];
    if offset == 0 && bytes == inner.extent * run {
        return visit(start, run, inner.extent);
    }
    if steps.len() == 1 && run.is_power_of_two() && (offset | bytes) & (run - 1) == 0 {
        let (first, count) = (offset >> run.ilog2(), bytes >> run.ilog2());
        return visit(start.wrapping_offset(first as isize * inner.stride), run, count);
    }
    let mut index = [0; MAX_DIMENSIONS];
    let (mut runs_before, mut skip, mut at) = (offset / run, offset % run, start);
    for (position, step) in index.iter_mut().zip(steps) {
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
        for (position, step) in index.iter_mut().zip(steps) {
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

#[cfg(test)]
mod tests {
    use super::*;
    use ndarray::{Array3, ArrayViewMut3, s};
    use proptest::prelude::*;

    /// Packs and unpacks a range of a view's bytes, and compares each with `ndarray`'s own order.
    fn check<const SIZE: usize>(shape: [usize; 3], arrangement: usize, ends: [f64; 2]) {
        let element = |n: usize| -> [u8; SIZE] {
            std::array::from_fn(|byte| ((n * SIZE + byte).wrapping_mul(2_654_435_761) >> 11) as u8)
        };
        fn arranged<T>(array: &mut Array3<T>, arrangement: usize) -> ArrayViewMut3<'_, T> {
            match arrangement {
                0 => array.view_mut().permuted_axes([0, 2, 1]),
                1 => array.slice_mut(s![..;-1, ..;-2, 1..]).permuted_axes([0, 2, 1]),
                2 => array.slice_mut(s![.., ..;-1, ..;-1]),
                3 => array.slice_mut(s![.., .., ..;2]),
                _ => array.view_mut().reversed_axes(),
            }
        }
        let mut array = Array3::from_shape_fn(shape, |(i, j, k)| element((i * 200 + j) * 200 + k));
        let mut expected = array.clone();
        let mut view = arranged(&mut array, arrangement);
        let mut in_order: Vec<u8> = view.iter().flatten().copied().collect();

        let (mut layout, first) = (Layout::default(), view.as_mut_ptr().cast_const().cast());
        let raw = View::strided(first, view.shape(), view.strides(), SIZE);
        let (start, bytes) = layout.set(&raw, SIZE, None, false);
        let [from, to] = ends.map(|share| (share.clamp(0.0, 1.0) * bytes as f64) as usize);
        let mut packed = vec![0; to - from];
        // SAFETY: the layout is the view's, and the range lies within it.
        unsafe { layout.copy_any::<true>(start, from, packed.as_mut_ptr(), to - from) };
        assert!(packed == in_order[from..to]);

        packed.iter_mut().for_each(|byte| *byte = !*byte);
        // SAFETY: as above.
        unsafe { layout.copy_any::<false>(start, from, packed.as_mut_ptr(), to - from) };
        in_order[from..to].copy_from_slice(&packed);
        let elements = in_order.as_chunks::<SIZE>().0;
        arranged(&mut expected, arrangement).iter_mut().zip(elements).for_each(|(a, b)| *a = *b);
        assert!(array == expected);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_range_is_copied_in_row_major_order_and_nothing_else_is_written(
            shape in [1..3usize, 2..90, 2..90],
            arrangement in 0..5usize,
            ends in [-0.3..0.5, 0.5..1.3],
        ) {
            let checks = [check::<1>, check::<2>, check::<4>, check::<8>, check::<12>, check::<16>];
            checks.into_iter().for_each(|check| check(shape, arrangement, ends));
        }
    }
}
