//! Arg-min and arg-max, the operators that skip NaN, and the mean.

use crate::support::{everywhere, fails, noise, on_sizes, tree, uneven};
use rankwise::half::{bf16, f16};
use rankwise::ndarray::{Array2, ShapeBuilder};
use rankwise::num_complex::Complex;
use rankwise::{ErrorKind, op};
use std::cmp::Ordering;

/// Few different values, so that ties are common. `rarity` thins out those that are not plain.
fn sample(rank: usize, index: usize, rarity: u64) -> f64 {
    let rare = [f64::NAN, -f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -7.5, 8.0];
    let pick = (noise(rank, index) >> 20) % rarity;
    rare.get(pick as usize).copied().unwrap_or([0.0, -0.0][pick as usize % 2])
}

/// The first NaN, or else the first value that no later one is `beyond`; as bits, with its index.
fn extreme(values: &[f64], beyond: Ordering) -> Option<(u64, usize)> {
    let better = |best: usize, at: usize| {
        if values[at].total_cmp(&values[best]) == beyond { at } else { best }
    };
    let at = values.iter().position(|x| x.is_nan()).or((0..values.len()).reduce(better))?;
    Some((bits(values[at]), at))
}

/// All NaNs count as one.
fn bits(x: f64) -> u64 {
    if x.is_nan() { u64::MAX } else { x.to_bits() }
}

#[test]
fn each_element_finds_its_extreme_and_the_lowest_rank_that_has_it() {
    everywhere(|world| {
        let shape = (50, 41).set_f(world.rank() % 2 == 1);
        let own = Array2::from_shape_fn(shape, |(i, j)| sample(world.rank(), 41 * i + j, 16));
        let found = [world.all_reduce_arg_min(&own)?, world.all_reduce_arg_max(&own)?];
        for ((values, ranks), beyond) in found.into_iter().zip([Ordering::Less, Ordering::Greater])
        {
            assert_eq!(ranks.dim(), (50, 41));
            for (index, (&value, &rank)) in values.iter().zip(&ranks).enumerate() {
                let all: Vec<_> = (0..world.size()).map(|rank| sample(rank, index, 16)).collect();
                assert_eq!(Some((bits(value), rank)), extreme(&all, beyond));
            }
        }
        Ok(())
    });
}

#[test]
fn a_spread_array_gives_the_lowest_global_index_of_its_extreme() {
    everywhere(|world| {
        for (case, len) in [0, 1, 2, 5, 5000].repeat(8).into_iter().enumerate() {
            let all: Vec<_> = (0..len).map(|at| sample(case, at, 8 + 3 * len as u64)).collect();
            let piece = &all[uneven(len, world.size(), case)[world.rank()].clone()];
            let found = [world.arg_min_shards(piece)?, world.arg_max_shards(piece)?];
            let expected = [Ordering::Less, Ordering::Greater].map(|beyond| extreme(&all, beyond));
            assert_eq!(found.map(|found| found.map(|(x, at)| (bits(x), at))), expected);
        }
        Ok(())
    });
}

#[test]
fn extremes_of_every_kind_of_element() {
    on_sizes(&[2], |world| {
        let rank = world.rank();
        assert_eq!(world.arg_min_shards(&[0, [-1, i128::MIN][rank]])?, Some((i128::MIN, 3)));
        assert_eq!(world.arg_max_shards(&[0, [200, u8::MAX][rank]])?, Some((u8::MAX, 3)));
        assert_eq!(world.arg_max_shards(&[false, rank == 1])?, Some((true, 3)));
        assert_eq!(world.all_reduce_arg_min(&[f16::NEG_ONE, f16::MIN][rank])?, (f16::MIN, 1));
        let columns = rankwise::ndarray::array![[1, 2 + rank], [3, 0]].reversed_axes();
        assert_eq!(world.arg_min_shards(&columns)?, Some((0, 3)));
        assert_eq!(world.arg_max_shards(&columns)?, Some((3, 1)));
        Ok(())
    });
    fails(
        ErrorKind::Mismatch,
        &["arg_min_shards", "i32", "f32", file!()],
        |world, odd| match odd {
            true => world.arg_min_shards(&1).map(drop),
            false => world.arg_min_shards(&1f32).map(drop),
        },
    );
}

#[test]
fn nan_is_skipped_on_request() {
    everywhere(|world| {
        let own: Vec<_> = (0..3000).map(|index| sample(world.rank(), index, 8)).collect();
        let small: Vec<_> = own.iter().map(|&x| bf16::from_f64(x)).collect();
        let widen = |small: Vec<bf16>| small.into_iter().map(f64::from).collect::<Vec<_>>();
        for (found, beyond) in [
            (world.all_reduce(&own, op::NanMin)?, Ordering::Less),
            (world.all_reduce(&own, op::NanMax)?, Ordering::Greater),
            (widen(world.all_reduce(&small, op::NanMin)?), Ordering::Less),
            (widen(world.all_reduce(&small, op::NanMax)?), Ordering::Greater),
        ] {
            for (index, value) in found.into_iter().enumerate() {
                let all = (0..world.size()).map(|rank| sample(rank, index, 8));
                let numbers: Vec<_> = all.filter(|x| !x.is_nan()).collect();
                assert_eq!(bits(value), extreme(&numbers, beyond).map_or(u64::MAX, |best| best.0));
            }
        }
        assert_eq!(world.all_reduce(&-(world.rank() as i32), op::NanMin)?, 1 - world.size() as i32);
        Ok(())
    });
}

#[test]
fn the_mean_is_the_promised_sum_divided_once() {
    everywhere(|world| {
        let (rank, size) = (world.rank(), world.size());
        // Near the top of the range of `f16`, so that their sums are beyond it.
        let small = |rank, (i, j): (usize, usize)| {
            f16::from_f32((noise(rank, 200 * i + j) >> 49) as f32 + 3e4)
        };
        let mean = |at| {
            let all: Vec<_> = (0..size).map(|rank| small(rank, at).to_f32()).collect();
            tree(&all, &|left, right| left + right) / size as f32
        };
        for shape in [(0, 3), (2, 3), (170, 200)] {
            let means = Array2::from_shape_fn(shape, mean);
            let halves = Array2::from_shape_fn(shape.set_f(rank % 2 == 1), |at| small(rank, at));
            macro_rules! check {
                ($convert:expr) => {
                    let mut own = halves.mapv(f16::to_f32).mapv($convert);
                    assert_eq!(world.all_reduce_mean(&own)?, means.mapv($convert));
                    world.all_reduce_mean_in_place(&mut own)?;
                    assert_eq!(own, means.mapv($convert));
                };
            }
            check!(f16::from_f32);
            check!(|x| x);
            check!(|x| Complex::new(x, -2.0 * x));
        }
        assert_eq!(world.all_reduce_mean(&(rank as f64))?, (size - 1) as f64 / 2.0);
        Ok(())
    });
    fails(ErrorKind::Mismatch, &["all_reduce_mean", "f16[2, 3]", "f16[3, 2]"], |world, odd| {
        let shape = if odd { (2, 3) } else { (3, 2) };
        world.all_reduce_mean(&Array2::from_elem(shape, f16::ONE)).map(drop)
    });
}
