//! `rankwise run --report`.

use std::thread::sleep;
use std::time::Duration;

use nix::sys::signal::{Signal::SIGKILL, raise};
use rankwise::{Axis, Result, World, op};

use crate::harness::{Outcome, Setup, run};
use crate::program::{case, job};

const ROUNDS: usize = 4;

/// Long enough to stand out on a machine that is busy with other tests.
fn dawdle(slow: bool) {
    if slow {
        sleep(Duration::from_millis(150));
    }
}

fn reduce_with(world: &World, slow: bool) -> Result<()> {
    (0..ROUNDS).try_for_each(|_| {
        dawdle(slow);
        world.all_reduce(&1.0, op::Sum).map(drop)
    })
}

/// The cells of each row for `operation`, from "ranks" on.
fn rows<'a>(outcome: &'a Outcome, operation: &str) -> Vec<Vec<&'a str>> {
    let cells = |line: &'a str| {
        Vec::from_iter(line.split("  ").map(str::trim).filter(|cell| !cell.is_empty()))
    };
    let rows = outcome.stderr.lines().map(cells).filter(|row| row.first() == Some(&operation));
    let rows = rows.inspect(|row| assert!(row[1].starts_with(file!()), "{row:?}"));
    rows.map(|row| row[2..].to_vec()).collect()
}

/// Checks that the verdict, and the slowest row for `operation`, name `rank`.
#[track_caller]
fn assert_straggler(job: Setup, status: i32, operation: &str, rank: &str) {
    let outcome = job.finish().expect(status);
    let report = &outcome.stderr;
    assert!(report.contains(&format!("rankwise: the straggler is {rank}:")), "{report}");
    assert!(rows(&outcome, operation)[0][5].contains(&format!("{rank}:")), "{report}");
}

#[test]
fn each_rank_in_turn_is_named() {
    for slow in 0..3 {
        let job = case("-n 3 --report", slow, |slow| {
            let world = rankwise::init()?;
            reduce_with(&world, world.rank() == slow)
        });
        assert_straggler(job, 0, "all_reduce", &format!("rank {slow}"));
    }
}

#[test]
fn a_straggler_is_named_over_tcp() {
    let job = job("-n 3 --report --transport tcp", |world| {
        assert_eq!(world.split_by_host()?.size(), 1);
        reduce_with(world, world.rank() == 1)
    });
    assert_straggler(job, 0, "all_reduce", "rank 1");
}

#[test]
fn a_straggler_in_a_subgroup_has_its_number_in_the_first_world() {
    let job = job("-n 4 --report", |world| {
        reduce_with(&world.split(world.rank() % 2, 0)?, world.rank() == 3)
    });
    assert_straggler(job, 0, "all_reduce", "rank 3");
}

#[test]
fn a_delay_that_messages_pass_on_is_traced_to_its_source() {
    let job = job("-n 4 --report", |world| {
        let rank = world.rank();
        for _ in 0..ROUNDS {
            dawdle(rank == 1);
            match rank {
                2 => drop(world.receive::<u8>(1, 0)?),
                3 | 0 => drop(world.receive_any::<u8>(0)?),
                _ => {}
            }
            if rank != 0 {
                world.send(&0u8, (rank + 1) % 4, 0)?;
            }
        }
        Ok(())
    });
    let report = job.finish().expect(0).stderr;
    assert!(report.contains("the straggler is rank 1:"), "{report}");
    assert!(report.contains("rank 2: ") && report.contains("rank 3: "), "{report}");
}

#[test]
fn an_exchange_names_the_rank_that_was_late_to_it() {
    let job = job("-n 2 --report", |world| {
        let other = 1 - world.rank();
        (0..ROUNDS).try_for_each(|_| {
            dawdle(other == 1);
            world.send_receive(&1u8, other, &mut 0u8, other, 0)
        })
    });
    assert_straggler(job, 0, "send_receive", "rank 0");
}

#[test]
fn a_wait_names_the_rank_that_was_late_to_start() {
    for kind in 0..2 {
        let job = case("-n 2 --report", kind, |kind| {
            let world = rankwise::init()?;
            (0..ROUNDS).try_for_each(|_| {
                dawdle(world.rank() == 1);
                let pending = match (kind, world.rank()) {
                    (0, _) => world.start_all_reduce(1u8, op::Sum)?,
                    (_, 0) => world.start_receive(0u8, 1, 0)?,
                    _ => world.start_send(1u8, 0, 0)?,
                };
                pending.wait().map(drop)
            })
        });
        assert_straggler(job, 0, "wait", "rank 1");
    }
}

#[test]
fn a_slow_thread_of_a_hybrid_world_is_named() {
    let job = job("-n 2 --report", |world| {
        world.threads(2, |all| reduce_with(all, all.rank() == 2)).map(drop)
    });
    assert_straggler(job, 0, "all_reduce", "rank 2 (in process 1)");
}

#[test]
fn a_program_of_threads_alone_is_reported_on() {
    let job = case("-n 1 --report", 0, |_| {
        rankwise::threads(20, |world| reduce_with(world, world.rank() == 17)).map(drop)
    });
    assert_straggler(job, 0, "all_reduce", "rank 17");
}

#[test]
fn a_recovered_group_keeps_its_numbers_and_the_cause_stays_last() {
    let job = job("-n 3 --report --keep-going", |world| {
        if world.rank() == 0 {
            raise(SIGKILL).unwrap();
        }
        assert!(world.barrier().is_err());
        reduce_with(&world.recover()?, world.rank() == 2)
    });
    let outcome = job.finish().expect(137);
    let report = &outcome.stderr;
    assert!(report.contains("the straggler is rank 2:"), "{report}");
    assert_eq!(rows(&outcome, "recover")[0][..3], ["2", "2", "1"]);
    assert!(report.ends_with("rankwise: rank 0 was killed by signal 9 (SIGKILL)\n"), "{report}");
}

#[test]
fn ranks_that_take_turns_at_being_slow_are_no_stragglers() {
    let job = job("-n 3 --report", |world| {
        (0..6).try_for_each(|round| {
            dawdle(round % 3 == world.rank());
            world.barrier()
        })
    });
    let report = job.finish().expect(0).stderr;
    assert!(report.lines().last().unwrap().starts_with("rankwise: no straggler"), "{report}");
}

#[test]
fn counts_and_bytes_are_exact_and_a_composite_call_counts_once() {
    let job = job("-n 3 --report", |world| {
        let rank = world.rank();
        for _ in 0..7 {
            world.all_reduce(&[1u32; 3], op::Sum)?;
            world.broadcast((rank == 0).then_some(&vec![0u8; 10]), 0)?;
            world.start_all_gather(vec![0u16; 2], Axis(0))?.wait()?;
            world.duplicate()?;
            world.set_route(None)?;
            world.share((rank == 0).then_some(&[1u8]), 0)?;
            world.all_reduce_value(vec![0u8; 50_000], |left, _| left)?;
        }
        for _ in 0..=rank {
            world.send(&[0u8; 5], rank, 0)?;
            world.receive::<Vec<u8>>(rank, 0)?;
        }
        Ok(())
    });
    let outcome = job.finish().expect(0);
    for (operation, cells) in [
        ("all_reduce", &["3", "21", "7", "252 B"][..]),
        ("broadcast", &["3", "21", "7", "210 B"]),
        ("start_all_gather", &["3", "21", "7", "84 B"]),
        ("wait", &["3", "21", "7", "0 B"]),
        ("duplicate", &["3", "21", "7"]),
        ("set_route", &["3", "21", "7"]),
        ("share", &["3", "21", "7"]),
        ("all_reduce_value", &["3", "21", "7"]),
        ("send", &["3", "6", "1-3", "30 B"]),
        ("receive", &["3", "6", "1-3", "30 B"]),
    ] {
        let rows = rows(&outcome, operation);
        assert!(rows.len() == 1 && rows[0].starts_with(cells), "{operation}: {}", outcome.stderr);
    }
}

#[test]
fn worlds_that_a_loop_makes_share_their_records() {
    let job = case("-n 1 --report", 0, |_| {
        let mappings = || {
            let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
            maps.matches("memfd:rankwise").count()
        };
        let barrier = || rankwise::threads(2, |world| world.barrier()).map(|_| mappings());
        let first = barrier()?;
        (1..50).try_for_each(|_| barrier().map(|later| assert_eq!(later, first)))
    });
    assert_eq!(rows(&job.finish().expect(0), "barrier")[0][..3], ["2", "100", "50"]);
}

#[test]
fn a_job_that_makes_no_calls_says_so() {
    let outcome = run("-n 2 --report true").finish().expect(0);
    assert_eq!(outcome.last_word(), "nothing to report: the job made no calls");
}
