//! One call, and the values that go into it and must come out.

use std::ops::Range;

use super::Collective;
use super::layout::Matrix;
use crate::halo::Ring;

/// One call of a collective, as one rank sees it.
pub struct Call {
    pub collective: &'static Collective,
    pub rank: usize,
    pub ranks: usize,
    pub root: usize,
    /// `f64`s in a piece.
    pub len: usize,
    pub number: u64,
    /// How the elements lie in the input's buffer, and in the output's.
    pub matrices: [Matrix; 2],
    /// The length of each rank's [uneven](Self::uneven) piece, twice over.
    pub lengths: Vec<usize>,
    /// Only for a halo case.
    pub ring: Option<Ring>,
    /// The array that a call takes or gives by value.
    pub owned: Vec<f64>,
    /// The arrays that it gives, one for each rank.
    pub list: Vec<Vec<f64>>,
}

impl Call {
    pub fn new(collective: &'static Collective, rank: usize, ranks: usize, len: usize) -> Self {
        let Collective { buffers, layouts, .. } = *collective;
        let matrices = [(buffers.0, layouts.0), (buffers.1, layouts.1)]
            .map(|(pieces, layout)| Matrix::new(layout, pieces.count(ranks), len));
        let (lengths, ring, owned, list) = Default::default();
        let (root, number) = (0, 0);
        let call = Self {
            collective,
            rank,
            ranks,
            root,
            len,
            number,
            matrices,
            lengths,
            ring,
            owned,
            list,
        };
        let lengths = (0..2 * ranks).map(|rank| call.uneven(rank % ranks).len()).collect();
        Self { lengths, ..call }
    }

    /// The first element of `rank`'s input buffer; each later element is one more than the last.
    /// These are small whole numbers, so their sums are exact in any order.
    pub fn first_value(&self, rank: usize) -> f64 {
        ((rank as i64 + 1) * (self.number % 1024 + 1) as i64) as f64
    }

    /// Element `i` of `rank`'s input.
    pub fn value(&self, rank: usize, i: usize) -> f64 {
        self.collective.numbers.value(self.first_value(rank), self.matrices[0].place(i))
    }

    /// Element `i` of the inputs of some ranks.
    pub fn values(&self, ranks: Range<usize>, i: usize) -> impl Iterator<Item = f64> {
        ranks.map(move |rank| self.value(rank, i))
    }

    pub fn sum(&self, i: usize) -> f64 {
        self.values(0..self.ranks, i).sum()
    }

    /// Ranks pair up with a neighbour. One that is left over has itself.
    pub fn partner(&self) -> usize {
        (self.rank ^ 1).min(self.ranks - 1)
    }

    /// Where element `i` of this rank's piece lies in the whole.
    pub fn own(&self, i: usize) -> usize {
        self.rank * self.len + i
    }

    /// Where `rank`'s piece lies in the whole, if every even rank has given half of its piece to
    /// the next.
    pub fn uneven(&self, rank: usize) -> Range<usize> {
        let start = |rank: usize| match rank % 2 == 1 && rank < self.ranks {
            true => rank * self.len - self.len / 2,
            false => rank * self.len,
        };
        start(rank)..start(rank + 1)
    }
}
