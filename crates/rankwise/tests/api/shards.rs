//! `reduce_shards`, against the tree over all the elements.

use crate::support::{entangle, everywhere, fails, noise, on_sizes, tree, uneven};
use rankwise::half::{bf16, f16};
use rankwise::ndarray::{Array2, ShapeBuilder, s};
use rankwise::{ErrorKind, op};

#[test]
fn any_split_gives_the_tree_over_the_global_index() {
    everywhere(|world| {
        for (case, len) in (0..40).chain([511, 512, 513, 1024, 4097, 30_000]).enumerate() {
            let all: Vec<_> = (0..len).map(|index| noise(case, index)).collect();
            let piece = &all[uneven(len, world.size(), case)[world.rank()].clone()];
            let expected = (len > 0).then(|| tree(&all, &entangle));
            assert_eq!(world.reduce_shards(piece, op::from_fn(entangle))?, expected, "{len}");
        }
        Ok(())
    });
}

#[test]
fn a_piece_counts_in_row_major_order_whatever_its_layout() {
    on_sizes(&[3], |world| {
        let whole = Array2::from_shape_fn((90, 37), |(row, column)| noise(row, column));
        let rows = whole.slice(s![30 * world.rank()..30 * (world.rank() + 1), ..]);
        let mut store = Array2::zeros((30, 74).set_f(world.rank() != 1));
        let mut piece = store.slice_mut(s![..;-1, ..;2]);
        piece.assign(&rows);
        let expected = tree(whole.as_slice().unwrap(), &entangle);
        assert_eq!(world.reduce_shards(&piece, op::from_fn(entangle))?, Some(expected));
        Ok(())
    });
}

#[test]
fn built_in_operators_follow_the_tree_and_round_small_floats_once() {
    on_sizes(&[1, 2, 7], |world| {
        let own = uneven(5000, world.size(), 1)[world.rank()].clone();
        let all: Vec<_> = (0..5000).map(|at| 1.0 + (noise(0, at) >> 40) as f32 / 1e9).collect();
        let product = tree(&all, &|left, right| left * right);
        assert_eq!(world.reduce_shards(&all[own.clone()], op::Product)?, Some(product));
        macro_rules! small {
            ($type:ident) => {
                let small: Vec<_> = all.iter().map(|&x| $type::from_f32(x * x * x)).collect();
                let wide: Vec<_> = small.iter().map(|x| x.to_f32()).collect();
                let sum = $type::from_f32(tree(&wide, &|left, right| left + right));
                let piece = &small[own.clone()];
                assert_eq!(world.reduce_shards(piece, op::Sum)?, Some(sum));
                let add = |left: $type, right| left + right;
                assert_eq!(world.reduce_shards(piece, op::from_fn(add))?, Some(tree(&small, &add)));
            };
        }
        small!(f16);
        small!(bf16);
        let flags: Vec<_> = own.map(|index| index == 4321).collect();
        assert_eq!(world.reduce_shards(&flags, op::Xor)?, Some(true));
        Ok(())
    });
}

#[test]
fn ranks_must_agree_on_the_element_and_the_operator() {
    let parts = ["reduce_shards", "Sum of f16", "Sum of f32", file!()];
    fails(ErrorKind::Mismatch, &parts, |world, odd| match odd {
        true => world.reduce_shards(&f16::ONE, op::Sum).map(drop),
        false => world.reduce_shards(&1f32, op::Sum).map(drop),
    });
    fails(ErrorKind::Mismatch, &["Min of i32", "a closure on i32"], |world, odd| match odd {
        true => world.reduce_shards(&1, op::Min).map(drop),
        false => world.reduce_shards(&1, op::from_fn(i32::min)).map(drop),
    });
}
