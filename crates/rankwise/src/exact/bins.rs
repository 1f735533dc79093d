//! Summing finite terms of any size, in a table of integers indexed by exponent.
//!
//! A vector loop turns terms into integers and bin numbers, which leaves the scalar loop one
//! 128-bit addition a term, with no branch. The cost does not depend on the spread of the exponents.

use multiversion::multiversion;

use super::limbs::{Limbs, MIN_EXPONENT};
use super::term::{Term, decompose};

/// Each bin takes this many consecutive exponents. A mantissa shifted by one less fits an `i64`.
const BIN_BITS: i32 = 8;
const SLOTS: usize = 1024;
/// Terms prepared at a time.
const BATCH: usize = 256;

/// Partial sums on their way to the limbs. One table serves one kind of term.
pub(super) struct Bins {
    slots: [i128; SLOTS],
    terms: u64,
}

/// The table's arrangement for one kind of term.
struct Layout {
    /// The exponent of the first bin.
    base: i32,
    /// Consecutive terms take turns among this many slots of a bin, so that a run of like
    /// magnitudes does not wait on one location in memory.
    ways: usize,
    /// How many terms a bin can take: each is below 2^113 if it is a long product, or else 2^60.
    capacity: u64,
}

impl Layout {
    const fn of<K: Term>() -> Self {
        if K::IS_LONG {
            Self { base: MIN_EXPONENT, ways: 2, capacity: 1 << 14 }
        } else {
            Self { base: MIN_EXPONENT / 2, ways: 4, capacity: u64::MAX }
        }
    }
}

impl Bins {
    pub fn new() -> Self {
        Self { slots: [0; SLOTS], terms: 0 }
    }

    /// Adds a block of finite terms, first making room if need be.
    pub fn add<K: Term>(&mut self, limbs: &mut Limbs, x: &[K::Float], y: &[K::Float]) {
        if x.len() as u64 > Layout::of::<K>().capacity - self.terms {
            self.deposit::<K>(limbs);
            *self = Self::new();
        }
        self.terms += x.len() as u64;
        scatter::<K>(&mut self.slots, x, y);
    }

    /// Adds the table's sum to `limbs`.
    pub fn deposit<K: Term>(&self, limbs: &mut Limbs) {
        let Layout { base, ways, .. } = Layout::of::<K>();
        for (bin, slots) in self.slots.chunks_exact(ways).enumerate() {
            let sum: i128 = slots.iter().sum();
            if sum != 0 {
                limbs.add_wide(sum, base + bin as i32 * BIN_BITS);
            }
        }
    }
}

#[multiversion(targets = "simd")]
fn scatter<K: Term>(slots: &mut [i128; SLOTS], x: &[K::Float], y: &[K::Float]) {
    let Layout { base, ways, .. } = Layout::of::<K>();
    let (mut values, mut factors, mut places) = ([0i64; BATCH], [0i64; BATCH], [0u32; BATCH]);
    for (x, y) in x.chunks(BATCH).zip(y.chunks(BATCH)) {
        let len = x.len().min(y.len()).min(BATCH);
        for i in 0..len {
            let (mantissa, exponent) = if K::IS_LONG {
                let (x, y) = (decompose(x[i].into()), decompose(y[i].into()));
                factors[i] = y.0;
                (x.0, x.1 + y.1)
            } else {
                decompose(K::nearest(x[i], y[i]))
            };
            let position = (exponent - base) as u32;
            values[i] = mantissa << (position % BIN_BITS as u32);
            places[i] = position / BIN_BITS as u32 * ways as u32 + i as u32 % ways as u32;
        }
        for i in 0..len {
            let factor = if K::IS_LONG { factors[i] } else { 1 };
            // The remainder changes nothing, and is cheaper than a bounds check.
            slots[places[i] as usize % SLOTS] += i128::from(values[i]) * i128::from(factor);
        }
    }
}
