//! The elements in a buffer. Buffers are sized and allocated as `f64`s, whatever they hold.

use rankwise::bytemuck::{cast_slice, cast_slice_mut};
use rankwise::half::bf16;

#[derive(Clone, Copy, PartialEq)]
pub enum Numbers {
    /// `f64`s that count up for ever. The others wrap round, so that their sums stay exact and no
    /// one rank has every least or greatest.
    Counting,
    F64,
    F32,
    Bf16,
    I32,
}

impl Numbers {
    /// One less than the number at which the count wraps.
    fn mask(self) -> i32 {
        if self == Self::Bf16 { 0xF } else { 0xFFF }
    }

    /// How many fit in the room of `len` `f64`s.
    pub fn count(self, len: usize) -> usize {
        match self {
            Self::Counting | Self::F64 => len,
            Self::F32 | Self::I32 => 2 * len,
            Self::Bf16 => 4 * len,
        }
    }

    /// What [`Self::rewrite`] puts at `place`.
    pub fn value(self, first: f64, place: usize) -> f64 {
        match self {
            Self::Counting => first + place as f64,
            _ => ((first as usize + place) & self.mask() as usize) as f64,
        }
    }

    pub fn read(self, buffer: &[f64], place: usize) -> f64 {
        match self {
            Self::Counting | Self::F64 => buffer[place],
            Self::F32 => cast_slice::<_, f32>(buffer)[place].into(),
            Self::Bf16 => cast_slice::<_, bf16>(buffer)[place].into(),
            Self::I32 => cast_slice::<_, i32>(buffer)[place].into(),
        }
    }

    /// A sum of these, as one of them holds it.
    pub fn rounded(self, sum: f64) -> f64 {
        if self == Self::Bf16 { bf16::from_f64(sum).into() } else { sum }
    }

    /// Fills the buffer, counting on from `first`.
    #[inline]
    pub fn rewrite(self, buffer: &mut [f64], first: f64) {
        match self {
            Self::Counting => rewrite(buffer, first),
            _ => rewrite_wrapping(self, buffer, first as i32),
        }
    }
}

/// Uses the widest vectors here, as the C program does by being compiled for this machine.
#[multiversion::multiversion(targets("x86_64+avx512f+avx512vl", "x86_64+avx2"))]
pub fn rewrite(input: &mut [f64], first: f64) {
    for (i, element) in input.iter_mut().enumerate() {
        *element = first + f64::from(i as i32);
    }
}

#[multiversion::multiversion(targets("x86_64+avx512f+avx512vl+avx512bw", "x86_64+avx2"))]
fn rewrite_wrapping(numbers: Numbers, buffer: &mut [f64], first: i32) {
    #[inline(always)]
    fn fill<T>(elements: &mut [T], first: i32, mask: i32, convert: impl Fn(i32) -> T) {
        let mut count = first;
        for element in elements {
            *element = convert(count & mask);
            count = count.wrapping_add(1);
        }
    }
    let (mask, high_half) = (numbers.mask(), |n| ((n as f32).to_bits() >> 16) as u16);
    match numbers {
        Numbers::Counting | Numbers::F64 => fill(buffer, first, mask, f64::from),
        Numbers::F32 => fill(cast_slice_mut(buffer), first, mask, |n| n as f32),
        Numbers::Bf16 => fill(cast_slice_mut(buffer), first, mask, high_half),
        Numbers::I32 => fill(cast_slice_mut(buffer), first, mask, |n| n),
    }
}
