//! Every kind of array that a call takes, as an input and as an output.

use crate::support::{everywhere, list, on_sizes, summed};
use rankwise::ndarray::{
    ArcArray, Array, Array0, Array1, Array2, ArrayD, CowArray, Ix2, IxDyn, ShapeBuilder, arr0,
    aview1, s,
};
use rankwise::{Axis, SharedArray, op, partition};

/// One that is carried, and one that needs a plan.
const LENGTHS: [usize; 2] = [6, 9000];

fn matrix(values: Vec<u64>) -> Array2<u64> {
    Array2::from_shape_vec((values.len() / 3, 3), values).unwrap()
}

#[test]
fn plain_numbers() {
    everywhere(|world| {
        let (rank, size) = (world.rank(), world.size());
        let last = size - 1;
        assert_eq!(world.all_reduce(&1, op::Sum)?, size);
        let ranks: u8 = world.all_reduce(&1, op::Sum)?;
        assert_eq!(usize::from(ranks), size);
        let half: f32 = world.all_reduce(&0.5, op::Sum)?;
        assert_eq!(half, size as f32 / 2.0);
        assert_eq!(world.broadcast((rank == last).then_some(&7.5), last)?, 7.5);
        assert_eq!(world.reduce(&rank, op::Max, last)?, (rank == last).then_some(last));
        assert_eq!(world.scan(&rank, op::Sum)?, rank * (rank + 1) / 2);
        assert_eq!(world.exclusive_scan(&2, op::Sum)?, (rank > 0).then_some(2 * rank));
        assert_eq!(world.all_gather(&[rank], Axis(0))?, Vec::from_iter(0..size));

        let (mut number, mut zero_axes) = (rank + 10, arr0(0));
        world.all_reduce_into(&number, &mut zero_axes, op::Min)?;
        assert_eq!(zero_axes, arr0(10));
        world.broadcast_in_place(&mut number, last)?;
        assert_eq!(number, last + 10);
        world.all_reduce_into(&Array0::from_elem((), rank), &mut number, op::Max)?;
        assert_eq!(number, last);
        Ok(())
    });
}

#[test]
fn lists_give_vectors() {
    everywhere(|world| {
        for length in LENGTHS {
            let (mut own, total) = (list(world.rank(), length), summed(world.size(), length));
            let boxed: Box<[u64]> = own.clone().into();
            let results: [Vec<u64>; 5] = [
                world.all_reduce(&own, op::Sum)?,
                world.all_reduce(&own[..], op::Sum)?,
                world.all_reduce(&&own[..], op::Sum)?,
                world.all_reduce(&&mut own[..], op::Sum)?,
                world.all_reduce(&boxed, op::Sum)?,
            ];
            assert!(results.iter().all(|result| *result == total));

            let (mut out, mut boxed_out) = (vec![9; length + 2], boxed.clone());
            world.all_reduce_into(&boxed, &mut out[1..=length], op::Sum)?;
            assert!(out == [&[9], &total[..], &[9]].concat());
            world.all_reduce_in_place(&mut boxed_out, op::Sum)?;
            world.all_reduce_in_place(&mut &mut own[..], op::Sum)?;
            assert!(*boxed_out == total && own == total);
        }
        let mut fixed: [u64; 4] = list(world.rank(), 4).try_into().unwrap();
        assert_eq!(world.all_reduce(&fixed, op::Sum)?, summed(world.size(), 4));
        world.all_reduce_in_place(&mut fixed, op::Sum)?;
        assert_eq!(fixed[..], summed(world.size(), 4));
        assert_eq!(world.all_gather(&[0u8; 0], Axis(0))?, []);
        Ok(())
    });
}

#[test]
fn ndarrays_give_owned_arrays() {
    everywhere(|world| {
        for length in LENGTHS {
            let mut own = matrix(list(world.rank(), length));
            let total = matrix(summed(world.size(), length));
            let mut shared: SharedArray<u64, Ix2> = world.alloc(own.dim())?;
            assert!(shared.iter().all(|&element| element == 0));
            shared.assign(&own);
            let results: [Array2<u64>; 9] = [
                world.all_reduce(&own, op::Sum)?,
                world.all_reduce(&*own, op::Sum)?,
                world.all_reduce(&own.view(), op::Sum)?,
                world.all_reduce(&own.view_mut(), op::Sum)?,
                world.all_reduce(&own.to_shared(), op::Sum)?,
                world.all_reduce(&CowArray::from(own.view()), op::Sum)?,
                world.all_reduce(&shared, op::Sum)?,
                world.all_reduce(&shared.view(), op::Sum)?,
                world.all_reduce(&shared.t(), op::Sum)?.reversed_axes(),
            ];
            assert!(results.iter().all(|result| *result == total));
            let dynamic: ArrayD<u64> = world.all_reduce(&own.view().into_dyn(), op::Sum)?;
            assert!(dynamic == total.view().into_dyn());

            world.all_reduce_in_place(&mut shared.slice_mut(s![..;-1, 1]), op::Sum)?;
            own.column_mut(1).assign(&total.column(1));
            assert!(*shared == *own);
            world.all_reduce_in_place(&mut shared.as_slice_mut().unwrap()[..1], op::Sum)?;
            own[[0, 0]] = total[[0, 0]];
            assert!(*shared == *own);
        }
        Ok(())
    });
}

#[test]
fn writing_one_holder_of_common_storage_leaves_the_others() {
    everywhere(|world| {
        for length in LENGTHS {
            let own = matrix(list(world.rank(), length)).into_shared();
            let total = matrix(summed(world.size(), length));
            let (mut arc, mut cow) = (own.clone(), CowArray::from(own.view()));
            world.all_reduce_in_place(&mut arc, op::Sum)?;
            world.all_reduce_in_place(&mut cow, op::Sum)?;
            assert!(arc == total && cow == total);
            // The input is the very storage that the output starts with.
            let (mut arc, mut cow) = (own.clone(), CowArray::from(own.view()));
            world.all_reduce_into(&own, &mut arc, op::Sum)?;
            world.all_reduce_into(&own, &mut cow, op::Sum)?;
            assert!(arc == total && cow == total);
            assert!(own == matrix(list(world.rank(), length)));
        }
        Ok(())
    });
}

#[test]
fn ranks_may_use_different_kinds_in_one_call() {
    on_sizes(&[5], |world| {
        for length in LENGTHS {
            let mut own = list(world.rank(), length);
            let found = match world.rank() {
                0 => world.all_reduce(&own, op::Sum)?,
                1 => world.all_reduce(&aview1(&own), op::Sum)?.to_vec(),
                2 => world.all_reduce_in_place(&mut own, op::Sum).map(|()| own)?,
                3 => world.all_reduce(&aview1(&own).into_dyn(), op::Sum)?.into_iter().collect(),
                _ => {
                    let mut out = world.alloc::<u64, _>(0)?;
                    world.all_reduce_into(&own, &mut out, op::Sum).map(|()| out.to_vec())?
                }
            };
            assert!(found == summed(5, length));
        }
        Ok(())
    });
}

#[test]
fn owned_outputs_are_resized() {
    everywhere(|world| {
        let (rank, size) = (world.rank(), world.size());
        for (length, before) in [(6, 0), (6, 5000), (9000, 1), (9000, 30_000), (0, 4)] {
            let (own, flat) = (list(rank, length), (0..size).flat_map(|rank| list(rank, length)));
            let (piece, flat) = (matrix(own.clone()), Vec::from_iter(flat));
            let whole = matrix(flat.clone());

            let mut vector = vec![1; before];
            world.all_gather_into(&own, &mut vector, Axis(0))?;
            assert!(vector == flat);
            let mut array = Array::ones((before, 2).f());
            world.all_gather_into(&piece, &mut array, Axis(0))?;
            let mut arc = ArcArray::ones((2, before));
            world.all_gather_into(&piece, &mut arc, Axis(0))?;
            let mut cow = CowArray::from(piece.view());
            world.all_gather_into(&piece, &mut cow, Axis(0))?;
            let mut shared = world.alloc((before, 1))?;
            world.all_gather_into(&piece, &mut shared, Axis(0))?;
            assert!(array == whole && arc == whole && cow == whole && *shared == *whole);
            let mut dynamic = ArrayD::ones(IxDyn(&[1, before, 1]));
            world.all_gather_into(&piece, &mut dynamic, Axis(0))?;
            assert!(dynamic == whole.into_dyn());
        }
        Ok(())
    });
}

#[test]
fn an_owned_output_of_the_right_shape_keeps_its_storage_and_order() {
    everywhere(|world| {
        for length in LENGTHS {
            let own = matrix(list(world.rank(), length));
            let mut out = Array2::zeros(own.dim().f());
            let before = (out.as_ptr(), out.strides().to_vec());
            world.all_reduce_into(&own, &mut out, op::Sum)?;
            assert_eq!((out.as_ptr(), out.strides().to_vec()), before);
            assert!(out == matrix(summed(world.size(), length)));
        }
        Ok(())
    });
}

#[test]
fn arguments_that_a_rank_has_no_use_for_are_ignored() {
    on_sizes(&[3], |world| {
        let (rank, root) = (world.rank(), 1);
        for length in LENGTHS {
            let (own, total) = (list(rank, length), summed(3, length));
            let unless = |used: bool, result: &[u64]| if used { result.to_vec() } else { vec![7] };
            let mut out = vec![7];
            world.reduce_into(&own, &mut out, op::Sum, root)?;
            assert!(out == unless(rank == root, &total));
            let mut out = vec![7];
            world.exclusive_scan_into(&own, &mut out, op::Sum)?;
            assert!(out == unless(rank > 0, &summed(rank, length)));
            let mut out = vec![7; if rank == root { 3 * length } else { 1 }];
            world.gather_into(&own, &mut out[..], Axis(0), root)?;
            assert!(out == unless(rank == root, &[0, 1, 2].map(|r| list(r, length)).concat()));
            let mut array = own.clone();
            world.reduce_in_place(&mut array, op::Sum, root)?;
            assert!(array == *if rank == root { &total } else { &own });

            // Not even the number of axes matters.
            let (mut piece, mut number) = (Array1::zeros(0), 7);
            let rows = match rank == root {
                true => world.scatter_into(&own, &mut piece, Axis(0), root)?,
                false => world.scatter_into(&number, &mut piece, Axis(0), root)?,
            };
            assert_eq!(rows, partition(length, 3, rank));
            assert!(piece.to_vec() == list(root, length)[rows]);
            match rank == root {
                true => world.reduce_into(&own, &mut array, op::Sum, root)?,
                false => world.reduce_into(&own, &mut number, op::Sum, root)?,
            }
            assert_eq!(number, 7);
            let stale = list(rank, if rank == root { length } else { 2 });
            assert!(world.broadcast(Some(&stale), root)? == list(root, length));
        }
        Ok(())
    });
}

#[test]
fn empty_and_uneven_pieces_keep_their_other_extents() {
    on_sizes(&[3], |world| {
        let piece = |rank: usize| matrix(list(rank, 3 * [3, 0, 5][rank]));
        let whole = matrix([list(0, 9), list(2, 15)].concat());
        assert_eq!(world.joined_shape(&piece(world.rank()), Axis(0))?, [8, 3]);
        assert_eq!(world.joined_shape(&piece(world.rank()).t(), Axis(1))?, [3, 8]);
        assert_eq!(
            world.gather(&piece(world.rank()), Axis(0), 1)?,
            (world.rank() == 1).then_some(whole)
        );
        let hollow = Array::<f32, _>::zeros((1, 0, 2));
        for (axis, shape) in [[3, 0, 2], [1, 0, 2], [1, 0, 6]].into_iter().enumerate() {
            assert_eq!(world.all_gather(&hollow, Axis(axis))?.shape(), shape);
        }
        assert_eq!(world.broadcast((world.rank() == 2).then_some(&hollow), 2)?, hollow);
        Ok(())
    });
    on_sizes(&[4], |world| {
        for (rows, shares) in [(0, [0..0, 0..0, 0..0, 0..0]), (2, [0..1, 1..2, 2..2, 2..2])] {
            let (whole, share) = (matrix(list(0, 3 * rows)), shares[world.rank()].clone());
            let found = world.scatter((world.rank() == 3).then_some(&whole), Axis(0), 3)?;
            assert_eq!(found, (whole.slice(s![share.clone(), ..]).to_owned(), share));
        }
        Ok(())
    });
}

#[test]
fn broadcasts_from_one_root_after_another_do_not_mix() {
    on_sizes(&[3], |world| {
        for (turn, length) in LENGTHS.repeat(30).into_iter().enumerate() {
            let (root, mut array) = (turn / 2 % 3, list(world.rank() + turn, length));
            world.broadcast_in_place(&mut array, root)?;
            assert!(array == list(root + turn, length));
        }
        Ok(())
    });
}

#[test]
fn a_broadcast_into_one_column_changes_only_that_column() {
    on_sizes(&[3], |world| {
        for length in LENGTHS {
            let mut expected = matrix(list(world.rank(), length));
            let mut array = Array2::zeros(expected.dim().set_f(world.rank() == 1));
            array.assign(&expected);
            world.broadcast_in_place(&mut array.column_mut(world.rank()), 2)?;
            expected.column_mut(world.rank()).assign(&matrix(list(2, length)).column(2));
            assert!(array == expected);
        }
        Ok(())
    });
}

#[test]
fn the_most_axes_that_an_array_may_have() {
    on_sizes(&[2], |world| {
        let mut shape = [1; rankwise::raw::MAX_DIMENSIONS];
        shape.iter_mut().step_by(5).for_each(|extent| *extent = 2);
        let array = |values| ArrayD::from_shape_vec(&shape[..], values).unwrap();
        let mut own = array(list(world.rank(), 1 << 13));
        let mut out = ArrayD::zeros(own.t().raw_dim());
        world.all_reduce_into(&own.t(), &mut out, op::Sum)?;
        world.all_reduce_in_place(&mut own, op::Sum)?;
        assert!(own == array(summed(2, 1 << 13)) && out == own.t());
        Ok(())
    });
}

#[test]
fn a_shared_array_outlives_its_world() {
    crate::support::run(crate::support::Setup::Processes(2), |world| {
        let arrays = world.threads(2, |all| {
            let mut array = all.alloc::<u64, _>(9000)?;
            array.assign(&aview1(&list(all.rank(), 9000)));
            all.all_reduce_in_place(&mut array, op::Sum).map(|()| array)
        })?;
        for array in arrays {
            assert!(array.to_vec() == summed(4, 9000));
            assert!(world.all_reduce(&array, op::Max)?.to_vec() == summed(4, 9000));
        }
        Ok(())
    });
}
