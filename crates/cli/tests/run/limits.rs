//! Under each of the system's limits a job works, or is refused at once with the cause.
//!
//! `cargo xtask test limits` runs the tests that are ignored here.

use std::time::Duration;
use std::{env, fs};

use nix::sys::resource::{Resource, UsageWho, getrusage, setrlimit};
use nix::sys::time::TimeValLike;
use nix::unistd::Pid;
use rankwise::ndarray::aview1;
use rankwise::{Axis, Result, World, op};

use crate::harness::{Outcome, Setup, lines_of, run, run_within, status_field};
use crate::program::{AS_RANK, VICTIM, case, case_under, job};

const MIB: usize = 1 << 20;

/// Well-mixed bits that any rank can work out for any other.
pub fn noise(rank: usize, index: usize) -> u64 {
    let bits = (index as u64 ^ (rank as u64 + 1) << 40).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (bits ^ bits >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9)
}

pub fn list(rank: usize, length: usize) -> Vec<u64> {
    (0..length).map(|index| noise(rank, index)).collect()
}

/// What this process has used.
pub fn cpu_time() -> Duration {
    let usage = getrusage(UsageWho::RUSAGE_SELF).unwrap();
    Duration::from_micros((usage.user_time() + usage.system_time()).num_microseconds() as u64)
}

/// A figure of this process's memory, such as `VmSize`, in bytes.
pub fn memory(field: &str) -> usize {
    status_field(Pid::this(), field).unwrap().trim_end_matches(" kB").parse::<usize>().unwrap()
        << 10
}

/// Uses each thing that takes memory, descriptors or threads, with every pair of ranks in touch.
pub fn exercise(world: &World) -> Result<()> {
    const LENGTH: usize = 9000;
    let (rank, size) = (world.rank(), world.size());
    let (next, previous) = ((rank + 1) % size, (rank + size - 1) % size);
    let total = |index| (0..size).fold(0u64, |sum, rank| sum.wrapping_add(noise(rank, index)));
    let is_total = |found: &[u64]| (0..LENGTH).step_by(97).all(|at| found[at] == total(at));

    let mut array = world.alloc::<u64, _>(LENGTH)?;
    array.assign(&aview1(&list(rank, LENGTH)));
    world.all_reduce_in_place(&mut array, op::Sum)?;
    assert!(is_total(array.as_slice().unwrap()));
    assert!(is_total(&world.start_all_reduce(list(rank, LENGTH), op::Sum)?.wait()?));
    let dealt = world.all_to_all(&list(rank, 40 * size), Axis(0), Axis(0))?;
    assert!((0..size).all(|from| dealt[40 * from + 7] == noise(from, 40 * rank + 7)));
    let names = world.all_gather_value(&format!("rank {rank}"))?;
    assert_eq!(names[previous], format!("rank {previous}"));
    world.send(&list(rank, LENGTH), next, 0)?;
    assert!(world.receive::<Vec<u64>>(previous, 0)? == list(previous, LENGTH));
    let group = world.split(rank % 2, 0)?;
    assert_eq!(group.all_reduce(&rank, op::Min)?, rank % 2);
    assert_eq!(world.share(Some(&list(0, LENGTH)), 0)?[5], noise(0, 5));
    Ok(())
}

/// Whether the job worked. If not, it was refused with one of these `causes`, and nothing crashed.
#[track_caller]
fn worked(outcome: &Outcome, causes: &[&str], case: impl std::fmt::Debug) -> bool {
    let Outcome { status, stderr, .. } = outcome;
    let refused = [Some(VICTIM), Some(1)].contains(&status.code())
        && causes.iter().any(|cause| stderr.contains(cause));
    assert!(status.success() || refused, "{case:?}: {status}\n{stderr}");
    status.success()
}

/// Each of `limits` gives a job that works or a refusal. The first is too low, and the last enough.
#[track_caller]
fn sweep(causes: &[&str], limits: &[usize], job: impl Fn(usize) -> Outcome) {
    let results = Vec::from_iter(limits.iter().map(|&limit| worked(&job(limit), causes, limit)));
    assert_eq!((results[0], results[limits.len() - 1]), (false, true), "{results:?}");
}

/// The ways to start three ranks: the launcher's options, and the threads in each process.
const WAYS: [(&str, usize); 3] = [("-n 3", 1), ("-n 3 --transport tcp", 1), ("-n 1", 3)];

/// [`exercise`] in each of the [`WAYS`], after `impose` has been given each of `limits`.
fn sweep_each_way(causes: &[&str], limits: &[usize], impose: impl Fn(usize)) {
    let program = |number: usize| {
        impose(number / WAYS.len());
        match WAYS[number % WAYS.len()].1 {
            1 => exercise(&rankwise::init()?),
            threads => rankwise::init()?.threads(threads, exercise).map(drop),
        }
    };
    for (way, (options, _)) in WAYS.into_iter().enumerate() {
        sweep(causes, limits, |limit| case(options, limit * WAYS.len() + way, program).finish());
    }
}

fn cap(resource: Resource, limit: usize) {
    setrlimit(resource, limit as u64, limit as u64).unwrap();
}

/// In MiB more than a process has at its start.
const HEADROOMS: [usize; 14] = [2, 4, 8, 12, 16, 24, 32, 40, 48, 64, 80, 128, 256, 2000];

#[test]
fn a_limit_on_address_space_is_named() {
    sweep_each_way(&["ulimit -v"], &HEADROOMS, |headroom| {
        cap(Resource::RLIMIT_AS, memory("VmSize") + headroom * MIB);
    });
}

#[test]
fn a_limit_on_private_memory_is_named() {
    sweep_each_way(&["ulimit -d"], &HEADROOMS, |headroom| {
        cap(Resource::RLIMIT_DATA, memory("VmData") + headroom * MIB);
    });
}

/// The job's memory is a file, and past this limit the system would send a fatal signal.
#[test]
fn a_limit_on_file_size_is_named() {
    for options in ["-n 3", "-n 3 --report"] {
        sweep(&["ulimit -f"], &[1, 16, 24, 32, 48, 64, 128, 2000], |mebibytes| {
            let line = format!(r#"ulimit -f {}; exec "$@""#, mebibytes * MIB / 512);
            case_under(|| run_within(&line, options), 0, |_| exercise(&rankwise::init()?)).finish()
        });
    }
}

#[test]
fn a_hard_limit_on_descriptors_is_named() {
    let limits = [3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 14, 20];
    sweep_each_way(&["open files", "file descriptors"], &limits, |limit| {
        cap(Resource::RLIMIT_NOFILE, limit);
    });
}

#[test]
fn a_soft_limit_on_descriptors_does_not_bind_connections() {
    let launcher = || run_within(r#"ulimit -Sn 12; exec "$@""#, "-n 16 --transport tcp");
    case_under(launcher, 0, |_| exercise(&rankwise::init()?)).finish().expect(0);
}

#[test]
#[ignore = "takes long"]
fn a_host_runs_256_ranks_under_the_usual_limit_on_descriptors() {
    let ways = ["-n 256", "-n 256 --transport tcp", "-n 16", "-n 1"];
    for options in ways {
        let launcher = || run_within(r#"ulimit -n 1024; exec "$@""#, options);
        let job = case_under(launcher, 0, |_| match rankwise::init()? {
            world if world.size() == 1 => rankwise::threads(256, exercise).map(drop),
            world if world.size() == 256 => exercise(&world),
            world => world.threads(256 / world.size(), exercise).map(drop),
        });
        job.finish().expect(0);
    }
}

/// A collective and a message of more than 2³¹ elements, and 25 values past 2 GiB together.
fn past_two_gibibytes(world: &World) -> Result<()> {
    const ROW: usize = 4099;
    let row = |rank| Vec::from_iter(list(rank, ROW).into_iter().map(|bits| (bits >> 56) as u8));
    let (own, total) =
        (row(world.rank()), Vec::from_iter(row(0).iter().zip(row(1)).map(|(l, r)| l ^ r)));
    // The input repeats one row, so only the root's output takes memory.
    let own = aview1(&own);
    let input = own.broadcast(((1 << 31) / ROW + 2, ROW)).unwrap();
    if let Some(mut out) = world.reduce(&input, op::Xor, 0)? {
        assert!(out.len() > 1 << 31);
        assert!(out.rows().into_iter().all(|found| found.as_slice() == Some(&total)));
        world.receive_into(&mut out, 1, 0)?;
        let theirs = row(1);
        assert!(out.rows().into_iter().all(|found| found.as_slice() == Some(&theirs)));
    } else {
        world.send(&input, 0, 0)?;
    }
    let value = |index| vec![noise(0, index); 83 * MIB / 8];
    let values = (world.rank() == 0).then(|| Vec::from_iter((0..25).map(value)));
    assert!(world.broadcast_value(values, 0)?.into_iter().eq((0..25).map(value)));
    Ok(())
}

#[test]
#[ignore = "needs 9 GiB"]
fn more_than_two_gibibytes_cross_tcp() {
    job("-n 2 --transport tcp", past_two_gibibytes).finish().expect(0);
}

/// Two ranks over MPI. MPICH leaves a file in `/dev/shm` if a job fails, so it gets its own.
fn mpiexec() -> Setup {
    let line = r#"shift 2; export RANKWISE_TRANSPORT=mpi
        exec unshare --mount sh -ec 'mount -t tmpfs none /dev/shm; exec "$@"' sh \
            "$MPIEXEC" -launcher fork -hosts 127.0.0.1 -iface lo -n 2 "$@""#;
    run_within(line, "")
}

/// MPICH's launcher does not end the job, and MPI itself would wait for ever.
#[test]
#[ignore = "needs root, and MPICH's launcher in MPIEXEC"]
fn the_time_to_join_covers_a_rank_that_exits_before_mpi_has_started() {
    let launcher = || mpiexec().with(|command| command.env("RANKWISE_JOIN_TIMEOUT", "3"));
    let program = |_| match &*env::var("PMI_RANK").unwrap() {
        "1" => Ok(()),
        _ => rankwise::init().map(drop),
    };
    let Outcome { status, stderr, .. } = case_under(launcher, 0, program).finish();
    let complaint = "rank 0 of 2 cannot join: not all came to start MPI within 3s";
    assert!(!status.success() && stderr.contains(complaint), "{status}\n{stderr}");
}

#[test]
#[ignore = "needs 9 GiB, root, and MPICH's launcher in MPIEXEC"]
fn more_than_two_gibibytes_cross_mpi() {
    let program = |_| {
        let world = rankwise::init()?;
        assert_eq!(world.size(), 2);
        assert!(fs::read_to_string("/proc/self/maps").unwrap().contains("libmpi"));
        past_two_gibibytes(&world)
    };
    case_under(mpiexec, 0, program).finish().expect(0);
}

#[test]
#[ignore = "needs root, for mounts of its own"]
fn a_small_or_missing_dev_shm_does_not_matter() {
    let small = "mount -t tmpfs -o size=64m none /dev/shm";
    let missing = "mount -t tmpfs none /dev; mknod /dev/null c 1 3; ! test -e /dev/shm";
    for mounts in [small, missing] {
        let line = format!(r#"exec unshare --mount sh -ec '{mounts}; exec "$@"' sh "$@""#);
        let program = |_| {
            let world = rankwise::init()?;
            let mut array = world.alloc::<u64, _>(256_000_000 / 8)?;
            array.iter_mut().enumerate().for_each(|(at, x)| *x = noise(world.rank(), at));
            world.all_reduce_in_place(&mut array, op::Xor)?;
            let total = |at| (0..8).fold(0, |total, rank| total ^ noise(rank, at));
            assert!((0..array.len()).step_by(509).all(|at| array[at] == total(at)));
            Ok(())
        };
        case_under(|| run_within(&line, "-n 8"), 0, program).finish().expect(0);
    }
}

/// A control group with one limit. It is removed with this value.
struct ControlGroup(String);

impl ControlGroup {
    /// `settings` are a file and its text, for the first version of control groups and the second.
    /// `None` in a rank.
    fn new(controller: &str, settings: [(&str, &str); 2]) -> Option<Self> {
        if env::var_os(AS_RANK).is_some() {
            return None;
        }
        // It stays within this process's own group, except that the second version forbids that.
        let groups = fs::read_to_string("/proc/self/cgroup").unwrap();
        let own = groups.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
            controllers.split(',').any(|name| name == controller).then_some(path)
        });
        let (parent, (file, text)) = match own {
            Some(own) => (format!("/sys/fs/cgroup/{controller}{own}"), settings[0]),
            None => ("/sys/fs/cgroup".into(), settings[1]),
        };
        let path = format!("{parent}/rankwise-{controller}-{}", std::process::id());
        fs::create_dir(&path).unwrap();
        let group = Self(path);
        fs::write(format!("{}/{file}", group.0), text).unwrap();
        Some(group)
    }

    fn run(&self, options: &str) -> Setup {
        run_within(&format!(r#"echo $$ >{}/cgroup.procs && exec "$@""#, self.0), options)
    }
}

impl Drop for ControlGroup {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.0);
    }
}

#[test]
#[ignore = "needs root, for a control group of its own"]
fn under_a_quota_a_call_costs_no_time_slices() {
    let quota =
        ControlGroup::new("cpu", [("cpu.cfs_quota_us", "50000"), ("cpu.max", "50000 100000")]);
    let program = |ranks| {
        let (world, before) = (rankwise::init()?, cpu_time());
        assert_eq!(world.size(), ranks);
        for turn in 0..10_000 {
            assert_eq!(world.all_reduce(&(turn + world.rank()), op::Max)?, turn + ranks - 1);
        }
        // A rank that spun away its time slices would use tens of seconds.
        let used = cpu_time() - before;
        assert!(used < Duration::from_secs(1), "{used:?}");
        eprintln!("{used:.0?}");
        Ok(())
    };
    for (options, ranks) in [("", 1), ("-n 2", 2), ("-n 5", 5)] {
        let launcher = || quota.as_ref().unwrap().run(options);
        let outcome = case_under(launcher, ranks, program).finish().expect(0);
        println!("10,000 calls on {ranks} ranks: {}", outcome.stderr.replace('\n', " "));
    }
}

#[test]
#[ignore = "needs root, for a control group of its own, and no swap"]
fn a_control_groups_memory_is_named() {
    const LIMIT: &str = "(the cgroup has 128 MiB)";
    let settings = [("memory.limit_in_bytes", "128M"), ("memory.max", "128M")];
    let group = ControlGroup::new("memory", settings);
    let program = |number| {
        let world = rankwise::init()?;
        match (number, world.rank()) {
            (0, _) => world.threads(2, exercise).map(drop),
            (1, _) => world.alloc::<u8, _>(200 * MIB).map(drop),
            (2, 1) => world.send(&list(1, 200 * MIB / 8), 0, 0),
            (2, _) => world.barrier(),
            _ => {
                let mut array = list(world.rank(), 30 * MIB / 8);
                world.all_reduce_in_place(&mut array, op::Xor)?;
                let total = |at| (0..3).fold(0, |total, rank| total ^ noise(rank, at));
                assert!((0..array.len()).all(|at| array[at] == total(at)));
                Ok(())
            }
        }
    };
    let job = |options, number| {
        case_under(|| group.as_ref().unwrap().run(options), number, program).finish()
    };
    for options in ["-n 3", "-n 3 --transport tcp"] {
        job(options, 0).expect(0);
        // The arrays take most of the memory, and the call needs little more.
        job(options, 3).expect(0);
    }
    let refused = job("-n 3", 1).expect(VICTIM);
    assert!(refused.stderr.contains(&format!("out of memory {LIMIT}")), "{}", refused.stderr);

    let killed = job("-n 3 --keep-going", 2);
    let cause = format!("rank 1 was killed by signal 9 (SIGKILL) after memory ran out {LIMIT}");
    let mut tellers = [0, 2].map(|rank| lines_of(&killed.stderr, rank).concat()).to_vec();
    tellers.push(killed.last_word().into());
    assert!(tellers.iter().all(|text| text.contains(&cause)), "{}", killed.stderr);
}

#[test]
fn more_ranks_than_a_job_can_have_are_refused() {
    assert!(run("-n 4097 true").finish().expect(2).stderr.contains("4096"));
    let refusal = rankwise::threads(4097, World::barrier).unwrap_err();
    assert!(refusal.to_string().contains("1 to 4096 ranks"), "{refusal}");
}
