//! The collectives that are not a [`Trial`](rankwise_trial::Trial): on values, meshes and the like.

use rankwise::ndarray::{Array1, Array2, s};
use rankwise::{Batch, Halo, Result, World, op};
use rankwise_trial::{Dice, entangle, list, noise, tree};

pub fn call(group: &World, dice: &mut Dice) -> Result<()> {
    let (rank, size) = (group.rank(), group.size());
    let (choice, seed, length) =
        (dice.below(9), dice.below(1 << 20), dice.pick(&[0, 1, 30, 2000, 9000]));
    let root = dice.below(size);
    let own = |rank: usize| list(seed + rank, length);
    let value =
        |from: usize, to: usize| (format!("{from} to {to}"), list(seed + from, length / (to + 1)));
    let total =
        |index| tree(&Vec::from_iter((0..size).map(|rank| noise(seed + rank, index))), &entangle);
    let right = match choice {
        0 => group.barrier().map(|()| true)?,
        1 => group.broadcast_value((rank == root).then(|| value(root, 0)), root)? == value(root, 0),
        2 => {
            group.all_gather_value(&value(rank, rank))?
                == Vec::from_iter((0..size).map(|rank| value(rank, rank)))
        }
        3 => {
            let received = group.all_to_all_value((0..size).map(|to| value(rank, to)).collect())?;
            received == Vec::from_iter((0..size).map(|from| value(from, rank)))
        }
        4 => {
            let nest = |left: String, right: String| format!("({left} {right})");
            let names = Vec::from_iter((0..size).map(|rank| format!("{seed}/{rank}")));
            group.all_reduce_value(names[rank].clone(), nest)? == tree(&names, &nest)
        }
        5 => {
            // Whole numbers, so that integers give the exact sum.
            let terms = |rank| own(rank).into_iter().map(|bits| bits as i64 >> 12);
            let exact: i128 = (0..size).flat_map(terms).map(i128::from).sum();
            group.exact_sum(&Vec::from_iter(terms(rank).map(|term| term as f64)))? == exact as f64
        }
        6 => {
            let (mut first, mut second) = (own(rank), noise(seed + rank, length));
            let batch = Batch::new().with(&mut first).with(&mut second);
            group.all_reduce_batch(batch, op::from_fn(entangle))?;
            first.into_iter().chain([second]).eq((0..=length).map(total))
        }
        7 => {
            let table = Array1::from(own(root));
            *group.share((rank == root).then_some(&table), root)? == *table
        }
        _ => {
            let line = group.on_balanced_mesh(1)?;
            let mut right = true;
            for turn in 0..3 {
                let row = |rank: usize| Array1::from(own(rank % size + turn));
                let mut field = Array2::zeros((3, length));
                field.slice_mut(s![1, ..]).assign(&row(rank));
                line.exchange_halo(&mut field, &Halo::width(1).periodic())?;
                right &= field.row(0) == row(rank + size - 1) && field.row(2) == row(rank + 1);
            }
            right
        }
    };
    assert!(
        right,
        "rank {rank} of {size} has a wrong result from extra {choice}, of length {length}"
    );
    Ok(())
}
