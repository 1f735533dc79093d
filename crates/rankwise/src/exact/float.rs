//! The two floating-point types, and the way from generic code into this crate's compiled loops.

use ndarray::{ArrayView2, ArrayViewD, ArrayViewMut2, ArrayViewMutD, Axis};

use super::term::{Product, Single};
use super::{Accumulator, axis, gather, labels, stream};

/// `f32` or `f64`. The trait is sealed.
pub trait Float: Sealed {}

/// The format of a [`Float`], and its loops. These are not generic, so they are compiled once, with
/// this crate's flags and not the caller's.
pub trait Sealed: crate::Element + bytemuck::Pod + Into<f64> {
    /// Bits in the mantissa, the implicit one included.
    const PRECISION: i32;
    /// The smallest subnormal is 2^`MIN_UNIT`.
    const MIN_UNIT: i32;
    /// Finite values are below 2^`MAX_TOP`.
    const MAX_TOP: i32;
    const INFINITY_BITS: u64;
    /// The one NaN that results have. The standard library does not promise the bits of its own.
    const NAN_BITS: u64 = Self::INFINITY_BITS | 1 << (Self::PRECISION - 2);

    fn from_parts(negative: bool, magnitude_bits: u64) -> Self;

    fn add_slice(total: &mut Accumulator, x: &[Self]);
    fn add_view(total: &mut Accumulator, x: ArrayViewD<Self>);
    fn add_slice_products(total: &mut Accumulator, x: &[Self], y: &[Self]);
    fn add_view_products(total: &mut Accumulator, x: ArrayViewD<Self>, y: ArrayViewD<Self>);
    fn add_along(totals: ArrayViewMutD<Accumulator>, x: ArrayViewD<Self>, axis: Axis);
    fn add_by_label(totals: ArrayViewMut2<Accumulator>, x: ArrayView2<Self>, labels: &[usize]);
}

macro_rules! impl_float {
    ($float:ident, $bits:ident) => {
        impl Float for $float {}

        impl Sealed for $float {
            const PRECISION: i32 = $float::MANTISSA_DIGITS as i32;
            const MIN_UNIT: i32 = $float::MIN_EXP - Self::PRECISION;
            const MAX_TOP: i32 = $float::MAX_EXP;
            const INFINITY_BITS: u64 = $float::INFINITY.to_bits() as u64;

            #[inline]
            fn from_parts(negative: bool, magnitude_bits: u64) -> Self {
                Self::from_bits(
                    $bits::from(negative) << ($bits::BITS - 1) | magnitude_bits as $bits,
                )
            }

            fn add_slice(total: &mut Accumulator, x: &[Self]) {
                stream::add::<Single<Self>>(total, x, x);
            }

            fn add_view(total: &mut Accumulator, x: ArrayViewD<Self>) {
                gather::add::<Single<Self>>(total, x.view(), x.view());
            }

            fn add_slice_products(total: &mut Accumulator, x: &[Self], y: &[Self]) {
                stream::add::<Product<Self>>(total, x, y);
            }

            fn add_view_products(
                total: &mut Accumulator,
                x: ArrayViewD<Self>,
                y: ArrayViewD<Self>,
            ) {
                gather::add::<Product<Self>>(total, x.view(), y.view());
            }

            fn add_along(totals: ArrayViewMutD<Accumulator>, x: ArrayViewD<Self>, axis: Axis) {
                axis::add_views(totals, x, axis);
            }

            fn add_by_label(totals: ArrayViewMut2<Accumulator>, x: ArrayView2<Self>, of: &[usize]) {
                labels::add(totals, x, of);
            }
        }
    };
}

impl_float!(f32, u32);
impl_float!(f64, u64);
