//! Real and complex numbers alike, as one or two totals.

use num_complex::Complex;

use super::{Accumulator, Float, complex_sum};
use crate::array::Elements;
use crate::{Element, Input};

/// `f32`, `f64`, or a complex number made of either. The trait is sealed.
pub trait Number: Parts {
    /// The type of its parts, and of a norm.
    type Real: Float;
}

/// How a [`Number`] is taken apart and put together.
pub trait Parts: Element {
    /// One for each part.
    type Totals: AsMut<[Accumulator]>;

    fn sums(x: &(impl Input<Element = Self> + ?Sized)) -> Self::Totals;
    /// The sum of the squares of all the parts.
    fn squares(x: &(impl Input<Element = Self> + ?Sized)) -> Accumulator;
    /// Each total divided by `n`, and rounded once.
    fn quotient(totals: &Self::Totals, n: u64) -> Self;
}

impl<T: Float> Number for T {
    type Real = T;
}

impl<T: Float> Parts for T {
    type Totals = [Accumulator; 1];

    #[inline]
    fn sums(x: &(impl Input<Element = T> + ?Sized)) -> Self::Totals {
        let mut totals = [Accumulator::new()];
        totals[0].add_all(x);
        totals
    }

    #[inline]
    fn squares(x: &(impl Input<Element = T> + ?Sized)) -> Accumulator {
        let mut total = Accumulator::new();
        total.add_squares(x);
        total
    }

    #[inline]
    fn quotient([total]: &Self::Totals, n: u64) -> T {
        total.divided(n)
    }
}

impl<T: Float> Number for Complex<T>
where
    Self: Element,
{
    type Real = T;
}

impl<T: Float> Parts for Complex<T>
where
    Self: Element,
{
    type Totals = [Accumulator; 2];

    fn sums(x: &(impl Input<Element = Self> + ?Sized)) -> Self::Totals {
        let Complex { re, im } = complex_sum(x);
        [re, im]
    }

    fn squares(x: &(impl Input<Element = Self> + ?Sized)) -> Accumulator {
        let x = Elements::of(x).to_view();
        if let Some(x) = x.as_slice_memory_order() {
            return T::squares(bytemuck::cast_slice::<_, T>(x));
        }
        let parts = x.split_complex();
        let mut total = T::squares(&parts.re);
        total.add_squares(&parts.im);
        total
    }

    fn quotient([re, im]: &Self::Totals, n: u64) -> Self {
        Complex { re: re.divided(n), im: im.divided(n) }
    }
}
