//! Starting ranks on different cores.

/// Moves this thread to the core that is `index` places along those that it may use, and leaves it
/// free to move again.
///
/// The system starts new threads wherever there is room just then, often on one core. Ranks that
/// yield to each other there can take a long time to be moved apart.
pub fn spread(index: usize) {
    #[cfg(target_os = "linux")]
    {
        use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
        let Ok(allowed) = sched_getaffinity(None) else { return };
        let mut cores = (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core));
        let mut only = CpuSet::new();
        only.set(cores.nth(index % allowed.count() as usize).expect("it is among those counted"));
        // This is only a hint, so a refusal does not matter.
        let _ = sched_setaffinity(None, &only).and_then(|()| sched_setaffinity(None, &allowed));
    }
    let _ = index;
}
