//! Adding slices block by block, each by the cheapest method that is exact for it.

use std::marker::PhantomData;

use multiversion::multiversion;

use super::Accumulator;
use super::bins::Bins;
use super::grid::{self, Grid, MAX_TERMS};
use super::term::{Seen, Term};

/// Fewer terms than this are quicker to add one by one than on a grid.
pub(super) const MIN_FOR_GRID: usize = 16;
/// Fewer terms than this do not repay clearing and reading a table of bins.
const MIN_FOR_BINS: usize = 192;
/// The most blocks that go to the bins unmeasured before a grid gets another chance.
const MAX_UNMEASURED: u32 = 15;

/// Adds the terms of two slices of one length.
pub(super) fn add<K: Term>(total: &mut Accumulator, x: &[K::Float], y: &[K::Float]) {
    let mut stream = Stream::<K>::new();
    stream.add(total, x, y);
    stream.finish(total);
}

/// What one block of an array leaves for the next.
pub(super) struct Stream<K> {
    /// The grid that suited the last block. It nearly always suits the next, which is then read
    /// only once, with the arithmetic hidden behind the wait for memory.
    guess: Option<Grid>,
    bins: Option<Bins>,
    /// How many blocks will go straight to the bins after the next that suits no grid. It grows
    /// while none does, so that wide data is seldom measured in vain.
    back_off: u32,
    /// How many are still to go straight there.
    unmeasured: u32,
    term: PhantomData<K>,
}

impl<K: Term> Stream<K> {
    #[inline]
    pub fn new() -> Self {
        Self { guess: None, bins: None, back_off: 0, unmeasured: 0, term: PhantomData }
    }

    /// Adds terms. Some may reach `total` only in [`finish`](Self::finish).
    pub fn add(&mut self, total: &mut Accumulator, x: &[K::Float], y: &[K::Float]) {
        for (x, y) in x.chunks(MAX_TERMS).zip(y.chunks(MAX_TERMS)) {
            self.add_block(total, x, y);
        }
    }

    /// Hands over the terms held back, and starts afresh.
    pub fn finish(&mut self, total: &mut Accumulator) {
        if let Some(bins) = &self.bins {
            bins.deposit::<K>(&mut total.limbs);
            self.bins = None;
        }
        (self.back_off, self.unmeasured) = (0, 0);
    }

    fn add_block(&mut self, total: &mut Accumulator, x: &[K::Float], y: &[K::Float]) {
        if x.len() < MIN_FOR_GRID {
            return add_each::<K>(total, x, y);
        }
        if !total.seen.is_finite() {
            // Only the other infinity can still change the total.
            if !total.seen.contains(Seen::NAN) {
                total.seen.insert(classify::<K>(x, y));
            }
            return;
        }
        if self.unmeasured > 0 {
            self.unmeasured -= 1;
            return self.add_wide_block(total, x, y);
        }

        let tried = self.guess;
        let spread = match tried {
            Some(grid) => grid::try_add::<K>(&mut total.limbs, grid, x, y),
            None => grid::measure::<K>(x, y),
        };
        if spread.is_all_zero() {
            if !total.seen.contains(Seen::FINITE) {
                // The first term nearly always settles the sign.
                add_each::<K>(total, &x[..1], &y[..1]);
            }
            if !total.seen.contains(Seen::FINITE) {
                total.seen.insert(classify::<K>(x, y));
            }
            return;
        }

        total.seen.insert(Seen::FINITE);
        self.guess = Grid::covering::<K>(spread);
        if tried.is_some_and(|grid| grid.covers::<K>(spread)) {
            self.back_off = 0;
        } else if let Some(grid) = self.guess {
            self.back_off = 0;
            grid::try_add::<K>(&mut total.limbs, grid, x, y);
        } else {
            self.unmeasured = self.back_off;
            self.back_off = MAX_UNMEASURED.min(2 * self.back_off + 1);
            self.add_wide_block(total, x, y);
        }
    }

    /// Adds a block that may hold anything, to a total that has other terms than -0.
    fn add_wide_block(&mut self, total: &mut Accumulator, x: &[K::Float], y: &[K::Float]) {
        if self.bins.is_none() && x.len() < MIN_FOR_BINS {
            add_each::<K>(total, x, y);
        } else if !self.bins.get_or_insert_with(Bins::new).add::<K>(&mut total.limbs, x, y) {
            total.seen.insert(classify::<K>(x, y));
        }
    }
}

fn add_each<K: Term>(total: &mut Accumulator, x: &[K::Float], y: &[K::Float]) {
    for (&x, &y) in x.iter().zip(y) {
        K::add(total, x, y);
    }
}

/// The kinds of term in a block.
#[cfg_attr(target_family = "wasm", target_feature(enable = "simd128"))]
#[multiversion(targets = "simd")]
fn classify<K: Term>(x: &[K::Float], y: &[K::Float]) -> Seen {
    let mut seen = Seen::NOTHING;
    for (&x, &y) in x.iter().zip(y) {
        seen.insert(if K::IS_LONG {
            Seen::of_product(x.into(), y.into())
        } else {
            Seen::of(K::nearest(x, y))
        });
    }
    seen
}
