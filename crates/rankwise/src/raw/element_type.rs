//! What ranks know of each other's elements.

use std::fmt;

/// What an element's bits mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum Kind {
    /// One byte that is 0 or 1.
    Bool = 1,
    /// A two's complement integer.
    Signed,
    /// An integer with no sign.
    Unsigned,
    /// An IEEE 754 binary float.
    Float,
    /// The upper half of an `f32`.
    BrainFloat,
    /// Two floats.
    Complex,
    /// Bytes that only the user understands.
    Opaque,
}

impl Kind {
    /// The inverse of `kind as u8`.
    pub(crate) fn from_code(code: u8) -> Option<Self> {
        use Kind::*;
        [Bool, Signed, Unsigned, Float, BrainFloat, Complex, Opaque]
            .get(usize::from(code).checked_sub(1)?)
            .copied()
    }
}

/// An element's type, in terms that any language can give.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ElementType {
    /// What the bits mean.
    pub kind: Kind,
    /// The size in bytes.
    pub size: usize,
}

impl fmt::Display for ElementType {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let bits = 8 * self.size;
        match self.kind {
            Kind::Bool => write!(f, "bool"),
            Kind::Signed => write!(f, "i{bits}"),
            Kind::Unsigned => write!(f, "u{bits}"),
            Kind::Float => write!(f, "f{bits}"),
            Kind::BrainFloat => write!(f, "bf{bits}"),
            Kind::Complex => write!(f, "Complex<f{}>", bits / 2),
            Kind::Opaque => write!(f, "struct<{} bytes>", self.size),
        }
    }
}
