//! Adding arrays that are not contiguous, by copying them into blocks that are.
//!
//! The order of the terms is free, so the walk follows memory and not the indices.

use std::ops::Range;

use bytemuck::Zeroable;
use ndarray::{ArrayView1, ArrayView2, ArrayViewD, Axis, Ix1, Ix2};

use super::Accumulator;
use super::stream::Stream;
use super::term::Term;

/// Elements copied at a time from each array: few enough to stay in the first-level cache.
const BLOCK: usize = 1024;
/// Contiguous rows of this length are added where they lie.
const LONG_ROW: usize = 256;
/// Rows shorter than this cost more to start than to copy.
const SHORT_ROW: usize = 16;
/// The rows and columns taken at a time when a walk goes against an array's grain: few enough that
/// its cache lines are still there when their other elements are wanted.
const TILE: (usize, usize) = (256, 64);

/// Adds the terms of two views of one shape.
pub(super) fn add<'a, K: Term>(
    total: &mut Accumulator,
    mut x: ArrayViewD<'a, K::Float>,
    mut y: ArrayViewD<'a, K::Float>,
) {
    if x.is_empty() {
        return;
    }
    let mut gather = Gather::<K>::new();
    match (x.view().into_dimensionality::<Ix1>(), y.view().into_dimensionality::<Ix1>()) {
        (Ok(x), Ok(y)) => gather.add_lane(total, x, y, 0..x.len()),
        _ => {
            arrange(&mut x, &mut y);
            gather.add_planes(total, x, y);
        }
    }
    gather.finish(total);
}

/// Reorders and merges the axes of two views alike, so that the last two make the best planes.
fn arrange<'a, T>(x: &mut ArrayViewD<'a, T>, y: &mut ArrayViewD<'a, T>) {
    while x.ndim() < 2 {
        x.insert_axis_inplace(Axis(0));
        y.insert_axis_inplace(Axis(0));
    }

    // Make rows as long as both layouts allow, along the axis that is closest in `x`.
    let along = closest_axis(x);
    if x.stride_of(along) < 0 {
        x.invert_axis(along);
        y.invert_axis(along);
    }
    let last = x.ndim() - 1;
    x.swap_axes(along.index(), last);
    y.swap_axes(along.index(), last);
    while let Some(merged) = (0..last).filter(|&axis| x.len_of(Axis(axis)) > 1).find_map(|axis| {
        let (mut x, mut y) = (x.clone(), y.clone());
        (x.merge_axes(Axis(axis), Axis(last)) && y.merge_axes(Axis(axis), Axis(last)))
            .then_some((x, y))
    }) {
        (*x, *y) = merged;
    }

    // Planes take in the axis that is closest in `y`, or else are as large as can be.
    let across = match closest_axis(y).index() {
        axis if axis != last => axis,
        _ => (0..last).max_by_key(|&axis| x.len_of(Axis(axis))).unwrap_or(0),
    };
    x.swap_axes(across, last - 1);
    y.swap_axes(across, last - 1);
}

/// The axis along which elements lie closest in memory, not counting any that repeats one element.
fn closest_axis<T>(x: &ArrayViewD<T>) -> Axis {
    let axes = (0..x.ndim()).map(Axis);
    axes.min_by_key(|&axis| distance(x.len_of(axis), x.stride_of(axis))).unwrap_or(Axis(0))
}

/// Orders axes by how well they suit an inner loop.
pub(super) fn distance(len: usize, stride: isize) -> impl Ord + use<> {
    (len <= 1, stride == 0, stride.unsigned_abs())
}

/// A stream, and the block that is being filled for it.
pub(super) struct Gather<K: Term> {
    stream: Stream<K>,
    x: [K::Float; BLOCK],
    y: [K::Float; BLOCK],
    filled: usize,
}

impl<K: Term> Gather<K> {
    #[inline]
    pub fn new() -> Self {
        let zero = K::Float::zeroed();
        Self { stream: Stream::new(), x: [zero; BLOCK], y: [zero; BLOCK], filled: 0 }
    }

    /// Hands over the terms held back, and starts afresh.
    pub fn finish(&mut self, total: &mut Accumulator) {
        self.flush(total);
        self.stream.finish(total);
    }

    /// Adds the elements at `range` in two lanes.
    #[inline]
    pub fn add_lane(
        &mut self,
        total: &mut Accumulator,
        x: ArrayView1<K::Float>,
        y: ArrayView1<K::Float>,
        mut range: Range<usize>,
    ) {
        if range.len() >= LONG_ROW
            && let (Some(x), Some(y)) = (x.as_slice(), y.as_slice())
        {
            return self.stream.add(total, &x[range.clone()], &y[range]);
        }
        while !range.is_empty() {
            let count = range.len().min(BLOCK - self.filled);
            copy(&mut self.x[self.filled..][..count], x, range.start);
            if K::IS_PRODUCT {
                copy(&mut self.y[self.filled..][..count], y, range.start);
            }
            range.start += count;
            self.filled += count;
            if self.filled == BLOCK {
                self.flush(total);
            }
        }
    }

    fn add_planes(
        &mut self,
        total: &mut Accumulator,
        x: ArrayViewD<K::Float>,
        y: ArrayViewD<K::Float>,
    ) {
        match (x.view().into_dimensionality::<Ix2>(), y.view().into_dimensionality::<Ix2>()) {
            (Ok(x), Ok(y)) => self.add_plane(total, x, y),
            _ => {
                for (x, y) in x.outer_iter().zip(y.outer_iter()) {
                    self.add_planes(total, x, y);
                }
            }
        }
    }

    fn add_plane(
        &mut self,
        total: &mut Accumulator,
        x: ArrayView2<K::Float>,
        y: ArrayView2<K::Float>,
    ) {
        let (rows, columns) = x.dim();
        if columns < SHORT_ROW && rows > columns {
            // Go down the columns instead.
            for band in runs(rows, TILE.0) {
                for column in 0..columns {
                    self.add_lane(total, x.column(column), y.column(column), band.clone());
                }
            }
            return;
        }
        let crossed = distance(rows, y.strides()[0]) < distance(columns, y.strides()[1]);
        let (height, width) = if crossed { TILE } else { (rows, columns) };
        for band in runs(rows, height) {
            for range in runs(columns, width) {
                for row in band.clone() {
                    self.add_lane(total, x.row(row), y.row(row), range.clone());
                }
            }
        }
    }

    fn flush(&mut self, total: &mut Accumulator) {
        let y = if K::IS_PRODUCT { &self.y } else { &self.x };
        self.stream.add(total, &self.x[..self.filled], &y[..self.filled]);
        self.filled = 0;
    }
}

/// Fills `block` from `lane[start..]`.
#[inline]
fn copy<T: Copy>(block: &mut [T], lane: ArrayView1<T>, start: usize) {
    let (_, lane) = lane.split_at(Axis(0), start);
    let (lane, _) = lane.split_at(Axis(0), block.len());
    match lane.as_slice() {
        Some(lane) => block.copy_from_slice(lane),
        None => (0..lane.len()).for_each(|i| block[i] = lane[i]),
    }
}

/// Cuts `0..len` into ranges of at most `step`.
pub(super) fn runs(len: usize, step: usize) -> impl Iterator<Item = Range<usize>> {
    (0..len).step_by(step).map(move |start| start..len.min(start + step))
}
