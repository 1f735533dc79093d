//! A rank takes little time from others while it waits, bounded memory, and leaves nothing behind.

use super::system::{MIB, job_bytes, job_file, large_memory, memory, thread_cpu_time};
use crate::support::{Setup, list, noise, run, summed};
use rankwise::ndarray::{aview1, s};
use rankwise::{Axis, Result, World, op};
use rankwise_testkit::{Board, in_this_process, processes};
use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, Instant};

/// Runs `body`, and prints the figure that it gives on each rank, for `--nocapture`.
fn measure(setup: Setup, body: impl Fn(&World) -> Result<String> + Sync) {
    let board = Board::new();
    run(setup, |world| body(world).map(|figure| board.pin(&world.rank().to_string(), figure)));
    let figures = (0..).map_while(|rank: usize| board.look(&rank.to_string()));
    in_this_process(|| println!("{setup:?}: {:?}", Vec::from_iter(figures)));
}

#[test]
fn a_waiting_rank_uses_under_a_hundredth_of_a_core() {
    for setup in [Setup::Threads(2), Setup::Processes(2), Setup::Hybrid(2, 3)] {
        measure(setup, |world| {
            world.barrier()?;
            let (start, before) = (Instant::now(), thread_cpu_time());
            if world.rank() == 0 {
                std::thread::sleep(Duration::from_millis(700));
            }
            world.barrier()?;
            let (used, waited) = (thread_cpu_time() - before, start.elapsed());
            assert!(used < Duration::from_millis(7), "{used:?} in {waited:?}");
            Ok(format!("{used:.2?} in {waited:.0?}"))
        });
    }
}

fn allowed_cores() -> Vec<usize> {
    // SAFETY: zero is an empty set, and the call gets its true size.
    unsafe {
        let mut set = std::mem::zeroed();
        assert_eq!(libc::sched_getaffinity(0, size_of_val(&set), &mut set), 0);
        (0..libc::CPU_SETSIZE as usize).filter(|&core| libc::CPU_ISSET(core, &set)).collect()
    }
}

/// Keeps this thread, and those that it starts, to so many of its cores.
fn keep_to_cores(count: usize) {
    // SAFETY: zero is an empty set, and the call gets its true size.
    unsafe {
        let mut set = std::mem::zeroed();
        allowed_cores().into_iter().take(count).for_each(|core| libc::CPU_SET(core, &mut set));
        assert_eq!(libc::sched_setaffinity(0, size_of_val(&set), &set), 0);
    }
}

#[test]
fn ranks_that_spread_out_after_a_sleep_may_still_run_on_any_core() {
    processes(1, &[], || {
        keep_to_cores(2);
        let before = allowed_cores();
        let cores = rankwise::threads(5, |world| {
            for turn in 0..20 {
                if world.rank() == turn % 5 {
                    std::thread::sleep(Duration::from_millis(3));
                }
                world.barrier()?;
            }
            Ok::<_, rankwise::Error>(allowed_cores())
        });
        assert_eq!(cores.unwrap(), vec![before; 5]);
    });
}

#[test]
fn with_more_ranks_than_cores_a_call_costs_no_time_slices() {
    let body = |world: &World| {
        let before = thread_cpu_time();
        for turn in 0..10_000 {
            assert_eq!(world.all_reduce(&(turn + world.rank()), op::Sum)?, 5 * turn + 10);
        }
        // A rank that spun away its time slices would use tens of seconds.
        let used = thread_cpu_time() - before;
        assert!(used < Duration::from_secs(1), "{used:?}");
        Ok::<_, rankwise::Error>(())
    };
    processes(5, &[], || {
        keep_to_cores(1);
        body(&rankwise::init().unwrap()).unwrap();
    });
    processes(1, &[], || {
        keep_to_cores(1);
        rankwise::threads(5, body).unwrap();
    });
}

/// The growth of this process's peak memory in an all-reduce of 1 GiB.
fn extra_memory(world: &World) -> Result<usize> {
    let mut array = list(world.rank(), 1024 * MIB / 8);
    world.barrier()?;
    let before = memory("VmRSS");
    world.barrier()?;
    world.all_reduce_in_place(&mut array, op::Xor)?;
    let extra = memory("VmHWM") - before;
    let right = |(index, &found)| found == noise(0, index) ^ noise(1, index);
    assert!(array.iter().enumerate().all(right));
    world.barrier().map(|()| extra)
}

#[test]
fn an_all_reduce_of_a_gibibyte_needs_little_memory() {
    let _turn = large_memory();
    // Threads too need a process that no other test shares.
    for (setup, ranks_a_process) in [(Setup::Processes(2), 1), (Setup::Hybrid(1, 2), 2)] {
        measure(setup, |world| {
            let extra = extra_memory(world)? / ranks_a_process;
            assert!(extra < 16 * MIB, "{extra} bytes");
            Ok(format!("{} KiB", extra >> 10))
        });
    }
}

fn past_32_bits(setup: Setup) {
    const ROW: usize = 4099;
    let _turn = large_memory();
    let (rows, row) =
        ((1 << 31) / ROW + 2, |rank| list(rank, ROW).into_iter().map(|n| (n >> 56) as u8));
    run(setup, |world| {
        // The inputs repeat one row, so only the root's output takes memory.
        let own = Vec::from_iter(row(world.rank()));
        let own = aview1(&own);
        let input = own.broadcast((rows, ROW)).unwrap();
        let total = Vec::from_iter(row(0).zip(row(1)).map(|(l, r)| l.wrapping_add(r)));
        if let Some(mut out) = world.reduce(&input, op::Sum, 0)? {
            assert!(out.len() > 1 << 31);
            assert!(out.rows().into_iter().all(|row| row.as_slice() == Some(&total)));
            world.gather_into(&input.slice(s![1.., ..]), &mut out, Axis(0), 0)?;
            let first = own.as_slice();
            assert!(out.rows().into_iter().take(rows - 1).all(|row| row.as_slice() == first));
            assert!(out.row(rows - 1).into_iter().copied().eq(row(1)));
        } else {
            world.gather(&input.slice(s![..1, ..]), Axis(0), 0)?;
        }
        Ok(())
    });
}

#[test]
fn more_elements_than_32_bits_can_count() {
    past_32_bits(Setup::Processes(2));
}

#[test]
#[ignore = "needs 2 GiB, and as long again as the same on processes"]
fn more_elements_than_32_bits_can_count_on_threads() {
    past_32_bits(Setup::Hybrid(1, 2));
}

/// Gives this thread a `/dev/shm` of one page, in a namespace of its own, if it has the right to.
fn shrink_dev_shm() -> bool {
    let (none, tmpfs) = (std::ptr::null(), c"tmpfs".as_ptr());
    // SAFETY: the strings end with zeros. Nothing is mounted unless the namespace is private.
    unsafe {
        libc::unshare(libc::CLONE_NEWNS) == 0
            && libc::mount(none, c"/".as_ptr(), none, libc::MS_REC | libc::MS_PRIVATE, none.cast())
                == 0
            && libc::mount(tmpfs, c"/dev/shm".as_ptr(), tmpfs, 0, c"size=4k".as_ptr().cast()) == 0
    }
}

#[test]
fn a_job_has_no_use_for_dev_shm_or_any_named_file() {
    let _turn = large_memory();
    processes(8, &[], || {
        let shrunk = shrink_dev_shm();
        let world = rankwise::init().unwrap();
        let mut private = list(world.rank(), 256_000_000 / 8);
        let mut array = world.alloc::<u64, _>(MIB).unwrap();
        array.assign(&aview1(&private[..MIB]));
        world.all_reduce_in_place(&mut array, op::Sum).unwrap();
        world.all_reduce_in_place(&mut private, op::Sum).unwrap();
        assert!(array.as_slice().unwrap() == &private[..MIB] && private[..MIB] == summed(8, MIB));
        let last = (0..8).map(|rank| noise(rank, private.len() - 1)).reduce(u64::wrapping_add);
        assert_eq!(private.last().copied(), last);

        // Memory with no name cannot outlast the job's processes, however they end.
        let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
        let shared = Vec::from_iter(maps.lines().filter(|line| line.contains(" rw-s ")));
        assert!(!shared.is_empty() && shared.iter().all(|line| line.contains("/memfd:rankwise")));
        assert!(!shrunk || std::fs::read_dir("/dev/shm").unwrap().next().is_none());
        assert_eq!(job_file().metadata().unwrap().permissions().mode() & 0o077, 0);
    });
}

#[test]
fn a_dropped_array_gives_its_memory_back_though_peers_have_borrowed_it() {
    run(Setup::Processes(2), |world| {
        world.barrier()?;
        let before = job_bytes();
        for _ in 0..2 {
            world.barrier()?;
            let mut array = world.alloc::<u8, _>(32 * MIB)?;
            array.fill(1 << world.rank());
            world.all_reduce_in_place(&mut array, op::Or)?;
            assert!(array[12_345] == 3 && job_bytes() >= before + 64 * MIB);
            world.barrier()?;
            drop(array);
            world.barrier()?;
            assert!(job_bytes() < before + 4 * MIB, "{} bytes are held", job_bytes());
        }
        Ok(())
    });
}

#[test]
fn arrays_and_worlds_that_come_and_go_leave_nothing() {
    run(Setup::Processes(2), |world| {
        let count = |path| std::fs::read_dir(path).unwrap().count();
        let mappings = || std::fs::read_to_string("/proc/self/maps").unwrap().lines().count();
        let churn = |turns: usize| {
            for turn in 0..turns {
                let mut array = world.alloc::<u64, _>(5000)?;
                assert!(array.iter().all(|&element| element == 0));
                array.fill(turn as u64);
                world.all_reduce_in_place(&mut array, op::Sum)?;
                assert!(array.iter().all(|&element| element == 2 * turn as u64));
                if turn % 10 == 0 {
                    world.threads(2, |all| all.all_reduce(&list(all.rank(), 20_000), op::Sum))?;
                }
            }
            world.barrier().map(|()| (count("/proc/self/fd"), mappings(), job_bytes()))
        };
        let (before, after) = (churn(20)?, churn(1000)?);
        assert_eq!(after.0, before.0);
        assert!(after.1 < before.1 + 400 && after.2 < before.2 + 2 * MIB, "{before:?} {after:?}");
        Ok(())
    });
}
