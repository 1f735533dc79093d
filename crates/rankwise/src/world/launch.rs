//! Finding this process's place in the job that started it.

use super::World;
use super::panics::remember_panics;
use crate::waiting::Lineage;
use crate::{Error, ErrorKind, Result};
use rankwise_transport::Link;

/// For each launcher that Rankwise cannot join: a variable that only its tasks see, and the one
/// that holds their number. (A Slurm batch script has `SLURM_NTASKS` too, but is one process.)
const FOREIGN: [(&str, &str, &str); 7] = [
    ("Open MPI's mpiexec", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("an MPI launcher", "PMI_RANK", "PMI_SIZE"),
    ("MPICH's mpiexec", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"),
    ("srun", "SLURM_STEP_ID", "SLURM_STEP_NUM_TASKS"),
    ("srun", "SLURM_PROCID", "SLURM_PROCID"),
    ("torchrun or a like launcher", "RANK", "WORLD_SIZE"),
    ("a PMIx launcher", "PMIX_RANK", "PMIX_RANK"),
];

/// Started as one of several by another launcher, a program must not run on as a world of one.
fn refuse_foreign_launchers() -> Result<()> {
    for (launcher, task, tasks) in FOREIGN {
        let number = |name| std::env::var(name).ok()?.trim().parse::<usize>().ok();
        // Where a task has only its rank to go by, any rank above 0 ends the job.
        if number(task).is_some() && number(tasks).is_some_and(|n| n > usize::from(task != tasks)) {
            let text = format!(
                "this process is one of several started by {launcher} ({tasks} is set), which \
                 Rankwise cannot join; start the job with `rankwise run`"
            );
            return Err(Error::new(ErrorKind::Launch, None, text));
        }
    }
    Ok(())
}

/// This process's rank in the job that `rankwise run` started. With no launcher, and in a child
/// of a rank, it gives a world of one.
///
/// Under a launcher a process may call it once. It does not wait for the other ranks.
///
/// ```
/// let world = rankwise::init()?;
/// println!("rank {} of {}", world.rank(), world.size());
/// # Ok::<(), rankwise::Error>(())
/// ```
pub fn init() -> Result<World> {
    let launch =
        |cause: &dyn std::error::Error| Error::new(ErrorKind::Launch, None, cause.to_string());
    if let Some(link) = Link::join().map_err(|cause| launch(&cause))? {
        remember_panics(Some(link.host()));
        if link.size() > 1 {
            rankwise_transport::spread(link.rank());
        }
        return Ok(World::new(link, Lineage::of_process()));
    }
    if !rankwise_transport::is_in_job() {
        refuse_foreign_launchers()?;
    }
    Ok(World::new(
        Link::threads(1).map_err(|cause| launch(&cause))?.remove(0),
        Lineage::of_process(),
    ))
}
