//! Blocks are the slices of the whole that the partition rule gives, and they join up again.

use super::{part, scrambled, shapes, whole};
use crate::support::{Dice, Setup, fails, on_sizes, run, uneven};
use rankwise::ErrorKind::{InvalidArgument, Mismatch};
use rankwise::ndarray::{Array2, ArrayD, s};
use rankwise::{Mesh, MeshWorld, Result};
use std::ops::Range;

/// The first `length % parts` parts get one more.
pub fn dealt(grid_sizes: &[usize], at: &[usize], shape: &[usize]) -> Vec<Range<usize>> {
    let along = |(axis, &length): (usize, &usize)| {
        let (parts, own) = grid_sizes.get(axis).map_or((1, 0), |&parts| (parts, at[axis]));
        let before =
            |index| (0..index).map(|i| length / parts + usize::from(i < length % parts)).sum();
        before(own)..before(own + 1)
    };
    shape.iter().enumerate().map(along).collect()
}

fn trial(grid: &MeshWorld, seed: usize) -> Result<()> {
    let (sizes, at, dice) = (grid.mesh().sizes(), grid.coordinates(), &mut Dice::new(seed));
    let axes = sizes.len() + dice.below(2);
    let shape = Vec::from_iter((0..axes).map(|_| dice.pick(&[0, 1, 2, 5, 7, 13, 13, 20])));
    let (root, whole) = (dice.below(grid.size()), whole(&shape, seed));
    let (is_root, layouts) = (grid.rank() == root, &mut Dice::new(100 * seed + grid.rank()));
    let blank = |like: &ArrayD<u64>, layouts: &mut Dice| scrambled(&like.map(|_| 0), layouts);

    let ranges = dealt(sizes, at, &shape);
    let (own, stored) = (part(&whole, &ranges), scrambled(&whole, layouts));
    assert_eq!(grid.block(&shape)?, ranges);
    let scattered = grid.scatter_blocks(is_root.then_some(&stored), root)?;
    assert_eq!(scattered, (own.clone(), ranges.clone()));
    let mut block = blank(&own, layouts);
    assert_eq!(grid.scatter_blocks_into(&stored, &mut block.view_mut(), root)?, ranges);
    assert_eq!(block, own);
    assert_eq!(grid.gather_blocks(&block, root)?, is_root.then(|| whole.clone()));

    let cut = |axis: usize| match sizes.get(axis) {
        Some(&parts) => uneven(shape[axis], parts, seed + axis)[at[axis]].clone(),
        None => 0..shape[axis],
    };
    let block = scrambled(&part(&whole, &Vec::from_iter((0..axes).map(cut))), layouts);
    let mut out = blank(&whole, layouts);
    grid.gather_blocks_into(&block, &mut out.view_mut(), root)?;
    assert_eq!(out, whole.map(|&x| x * u64::from(is_root)));
    Ok(())
}

#[test]
fn any_array_from_any_root_in_any_layout() {
    use Setup::*;
    for setup in [Threads(1), Processes(3), Threads(6), Hybrid(3, 3)] {
        run(setup, |world| {
            for (turn, sizes) in shapes(world.size()).into_iter().enumerate() {
                let grid = world.on_mesh(&Mesh::new(sizes)?)?;
                (0..10).try_for_each(|seed| trial(&grid, 10 * turn + seed))?;
            }
            Ok(())
        });
    }
}

#[test]
fn large_blocks_go_inside_a_halo_and_come_back_to_an_output_that_is_resized() {
    on_sizes(&[4], |world| {
        let (grid, whole) = (world.on_balanced_mesh(2)?, whole(&[700, 601], 1));
        let whole: Array2<u64> = whole.into_dimensionality().unwrap();
        let ranges = grid.block(whole.shape())?;
        let mut padded = Array2::zeros((ranges[0].len() + 2, ranges[1].len() + 2));
        let mut inside = padded.slice_mut(s![1..=ranges[0].len(), 1..=ranges[1].len()]);
        grid.scatter_blocks_into(&whole, &mut inside, 2)?;
        let mut out = Array2::zeros((1, 1));
        grid.gather_blocks_into(&inside, &mut out, 1)?;
        assert!(out == if grid.rank() == 1 { whole } else { Array2::zeros((1, 1)) });
        Ok(())
    });
}

/// Like [`fails`], on a 3x1 mesh.
fn on_a_column(
    kind: rankwise::ErrorKind,
    words: &str,
    attempt: fn(&MeshWorld, bool) -> Result<()>,
) {
    fails(kind, &[words, file!()], |world, odd| attempt(&world.on_balanced_mesh(2)?, odd));
}

fn ones(rows: usize, columns: usize) -> Array2<u8> {
    Array2::ones((rows, columns))
}

#[test]
fn ranks_that_disagree_all_get_a_mismatch() {
    on_a_column(Mismatch, "root 1", |grid, odd| {
        grid.gather_blocks(&ones(2, 2), odd.into()).map(drop)
    });
    on_a_column(Mismatch, "[2, 5] where [2, 4]", |grid, odd| {
        grid.gather_blocks(&ones(2, 4 + usize::from(odd)), 0).map(drop)
    });
    on_a_column(Mismatch, "[_, _, _]", |grid, odd| {
        grid.gather_blocks(&whole(&[2, 2, 2][usize::from(!odd)..], 0), 0).map(drop)
    });
    on_a_column(Mismatch, "i8", |grid, odd| match odd {
        true => grid.scatter_blocks(None::<&Array2<i8>>, 0).map(drop),
        false => grid.scatter_blocks(Some(&ones(3, 3)), 0).map(drop),
    });
}

#[test]
fn one_ranks_bad_argument_fails_all_before_anything_is_written() {
    on_a_column(InvalidArgument, "has no array", |grid, _| {
        grid.scatter_blocks(None::<&Array2<u8>>, 1).map(drop)
    });
    on_a_column(InvalidArgument, "too few axes", |grid, _| {
        grid.scatter_blocks(Some(&[1]), 1).map(drop)
    });
    on_a_column(InvalidArgument, "its root is 3", |grid, odd| {
        grid.gather_blocks(&ones(1, 1), 3 * usize::from(odd)).map(drop)
    });
    on_a_column(InvalidArgument, "[1, 3], not [1, 2]", |grid, odd| {
        let mut block = Array2::zeros((1, 2 + usize::from(odd)));
        let outcome = grid.scatter_blocks_into(&ones(3, 2), &mut block.view_mut(), 0);
        assert_eq!(block.sum(), 0);
        outcome.map(drop)
    });
    on_a_column(InvalidArgument, "[2, 2], not [3, 2]", |grid, _| {
        grid.gather_blocks_into(&ones(1, 2), &mut ones(2, 2).view_mut(), 1)
    });
}
