//! Jobs whose ranks use the library.

use std::os::unix::process::CommandExt;
use std::process::{self, Command};
use std::time::Duration;
use std::{env, fs, thread};

use nix::sys::signal::Signal::{SIGINT, SIGKILL, SIGTERM};
use nix::sys::signal::raise;
use rankwise::{World, op};

use crate::harness::lines_of;
use crate::program::{AS_RANK, VICTIM, job};

#[test]
fn the_ranks_form_one_world() {
    let job = job("-n 5", |world| {
        let sum: u64 = world.all_reduce(&(1 << world.rank()), op::Sum)?;
        eprintln!("{} of {}: {sum}", world.rank(), world.size());
        Ok(())
    });
    let outcome = job.finish().expect(0);
    for rank in 0..5 {
        assert_eq!(lines_of(&outcome.stderr, rank), [format!("{rank} of 5: 31")]);
    }
}

#[test]
fn a_panic_while_the_rest_wait_in_a_barrier_is_the_cause() {
    let job = job("-n 4", |world| {
        world.barrier()?;
        assert!(world.rank() != 2, "boom");
        world.barrier()
    });
    let outcome = job.finish().expect(101);
    for rank in [0, 1, 3] {
        let error = lines_of(&outcome.stderr, rank).concat();
        assert!(error.contains("rank 2") && error.contains("boom"), "{error}");
    }
    let cause = outcome.last_word();
    assert!(cause.starts_with("rank 2 panicked at ") && cause.ends_with("boom"), "{cause}");
}

#[test]
fn a_killed_rank_is_the_cause_and_its_peers_learn_the_signal() {
    let job = job("-n 3", |world| {
        world.barrier()?;
        if world.rank() == 1 {
            raise(SIGKILL).unwrap();
        }
        world.barrier()
    });
    let outcome = job.finish().expect(137);
    let cause = "rank 1 was killed by signal 9 (SIGKILL)";
    // On a busy machine the peers may not wait for the launcher to tell them the signal.
    let heard = lines_of(&outcome.stderr, 0).concat();
    assert!(heard.contains(cause) || heard.contains("rank 1 was killed or crashed"), "{heard}");
    assert_eq!(outcome.last_word(), cause);
}

#[test]
fn a_rank_that_finishes_early_is_named_by_its_victim() {
    let job = job("-n 2", |world| {
        (0..5 + world.rank()).try_for_each(|_| world.all_reduce(&1_u32, op::Sum).map(drop))
    });
    let outcome = job.finish().expect(VICTIM);
    let cause =
        format!("rank 0 finished after call 5 (seen in call 6, all_reduce, at {}:", file!());
    assert!(outcome.last_word().contains(&cause), "{}", outcome.stderr);
}

#[test]
fn a_culprit_that_exits_after_its_victim_is_still_the_cause() {
    if env::var_os(AS_RANK).is_some() && env::var("RANKWISE_RANK").unwrap() == "1" {
        let world = rankwise::init().unwrap();
        let victim = world.all_reduce(&process::id(), op::Sum).unwrap() - process::id();
        drop(world);
        while fs::exists(format!("/proc/{victim}")).unwrap() {
            thread::sleep(Duration::from_millis(1));
        }
        process::exit(42);
    }
    let job = job("-n 2 --keep-going", |world| {
        world.all_reduce(&process::id(), op::Sum)?;
        world.barrier()
    });
    assert_eq!(job.finish().expect(42).last_word(), "rank 1 exited with status 42");
}

#[test]
fn a_mismatch_on_eight_ranks_is_explained_once() {
    let job = job("-n 8", |world| {
        let values = vec![1.0_f64; if world.rank() == 2 { 999 } else { 1000 }];
        world.all_reduce(&values, op::Sum).map(drop)
    });
    let outcome = job.finish().expect(VICTIM);
    let error = lines_of(&outcome.stderr, 2).join("\n");
    assert!(error.contains("999") && error.lines().count() > 1, "{error}");
    assert!(outcome.last_word().ends_with(&error), "{}", outcome.stderr);
    for rank in 0..8 {
        assert_eq!(lines_of(&outcome.stderr, rank).join("\n"), error);
    }
}

#[test]
fn a_rank_that_dies_before_it_joins_fails_its_peers() {
    if env::var_os(AS_RANK).is_some() && env::var("RANKWISE_RANK").unwrap() == "1" {
        process::exit(42);
    }
    let outcome = job("-n 2 --keep-going", World::barrier).finish().expect(42);
    assert!(lines_of(&outcome.stderr, 0).concat().contains("42"), "{}", outcome.stderr);
}

#[test]
fn a_signal_in_mid_call_leaves_no_process_file_or_segment() {
    for signal in [SIGINT, SIGTERM, SIGKILL] {
        let job = job("-n 3", |world| {
            let mut values = vec![1_u64; 1 << 16];
            world.barrier()?;
            // A child in a session of its own, which no signal to a process group can reach.
            let mut daemon = Command::new("sleep");
            // SAFETY: `setsid` is a bare system call.
            unsafe { daemon.arg("600").pre_exec(|| Ok(nix::unistd::setsid().map(drop)?)) };
            let _daemon = daemon.spawn();
            eprintln!("ready");
            loop {
                world.all_reduce_in_place(&mut values, op::Max)?;
            }
        })
        .start();
        job.await_text("stderr", "ready", 3);

        // Shared memory that has no name vanishes with the last process that holds it.
        for pid in job.processes() {
            let maps = fs::read_to_string(format!("/proc/{pid}/maps")).unwrap();
            let mut shared = maps.lines().filter(|line| line.contains(" rw-s "));
            assert!(shared.all(|line| line.contains("/memfd:")), "{maps}");
        }
        assert_eq!(fs::read_dir(job.path("")).unwrap().count(), ["stdout", "stderr"].len());

        job.signal(signal);
        let status = job.finish().status;
        assert_eq!(status.code(), (signal != SIGKILL).then_some(128 + signal as i32));
    }
}

#[test]
fn a_long_wait_is_reported_once_with_the_rank_that_is_missing_and_then_goes_on() {
    let job = job("-n 3", |world| {
        while world.rank() == 1 && fs::metadata("go").is_err() {
            thread::sleep(Duration::from_millis(5));
        }
        match world.rank() {
            0 => assert_eq!(world.receive::<u8>(1, 4)?, 7),
            1 => world.send(&7u8, 0, 4)?,
            _ => {}
        }
        world.barrier()
    });
    let job = job.with(|command| command.env("RANKWISE_LONG_WAIT", "0.2")).start();
    let reports = [
        ["rank 0 waited", "for rank 1 in a receive from rank 1 with tag 4", file!()],
        ["rank 2 waited", "for ranks 0-1 in call 1, barrier", file!()],
    ];
    reports.iter().for_each(|report| job.await_text("stderr", report[1], 1));
    thread::sleep(Duration::from_millis(300));
    let stderr = job.read("stderr");
    for report in reports {
        let is_it = |line: &&str| report.iter().all(|part| line.contains(part));
        assert_eq!(stderr.lines().filter(is_it).count(), 1, "{stderr}");
    }
    job.touch("go");
    job.finish().expect(0);
}

#[test]
fn worlds_of_one_behind_a_wrapper_that_has_rankwise_loaded_fail_the_job() {
    let job = crate::program::case("-n 2", 0, |case| {
        if case == 1 {
            return rankwise::init().map(drop);
        }
        let mut child = Command::new(env::current_exe().unwrap());
        assert!(child.args(env::args().skip(1)).env(AS_RANK, "1").status().unwrap().success());
        Ok(())
    });
    let outcome = job.finish().expect(1);
    assert!(outcome.last_word().contains("rank 0 has Rankwise loaded but never called init()"));
}
