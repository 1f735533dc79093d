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
const MIN_FOR_BINS: usize = 512;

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
    term: PhantomData<K>,
}

impl<K: Term> Stream<K> {
    #[inline]
    pub fn new() -> Self {
        Self { guess: None, bins: None, term: PhantomData }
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
    }

    fn add_block(&mut self, total: &mut Accumulator, x: &[K::Float], y: &[K::Float]) {
        if x.len() < MIN_FOR_GRID {
            return add_each::<K>(total, x, y);
        }
        if !total.seen.is_finite() {
            return total.seen.insert(classify::<K>(x, y));
        }

        let tried = self.guess.take();
        let spread = match tried {
            Some(grid) => grid::try_add::<K>(&mut total.limbs, grid, x, y),
            None => grid::measure::<K>(x, y),
        };
        if spread.is_all_zero() || !spread.is_finite() {
            total.seen.insert(classify::<K>(x, y));
            // Products that overflow only as `f64` are still to be added.
            if spread.is_all_zero() || !total.seen.is_finite() {
                return;
            }
        }

        total.seen.insert(Seen::FINITE);
        self.guess = Grid::covering::<K>(spread);
        if tried.is_some_and(|grid| grid.covers::<K>(spread)) {
            return;
        }
        if let Some(grid) = self.guess {
            grid::try_add::<K>(&mut total.limbs, grid, x, y);
        } else if self.bins.is_some() || x.len() >= MIN_FOR_BINS {
            self.bins.get_or_insert_with(Bins::new).add::<K>(&mut total.limbs, x, y);
        } else {
            add_each::<K>(total, x, y);
        }
    }
}

fn add_each<K: Term>(total: &mut Accumulator, x: &[K::Float], y: &[K::Float]) {
    for (&x, &y) in x.iter().zip(y) {
        K::add(total, x, y);
    }
}

/// The kinds of term in a block.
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
