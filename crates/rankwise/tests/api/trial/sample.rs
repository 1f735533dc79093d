//! Element types that take different paths through the executor.

use crate::support::{entangle, tree};
use rankwise::bytemuck::{Pod, Zeroable};
use rankwise::half::f16;
use rankwise::{Element, Operator, op};
use std::fmt::Debug;

pub trait Sample: Element + PartialEq + Debug {
    fn from_noise(bits: u64) -> Self;
    fn operator() -> impl Operator<Self>;
    /// What the operator should make of one element from each rank.
    fn total(leaves: &[Self]) -> Self;
}

impl Sample for u64 {
    fn from_noise(bits: u64) -> Self {
        bits
    }

    fn operator() -> impl Operator<Self> {
        op::from_fn(entangle)
    }

    fn total(leaves: &[Self]) -> Self {
        tree(leaves, &entangle)
    }
}

/// Its partial results are wider than itself.
impl Sample for f16 {
    fn from_noise(bits: u64) -> Self {
        f16::from_f32((bits as i64 >> 48) as f32 / 777.0)
    }

    fn operator() -> impl Operator<Self> {
        op::Sum
    }

    fn total(leaves: &[Self]) -> Self {
        let wide = Vec::from_iter(leaves.iter().map(|leaf| leaf.to_f32()));
        f16::from_f32(tree(&wide, &|left, right| left + right))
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
    fn from_noise(bits: u64) -> Self {
        let [.., r, g, b] = bits.to_le_bytes();
        Self([r, g, b])
    }

    fn operator() -> impl Operator<Self> {
        op::from_fn(Self::blend)
    }

    fn total(leaves: &[Self]) -> Self {
        tree(leaves, &Self::blend)
    }
}
