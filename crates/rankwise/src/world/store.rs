//! Worlds whose processes meet through a store.

use super::World;
use super::launch::unjoined;
use super::panics::remember_panics;
use crate::waiting::Lineage;
use crate::{Result, Store};
use rankwise_transport::Link;
use std::time::Duration;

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
