//! Scatter and all-to-all of pieces whose lengths the senders choose.

use crate::support::{Setup, everywhere, fails, noise, run, uneven};
use rankwise::ndarray::{Array3, ShapeBuilder, concatenate};
use rankwise::{Axis, ErrorKind, Result, World};
use std::ops::Range;

/// A sender's array, in C or Fortran order, and where it cuts it.
fn sent(sender: usize, size: usize, rows: usize, axis: Axis) -> (Array3<u64>, Vec<Range<usize>>) {
    let mut shape = [2, 3, 2];
    shape[axis.0] = noise(sender, rows) as usize % (rows + 1);
    let element = |(i, j, k): (usize, usize, usize)| noise(sender, (i << 24) + (j << 12) + k);
    let array = Array3::from_shape_fn(shape.set_f(sender % 2 == 1), element);
    (array, uneven(shape[axis.0], size, sender + rows))
}

fn lengths(cuts: &[Range<usize>]) -> Vec<usize> {
    cuts.iter().map(Range::len).collect()
}

fn cases() -> impl Iterator<Item = (usize, Axis)> {
    [0, 1, 9, 300, 3000].into_iter().flat_map(|rows| (0..3).map(move |axis| (rows, Axis(axis))))
}

fn scatter(world: &World) -> Result<()> {
    let (rank, size) = (world.rank(), world.size());
    for (case, (rows, axis)) in cases().enumerate() {
        let root = case % size;
        let (whole, cuts) = sent(root, size, rows, axis);
        let (own, expected) =
            (cuts[rank].clone(), whole.slice_axis(axis, cuts[rank].clone().into()));
        let lengths = if rank == root { lengths(&cuts) } else { Vec::new() };
        let dealt = world.scatter_pieces((rank == root).then_some(&whole), &lengths, axis, root)?;
        assert_eq!(dealt, (expected.to_owned(), own.clone()));

        let mut resized = world.alloc::<u64, _>((1, 1, 1))?;
        assert_eq!(world.scatter_pieces_into(&whole, &mut resized, &lengths, axis, root)?, own);
        let mut fixed = Array3::zeros(expected.raw_dim().f());
        world.scatter_pieces_into(&whole, &mut fixed.view_mut(), &lengths, axis, root)?;
        assert_eq!((resized.view(), fixed.view()), (expected, expected));
    }
    Ok(())
}

fn all_to_all(world: &World) -> Result<()> {
    let (rank, size) = (world.rank(), world.size());
    for (rows, axis) in cases() {
        let all: Vec<_> = (0..size).map(|sender| sent(sender, size, rows, axis)).collect();
        let pieces =
            all.iter().map(|(array, cuts)| array.slice_axis(axis, cuts[rank].clone().into()));
        let pieces: Vec<_> = pieces.collect();
        let expected = concatenate(axis, &pieces).unwrap();
        let arrivals: Vec<_> = pieces.iter().map(|piece| piece.len_of(axis)).collect();
        let (input, lengths) = (&all[rank].0, lengths(&all[rank].1));
        let (joined, received) = world.all_to_all_pieces(input, &lengths, axis)?;
        assert_eq!((&joined, &received), (&expected, &arrivals));

        let mut resized = world.alloc::<u64, _>((1, 1, 1))?;
        assert_eq!(world.all_to_all_pieces_into(input, &mut resized, &lengths, axis)?, arrivals);
        let mut fixed = Array3::zeros(expected.raw_dim().f());
        world.all_to_all_pieces_into(input, &mut fixed.view_mut(), &lengths, axis)?;
        assert_eq!((resized.view(), fixed.view()), (expected.view(), expected.view()));
    }
    Ok(())
}

#[test]
fn the_root_chooses_the_pieces_of_a_scatter() {
    everywhere(scatter);
    run(Setup::Threads(19), scatter);
}

#[test]
fn every_rank_chooses_its_pieces_of_an_all_to_all() {
    everywhere(all_to_all);
    run(Setup::Threads(19), all_to_all);
}

#[test]
fn inputs_of_one_length_may_still_be_cut_unevenly() {
    everywhere(|world| {
        let (rank, size) = (world.rank(), world.size());
        let mut lengths = vec![0; size];
        lengths[(rank + 1) % size] = size;
        let mut out = vec![0; size];
        world.all_to_all_pieces_into(&vec![rank; size], &mut out[..], &lengths, Axis(0))?;
        assert_eq!(out, vec![(rank + size - 1) % size; size]);
        Ok(())
    });
}

#[test]
fn lengths_and_views_that_do_not_fit_fail_the_call_on_all() {
    use ErrorKind::{InvalidArgument, Mismatch};
    fails(InvalidArgument, &["scatter_pieces", "2 pieces for 3 ranks", file!()], |world, _| {
        world.scatter_pieces(Some(&[1, 2]), &[1, 1], Axis(0), 1).map(drop)
    });
    fails(InvalidArgument, &["all_to_all_pieces", "4 rows in all", file!()], |world, odd| {
        world.all_to_all_pieces(&[1, 2, 3], &[1, 1, 1 + odd as usize], Axis(0)).map(drop)
    });
    fails(Mismatch, &["has shape [1], but the result [0]"], |world, _| {
        let mut piece = [9];
        let outcome = world.scatter_pieces_into(&[1, 2], &mut piece, &[1, 0, 1], Axis(0), 0);
        assert_eq!(piece, [9]);
        outcome.map(drop)
    });
    fails(Mismatch, &["has shape [3], but the result [6]"], |world, _| {
        world.all_to_all_pieces_into(&[1, 2, 3, 4], &mut [0; 3], &[1, 2, 1], Axis(0)).map(drop)
    });
}
