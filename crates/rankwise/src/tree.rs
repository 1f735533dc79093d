//! The promised tree over a long list of elements, of which each rank has a stretch.
//!
//! The tree's subtrees are the blocks whose length is a power of two and divides their start, and
//! the joins of the last of those. So a stretch is a few whole subtrees wherever it is cut, and only
//! their totals need travel.

use crate::Element;
use crate::array::Elements;
use crate::raw::Kernel;
use multiversion::multiversion;
use std::ops::Range;
use std::ptr::null_mut;

/// Totals are combined this many pairs at a time: enough for vectors, and few for the nearest cache.
const RUN: usize = 256;

/// The largest subtrees that make up `stretch`, in order: at most two of each length.
fn subtrees(mut stretch: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    std::iter::from_fn(move || {
        let level = stretch.len().checked_ilog2()?.min(stretch.start.trailing_zeros());
        stretch.start += 1 << level;
        Some(stretch.start - (1 << level)..stretch.start)
    })
}

/// Evaluates the tree over elements of type `T`, whose totals have type `W`.
pub(crate) struct Tree<'a, T, W> {
    elements: Elements<'a, T>,
    /// Leaves that had to be copied, and then widened.
    leaves: (Vec<T>, Vec<W>),
    pairs: Pairs<'a, W>,
}

impl<'a, T: Element, W: Element> Tree<'a, T, W> {
    /// # Safety
    ///
    /// The kernel is made for `T`. `W` is its wide type if it has one, and else `T`.
    pub unsafe fn new(elements: Elements<'a, T>, kernel: Kernel<'a>) -> Self {
        let room = elements.len().min(2 * RUN);
        let (mut sides, base) = aligned(room);
        sides.resize(base + room, W::zeroed());
        let pairs = Pairs { kernel, sides, base, count: 0 };
        Self { elements, leaves: Default::default(), pairs }
    }

    /// The totals of this rank's subtrees, if its elements come at `start` in the whole list.
    pub fn own_totals(&mut self, start: usize) -> Vec<W> {
        let len = self.elements.len();
        // Each level of the recursion holds one run, and the deepest two.
        let (mut stack, base) = aligned(len.min(RUN * (2 + (len / RUN + 1).ilog2() as usize)));
        let total = |subtree: Range<usize>| {
            stack.truncate(base);
            self.push_run(subtree.start - start..subtree.end - start, &mut stack);
            while stack.len() > base + 1 {
                self.pairs.halve(&mut stack, base);
            }
            stack[base]
        };
        subtrees(start..start + len).map(total).collect()
    }

    /// The result, from all the ranks' totals in order and the lengths of their stretches.
    pub fn join(&mut self, totals: &[W], lengths: &[usize]) -> Option<T> {
        let (mut stack, mut totals, mut start) = (Vec::<W>::new(), totals.iter(), 0);
        let end = lengths.iter().sum();
        for &length in lengths {
            for (subtree, &total) in subtrees(start..start + length).zip(&mut totals) {
                let merged = (0..rankwise_plan::merges(subtree, end)).fold(total, |right, _| {
                    self.pairs.one(stack.pop().expect("a right subtree has a left one"), right)
                });
                stack.push(merged);
            }
            start += length;
        }
        let (total, mut result) = (stack.pop()?, T::zeroed());
        let (to, from) = ((&raw mut result).cast::<u8>(), (&raw const total).cast::<u8>());
        // SAFETY: the promise made to `new`.
        unsafe {
            match self.pairs.kernel.wide {
                Some(wide) => (wide.narrow)(to, from, 1),
                None => to.copy_from(from, size_of::<T>()),
            }
        }
        Some(result)
    }

    /// Pushes the totals of at most `RUN` equal subtrees that make up the subtree at `range`.
    /// Stopping there, and not at one total, keeps every loop long until the very end.
    fn push_run(&mut self, range: Range<usize>, totals: &mut Vec<W>) {
        if range.len() > 2 * RUN {
            let (done, middle) = (totals.len(), range.start + range.len() / 2);
            self.push_run(range.start..middle, totals);
            self.push_run(middle..range.end, totals);
            return self.pairs.halve(totals, done);
        }
        let (copied, widened) = &mut self.leaves;
        let leaves = self.elements.run(range, copied);
        // SAFETY: the promise made to `new`.
        let leaves = unsafe {
            match self.pairs.kernel.wide {
                Some(wide) => wide.widen_all(leaves, widened),
                None => std::slice::from_raw_parts(leaves.as_ptr().cast(), leaves.len()),
            }
        };
        if let [leaf] = leaves {
            return totals.push(*leaf);
        }
        self.pairs.take(leaves);
        self.pairs.push_totals(totals);
    }
}

/// Combines neighbours with a kernel, which wants the lefts side by side and the rights too.
struct Pairs<'a, W> {
    /// Combines elements of type `W`.
    kernel: Kernel<'a>,
    /// From `base` on, `count` lefts and then as many rights.
    sides: Vec<W>,
    base: usize,
    count: usize,
}

impl<W: Element> Pairs<'_, W> {
    /// Replaces each pair of `totals[start..]` by its total.
    fn halve(&mut self, totals: &mut Vec<W>, start: usize) {
        self.take(&totals[start..]);
        totals.truncate(start);
        self.push_totals(totals);
    }

    fn take(&mut self, neighbours: &[W]) {
        self.count = neighbours.len() / 2;
        let (lefts, rights) = self.sides[self.base..].split_at_mut(self.count);
        unzip(neighbours.as_chunks().0, lefts, rights);
    }

    fn push_totals(&self, totals: &mut Vec<W>) {
        totals.reserve(self.count);
        let (lefts, rights) = self.sides[self.base..].split_at(self.count);
        // SAFETY: each side has `count` elements, and there is room for as many totals.
        unsafe {
            let out = totals.spare_capacity_mut().as_mut_ptr().cast();
            self.combine(out, lefts.as_ptr(), rights.as_ptr(), self.count);
            totals.set_len(totals.len() + self.count);
        }
    }

    fn one(&self, left: W, right: W) -> W {
        let mut total = left;
        // SAFETY: each is one element.
        unsafe { self.combine(&mut total, &left, &right, 1) };
        total
    }

    /// # Safety
    ///
    /// Each pointer leads to `count` elements, and `out` overlaps neither input.
    unsafe fn combine(&self, out: *mut W, lefts: *const W, rights: *const W, count: usize) {
        let Kernel { combine, context, .. } = self.kernel;
        // SAFETY: the caller's promise, and the kernel is for `W`.
        unsafe { combine(context, out.cast(), null_mut(), lefts.cast(), rights.cast(), count) }
    }
}

/// A vector with room for `room` more elements, and its length: enough padding for the next to start
/// a cache line, if that can be done. Vectors that straddle lines take twice as long.
fn aligned<W: Element>(room: usize) -> (Vec<W>, usize) {
    const LINE: usize = 64;
    let most = LINE / size_of::<W>().max(1);
    let mut vector = Vec::<W>::with_capacity(most + room);
    let padding = vector.as_ptr().align_offset(LINE).min(most);
    vector.resize(padding, W::zeroed());
    (vector, padding)
}

#[cfg_attr(target_family = "wasm", target_feature(enable = "simd128"))]
#[multiversion(targets("x86_64+avx512f+avx512bw+avx512dq+avx512vl", "x86_64+avx2"))]
fn unzip<W: Copy>(pairs: &[[W; 2]], lefts: &mut [W], rights: &mut [W]) {
    for ((pair, left), right) in pairs.iter().zip(lefts).zip(rights) {
        [*left, *right] = *pair;
    }
}
