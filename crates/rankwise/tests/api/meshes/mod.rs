//! Worlds that are laid out on meshes.

mod blocks;
mod halos;
mod making;
#[cfg(target_os = "linux")]
mod recovery;

use crate::support::{Dice, noise};
use rankwise::ndarray::{ArrayD, Axis, IxDyn, Slice};
use std::ops::Range;

/// An array whose elements all differ.
fn whole(shape: &[usize], seed: usize) -> ArrayD<u64> {
    let len = shape.iter().product();
    ArrayD::from_shape_vec(shape, (0..len).map(|index| noise(seed, index)).collect()).unwrap()
}

/// The same elements, stored with the axes in any order, and each stepped or reversed or neither.
fn scrambled<T: Copy + Default>(array: &ArrayD<T>, dice: &mut Dice) -> ArrayD<T> {
    let mut order = Vec::from_iter(0..array.ndim());
    match dice.below(3) {
        0 => return array.clone(),
        1 => order.reverse(),
        _ => order.sort_by_cached_key(|_| dice.below(100)),
    }
    let steps = Vec::from_iter(order.iter().map(|_| dice.pick(&[1, 1, -1, 2isize])));
    let mut room = IxDyn::zeros(array.ndim());
    for (axis, &stored) in order.iter().enumerate() {
        room[stored] = array.shape()[axis] * steps[axis].unsigned_abs();
    }
    let mut stored = ArrayD::default(room).permuted_axes(order);
    for (axis, &step) in steps.iter().enumerate() {
        stored.slice_axis_inplace(Axis(axis), Slice::new(0, None, step));
    }
    stored.assign(array);
    stored
}

fn part(array: &ArrayD<u64>, ranges: &[Range<usize>]) -> ArrayD<u64> {
    array.slice_each_axis(|axis| ranges[axis.axis.0].clone().into()).to_owned()
}

/// Where `position` lies in a row-major grid, worked out with no help from the library.
fn unravel(position: usize, sizes: &[usize]) -> Vec<usize> {
    let after = |axis: usize| sizes[axis + 1..].iter().product::<usize>();
    (0..sizes.len()).map(|axis| position / after(axis) % sizes[axis]).collect()
}

/// The meshes on which to try a world of `size` ranks.
fn shapes(size: usize) -> Vec<Vec<usize>> {
    let mut shapes = vec![vec![size], vec![1, size], vec![size, 1, 1]];
    shapes.extend(match size {
        4 => vec![vec![2, 2]],
        6 => vec![vec![2, 3], vec![3, 1, 2]],
        9 => vec![vec![3, 3]],
        12 => vec![vec![2, 3, 2], vec![3, 4]],
        _ => vec![],
    });
    shapes
}
