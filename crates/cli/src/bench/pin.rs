//! Binds threads to cores just as `rankwise run` binds processes, so that the modes compare.

use anyhow::Result;

/// Gives a function that binds the calling thread to a rank's share of the cores.
#[cfg(target_os = "linux")]
pub fn pinner(ranks: usize) -> impl Fn(usize) -> Result<()> + Sync {
    use nix::sched::{CpuSet, sched_setaffinity};
    use nix::unistd::Pid;

    // Now, since a thread that is bound sees only its own share.
    let machine = crate::run::Machine::detect();
    move |rank| {
        let Some(cpus) = machine.share(ranks, rank).cpus else { return Ok(()) };
        let mut set = CpuSet::new();
        cpus.into_iter().try_for_each(|cpu| set.set(cpu))?;
        Ok(sched_setaffinity(Pid::from_raw(0), &set)?)
    }
}

/// Other systems are left to place the threads themselves.
#[cfg(not(target_os = "linux"))]
pub fn pinner(_: usize) -> impl Fn(usize) -> Result<()> + Sync {
    |_| Ok(())
}
