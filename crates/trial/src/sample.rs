//! Element types that take different paths through the executor.

use crate::entangle;
use rankwise::bytemuck::{Pod, Zeroable};
use rankwise::half::f16;
use rankwise::{Element, Operator, op};
use std::fmt::Debug;

pub trait Sample: Element + PartialEq + Debug {
    /// What is combined, until the result is rounded.
    type Partial: Copy;

    fn from_noise(bits: u64) -> Self;
    fn operator() -> impl Operator<Self> + Send + 'static;
    fn widen(self) -> Self::Partial;
    /// What the operator should do.
    fn combine(left: Self::Partial, right: Self::Partial) -> Self::Partial;
    fn round(partial: Self::Partial) -> Self;
}

impl Sample for u64 {
    type Partial = Self;

    fn from_noise(bits: u64) -> Self {
        bits
    }

    fn operator() -> impl Operator<Self> + Send + 'static {
        op::from_fn(entangle)
    }

    fn widen(self) -> Self {
        self
    }

    fn combine(left: Self, right: Self) -> Self {
        entangle(left, right)
    }

    fn round(partial: Self) -> Self {
        partial
    }
}

/// Its partial results are wider than itself.
impl Sample for f16 {
    type Partial = f32;

    fn from_noise(bits: u64) -> Self {
        f16::from_f32((bits as i64 >> 48) as f32 / 777.0)
    }

    fn operator() -> impl Operator<Self> + Send + 'static {
        op::Sum
    }

    fn widen(self) -> f32 {
        self.to_f32()
    }

    fn combine(left: f32, right: f32) -> f32 {
        left + right
    }

    fn round(partial: f32) -> Self {
        f16::from_f32(partial)
    }
}

/// Its size divides no chunk or cache line.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Rgb([u8; 3]);

impl Element for Rgb {}

impl Rgb {
    fn blend(self, other: Self) -> Self {
        let bits = |Self([r, g, b])| u64::from(u32::from_le_bytes([r, g, b, 0]));
        Self::from_noise(entangle(bits(self), bits(other) << 40))
    }
}

impl Sample for Rgb {
    type Partial = Self;

    fn from_noise(bits: u64) -> Self {
        let [.., r, g, b] = bits.to_le_bytes();
        Self([r, g, b])
    }

    fn operator() -> impl Operator<Self> + Send + 'static {
        op::from_fn(Self::blend)
    }

    fn widen(self) -> Self {
        self
    }

    fn combine(left: Self, right: Self) -> Self {
        left.blend(right)
    }

    fn round(partial: Self) -> Self {
        partial
    }
}
