//! The collectives, on arrays and on values.

use crate::oracle::{Audit, COLUMNS, data, join, sum, tree};
use anyhow::{Result, ensure};
use rankwise::ndarray::{Array2, ShapeBuilder, s};
use rankwise::{Axis, World, op, partition};

pub fn moving(world: &World, rows: usize, audit: &mut Audit) -> Result<()> {
    let (rank, size) = (world.rank(), world.size());
    let (root, mine) = (rows % size, data(rank, rows));
    let (given, roots) = ((rank == root).then_some(&mine), data(root, rows));
    let share = partition(rows, size, rank);
    world.barrier()?;

    audit.same("broadcast", &world.broadcast(given, root)?, &roots)?;
    // Odd ranks have Fortran's order.
    let mut copy = Array2::zeros((rows, COLUMNS).set_f(rank % 2 == 1));
    copy.assign(&mine);
    world.broadcast_in_place(&mut copy, size - 1)?;
    audit.same("broadcast_in_place", &copy, &data(size - 1, rows))?;

    let (piece, range) = world.scatter(given, Axis(0), root)?;
    ensure!(range == share, "scatter gave rows {range:?}, not {share:?}");
    audit.same("scatter", &piece, &roots.slice(s![share.clone(), ..]))?;

    // Pieces are uneven, and every third is empty.
    let uneven = |rank| data(rank, rows * ((rank + 1) % 3) / 2);
    let whole = join(Axis(0), (0..size).map(uneven));
    audit.same("all_gather", &world.all_gather(&uneven(rank), Axis(0))?, &whole)?;
    let gathered = world.gather(&uneven(rank), Axis(0), root)?;
    audit.same_if("gather", gathered, (rank == root).then_some(whole))?;

    let shares = (0..size).map(|peer| data(peer, rows).slice_move(s![share.clone(), ..]));
    audit.same("all_to_all", &world.all_to_all(&mine, Axis(0), Axis(1))?, &join(Axis(1), shares))
}

pub fn reducing(world: &World, rows: usize, audit: &mut Audit) -> Result<()> {
    let (rank, size) = (world.rank(), world.size());
    let (root, mine, total) = ((rows + 1) % size, data(rank, rows), sum(0..size, rows));

    audit.same("all_reduce", &world.all_reduce(&mine, op::Sum)?, &total)?;
    let mut shared = world.alloc::<f64, _>((rows, COLUMNS))?;
    shared.assign(&mine);
    world.all_reduce_in_place(&mut shared, op::Sum)?;
    audit.same("all_reduce_in_place", &shared, &total)?;

    // Neither commutative nor associative.
    let lopsided = world.all_reduce(&mine, op::from_fn(|left: f64, right| 0.5 * left - right))?;
    let leaves: Vec<_> = (0..size).map(|peer| data(peer, rows)).collect();
    audit.same(
        "a user's operator",
        &lopsided,
        &tree(&leaves, &|left, right| 0.5 * left - right),
    )?;

    let piece = world.reduce_scatter(&mine, op::Sum, Axis(0))?;
    audit.same("reduce_scatter", &piece, &total.slice(s![partition(rows, size, rank), ..]))?;
    audit.same_if(
        "reduce",
        world.reduce(&mine, op::Sum, root)?,
        (rank == root).then_some(total),
    )?;
    audit.same("scan", &world.scan(&mine, op::Sum)?, &sum(0..=rank, rows))?;
    let before = (rank > 0).then(|| sum(0..rank, rows));
    audit.same_if("exclusive_scan", world.exclusive_scan(&mine, op::Sum)?, before)
}

pub fn values(world: &World) -> Result<()> {
    let (rank, size) = (world.rank(), world.size());
    let (root, word) = (size / 2, |rank: usize| format!("rank {rank};").repeat(1 + 900 * rank));
    let (is_root, words) = (rank == root, (0..size).map(word).collect::<Vec<_>>());

    ensure!(world.broadcast_value(is_root.then(|| word(rank)), root)? == words[root]);
    ensure!(world.scatter_value(is_root.then(|| words.clone()), root)? == words[rank]);
    ensure!(world.gather_value(&word(rank), root)? == is_root.then(|| words.clone()));
    ensure!(world.all_gather_value(&word(rank))? == words);
    let letters = world.all_to_all_value((0..size).map(|to| (rank, to)).collect())?;
    ensure!(letters.into_iter().eq((0..size).map(|from| (from, rank))));

    let bracket = |left, right| format!("({left} {right})");
    let due = tree(&(0..size).map(|rank| rank.to_string()).collect::<Vec<_>>(), &bracket);
    ensure!(world.all_reduce_value(rank.to_string(), bracket)? == due);
    ensure!(world.reduce_value(rank.to_string(), bracket, root)? == is_root.then_some(due));
    Ok(())
}

pub fn exact(world: &World, audit: &mut Audit) -> Result<()> {
    // Whole numbers, which `i128` adds exactly and `f64` does not.
    let whole: Vec<_> = data(0, 5000).iter().map(|number| number.round()).collect();
    let piece = &whole[partition(whole.len(), world.size(), world.rank())];
    let total = world.exact_sum(piece)?;
    ensure!(total == whole.iter().map(|&number| number as i128).sum::<i128>() as f64);
    let squares = world.exact_dot(piece, piece)?;
    ensure!(squares == whole.iter().map(|&number| (number as i128).pow(2)).sum::<i128>() as f64);
    ensure!(
        world.reduce_shards(piece, op::Sum)? == Some(tree(&whole, &|left, right| left + right))
    );
    audit.note(total.to_bits() ^ squares.to_bits());
    Ok(())
}
