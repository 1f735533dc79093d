//! The accumulator as users see it.

use std::fmt;
use std::iter::Sum;
use std::ops::{AddAssign, SubAssign};

use super::Float;
use super::limbs::Limbs;
use super::round::Leading;
use super::term::{Product, Seen, Term, decompose, is_ordinary};
use crate::Input;
use crate::array::Elements;

/// The exact sum of floating-point numbers and of their products.
///
/// Nothing is rounded, and nothing overflows or underflows, until a result is asked for. That
/// result is the true one rounded once, to nearest with ties to even, so it does not depend on the
/// order of the terms. An accumulator has room for 2^70 terms of any size, `f32` and `f64` mixed.
/// It takes about 800 bytes and owns no heap memory.
///
/// ```
/// use rankwise::exact::Accumulator;
///
/// let mut total = Accumulator::new();
/// total.add_all(&[1e308, 1e308, 0.5, -1e308]);
/// total -= 1e308;
/// assert_eq!(total.round::<f64>(), 0.5);
///
/// // A norm whose squares are far outside the range of `f64`.
/// let scale = 2f64.powi(900);
/// let mut squares = Accumulator::new();
/// squares.add_squares(&[3.0 * scale, 4.0 * scale]);
/// assert_eq!(squares.sqrt::<f64>(), 5.0 * scale);
///
/// let tenths: Accumulator = [0.1; 10].iter().sum();
/// assert_eq!(tenths.divided::<f64>(10), 0.1);
/// ```
///
/// # Special values
///
/// | Terms | Total |
/// |---|---|
/// | a NaN, 0 × ∞, or both +∞ and -∞ | NaN, always with the same bits |
/// | otherwise, an infinity | that infinity |
/// | at least one, and all -0 | -0 |
/// | none, or any others that add up to zero | +0 |
///
/// A result too large for its type is an infinity, and one too small is a zero, of its own sign.
#[derive(Clone)]
pub struct Accumulator {
    /// The sum of the terms. It has no meaning once `seen` is not finite.
    pub(super) limbs: Limbs,
    pub(super) seen: Seen,
}

impl Accumulator {
    /// The sum of no terms.
    #[inline]
    pub const fn new() -> Self {
        Self { limbs: Limbs::ZERO, seen: Seen::NOTHING }
    }

    /// Drops all the terms. This is quicker than making a new accumulator.
    #[inline]
    pub fn clear(&mut self) {
        self.limbs.clear();
        self.seen = Seen::NOTHING;
    }

    /// Adds one term. For an array, [`add_all`](Self::add_all) is several times faster.
    #[inline]
    pub fn add<T: Float>(&mut self, x: T) {
        let x: f64 = x.into();
        if is_ordinary(x) {
            let (mantissa, exponent) = decompose(x);
            self.limbs.add_mantissa(mantissa, exponent);
            self.seen.insert(Seen::FINITE);
        } else {
            self.seen.insert(Seen::of(x));
        }
    }

    /// Adds the exact product of `x` and `y`.
    #[inline]
    pub fn add_product<T: Float>(&mut self, x: T, y: T) {
        let (x, y): (f64, f64) = (x.into(), y.into());
        if Product::<T>::IS_LONG && is_ordinary(x) && is_ordinary(y) {
            let ((x, x_exponent), (y, y_exponent)) = (decompose(x), decompose(y));
            self.limbs.add_wide(i128::from(x) * i128::from(y), x_exponent + y_exponent);
            self.seen.insert(Seen::FINITE);
        } else {
            self.add(x * y);
        }
    }

    /// Adds every element of `x`.
    pub fn add_all<T: Float>(&mut self, x: &(impl Input<Element = T> + ?Sized)) {
        let x = Elements::of(x);
        match x.as_slice().or_else(|| x.to_view().to_slice_memory_order()) {
            Some(x) => T::add_slice(self, x),
            None => T::add_view(self, x.to_view()),
        }
    }

    /// Adds the exact product of each element of `x` and the element of `y` at the same index.
    /// The two may differ in layout.
    ///
    /// # Panics
    ///
    /// If the shapes differ.
    #[track_caller]
    pub fn add_products<T: Float>(
        &mut self,
        x: &(impl Input<Element = T> + ?Sized),
        y: &(impl Input<Element = T> + ?Sized),
    ) {
        let (x, y) = (Elements::of(x), Elements::of(y));
        assert_eq!(x.shape(), y.shape(), "the factors differ in shape");
        if let (Some(x), Some(y)) = (x.as_slice(), y.as_slice()) {
            return T::add_slice_products(self, x, y);
        }
        let (x, y) = (x.to_view(), y.to_view());
        match (x.as_slice_memory_order(), y.as_slice_memory_order()) {
            (Some(xs), Some(ys)) if x.strides() == y.strides() => {
                T::add_slice_products(self, xs, ys);
            }
            _ => T::add_view_products(self, x, y),
        }
    }

    /// Adds the exact square of every element of `x`.
    pub fn add_squares<T: Float>(&mut self, x: &(impl Input<Element = T> + ?Sized)) {
        self.add_products(x, x);
    }

    /// Adds all the terms of `other`.
    pub fn merge(&mut self, other: &Self) {
        self.limbs.add(&other.limbs);
        self.seen.insert(other.seen);
    }

    /// The total, rounded once.
    pub fn round<T: Float>(&self) -> T {
        self.total().round()
    }

    /// The square root of the total, rounded once. It is NaN for a negative total, and -0 for -0.
    pub fn sqrt<T: Float>(&self) -> T {
        match self.total() {
            Total::Number(Leading { negative: true, .. }) | Total::Infinite { negative: true } => {
                Total::Nan
            }
            Total::Number(number) => Total::Number(number.sqrt()),
            other => other,
        }
        .round()
    }

    /// The total divided by `n`, rounded once. Dividing by zero gives an infinity, or NaN if the
    /// total is zero too: the mean of no terms is NaN.
    pub fn divided<T: Float>(&self, n: u64) -> T {
        match (self.total(), n) {
            (Total::Zero { .. }, 0) => Total::Nan,
            (Total::Number(number), 0) => Total::Infinite { negative: number.negative },
            (Total::Number(number), 2..) => Total::Number(number.divided(n)),
            (other, _) => other,
        }
        .round()
    }

    #[inline]
    fn total(&self) -> Total {
        if self.seen.contains(Seen::NAN) {
            Total::Nan
        } else if !self.seen.is_finite() {
            Total::Infinite { negative: self.seen.contains(Seen::MINUS_INFINITY) }
        } else {
            let zero = Total::Zero { negative: self.seen == Seen::NEGATIVE_ZERO };
            Leading::of(&self.limbs).map_or(zero, Total::Number)
        }
    }
}

/// A result before it is rounded.
enum Total {
    Nan,
    Infinite { negative: bool },
    Zero { negative: bool },
    Number(Leading),
}

impl Total {
    #[inline]
    fn round<T: Float>(self) -> T {
        match self {
            Self::Nan => T::from_parts(false, T::NAN_BITS),
            Self::Infinite { negative } => T::from_parts(negative, T::INFINITY_BITS),
            Self::Zero { negative } => T::from_parts(negative, 0),
            Self::Number(number) => number.round(),
        }
    }
}

impl Default for Accumulator {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Accumulator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Accumulator").field("rounded", &self.round::<f64>()).finish_non_exhaustive()
    }
}

impl<T: Float> AddAssign<T> for Accumulator {
    #[inline]
    fn add_assign(&mut self, x: T) {
        self.add(x);
    }
}

impl AddAssign<&f32> for Accumulator {
    #[inline]
    fn add_assign(&mut self, x: &f32) {
        self.add(*x);
    }
}

impl AddAssign<&f64> for Accumulator {
    #[inline]
    fn add_assign(&mut self, x: &f64) {
        self.add(*x);
    }
}

impl AddAssign<&Self> for Accumulator {
    fn add_assign(&mut self, other: &Self) {
        self.merge(other);
    }
}

impl AddAssign for Accumulator {
    fn add_assign(&mut self, other: Self) {
        self.merge(&other);
    }
}

impl<T: Float> SubAssign<T> for Accumulator {
    #[inline]
    fn sub_assign(&mut self, x: T) {
        self.add(-x.into());
    }
}

/// Takes whatever `+=` does: floats, accumulators, and references to either.
impl<A> Extend<A> for Accumulator
where
    Self: AddAssign<A>,
{
    fn extend<I: IntoIterator<Item = A>>(&mut self, terms: I) {
        terms.into_iter().for_each(|term| *self += term);
    }
}

impl<A> FromIterator<A> for Accumulator
where
    Self: AddAssign<A>,
{
    fn from_iter<I: IntoIterator<Item = A>>(terms: I) -> Self {
        let mut total = Self::new();
        total.extend(terms);
        total
    }
}

impl<A> Sum<A> for Accumulator
where
    Self: AddAssign<A>,
{
    fn sum<I: Iterator<Item = A>>(terms: I) -> Self {
        terms.collect()
    }
}
