//! Groups within the world, and worlds of threads across it.

use crate::collectives;
use crate::oracle::{Audit, data, sum};
use anyhow::{Result, ensure};
use rankwise::{ErrorKind, World, op};

pub fn split(world: &World, audit: &mut Audit) -> Result<()> {
    let (rank, size) = (world.rank(), world.size());
    let half = world.split(rank % 2, size - rank)?;
    let members: Vec<_> = (0..size).rev().filter(|peer| peer % 2 == rank % 2).collect();
    ensure!(half.members() == members);
    let total = half.all_reduce(&data(rank, 5000), op::Sum)?;
    audit.same("all_reduce in a group", &total, &sum(members, 5000))?;
    collectives::moving(&half, 500, audit)
}

pub fn hybrid(world: &World, audit: &mut Audit) -> Result<()> {
    let hashes = world.threads(2, |wide| {
        ensure!((wide.rank() / 2, wide.size()) == (world.rank(), 2 * world.size()));
        let mut audit = Audit::default();
        for rows in [2, 9000] {
            collectives::moving(wide, rows, &mut audit)?;
            collectives::reducing(wide, rows, &mut audit)?;
        }
        audit.of_all(wide)
    })?;
    hashes.into_iter().for_each(|hash| audit.note(hash));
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
