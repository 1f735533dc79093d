//! Ranks on a mesh: blocks and their halos.

use crate::oracle::Audit;
use anyhow::Result;
use rankwise::ndarray::{Array2, s};
use rankwise::{Halo, World};

/// Neither side divides evenly, and the long one makes faces of several chunks.
const SHAPE: [usize; 2] = [23, 20_011];

fn cell(row: usize, column: usize) -> f64 {
    (row % SHAPE[0]) as f64 + (column % SHAPE[1]) as f64 / 32768.0
}

pub fn halos(world: &World, audit: &mut Audit) -> Result<()> {
    let (grid, whole) =
        (world.on_balanced_mesh(2)?, Array2::from_shape_fn(SHAPE, |(i, j)| cell(i, j)));
    let (block, ranges) = grid.scatter_blocks((world.rank() == 0).then_some(&whole), 0)?;
    let mut field = Array2::zeros((block.nrows() + 2, block.ncols() + 2));
    let inside = s![1..=block.nrows(), 1..=block.ncols()];
    field.slice_mut(inside).assign(&block);

    grid.exchange_halo(&mut field, &Halo::width(1).with_corners().periodic())?;
    let [top, left] = [0, 1].map(|axis| ranges[axis].start + SHAPE[axis] - 1);
    let due = Array2::from_shape_fn(field.dim(), |(i, j)| cell(top + i, left + j));
    audit.same("exchange_halo", &field, &due)?;

    let gathered = grid.gather_blocks(&field.slice(inside), 0)?;
    audit.same_if("gather_blocks", gathered, (world.rank() == 0).then_some(whole))
}
