//! Groups within the world, and worlds of threads across it.

use crate::collectives;
use crate::oracle::{Audit, data, sum};
use anyhow::{Result, ensure};
use rankwise::{Axis, ErrorKind, World, op};

pub fn split(world: &World, audit: &mut Audit) -> Result<()> {
    let (rank, size) = (world.rank(), world.size());
    let half = world.split(rank % 2, size - rank)?;
    let members: Vec<_> = (0..size).rev().filter(|peer| peer % 2 == rank % 2).collect();
    ensure!(half.members() == members);
    let total = half.all_reduce(&data(rank, 5000), op::Sum)?;
    audit.same("all_reduce in a group", &total, &sum(members, 5000))?;
    collectives::moving(&half, 500, audit)
}

/// A rank in a browser has one thread, so none of this reaches the job's hash.
pub fn hybrid(world: &World) -> Result<()> {
    let count = if cfg!(target_family = "wasm") { 1 } else { 2 };
    world.threads(count, |wide| {
        ensure!((wide.rank() / count, wide.size()) == (world.rank(), count * world.size()));
        let mut audit = Audit::default();
        for rows in [2, 9000] {
            collectives::moving(wide, rows, &mut audit)?;
            collectives::reducing(wide, rows, &mut audit)?;
        }
        Ok(())
    })?;
    Ok(())
}

/// What the ranks hold in common: an array, and a counter that deals out each task once.
pub fn commons(world: &World, audit: &mut Audit) -> Result<()> {
    const TASKS: u64 = 200;
    let (root, table) = (world.size() / 2, data(world.rank(), 9000));
    let shared = world.share((world.rank() == root).then_some(&table), root)?;
    audit.same("share", &shared, &data(root, 9000))?;

    let (counter, mut mine) = (world.counter()?, Vec::new());
    while let task @ ..TASKS = counter.add(1)? {
        mine.push(task);
    }
    let mut all = world.all_gather(&mine, Axis(0))?;
    all.sort_unstable();
    ensure!(all.into_iter().eq(0..TASKS));
    Ok(())
}

/// One rank's mistake is an error on all, changes no array, and spoils no other group.
pub fn mismatch(world: &World) -> Result<()> {
    if world.size() > 1 {
        let mine = data(world.rank(), 10 + usize::from(world.rank() + 1 == world.size()));
        let mut operand = mine.clone();
        let outcome = world.duplicate()?.all_reduce_in_place(&mut operand, op::Sum);
        ensure!(outcome.map_err(|error| error.kind()) == Err(ErrorKind::Mismatch));
        ensure!(operand == mine);
    }
    Ok(())
}

/// The ranks on each host, in the order of their lowest.
pub fn hosts(world: &World) -> Result<Vec<Vec<usize>>> {
    let host = world.split_by_host()?;
    let total = host.all_reduce(&data(world.rank(), 100), op::Sum)?;
    // The placement must not reach the job's hash.
    Audit::default().same("all_reduce on a host", &total, &sum(host.members(), 100))?;
    let mut hosts = world.all_gather_value(&host.members())?;
    hosts.sort();
    hosts.dedup();
    Ok(hosts)
}
