//! The operators that reductions combine elements with.
//!
//! | Operator | Elements |
//! |---|---|
//! | [`Sum`], [`Product`] | integers (which wrap), floats, complex numbers |
//! | [`Min`], [`Max`] | integers, floats, `bool` |
//! | [`NanMin`], [`NanMax`] | the same |
//! | [`And`], [`Or`], [`Xor`] | integers (bit by bit), `bool` |
//! | [`from_fn`] | any |
//!
//! Ranks `lo..hi` are combined as `(lo..mid) op (mid..hi)`, where `mid - lo` is the largest power
//! of two below `hi - lo`. So an operator need not commute, and results never vary. `f16` and
//! `bf16` are combined in `f32` and rounded once.

use crate::Element;
use crate::raw::{Builtin, ElementType, Kernel};
use half::{bf16, f16};
use num_complex::Complex;

/// A way to combine two elements of type `T`.
pub trait Operator<T: Element>: sealed::Operator<T> {}

impl<T: Element, O: sealed::Operator<T>> Operator<T> for O {}

pub(crate) mod sealed {
    pub trait Operator<T> {
        fn kernel(&self) -> crate::raw::Kernel<'_>;
    }

    pub trait Ordered: crate::Element {
        type Key: Ord + Copy;

        /// An integer that is lowest for NaN, and then for the least or else the greatest element.
        fn key<const GREATEST: bool>(self) -> Self::Key;
    }

    pub trait Fractional: crate::Element + bytemuck::Pod {
        /// The type in which its parts are summed and divided.
        type Real: bytemuck::Pod + From<f32> + std::ops::DivAssign;
    }
}

macro_rules! operators {
    ($($(#[$doc:meta])* $name:ident: $($type:ty),*;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub struct $name;

        operators!(@each $name: i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, u128, usize);
        operators!(@each $name: $($type),*);
    )*};
    (@each $name:ident: $($type:ty),*) => {$(
        impl sealed::Operator<$type> for $name {
            #[inline]
            fn kernel(&self) -> Kernel<'_> {
                Kernel::builtin(Builtin::$name, ElementType::of::<$type>())
                    .expect("every listed type has a kernel")
            }
        }
    )*};
}

operators! {
    /// Addition. Integers wrap.
    Sum: f16, bf16, f32, f64, Complex<f32>, Complex<f64>;
    /// Multiplication. Integers wrap.
    Product: f16, bf16, f32, f64, Complex<f32>, Complex<f64>;
    /// The least. Any NaN makes the result NaN, and -0 is below +0.
    Min: f16, bf16, f32, f64, bool;
    /// The greatest. Any NaN makes the result NaN, and +0 is above -0.
    Max: f16, bf16, f32, f64, bool;
    /// Like [`Min`], but skips NaN. The result is NaN only if every element is.
    NanMin: f16, bf16, f32, f64, bool;
    /// Like [`Max`], but skips NaN. The result is NaN only if every element is.
    NanMax: f16, bf16, f32, f64, bool;
    /// And, bit by bit.
    And: bool;
    /// Or, bit by bit.
    Or: bool;
    /// Exclusive or, bit by bit.
    Xor: bool;
}

/// An element that [`Min`] and [`Max`] apply to: an integer, a float or `bool`. The trait is sealed.
pub trait Ordered: sealed::Ordered {}

impl<T: sealed::Ordered> Ordered for T {}

macro_rules! ordered {
    ($($integer:ty),*; $($float:ty: $signed:ty),*) => {
        $(impl sealed::Ordered for $integer {
            type Key = Self;

            #[inline(always)]
            fn key<const GREATEST: bool>(self) -> Self {
                if GREATEST { !self } else { self }
            }
        })*
        $(impl sealed::Ordered for $float {
            type Key = $signed;

            #[inline(always)]
            fn key<const GREATEST: bool>(self) -> $signed {
                // Negative floats run backwards, so all but their sign is flipped.
                let bits = self.to_bits().cast_signed();
                let ordered = if bits < 0 { bits ^ <$signed>::MAX } else { bits };
                if self.is_nan() { <$signed>::MIN } else { ordered.key::<GREATEST>() }
            }
        })*
    };
}

ordered! {
    i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, u128, usize, bool;
    f16: i16, bf16: i16, f32: i32, f64: i64
}

/// An element that has a mean: a float or a complex number. The trait is sealed.
pub trait Fractional: sealed::Fractional {}

impl<T: sealed::Fractional> Fractional for T {}

macro_rules! fractional {
    ($($type:ty: $real:ty),*) => {$(
        impl sealed::Fractional for $type {
            type Real = $real;
        }
    )*};
}

fractional!(f16: f32, bf16: f32, f32: f32, f64: f64, Complex<f32>: f32, Complex<f64>: f64);

/// The operator that [`from_fn`] makes.
#[derive(Clone, Copy, Debug)]
pub struct FromFn<F>(F);

/// An operator that calls `combine(left, right)`, where `left` stands for the lower ranks.
///
/// It must be pure and the same on all ranks, since any rank may be the one to call it. It works
/// in `T`, even for `f16`.
///
/// ```
/// use rankwise::op;
///
/// let numbers = rankwise::threads(3, |world| {
///     let first_nonzero = op::from_fn(|left: u32, right| if left != 0 { left } else { right });
///     world.all_reduce(&(10 * world.rank() as u32), first_nonzero)
/// })?;
/// assert_eq!(numbers, [10; 3]);
/// # Ok::<(), rankwise::Error>(())
/// ```
///
/// An element may be a large struct:
///
/// ```
/// use rankwise::bytemuck::{Pod, Zeroable};
///
/// #[derive(Clone, Copy, Pod, Zeroable)]
/// #[repr(C)]
/// struct Histogram([u64; 4096]);
///
/// impl rankwise::Element for Histogram {}
///
/// let counts = rankwise::threads(2, |world| {
///     let merge = rankwise::op::from_fn(|mut left: Histogram, right: Histogram| {
///         left.0.iter_mut().zip(&right.0).for_each(|(left, right)| *left += right);
///         left
///     });
///     world.all_reduce(&Histogram([1; 4096]), merge).map(|total| total.0[9])
/// })?;
/// assert_eq!(counts, [2, 2]);
/// # Ok::<(), rankwise::Error>(())
/// ```
pub fn from_fn<T: Element, F: Fn(T, T) -> T>(combine: F) -> FromFn<F> {
    FromFn(combine)
}

impl<T: Element, F: Fn(T, T) -> T> sealed::Operator<T> for FromFn<F> {
    #[inline]
    fn kernel(&self) -> Kernel<'_> {
        Kernel::closure(&self.0)
    }
}

impl<T: Element, F: Fn(T, T) -> T> sealed::Operator<T> for &FromFn<F> {
    #[inline]
    fn kernel(&self) -> Kernel<'_> {
        Kernel::closure(&self.0)
    }
}
