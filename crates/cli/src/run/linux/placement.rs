//! Each rank's fair share of the cores.
//!
//! A *CPU* is what the kernel schedules on: one hardware thread of a physical *core*.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::{fs, thread};

use nix::sched::{CpuSet, sched_getaffinity};
use nix::unistd::Pid;
use rankwise::partition;

/// The part of this host that the job may use.
pub struct Machine {
    /// The CPUs that affinity allows, core by core, with the cores of a package together.
    cores: Vec<Vec<usize>>,
    /// How many CPUs can be busy at once: fewer than `cores` holds, under a cgroup quota.
    capacity: usize,
}

/// What one rank gets.
#[derive(Debug, PartialEq)]
pub struct Share {
    /// The CPUs to bind it to. None when ranks outnumber CPUs, and the kernel balances them better.
    pub cpus: Option<Vec<usize>>,
    /// How many threads it can keep busy.
    pub threads: usize,
}

impl Machine {
    pub fn detect() -> Self {
        let allowed = sched_getaffinity(Pid::from_raw(0)).unwrap_or_default();
        let cpus = (0..CpuSet::count()).filter(|&cpu| allowed.is_set(cpu) == Ok(true));
        Self::new(cpus, locate, thread::available_parallelism().map_or(1, NonZero::get))
    }

    /// `locate` gives a CPU's package, and the first CPU of its core.
    fn new(
        cpus: impl IntoIterator<Item = usize>,
        locate: impl Fn(usize) -> Option<(usize, usize)>,
        capacity: usize,
    ) -> Self {
        let mut cores = BTreeMap::<_, Vec<_>>::new();
        for cpu in cpus {
            cores.entry(locate(cpu).unwrap_or((0, cpu))).or_default().push(cpu);
        }
        Self { cores: cores.into_values().collect(), capacity }
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }

    pub fn share(&self, ranks: usize, rank: usize) -> Share {
        let all = self.cores.concat();
        let quota = partition(self.capacity, ranks, rank).len().max(1);
        if ranks > self.capacity.min(all.len()) {
            return Share { cpus: None, threads: quota };
        }
        let cpus = if ranks <= self.cores.len() {
            self.cores[partition(self.cores.len(), ranks, rank)].concat()
        } else {
            all[partition(all.len(), ranks, rank)].to_vec()
        };
        let threads = if self.capacity < all.len() { quota.min(cpus.len()) } else { cpus.len() };
        Share { cpus: Some(cpus), threads }
    }
}

fn locate(cpu: usize) -> Option<(usize, usize)> {
    let first_number = |file: &str| {
        let text = fs::read_to_string(format!("/sys/devices/system/cpu/cpu{cpu}/topology/{file}"));
        text.ok()?.split([',', '-', '\n']).next()?.parse().ok()
    };
    // Some virtual machines know their cores but give the package as -1.
    Some((first_number("physical_package_id").unwrap_or(0), first_number("thread_siblings_list")?))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Four cores of two CPUs each, numbered as x86 does: CPU `c + 4` is the sibling of CPU `c`.
    fn with_siblings(capacity: usize) -> Machine {
        Machine::new(0..8, |cpu| Some((0, cpu % 4)), capacity)
    }

    fn cpus(machine: &Machine, ranks: usize) -> Vec<Vec<usize>> {
        (0..ranks).map(|rank| machine.share(ranks, rank).cpus.unwrap()).collect()
    }

    #[test]
    fn shares_are_contiguous_when_the_topology_is_unknown() {
        let machine = Machine::new([1, 2, 3, 5, 8], |_| None, 5);
        assert_eq!(cpus(&machine, 2), [vec![1, 2, 3], vec![5, 8]]);
    }

    #[test]
    fn siblings_stay_together_while_each_rank_can_have_a_core() {
        assert_eq!(cpus(&with_siblings(8), 2), [[0, 4, 1, 5], [2, 6, 3, 7]]);
        assert_eq!(cpus(&with_siblings(8), 3), [vec![0, 4, 1, 5], vec![2, 6], vec![3, 7]]);
        assert_eq!(with_siblings(8).share(3, 0).threads, 4);
    }

    #[test]
    fn packages_stay_together_when_their_numbers_alternate() {
        let machine = Machine::new(0..4, |cpu| Some((cpu % 2, cpu)), 4);
        assert_eq!(cpus(&machine, 2), [[0, 2], [1, 3]]);
    }

    #[test]
    fn every_cpu_goes_to_exactly_one_rank() {
        for ranks in 1..=8 {
            let shares = cpus(&with_siblings(8), ranks);
            assert!(shares.iter().all(|share| !share.is_empty()));
            let mut all = shares.concat();
            all.sort_unstable();
            assert_eq!(all, Vec::from_iter(0..8));
        }
    }

    #[test]
    fn too_many_ranks_are_not_bound() {
        assert_eq!(with_siblings(8).share(9, 8), Share { cpus: None, threads: 1 });
        assert_eq!(with_siblings(2).share(3, 0), Share { cpus: None, threads: 1 });
    }

    #[test]
    fn a_quota_limits_threads_but_not_cpus() {
        let share = with_siblings(4).share(2, 1);
        assert_eq!(share, Share { cpus: Some(vec![2, 6, 3, 7]), threads: 2 });
    }
}
