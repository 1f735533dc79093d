//! The shuffles that a compiler does not find, on vectors as long as a cache line.

use super::transpose::{LINE, Lines};
use std::arch::x86_64::*;
use std::array::from_fn;

/// The 32-bit words in a vector.
const WORDS: usize = 16;

/// Whether the functions here can move elements of `size` bytes on this processor.
#[inline]
pub fn moves(size: usize) -> bool {
    size >= 4 && is_x86_feature_detected!("avx512f")
}

/// The two shuffles that interleave the elements of two vectors, which hold `count` each: that
/// which takes their first halves, and that which takes their second.
#[inline]
#[target_feature(enable = "avx512f")]
fn interleavings(count: usize) -> [__m512i; 2] {
    let words = WORDS / count;
    [0, WORDS / 2].map(|half| {
        let source = |word: usize| {
            let element = word / words;
            (element % 2 * WORDS + half + element / 2 * words + word % words) as u32
        };
        let sources: [u32; WORDS] = from_fn(source);
        // SAFETY: that is as long as a vector.
        unsafe { _mm512_loadu_si512(sources.as_ptr().cast()) }
    })
}

/// Copies packed elements to every other place, and does not touch the places between. Gives the
/// number that it has copied, which is all that fill vectors.
///
/// # Safety
///
/// [`moves`] allows `SIZE`, and both sides have `count` elements.
#[target_feature(enable = "avx512f")]
pub unsafe fn spread<const SIZE: usize>(from: *const u8, to: *mut u8, count: usize) -> usize {
    let (vectors, shuffles) = (count * SIZE / LINE, interleavings(LINE / SIZE));
    let places = if SIZE == 4 { 0x5555 } else { 0x3333 };
    for index in 0..vectors {
        // SAFETY: the caller's promise. What a mask leaves out is not accessed.
        unsafe {
            let packed = _mm512_loadu_si512(from.add(index * LINE).cast());
            for (half, shuffle) in shuffles.into_iter().enumerate() {
                let doubled = _mm512_permutexvar_epi32(shuffle, packed);
                _mm512_mask_storeu_epi32(to.add((2 * index + half) * LINE).cast(), places, doubled);
            }
        }
    }
    vectors * LINE / SIZE
}

/// Transposes all the whole tiles, which have `SIDE` elements each way.
///
/// # Safety
///
/// As for [`super::transpose::transpose`], and [`moves`] allows the elements' size.
#[target_feature(enable = "avx512f")]
pub unsafe fn transpose<const SIDE: usize>(from: Lines, to: Lines) {
    let shuffles = interleavings(SIDE);
    let (sources, targets) = (from.count / SIDE, to.count / SIDE);
    for target in 0..targets {
        for source in 0..sources {
            // SAFETY: the tile lies within both sides.
            unsafe {
                let mut tile: [__m512i; SIDE] = from_fn(|i| {
                    _mm512_loadu_si512(from.at(source * SIDE + i, target * LINE).cast())
                });
                // Each round moves one bit of an element's place between its row and its column.
                for _ in 0..SIDE.ilog2() {
                    tile = from_fn(|i| {
                        let (upper, lower) = (tile[i / 2], tile[(SIDE + i) / 2]);
                        _mm512_permutex2var_epi32(upper, shuffles[i % 2], lower)
                    });
                }
                for (j, line) in tile.into_iter().enumerate() {
                    _mm512_storeu_si512(to.at(target * SIDE + j, source * LINE).cast(), line);
                }
            }
        }
    }
}
