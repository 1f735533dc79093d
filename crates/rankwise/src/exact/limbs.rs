//! A fixed-point number long enough for any sum of products of `f64`.

use std::ops::Range;

/// The distance between limbs. A signed digit of this width leaves an `i64` room for the sum of
/// 2^20 of them, which the wire form needs.
pub(super) const DIGIT_BITS: u32 = 44;
/// The lowest bit is worth 2^`MIN_EXPONENT`, the square of the smallest subnormal.
pub(super) const MIN_EXPONENT: i32 = -2148;
/// Enough to reach 2^2118: 2^70 times the largest product.
pub(super) const LIMBS: usize = 97;

const DIGIT_MASK: i64 = (1 << DIGIT_BITS) - 1;
/// An addition moves a limb by at most 2^52, so this many cannot take a digit out of an `i64`.
const ADDITIONS_PER_CARRY: u32 = 2047;

/// The number Σ `limbs[i]` × 2^(`DIGIT_BITS` × i + `MIN_EXPONENT`).
///
/// Limbs are signed and may outgrow a digit, so an addition touches only the few that it overlaps,
/// and carrying is rare.
#[derive(Clone)]
pub(super) struct Limbs {
    limbs: [i64; LIMBS],
    /// Limbs outside `start..end` are zero.
    start: usize,
    end: usize,
    /// Additions left before the next carry.
    room: u32,
}

impl Limbs {
    pub const ZERO: Self =
        Self { limbs: [0; LIMBS], start: LIMBS, end: 0, room: ADDITIONS_PER_CARRY };

    /// Becomes the number whose limbs from `start` on are `limbs`, which may hold any values.
    #[inline]
    pub fn set_window(&mut self, start: usize, limbs: &[i64]) {
        self.clear();
        (self.start, self.end) = (start, start + limbs.len());
        self.limbs[start..][..limbs.len()].copy_from_slice(limbs);
        self.carry();
    }

    /// Becomes zero. Unlike assigning [`ZERO`](Self::ZERO), it touches only the limbs in use.
    #[inline]
    pub fn clear(&mut self) {
        self.limbs[self.start.min(self.end)..self.end].fill(0);
        (self.start, self.end, self.room) = (LIMBS, 0, ADDITIONS_PER_CARRY);
    }

    /// Adds `mantissa` × 2^`exponent`, where |`mantissa`| < 2^53.
    #[inline]
    pub fn add_mantissa(&mut self, mantissa: i64, exponent: i32) {
        let (index, shift) = locate(exponent);
        self.add_at(index, [(mantissa << shift) & DIGIT_MASK, mantissa >> (DIGIT_BITS - shift)]);
    }

    /// Adds `value` × 2^`exponent`.
    #[inline]
    pub fn add_wide(&mut self, value: i128, exponent: i32) {
        let (index, shift) = locate(exponent);
        let upper = value >> (DIGIT_BITS - shift);
        let parts = [
            ((value as i64) << shift) & DIGIT_MASK,
            upper as i64 & DIGIT_MASK,
            (upper >> DIGIT_BITS) as i64 & DIGIT_MASK,
            (upper >> (2 * DIGIT_BITS)) as i64,
        ];
        self.add_at(index, parts);
    }

    pub fn add(&mut self, other: &Self) {
        other.for_each_digit(|index, digit| self.add_at(index, [digit]));
    }

    #[inline]
    fn add_at<const N: usize>(&mut self, index: usize, parts: [i64; N]) {
        for (limb, part) in self.limbs[index..index + N].iter_mut().zip(parts) {
            *limb += part;
        }
        if index < self.start {
            self.start = index;
        }
        if index + N > self.end {
            self.end = index + N;
        }
        self.room -= 1;
        if self.room == 0 {
            self.carry_now_and_then();
        }
    }

    #[cold]
    fn carry_now_and_then(&mut self) {
        self.carry();
    }

    /// Brings every limb back to a digit.
    #[inline]
    fn carry(&mut self) {
        let mut carry = 0;
        for index in self.reach() {
            (self.limbs[index], carry) = split(self.limbs[index], carry);
            if index == self.end && self.limbs[index] != 0 {
                self.end += 1;
            }
        }
        self.room = ADDITIONS_PER_CARRY;
    }

    /// Visits the index and value of each non-zero digit, lowest first.
    ///
    /// Digits are balanced, in -2^43..2^43. A number has only one such form, and a negative number
    /// is as short in it as a positive one.
    #[inline]
    pub fn for_each_digit(&self, mut visit: impl FnMut(usize, i64)) {
        let mut carry = 0;
        for index in self.reach() {
            let (digit, next) = split(self.limbs[index], carry);
            carry = next;
            if digit != 0 {
                visit(index, digit);
            }
        }
    }

    /// The limbs in use and one more, which any carry out of them fits.
    #[inline]
    fn reach(&self) -> Range<usize> {
        self.start..LIMBS.min(self.end + 1)
    }
}

/// The limb that holds the bit worth 2^`exponent`, and the place of the bit in it.
#[inline]
fn locate(exponent: i32) -> (usize, u32) {
    let position = (exponent - MIN_EXPONENT) as u32;
    ((position / DIGIT_BITS) as usize, position % DIGIT_BITS)
}

/// `limb + carry`, which may not fit an `i64`, as a balanced digit and the next carry.
#[inline]
fn split(limb: i64, carry: i64) -> (i64, i64) {
    const HALF: i64 = 1 << (DIGIT_BITS - 1);
    let low = (limb & DIGIT_MASK) + HALF + carry;
    ((low & DIGIT_MASK) - HALF, (limb >> DIGIT_BITS) + (low >> DIGIT_BITS))
}
