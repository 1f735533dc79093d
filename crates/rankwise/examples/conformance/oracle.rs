//! Each rank's data, which any rank can work out, and what a call must make of it.

use anyhow::{Result, ensure};
use rankwise::World;
use rankwise::ndarray::{Array2, ArrayRef2, ArrayView2, Axis, concatenate};

pub const COLUMNS: usize = 3;

fn mix(word: u64) -> u64 {
    let word = (word ^ (word >> 31)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (word ^ (word >> 29)).wrapping_mul(0xbf58_476d_1ce4_e5b9)
}

/// Numbers of both signs and many magnitudes, so that a sum in the wrong order has other bits.
pub fn data(rank: usize, rows: usize) -> Array2<f64> {
    Array2::from_shape_fn((rows, COLUMNS), |(row, column)| {
        let bits = mix(((rank + 1) as u64) << 40 | (row * COLUMNS + column) as u64);
        (bits as i64 >> 11) as f64 / (1u64 << (bits >> 20 & 31)) as f64
    })
}

/// The promised tree: the left part has the largest power of two below the whole.
pub fn tree<T: Clone>(leaves: &[T], combine: &impl Fn(T, T) -> T) -> T {
    if let [leaf] = leaves {
        return leaf.clone();
    }
    let (left, right) = leaves.split_at(leaves.len().next_power_of_two() / 2);
    combine(tree(left, combine), tree(right, combine))
}

/// The sum of the data of `ranks`, in their order.
pub fn sum(ranks: impl IntoIterator<Item = usize>, rows: usize) -> Array2<f64> {
    let leaves: Vec<_> = ranks.into_iter().map(|rank| data(rank, rows)).collect();
    tree(&leaves, &|left, right| left + right)
}

pub fn join(axis: Axis, pieces: impl IntoIterator<Item = Array2<f64>>) -> Array2<f64> {
    let pieces: Vec<_> = pieces.into_iter().collect();
    let views: Vec<ArrayView2<_>> = pieces.iter().map(|piece| piece.view()).collect();
    concatenate(axis, &views).expect("the pieces fit together")
}

/// Compares results with the oracle's, and keeps a hash of them.
#[derive(Default)]
pub struct Audit(u64);

impl Audit {
    pub fn note(&mut self, word: u64) {
        self.0 = mix(self.0 ^ word).wrapping_add(1);
    }

    pub fn same(&mut self, call: &str, got: &ArrayRef2<f64>, due: &ArrayRef2<f64>) -> Result<()> {
        ensure!(got.dim() == due.dim(), "{call} gave shape {:?}, not {:?}", got.dim(), due.dim());
        for ((at, got), due) in got.indexed_iter().zip(due.iter()) {
            ensure!(got.to_bits() == due.to_bits(), "{call} gave {got:e} at {at:?}, not {due:e}");
            self.note(got.to_bits());
        }
        Ok(())
    }

    /// For a call that gives some ranks nothing.
    pub fn same_if(
        &mut self,
        call: &str,
        got: Option<Array2<f64>>,
        due: Option<Array2<f64>>,
    ) -> Result<()> {
        ensure!(got.is_some() == due.is_some(), "{call} gave its result to the wrong ranks");
        got.zip(due).map_or(Ok(()), |(got, due)| self.same(call, &got, &due))
    }

    /// One hash of what all the ranks have seen.
    pub fn of_all(&self, world: &World) -> Result<u64> {
        let all = world.all_gather(&[self.0], Axis(0))?;
        Ok(all.iter().fold(0, |hash, &word| mix(hash ^ word)))
    }
}
