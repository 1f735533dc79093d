//! The two rules that fix every result: how rows are dealt out, and how ranks are combined.

use std::ops::Range;

/// The rows that `rank` gets when `len` rows are dealt out to `size` ranks: the first `len % size`
/// ranks get one more than the rest, as in NumPy's `array_split`.
///
/// ```
/// # use rankwise_plan::partition;
/// assert_eq!([0, 1, 2].map(|rank| partition(8, 3, rank)), [0..3, 3..6, 6..8]);
/// ```
///
/// # Panics
///
/// If `rank` is not below `size`.
#[inline]
#[track_caller]
pub fn partition(len: usize, size: usize, rank: usize) -> Range<usize> {
    assert!(rank < size, "there is no rank {rank} among {size}");
    let (each, spare) = (len / size, len % size);
    let start = rank * each + rank.min(spare);
    start..start + each + usize::from(rank < spare)
}

/// Part `part` of `parts`, out of `count` units of `unit` bytes. Parts start on cache lines where
/// they can, so that no two ranks write the same line.
#[inline]
pub fn part_of(count: usize, unit: usize, parts: usize, part: usize) -> Range<usize> {
    const LINE: usize = 64;
    if parts == 1 {
        return 0..count;
    }
    let grain = LINE >> unit.trailing_zeros().min(LINE.ilog2());
    let grains = partition(count.div_ceil(grain), parts, part);
    count.min(grains.start * grain)..count.min(grains.end * grain)
}

/// Where a reduction over two or more `ranks` divides: after the largest power of two of them that
/// leaves some over. Six ranks give `((0+1)+(2+3))+(4+5)`.
#[inline]
pub fn split(ranks: Range<usize>) -> usize {
    ranks.start + (1 << (ranks.len() - 1).ilog2())
}

/// The promised tree over `0..end` as a program for a stack: how many times the top two values
/// are combined once the subtree over `ranks` has been pushed.
#[inline]
pub fn merges(ranks: Range<usize>, end: usize) -> u32 {
    if ranks.end == end {
        // The stack holds one subtree for each binary digit of the ranks before this one.
        ranks.start.count_ones()
    } else {
        (ranks.start >> ranks.len().ilog2()).trailing_ones()
    }
}

/// The fewest subtrees of the promised tree over `0..size` that cover `ranks`, in order. They are
/// all that a rank which holds those ranks' values may combine.
///
/// ```
/// # use rankwise_plan::subtrees;
/// assert_eq!(Vec::from_iter(subtrees(1..7, 7)), [1..2, 2..4, 4..7]);
/// assert_eq!(Vec::from_iter(subtrees(4..7, 8)), [4..6, 6..7]);
/// ```
pub fn subtrees(mut ranks: Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> {
    std::iter::from_fn(move || {
        let (start, left) = (ranks.start, ranks.len());
        let whole = 1 << left.checked_ilog2()?;
        let aligned = 1usize.checked_shl(start.trailing_zeros()).unwrap_or(usize::MAX);
        // The last subtree of each level may fall short of a power of two.
        ranks.start += aligned.min(if ranks.end == size { left } else { whole });
        Some(start..ranks.start)
    })
}
