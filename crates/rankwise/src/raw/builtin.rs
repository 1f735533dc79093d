//! The kernels of the built-in operators. They are compiled here, so their speed does not depend
//! on how the caller was built.

use super::kernel::{Combine, Kernel, Wide, zip};
use super::{ElementType, Kind};
use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};
use multiversion::multiversion;
use num_complex::Complex;
use std::slice::{from_raw_parts, from_raw_parts_mut};

/// A built-in operator. Each is described under its name in [`op`](crate::op).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
#[expect(missing_docs)]
pub enum Builtin {
    Sum = 1,
    Product,
    Min,
    Max,
    And,
    Or,
    Xor,
    NanMin,
    NanMax,
}

/// Defines a module with a [`Combine`] for each `name: type`.
macro_rules! kernels {
    ($($module:ident($l:ident, $r:ident) = $body:expr; for $($name:ident: $type:ty),*;)*) => {$(
        mod $module {
            use super::*;
            $(
                #[inline(never)]
                pub unsafe fn $name(
                    _: *const (),
                    out: *mut u8,
                    copy: *mut u8,
                    left: *const u8,
                    right: *const u8,
                    count: usize,
                ) {
                    // SAFETY: the contract of `Combine`.
                    unsafe { zip(&|$l: $type, $r: $type| $body, out, copy, left, right, count) }
                }
            )*
        }
    )*};
}

/// The `left` or `right` that `wins`, with `zeros` settling -0 against +0. If `$nan` is NaN,
/// `left` wins: so NaN always wins if that is `left`, and always loses if it is `right`.
macro_rules! extreme {
    ($left:ident $wins:tt $right:ident, $zeros:tt, $nan:ident) => {
        if $left == $right {
            bytemuck::cast($left.to_bits() $zeros $right.to_bits())
        } else if $left $wins $right || $nan.is_nan() {
            $left
        } else {
            $right
        }
    };
}

// Signed integers share the kernels of unsigned ones wherever the bits come out the same.
kernels! {
    wrapping_sum(l, r) = l.wrapping_add(r); for u8: u8, u16: u16, u32: u32, u64: u64, u128: u128;
    wrapping_product(l, r) = l.wrapping_mul(r); for u8: u8, u16: u16, u32: u32, u64: u64, u128: u128;
    and(l, r) = l & r; for u8: u8, u16: u16, u32: u32, u64: u64, u128: u128;
    or(l, r) = l | r; for u8: u8, u16: u16, u32: u32, u64: u64, u128: u128;
    xor(l, r) = l ^ r; for u8: u8, u16: u16, u32: u32, u64: u64, u128: u128;
    unsigned_min(l, r) = l.min(r); for u8: u8, u16: u16, u32: u32, u64: u64, u128: u128;
    unsigned_max(l, r) = l.max(r); for u8: u8, u16: u16, u32: u32, u64: u64, u128: u128;
    signed_min(l, r) = l.min(r); for u8: i8, u16: i16, u32: i32, u64: i64, u128: i128;
    signed_max(l, r) = l.max(r); for u8: i8, u16: i16, u32: i32, u64: i64, u128: i128;
    sum(l, r) = l + r; for f32: f32, f64: f64, c32: Complex<f32>, c64: Complex<f64>;
    product(l, r) = l * r; for f32: f32, f64: f64, c32: Complex<f32>, c64: Complex<f64>;
    min(l, r) = extreme!(l < r, |, l); for f32: f32, f64: f64;
    max(l, r) = extreme!(l > r, &, l); for f32: f32, f64: f64;
    nan_min(l, r) = extreme!(l < r, |, r); for f32: f32, f64: f64;
    nan_max(l, r) = extreme!(l > r, &, r); for f32: f32, f64: f64;
}

static F16: Wide = Wide {
    size: size_of::<f32>(),
    // SAFETY: the executor passes `count` elements on each side, and its scratch is aligned.
    widen: |to, from, count| unsafe {
        from_raw_parts(from.cast::<f16>(), count)
            .convert_to_f32_slice(from_raw_parts_mut(to.cast(), count));
    },
    // SAFETY: as above.
    narrow: |to, from, count| unsafe {
        from_raw_parts_mut(to.cast::<f16>(), count)
            .convert_from_f32_slice(from_raw_parts(from.cast(), count));
    },
    sum: None,
};

static BF16: Wide = Wide {
    size: size_of::<f32>(),
    // SAFETY: the executor passes `count` elements on each side.
    widen: |to, from, count| unsafe { map(&bf16::to_f32, to.cast(), from.cast(), count) },
    // SAFETY: as above.
    narrow: |to, from, count| unsafe { map(&bf16::from_f32, to.cast(), from.cast(), count) },
    sum: Some(sum_bf16),
};

/// A [`Combine`] that adds `bf16`s in `f32` and rounds. It takes two in each 32-bit word, since
/// either is then widened by one shift or mask, and nothing crosses a vector's lanes.
unsafe fn sum_bf16(
    _: *const (),
    out: *mut u8,
    copy: *mut u8,
    left: *const u8,
    right: *const u8,
    count: usize,
) {
    const HIGH: u32 = 0xFFFF_0000;
    let add = |left: u32, right: u32| {
        let sum = f32::from_bits(left) + f32::from_bits(right);
        let to_even = if sum.is_nan() { 0 } else { 0x7FFF + (sum.to_bits() >> 16 & 1) };
        sum.to_bits().wrapping_add(to_even)
    };
    let pair = |l: u32, r: u32| add(l & HIGH, r & HIGH) & HIGH | add(l << 16, r << 16) >> 16;
    let single = |l: u16, r: u16| pair(l.into(), r.into()) as u16;
    // SAFETY: the contract of `Combine`.
    unsafe {
        zip(&pair, out, copy, left, right, count / 2);
        if count % 2 == 1 {
            let at = (count - 1) * size_of::<bf16>();
            let copy = if copy.is_null() { copy } else { copy.add(at) };
            zip(&single, out.add(at), copy, left.add(at), right.add(at), 1);
        }
    }
}

#[cfg_attr(target_family = "wasm", target_feature(enable = "simd128"))]
#[multiversion(targets("x86_64+avx512f+avx512bw+avx512dq+avx512vl", "x86_64+avx2"))]
unsafe fn map<A, B, F: Fn(A) -> B>(convert: &F, to: *mut B, from: *const A, count: usize) {
    for index in 0..count {
        // SAFETY: the caller passes `count` elements on each side.
        unsafe { to.add(index).write_unaligned(convert(from.add(index).read_unaligned())) };
    }
}

impl Kernel<'static> {
    /// The kernel of a built-in operator, if it applies to the element type.
    #[inline(always)]
    pub fn builtin(operator: Builtin, element: ElementType) -> Option<Self> {
        use Builtin::*;
        macro_rules! integer {
            ($module:ident) => {
                match element.size {
                    1 => $module::u8,
                    2 => $module::u16,
                    4 => $module::u32,
                    8 => $module::u64,
                    16 => $module::u128,
                    _ => return None,
                }
            };
        }
        let (wide, kind, size) = match (element.kind, element.size) {
            (Kind::Float, 2) => (Some(&F16), Kind::Float, 4),
            (Kind::BrainFloat, 2) => (Some(&BF16), Kind::Float, 4),
            (kind, size) => (None, kind, size),
        };
        let combine: Combine = match (operator, kind, size) {
            (Sum, Kind::Float, 4) => sum::f32,
            (Sum, Kind::Float, 8) => sum::f64,
            (Sum, Kind::Complex, 8) => sum::c32,
            (Sum, Kind::Complex, 16) => sum::c64,
            (Product, Kind::Float, 4) => product::f32,
            (Product, Kind::Float, 8) => product::f64,
            (Product, Kind::Complex, 8) => product::c32,
            (Product, Kind::Complex, 16) => product::c64,
            (Min, Kind::Float, 4) => min::f32,
            (Min, Kind::Float, 8) => min::f64,
            (Max, Kind::Float, 4) => max::f32,
            (Max, Kind::Float, 8) => max::f64,
            (NanMin, Kind::Float, 4) => nan_min::f32,
            (NanMin, Kind::Float, 8) => nan_min::f64,
            (NanMax, Kind::Float, 4) => nan_max::f32,
            (NanMax, Kind::Float, 8) => nan_max::f64,
            (Sum, Kind::Signed | Kind::Unsigned, _) => integer!(wrapping_sum),
            (Product, Kind::Signed | Kind::Unsigned, _) => integer!(wrapping_product),
            (Min | NanMin, Kind::Signed, _) => integer!(signed_min),
            (Max | NanMax, Kind::Signed, _) => integer!(signed_max),
            (Min | NanMin, Kind::Unsigned | Kind::Bool, _) => integer!(unsigned_min),
            (Max | NanMax, Kind::Unsigned | Kind::Bool, _) => integer!(unsigned_max),
            (And, Kind::Signed | Kind::Unsigned | Kind::Bool, _) => integer!(and),
            (Or, Kind::Signed | Kind::Unsigned | Kind::Bool, _) => integer!(or),
            (Xor, Kind::Signed | Kind::Unsigned | Kind::Bool, _) => integer!(xor),
            _ => return None,
        };
        Some(Self { builtin: Some(operator), wide, ..Self::custom(std::ptr::null(), combine) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_one_pass_sum_of_bf16_rounds_as_a_conversion_does() {
        // Every value but one, so that the count is odd, against near and far ones.
        let left: Vec<_> = (1..=u16::MAX).map(bf16::from_bits).collect();
        for shift in [0, 1, 129, 900, 1100, 0x7F80, 0x8000, 0x8001, 0x8385] {
            let shifted = |l: &bf16| bf16::from_bits(l.to_bits().wrapping_add(shift));
            let right: Vec<_> = left.iter().map(shifted).collect();
            let mut outputs = [0, 1].map(|_| vec![bf16::ZERO; left.len()]);
            let [out, copy] = outputs.each_mut().map(|output| output.as_mut_ptr().cast());
            let (l, r) = (left.as_ptr().cast(), right.as_ptr().cast());
            // SAFETY: all four are as long.
            unsafe { sum_bf16(std::ptr::null(), out, copy, l, r, left.len()) };
            for output in &outputs {
                for ((l, r), sum) in left.iter().zip(&right).zip(output) {
                    let expected = bf16::from_f32(l.to_f32() + r.to_f32());
                    let is_same = sum.to_bits() == expected.to_bits();
                    assert!(is_same || (sum.is_nan() && expected.is_nan()), "{l} + {r} = {sum}");
                }
            }
        }
    }
}
