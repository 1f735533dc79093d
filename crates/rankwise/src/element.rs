//! The types that arrays can hold.

use crate::raw::{ElementType, Kind};
use bytemuck::{CheckedBitPattern, NoUninit, Zeroable};
use half::{bf16, f16};
use num_complex::Complex;
use std::any::TypeId;

/// A type that arrays can hold: an integer, a float, a complex number, `bool`, or a plain struct.
///
/// ```
/// use rankwise::bytemuck::{Pod, Zeroable};
///
/// #[derive(Clone, Copy, Pod, Zeroable)]
/// #[bytemuck(crate = "rankwise::bytemuck")]
/// #[repr(C)]
/// struct Particle {
///     position: [f64; 3],
///     mass: f64,
/// }
///
/// impl rankwise::Element for Particle {}
/// ```
///
/// Ranks compare structs by size alone. A type with invalid bit patterns could therefore be handed
/// one, and is refused:
///
/// ```compile_fail
/// #[derive(Clone, Copy, bytemuck::NoUninit, bytemuck::CheckedBitPattern, bytemuck::Zeroable)]
/// #[repr(u8)]
/// enum Spin {
///     Up,
///     Down,
/// }
///
/// impl rankwise::Element for Spin {}
/// ```
#[diagnostic::on_unimplemented(
    note = "for a struct, derive `Pod` and `Zeroable`, and add `impl rankwise::Element for {Self} {{}}`"
)]
pub trait Element:
    NoUninit + Zeroable + CheckedBitPattern<Bits: sealed::BitsOf<Self>> + Send + Sync
{
}

mod sealed {
    /// Admits the types for which any bits are valid, and `bool`, which has a kind of its own.
    pub trait BitsOf<T> {}

    impl<T: bytemuck::AnyBitPattern> BitsOf<T> for T {}
    impl BitsOf<bool> for u8 {}
}

macro_rules! elements {
    ($($kind:ident: $($type:ty),*;)*) => {
        $($(impl Element for $type {})*)*

        impl ElementType {
            /// The description of `T`.
            #[inline]
            pub fn of<T: Element>() -> Self {
                let kind = match TypeId::of::<T>() {
                    $($(id if id == TypeId::of::<$type>() => Kind::$kind,)*)*
                    _ => Kind::Opaque,
                };
                Self { kind, size: size_of::<T>() }
            }
        }
    };
}

elements! {
    Float: f64, f32, f16;
    BrainFloat: bf16;
    Signed: i8, i16, i32, i64, i128, isize;
    Unsigned: u8, u16, u32, u64, u128, usize;
    Complex: Complex<f32>, Complex<f64>;
    Bool: bool;
}
