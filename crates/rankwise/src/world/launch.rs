//! Finding this process's place in the job that started it.

use super::panics::remember_panics;
use super::{World, no_room};
use crate::waiting::Lineage;
use crate::{Error, ErrorKind, Result};
use rankwise_transport::Link;

/// This process's rank in its job, whether `rankwise run`, `srun`, `mpiexec` or `torchrun` started
/// it, or this worker's in a browser. With no launcher, and in a child of a rank, it gives a
/// world of one.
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
    let link = Link::threads(1).map_err(|cause| no_room(None, &cause))?.remove(0);
    Ok(World::new(link, Lineage::of_process()))
}

pub(super) fn unjoined(cause: impl ToString) -> Error {
    Error::new(ErrorKind::Launch, None, cause.to_string())
}
