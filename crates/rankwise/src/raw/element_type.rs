//! What ranks know of each other's elements.

use super::Name;
use std::fmt;

/// What an element's bits mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// One byte that is 0 or 1.
    Bool,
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
    /// Bytes that a front end understands, by this name.
    Named(Name),
}

impl Kind {
    /// The code of every named kind.
    pub(crate) const NAMED: u8 = 8;

    /// What stands for it between ranks. It is never zero.
    #[inline]
    pub(crate) fn code(self) -> u8 {
        match self {
            Self::Bool => 1,
            Self::Signed => 2,
            Self::Unsigned => 3,
            Self::Float => 4,
            Self::BrainFloat => 5,
            Self::Complex => 6,
            Self::Opaque => 7,
            Self::Named(_) => Self::NAMED,
        }
    }

    /// Like its code, but it tells names apart.
    #[inline]
    pub(crate) fn digest(self) -> usize {
        self.name().map_or(self.code().into(), |name| name.digest() as usize)
    }

    #[inline]
    pub(crate) fn name(self) -> Option<Name> {
        if let Self::Named(name) = self { Some(name) } else { None }
    }

    /// The inverse of [`Kind::code`], for a kind with no name.
    #[inline]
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
        let bits = 8 * self.size as u128;
        match self.kind {
            Kind::Bool => write!(f, "bool"),
            Kind::Signed => write!(f, "i{bits}"),
            Kind::Unsigned => write!(f, "u{bits}"),
            Kind::Float => write!(f, "f{bits}"),
            Kind::BrainFloat => write!(f, "bf{bits}"),
            Kind::Complex => write!(f, "Complex<f{}>", bits / 2),
            Kind::Opaque => write!(f, "struct<{} bytes>", self.size),
            Kind::Named(name) => name.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_size_that_a_peer_states_can_be_shown() {
        let element = ElementType { kind: Kind::Signed, size: usize::MAX };
        assert_eq!(element.to_string(), format!("i{}", usize::MAX as u128 * 8));
    }
}
