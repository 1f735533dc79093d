//! Each rank's share of the cores, as the rank sees it.

use std::thread;

use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;

use crate::harness::{Setup, lines_of, run};

const THIS_THREAD: Pid = Pid::from_raw(0);

fn allowed_cpus() -> Vec<usize> {
    let set = sched_getaffinity(THIS_THREAD).unwrap();
    (0..CpuSet::count()).filter(|&cpu| set.is_set(cpu).unwrap()).collect()
}

fn capacity() -> usize {
    thread::available_parallelism().unwrap().get()
}

/// Each rank's CPUs and `OMP_NUM_THREADS`.
fn shares(setup: Setup) -> Vec<(Vec<usize>, usize)> {
    let script = "grep Cpus_allowed_list /proc/self/status | cut -f 2; echo $OMP_NUM_THREADS";
    let stdout = setup.script(script).finish().expect(0).stdout;
    let parse_range = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        first.parse::<usize>().unwrap()..=last.parse().unwrap()
    };
    (0..stdout.lines().count() / 2)
        .map(|rank| lines_of(&stdout, rank))
        .map(|lines| {
            (lines[0].split(',').flat_map(parse_range).collect(), lines[1].parse().unwrap())
        })
        .collect()
}

#[test]
fn the_ranks_divide_the_cores_and_size_their_thread_pools_to_match() {
    for ranks in [1, capacity().min(2), capacity()] {
        let shares = shares(run(&format!("-n {ranks}")));
        let mut cpus: Vec<_> = shares.iter().flat_map(|(cpus, _)| cpus.clone()).collect();
        cpus.sort_unstable();
        assert_eq!(cpus, allowed_cpus());
        assert!(shares.iter().all(|(cpus, threads)| (1..=cpus.len()).contains(threads)));
        assert_eq!(shares.iter().map(|(_, threads)| threads).sum::<usize>(), capacity());
    }
}

#[test]
fn more_ranks_than_cores_are_not_bound() {
    let ranks = capacity() + 1;
    assert_eq!(shares(run(&format!("-n {ranks}"))), vec![(allowed_cpus(), 1); ranks]);
}

#[test]
fn binding_can_be_turned_off() {
    let cpus: Vec<_> = shares(run("--no-bind")).into_iter().map(|(cpus, _)| cpus).collect();
    assert_eq!(cpus, vec![allowed_cpus(); capacity()]);
}

#[test]
fn the_launchers_own_affinity_is_respected() {
    let cpu = *allowed_cpus().last().unwrap();
    let only_on_that_cpu = move || {
        let mut set = CpuSet::new();
        set.set(cpu).and_then(|()| sched_setaffinity(THIS_THREAD, &set)).unwrap();
        shares(run(""))
    };
    assert_eq!(thread::spawn(only_on_that_cpu).join().unwrap(), [(vec![cpu], 1)]);
}

#[test]
fn the_users_thread_count_is_kept() {
    let setup = run("-n 1").with(|command| command.env("OMP_NUM_THREADS", "77"));
    assert_eq!(shares(setup)[0].1, 77);
}
