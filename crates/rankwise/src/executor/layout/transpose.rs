//! Transposing a matrix in square tiles, each of whose rows is as long as a cache line.

use std::ptr::copy_nonoverlapping;

pub const LINE: usize = 64;

/// The rows or the columns of a matrix, whichever have adjacent elements.
#[derive(Clone, Copy)]
pub struct Lines {
    pub start: *mut u8,
    /// The bytes from each to the next.
    pub stride: isize,
    pub count: usize,
}

impl Lines {
    /// The address of a byte in a line. Either may have wrapped below zero.
    #[inline(always)]
    pub fn at(&self, line: usize, byte: usize) -> *mut u8 {
        self.start.wrapping_offset((line as isize).wrapping_mul(self.stride)).wrapping_add(byte)
    }
}

/// The sides whose lines are worth asking for early, since they are not in this core's cache.
#[derive(Clone, Copy)]
#[cfg_attr(not(target_arch = "x86_64"), expect(dead_code))]
pub struct Ahead {
    pub source: bool,
    pub target: bool,
}

/// Copies element `j` of line `i` to element `i` of line `j`.
///
/// # Safety
///
/// Each side's lines have as many elements as the other has lines, and the sides do not overlap.
/// The `size` of an element is a power of two, and at most 16.
pub unsafe fn transpose(from: Lines, to: Lines, size: usize, ahead: Ahead) {
    // SAFETY: the caller's promise.
    unsafe {
        match size {
            1 => transpose_sized::<1, 64>(from, to, ahead),
            2 => transpose_sized::<2, 32>(from, to, ahead),
            4 => transpose_sized::<4, 16>(from, to, ahead),
            8 => transpose_sized::<8, 8>(from, to, ahead),
            _ => transpose_sized::<16, 4>(from, to, ahead),
        }
    }
}

/// A tile has `SIDE` elements each way.
unsafe fn transpose_sized<const SIZE: usize, const SIDE: usize>(
    from: Lines,
    to: Lines,
    #[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))] ahead: Ahead,
) {
    // More lines than this at once would evict each other, if they lie a power of two apart.
    const READ_AT_ONCE: usize = 8;
    #[cfg(target_arch = "x86_64")]
    if super::avx512::moves(SIZE) {
        // SAFETY: the caller's promise.
        return unsafe { super::avx512::transpose::<SIDE>(from, to, ahead) };
    }
    for first_target in (0..to.count).step_by(SIDE) {
        for first_source in (0..from.count).step_by(READ_AT_ONCE) {
            for j in first_target..to.count.min(first_target + SIDE) {
                for i in first_source..from.count.min(first_source + READ_AT_ONCE) {
                    // SAFETY: the caller's promise.
                    unsafe { copy_nonoverlapping(from.at(i, j * SIZE), to.at(j, i * SIZE), SIZE) };
                }
            }
        }
    }
}
