//! Summing terms of any size, in a table of integers indexed by exponent.
//!
//! A vector loop turns terms into integers and bin numbers, which leaves the scalar loop one
//! 128-bit addition a term, with no branch. The cost does not depend on the spread of the
//! exponents.

use multiversion::multiversion;

use super::limbs::{Limbs, MIN_EXPONENT};
use super::term::{Term, decompose};

/// Each bin takes this many consecutive exponents. A mantissa shifted by one less fits an `i64`.
const BIN_BITS: i32 = 8;
const SLOTS: usize = 1024;
/// Terms prepared at a time.
const BATCH: usize = 128;
/// Bins that reach the limbs together. The lowest bits of all but one fit an `i128`.
const GROUP: usize = 16;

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
    /// How many terms the table can take: each is below 2^113 if it is a long product, or else
    /// 2^60.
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

    /// Adds a block, first making room if need be, and tells whether all its terms were finite.
    /// If not, the sum has no meaning.
    #[must_use]
    pub fn add<K: Term>(&mut self, limbs: &mut Limbs, x: &[K::Float], y: &[K::Float]) -> bool {
        if x.len() as u64 > Layout::of::<K>().capacity - self.terms {
            self.deposit::<K>(limbs);
            *self = Self::new();
        }
        self.terms += x.len() as u64;
        scatter::<K>(&mut self.slots, x, y)
    }

    /// Adds the table's sum to `limbs`.
    pub fn deposit<K: Term>(&self, limbs: &mut Limbs) {
        let Layout { base, ways, .. } = Layout::of::<K>();
        for (index, group) in self.slots.chunks_exact(GROUP * ways).enumerate() {
            // Carry upwards through the group, which leaves two numbers in place of many.
            let bin = |bin: usize| group[bin * ways..][..ways].iter().sum::<i128>();
            let (mut low, mut high, mut shift) = (0, bin(0), 0);
            for next in 1..GROUP {
                low |= (high & ((1 << BIN_BITS) - 1)) << shift;
                high = (high >> BIN_BITS) + bin(next);
                shift += BIN_BITS;
            }
            if low != 0 || high != 0 {
                let exponent = base + (index * GROUP) as i32 * BIN_BITS;
                limbs.add_wide(low, exponent);
                limbs.add_wide(high, exponent + shift);
            }
        }
    }
}

/// Adds terms to their slots, and tells whether all were finite.
#[cfg_attr(target_family = "wasm", target_feature(enable = "simd128"))]
#[multiversion(targets = "simd")]
fn scatter<K: Term>(slots: &mut [i128; SLOTS], x: &[K::Float], y: &[K::Float]) -> bool {
    let Layout { base, ways, .. } = Layout::of::<K>();
    let mut batch = Batch { values: [0; BATCH], factors: [0; BATCH], places: [0; BATCH] };
    let mut highest = i32::MIN;
    for (x, y) in x.chunks(BATCH).zip(y.chunks(BATCH)) {
        let len = x.len().min(y.len()).min(BATCH);
        for i in 0..len {
            let (mantissa, exponent) = if K::IS_LONG {
                let (x, y) = (decompose(x[i].into()), decompose(y[i].into()));
                highest = highest.max(x.1.max(y.1));
                batch.factors[i] = y.0;
                (x.0, x.1 + y.1)
            } else {
                let term = decompose(K::nearest(x[i], y[i]));
                highest = highest.max(term.1);
                term
            };
            let position = (exponent - base) as u32;
            batch.values[i] = mantissa << (position % BIN_BITS as u32);
            batch.places[i] = position / BIN_BITS as u32 * ways as u32 + i as u32 % ways as u32;
        }
        for i in 0..len {
            let factor = if K::IS_LONG { batch.factors[i] } else { 1 };
            // The remainder changes nothing, and is cheaper than a bounds check.
            let slot = &mut slots[batch.places[i] as usize % SLOTS];
            *slot += i128::from(batch.values[i]) * i128::from(factor);
        }
    }
    highest <= decompose(f64::MAX).1
}

/// Terms as `values[i]` × `factors[i]`, bound for the slots `places[i]`. Aligned for vector stores.
#[repr(C, align(64))]
struct Batch {
    values: [i64; BATCH],
    factors: [i64; BATCH],
    places: [u32; BATCH],
}
