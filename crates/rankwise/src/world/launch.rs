//! Finding this process's place in the job that started it.

use super::World;
use super::panics::remember_panics;
use crate::waiting::Lineage;
use crate::{Error, ErrorKind, Result, Store};
use rankwise_transport::Link;
use std::time::Duration;

/// This process's rank in its job, whether `rankwise run`, `srun`, `mpiexec` or `torchrun` started
/// it. With no launcher, and in a child of a rank, it gives a world of one.
///
/// Under a launcher a process may call it once. Except under `rankwise run` with shared memory, it
/// waits for the other ranks.
///
/// ```
/// let world = rankwise::init()?;
/// println!("rank {} of {}", world.rank(), world.size());
/// # Ok::<(), rankwise::Error>(())
/// ```
pub fn init() -> Result<World> {
    if let Some(link) = Link::join().map_err(unjoined)? {
        remember_panics(Some(link.host()));
        if link.size() > 1 {
            rankwise_transport::spread(link.rank());
        }
        return Ok(World::new(link, Lineage::of_process()));
    }
    Ok(World::new(Link::threads(1).map_err(unjoined)?.remove(0), Lineage::of_process()))
}

/// Makes this process `rank` in a new world of `size`, whose processes have no launcher in common
/// but can all reach `store`. It waits up to `timeout` for the others.
///
/// A process may join any number of worlds, at once or in turn, and a store may be used again.
/// Ranks on one Linux host share memory. Between hosts they use TCP and prove the user's secret,
/// so the store need not be private.
#[track_caller]
pub fn join(store: &mut dyn Store, rank: usize, size: usize, timeout: Duration) -> Result<World> {
    let link = Link::join_through(store, rank, size, timeout).map_err(unjoined)?;
    remember_panics(None);
    if size > 1 {
        rankwise_transport::spread(rank);
    }
    let world = World::new(link, Lineage::of_process());
    // The store may live in one of the ranks, and end with it. After this nobody needs it.
    world.set_timeout(Some(timeout));
    world.barrier()?;
    world.set_timeout(None);
    Ok(world)
}

fn unjoined(cause: impl ToString) -> Error {
    Error::new(ErrorKind::Launch, None, cause.to_string())
}
