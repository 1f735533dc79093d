//! What the loops add up: single values or products, of either width.

use std::marker::PhantomData;

use super::{Accumulator, Float};

/// How a pair of elements makes a term. Every loop is written once, over two slices.
pub(super) trait Term {
    type Float: Float;
    /// Whether the second element counts. If not, callers pass the first twice.
    const IS_PRODUCT: bool;
    /// The most significant bits that a term can have.
    const BITS: i32;
    /// Whether a term can differ from its nearest `f64`: true of products of `f64` alone.
    const IS_LONG: bool = Self::BITS > f64::MANTISSA_DIGITS as i32;

    /// The `f64` nearest to the term.
    fn nearest(x: Self::Float, y: Self::Float) -> f64;

    /// Adds one term.
    fn add(total: &mut Accumulator, x: Self::Float, y: Self::Float);
}

/// The term `x`.
pub(super) struct Single<T>(PhantomData<T>);

impl<T: Float> Term for Single<T> {
    type Float = T;
    const IS_PRODUCT: bool = false;
    const BITS: i32 = T::PRECISION;

    #[inline(always)]
    fn nearest(x: T, _: T) -> f64 {
        x.into()
    }

    #[inline(always)]
    fn add(total: &mut Accumulator, x: T, _: T) {
        total.add(x);
    }
}

/// The term `x` × `y`.
pub(super) struct Product<T>(PhantomData<T>);

impl<T: Float> Term for Product<T> {
    type Float = T;
    const IS_PRODUCT: bool = true;
    const BITS: i32 = 2 * T::PRECISION;

    #[inline(always)]
    fn nearest(x: T, y: T) -> f64 {
        x.into() * y.into()
    }

    #[inline(always)]
    fn add(total: &mut Accumulator, x: T, y: T) {
        total.add_product(x, y);
    }
}

/// `x` as a signed mantissa and an exponent: `x` = mantissa × 2^exponent. An infinity or a NaN has
/// an exponent one above that of `f64::MAX`.
#[inline(always)]
pub(super) fn decompose(x: f64) -> (i64, i32) {
    let bits = x.to_bits() as i64;
    let magnitude = bits & i64::MAX;
    // Taking one less than the exponent field away leaves the implicit bit, unless subnormal.
    let steps = (magnitude >> 52).max(1) - 1;
    let sign = bits >> 63;
    (((magnitude - (steps << 52)) ^ sign) - sign, steps as i32 - 1074)
}

/// Whether `x` is neither zero, infinite nor NaN, in one comparison.
#[inline(always)]
pub(super) fn is_ordinary(x: f64) -> bool {
    (x.to_bits() << 1).wrapping_sub(1) < (f64::INFINITY.to_bits() << 1) - 1
}

/// The kinds of term in a total: what decides a result that is not finite, and the sign of a zero.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Seen(u8);

impl Seen {
    pub const NOTHING: Self = Self(0);
    pub const NEGATIVE_ZERO: Self = Self(1);
    /// Any finite term but -0.
    pub const FINITE: Self = Self(2);
    pub const PLUS_INFINITY: Self = Self(4);
    pub const MINUS_INFINITY: Self = Self(8);
    /// A NaN has the same effect as both infinities.
    pub const NAN: Self = Self(Self::PLUS_INFINITY.0 | Self::MINUS_INFINITY.0);

    /// The kind of the term `x`. Free of branches, so that loops over it vectorize.
    #[inline(always)]
    pub fn of(x: f64) -> Self {
        let negative_zero = x.to_bits() == (-0.0f64).to_bits();
        let mut seen = Self::NEGATIVE_ZERO.when(negative_zero);
        seen.insert(Self::FINITE.when(x.is_finite() & !negative_zero));
        seen.insert(Self::PLUS_INFINITY.when(x.is_nan() | (x == f64::INFINITY)));
        seen.insert(Self::MINUS_INFINITY.when(x.is_nan() | (x == f64::NEG_INFINITY)));
        seen
    }

    /// The kind of the exact product, which neither overflows nor underflows.
    #[inline(always)]
    pub fn of_product(x: f64, y: f64) -> Self {
        Self::of(if is_ordinary(x) & is_ordinary(y) { 1.0 } else { x * y })
    }

    #[inline(always)]
    pub fn when(self, condition: bool) -> Self {
        if condition { self } else { Self::NOTHING }
    }

    #[inline(always)]
    pub fn insert(&mut self, other: Self) {
        self.0 |= other.0;
    }

    #[inline]
    pub fn contains(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }

    #[inline]
    pub fn is_finite(self) -> bool {
        self.0 & Self::NAN.0 == 0
    }
}
