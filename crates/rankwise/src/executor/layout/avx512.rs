//! The shuffles that a compiler does not find, on vectors as long as a cache line.

use super::transpose::{Ahead, LINE, Lines};
use rankwise_transport::{prefetch, prefetch_to_write};
use std::arch::x86_64::*;
use std::ops::Range;

/// The 32-bit words in a vector.
const WORDS: usize = 16;

/// Whether the functions here can move elements of `size` bytes on this processor.
#[inline]
pub fn moves(size: usize) -> bool {
    size >= 4 && is_x86_feature_detected!("avx512f")
}

/// The two shuffles that interleave the elements of two vectors, which hold `count` each: that
/// which takes their first halves, and that which takes their second.
const fn interleavings(count: usize) -> [__m512i; 2] {
    let (words, mut sources, mut word) = (WORDS.div_ceil(count), [0; 2 * WORDS], 0);
    while word < 2 * WORDS {
        let element = word / words;
        sources[word] = (element % 2 * WORDS + element / 2 * words + word % words) as u32;
        word += 1;
    }
    // SAFETY: any bits are a vector.
    unsafe { std::mem::transmute::<[u32; 2 * WORDS], _>(sources) }
}

/// Copies packed elements to every other place, and does not touch the places between. Gives the
/// number that it has copied, which is all that fill vectors. It asks for the source so far `ahead`.
///
/// # Safety
///
/// [`moves`] allows `SIZE`, and both sides have `count` elements.
#[target_feature(enable = "avx512f")]
pub unsafe fn spread<const SIZE: usize>(
    from: *const u8,
    to: *mut u8,
    count: usize,
    ahead: usize,
) -> usize {
    let (vectors, shuffles) = (count * SIZE / LINE, const { interleavings(LINE / SIZE) });
    let places = if SIZE == 4 { 0x5555 } else { 0x3333 };
    for index in 0..vectors {
        // SAFETY: the caller's promise. What a mask leaves out is not accessed.
        unsafe {
            prefetch(from.wrapping_add(index * LINE + ahead));
            let packed = _mm512_loadu_si512(from.add(index * LINE).cast());
            for (half, shuffle) in shuffles.into_iter().enumerate() {
                let doubled = _mm512_permutexvar_epi32(shuffle, packed);
                _mm512_mask_storeu_epi32(to.add((2 * index + half) * LINE).cast(), places, doubled);
            }
        }
    }
    vectors * LINE / SIZE
}

/// Transposes in tiles of `SIDE` elements each way. A vector that straddles two cache lines would
/// fetch each twice, so the tiles are laid on the lines, and those at the edges are masked.
///
/// # Safety
///
/// As for [`super::transpose::transpose`], and [`moves`] allows the elements' size.
#[target_feature(enable = "avx512f")]
pub unsafe fn transpose<const SIDE: usize>(from: Lines, to: Lines, ahead: Ahead) {
    let size = LINE / SIDE;
    // How many elements before a line's first the tiles begin, if the extra tile pays.
    let lead = |lines: Lines, length: usize| {
        let alike = lines.stride.unsigned_abs().is_multiple_of(LINE) && length >= 4 * SIDE;
        if alike { lines.start.addr() % LINE / size } else { 0 }
    };
    let (row_lead, column_lead) = (lead(to, from.count), lead(from, to.count));
    // Which of a tile's places hold some of `count` elements.
    let within = |first: usize, lead: usize, count: usize| {
        lead.saturating_sub(first)..(count + lead - first).min(SIDE)
    };
    for column in (0..to.count + column_lead).step_by(SIDE) {
        let columns = within(column, column_lead, to.count);
        for row in (0..from.count + row_lead).step_by(SIDE) {
            let rows = within(row, row_lead, from.count);
            let (i, j) = (row.wrapping_sub(row_lead), column.wrapping_sub(column_lead));
            let source = Lines { start: from.at(i, j.wrapping_mul(size)), ..from };
            let target = Lines { start: to.at(j, i.wrapping_mul(size)), ..to };
            // A processor does not foresee the next tiles along so many lines.
            if ahead.source {
                (0..SIDE).for_each(|i| prefetch(source.at(i, LINE)));
            }
            if ahead.target {
                (SIDE..2 * SIDE).for_each(|j| prefetch_to_write(target.at(j, 0), 1));
            }
            // SAFETY: those rows and columns of the tile lie within both sides.
            unsafe {
                if rows.len() == SIDE && columns.len() == SIDE {
                    transpose_tile::<SIDE>(source, target, 0..SIDE, 0..SIDE);
                } else {
                    transpose_tile::<SIDE>(source, target, rows, columns.clone());
                }
            }
        }
    }
}

/// Touches only those `rows` and `columns` of the source's tile, and their places in the target's.
#[inline(always)]
unsafe fn transpose_tile<const SIDE: usize>(
    from: Lines,
    to: Lines,
    rows: Range<usize>,
    columns: Range<usize>,
) {
    let below = |place: usize| (1u32 << (place * WORDS / SIDE)) - 1;
    let mask = |places: &Range<usize>| (below(places.end) - below(places.start)) as u16;
    let shuffles = const { interleavings(SIDE) };
    // SAFETY: the caller's promise, and it has AVX-512. What a mask leaves out is not accessed.
    unsafe {
        let mut tile = [_mm512_setzero_si512(); SIDE];
        for (i, line) in tile.iter_mut().enumerate() {
            if rows.contains(&i) {
                *line = _mm512_maskz_loadu_epi32(mask(&columns), from.at(i, 0).cast());
            }
        }
        // Each round moves one bit of an element's place between its row and its column.
        for _ in 0..SIDE.ilog2() {
            let before = tile;
            for (i, line) in tile.iter_mut().enumerate() {
                let (upper, lower) = (before[i / 2], before[(SIDE + i) / 2]);
                *line = _mm512_permutex2var_epi32(upper, shuffles[i % 2], lower);
            }
        }
        for (j, line) in tile.into_iter().enumerate() {
            if columns.contains(&j) {
                _mm512_mask_storeu_epi32(to.at(j, 0).cast(), mask(&rows), line);
            }
        }
    }
}
