//! Many arrays in one all-reduce.

use crate::support::{entangle, everywhere, fails, noise, tree};
use rankwise::half::f16;
use rankwise::ndarray::{Array2, ShapeBuilder, s};
use rankwise::{Batch, ErrorKind, op};

#[test]
fn every_array_is_combined_in_the_promised_order() {
    // Enough to fill several buckets, with arrays among them that go alone.
    let shapes = [(3, 2), (0, 4), (50, 60), (1, 1), (30, 30)].repeat(40);
    everywhere(|world| {
        let element =
            |rank, array: usize, (i, j): (usize, usize)| noise(rank, array << 16 | i << 8 | j);
        let (rank, size) = (world.rank(), world.size());
        let mut arrays: Vec<_> = (0..shapes.len())
            .map(|n| {
                Array2::from_shape_fn(shapes[n].set_f((n + rank) % 2 == 1), |at| {
                    element(rank, n, at)
                })
            })
            .collect();
        world.all_reduce_batch(arrays.iter_mut().collect(), op::from_fn(entangle))?;
        for (n, array) in arrays.iter().enumerate() {
            for (at, &found) in array.indexed_iter() {
                let all: Vec<_> = (0..size).map(|rank| element(rank, n, at)).collect();
                assert_eq!(found, tree(&all, &entangle));
            }
        }
        world.all_reduce_batch(Batch::<u8>::new(), op::Sum)
    });
}

#[test]
fn a_and_b_reduced_apart_and_then_as_one_have_the_same_bits() {
    everywhere(|world| {
        let draw = |at| f16::from_f32((noise(world.rank(), at) >> 50) as f32 / 77.0);
        let (mut a, mut x): (Vec<_>, _) = ((0..1001).map(draw).collect(), draw(5));
        let mut matrix = Array2::from_shape_fn((9, 4), |(i, j)| draw(4 * i + j));
        let mut expected = matrix.clone();
        world.all_reduce_in_place(&mut expected.slice_mut(s![..;-1, 2]), op::Sum)?;
        let apart = (world.all_reduce(&a, op::Sum)?, world.all_reduce(&x, op::Sum)?, expected);

        let mut b = matrix.slice_mut(s![..;-1, 2]);
        world.all_reduce_batch(Batch::new().with(&mut a).with(&mut b).with(&mut x), op::Sum)?;
        assert_eq!((a, x, matrix), apart);
        Ok(())
    });
}

#[test]
fn shapes_that_differ_are_a_mismatch_though_the_totals_agree() {
    let parts = ["all_reduce_batch", "f64[2], f64[4]", "2 × f64[3]", file!()];
    fails(ErrorKind::Mismatch, &parts, |world, odd| {
        let mut both = [1.0; 6];
        let (a, b) = both.split_at_mut(if odd { 2 } else { 3 });
        let outcome = world.all_reduce_batch(Batch::new().with(a).with(b), op::Sum);
        assert_eq!(both, [1.0; 6]);
        outcome
    });
    // The difference lies beyond the first bucket, and beyond what the message lists.
    fails(ErrorKind::Mismatch, &["501 arrays"], |world, odd| {
        let mut arrays: Vec<_> = (1..=500).map(|rows| Array2::<u32>::ones((rows, 1))).collect();
        arrays.push(Array2::ones(if odd { (2, 3) } else { (3, 2) }));
        let outcome = world.all_reduce_batch(arrays.iter_mut().collect(), op::Sum);
        assert!(arrays.iter().flatten().all(|&x| x == 1));
        outcome
    });
}

/// These two lists have the same total, and the same 32 bits of a digest that once stood for them.
#[test]
fn lists_are_compared_exactly_whether_or_not_the_group_has_seen_them() {
    const LISTS: [[usize; 3]; 2] = [[135, 289, 576], [244, 375, 381]];
    let reduce = |world: &rankwise::World, lengths: [usize; 3]| {
        let mut arrays = lengths.map(|length| vec![1.0; length]);
        world.all_reduce_batch(arrays.iter_mut().collect(), op::Sum)
    };
    // With 63 others in between, the first list's number goes to the second.
    for (seen, others) in [(0, 0), (1, 0), (2, 0), (2, 63)] {
        fails(ErrorKind::Mismatch, &["f64[135]", "f64[244]"], |world, odd| {
            for (index, &lengths) in LISTS[..seen].iter().enumerate() {
                (0..others * index).try_for_each(|other| reduce(world, [other, 0, 0]))?;
                reduce(world, lengths)?;
            }
            reduce(world, LISTS[usize::from(odd)])
        });
    }
}
