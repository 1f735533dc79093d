//! From a long number to a float, rounding once.

use super::Float;
use super::limbs::{DIGIT_BITS, LIMBS, Limbs, MIN_EXPONENT};

/// How many bits of a total are kept, give or take one. A quotient by a `u64` or a square root
/// still has more than the 54 that rounding to `f64` looks at.
const KEPT_BITS: u32 = 126;

/// The leading bits of a non-zero number: ±(`bits` + ε) × 2^`exponent`, with 0 ≤ ε < 1.
///
/// Rounding needs to know only whether ε is zero. Nor can ε change the integer part of a quotient
/// or of a square root, so those round correctly too.
#[derive(Clone, Copy)]
pub(super) struct Leading {
    pub negative: bool,
    bits: u128,
    exponent: i32,
    /// Whether ε > 0.
    inexact: bool,
}

impl Leading {
    /// `None` for zero.
    pub fn of(number: &Limbs) -> Option<Self> {
        let mut digits = [0; LIMBS];
        let (mut lowest, mut index) = (LIMBS, 0);
        number.for_each_digit(|at, digit| {
            digits[at] = digit;
            (lowest, index) = (lowest.min(at), at);
        });
        if lowest == LIMBS {
            return None;
        }

        // Take whole digits while they fit, then the top of one more.
        let mut value = i128::from(digits[index]);
        let mut exponent = index as i32 * DIGIT_BITS as i32 + MIN_EXPONENT;
        let left_over = loop {
            let room = value.unsigned_abs().leading_zeros() - (u128::BITS - KEPT_BITS);
            if index == lowest {
                value <<= room;
                exponent -= room as i32;
                break 0;
            }
            index -= 1;
            let taken = room.min(DIGIT_BITS);
            let dropped = DIGIT_BITS - taken;
            value = (value << taken) + i128::from(digits[index] >> dropped);
            exponent -= taken as i32;
            if room <= DIGIT_BITS {
                break digits[index] & ((1 << dropped) - 1);
            }
        };

        // What remains is less than a unit of `value`, and has the sign of its first non-zero part.
        let lower = digits[lowest..index].iter().rev().copied();
        let rest = std::iter::once(left_over).chain(lower).find(|&part| part != 0);
        let negative = value < 0;
        let borrow = rest.is_some_and(|rest| (rest < 0) != negative);
        let bits = value.unsigned_abs() - u128::from(borrow);
        Some(Self { negative, bits, exponent, inexact: rest.is_some() })
    }

    pub fn divided(self, divisor: u64) -> Self {
        let bits = self.bits / u128::from(divisor);
        Self { bits, inexact: self.inexact || bits * u128::from(divisor) != self.bits, ..self }
    }

    /// The square root of the magnitude.
    pub fn sqrt(self) -> Self {
        let odd = self.exponent & 1;
        let bits = (self.bits >> odd).isqrt();
        let inexact = self.inexact || (bits * bits) << odd != self.bits;
        Self { negative: false, bits, exponent: (self.exponent + odd) / 2, inexact }
    }

    /// The nearest `T`, ties to even.
    #[inline]
    pub fn round<T: Float>(self) -> T {
        let top = self.exponent + (u128::BITS - self.bits.leading_zeros()) as i32;
        let unit = (top - T::PRECISION).max(T::MIN_UNIT);
        let magnitude = if top > T::MAX_TOP {
            T::INFINITY_BITS
        } else if top < unit {
            0
        } else {
            let below_half = (unit - self.exponent - 1) as u32;
            let halves = (self.bits >> below_half) as u64;
            let off_tie = self.inexact || self.bits.trailing_zeros() < below_half;
            let mantissa = halves >> 1;
            let up = halves & 1 == 1 && (off_tie || mantissa & 1 == 1);
            // The mantissa's leading bit adds one to the exponent field, and so does a carry out of
            // it: subnormals, the next binade and infinity need no cases of their own.
            (((unit - T::MIN_UNIT) as u64) << (T::PRECISION - 1)) + mantissa + u64::from(up)
        };
        T::from_parts(self.negative, magnitude)
    }
}
