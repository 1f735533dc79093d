//! Ranks that wait for each other are told so. A running thread of another test would rightly put
//! off the verdict, so thread ranks get a process of their own.

use super::system::apart;
use crate::recovery::assert_recovers;
use crate::support::{Setup, assert_error, assert_works, list, neighbours, run};
use rankwise::ErrorKind::{Deadlock, Timeout};
use rankwise::{Result, World, op};
use rankwise_testkit::{Board, processes, same_body};

#[track_caller]
fn assert_deadlock<T>(result: Result<T>, words: &[&str]) {
    let error = result.map(drop).unwrap_err();
    assert_error(&error, Deadlock, None, words);
    assert_error(&error, Deadlock, None, &[file!()]);
}

fn on_both(size: usize, body: impl Fn(&World) -> Result<()> + Sync) {
    apart(size).into_iter().for_each(|setup| run(setup, &body));
}

#[test]
fn a_cycle_of_receives_of_any_length_and_recovery_from_it() {
    let setups = [1, 2, 3, 5].into_iter().flat_map(apart).chain([Setup::Hybrid(2, 2)]);
    for setup in setups {
        run(setup, |world| {
            let (size, (next, _)) = (world.size(), neighbours(world));
            let error = world.receive::<u8>(next, 10 + world.rank() as u32).unwrap_err();
            assert_error(&error, Deadlock, None, &[file!()]);
            for (rank, next) in (0..size).map(|rank| (rank, (rank + 1) % size)) {
                let (who, whom) = (format!("rank {rank} "), format!("needs rank {next} "));
                let call = format!("receive from rank {next} with tag {}", 10 + rank);
                let is_row = |line: &str| {
                    line.trim().starts_with(&who) && line.contains(&whom) && line.contains(&call)
                };
                assert!(error.to_string().lines().any(is_row), "{error}");
            }
            assert_recovers(world, &world.members()).map(drop)
        });
    }
}

#[test]
fn threads_in_a_process_with_no_job() {
    processes(1, &[], || {
        let outcome = rankwise::threads(3, |world| world.receive::<u8>(neighbours(world).0, 0));
        assert_deadlock(outcome, &["needs rank 0", "needs rank 1", "needs rank 2"]);
    });
}

#[test]
fn a_collective_against_a_receive() {
    on_both(3, |world| {
        let result = match world.rank() {
            1 => world.receive(2, 5),
            _ => world.all_reduce(&list(world.rank(), 50_000), op::Sum),
        };
        assert_deadlock(result, &["all_reduce", "receive from rank 2 with tag 5"]);
        Ok(())
    });
}

#[test]
fn a_cycle_through_three_groups_spares_the_rest() {
    on_both(3, |world| {
        let pair = |without| world.split_some((world.rank() != without).then_some(0), 0);
        let pairs = [pair(0)?, pair(1)?, pair(2)?];
        let result = pairs[neighbours(world).0].as_ref().unwrap().barrier();
        assert_deadlock(result, &["barrier", "needs rank 0", "needs rank 1", "needs rank 2"]);
        assert_works(world)
    });
}

#[test]
fn a_cycle_is_found_while_another_rank_is_busy() {
    for setup in apart(3) {
        let board = Board::new();
        run(setup, |world| {
            if world.rank() < 2 {
                assert_deadlock(world.receive::<u8>(1 - world.rank(), 0), &[]);
                board.pin(&world.rank().to_string(), "");
            }
            ["0", "1"].into_iter().for_each(|rank| drop(board.wait(rank)));
            Ok(())
        });
    }
}

#[test]
fn receives_from_any_rank_and_messages_with_the_wrong_tag() {
    on_both(3, |world| {
        world.send(&list(world.rank(), 50_000), neighbours(world).0, 1)?;
        let result = if world.rank() == 0 {
            world.probe(None, 2).map(drop)
        } else {
            world.receive_any::<u8>(2).map(drop)
        };
        assert_deadlock(result, &["any of", "probe from any rank", "receive from any rank"]);
        Ok(())
    });
}

#[test]
fn waits_for_non_blocking_calls() {
    on_both(2, |world| {
        let result = match world.rank() {
            0 => {
                let _first = world.start_barrier()?;
                world.start_barrier()?.wait()
            }
            _ => world.start_receive(0, 0, 3)?.wait().map(drop),
        };
        assert_deadlock(result, &["barrier", "tag 3"]);
        Ok(())
    });
}

#[test]
fn recovering_one_group_against_a_collective_in_another() {
    let board = Board::new();
    run(Setup::Processes(2), |world| {
        let group = world.duplicate()?;
        let result = if world.rank() == 0 { group.recover().map(drop) } else { world.barrier() };
        assert_deadlock(result, &["recover", "barrier"]);
        // If rank 1 dropped the group first, the recovery could succeed after all.
        board.pin(&world.rank().to_string(), "");
        board.wait("0");
        Ok(())
    });
}

#[test]
fn watchdogs_that_are_older_than_the_world_do_not_hide_it() {
    processes(2, &[], || {
        for milliseconds in [10, 100, 600_000] {
            std::thread::spawn(move || {
                loop {
                    crate::support::pause(milliseconds)
                }
            });
        }
        let world = rankwise::init().unwrap();
        let groups = Box::new([world.duplicate().unwrap()]);
        assert_deadlock(groups[0].receive::<u8>(1 - world.rank(), 0), &[]);
        assert_deadlock(world.receive::<u8>(1 - world.rank(), 0), &[]);
    });
}

#[test]
fn threads_that_are_idle_or_stuck_too_do_not_hide_it() {
    on_both(2, |world| {
        let (other, (_work, idle)) = (1 - world.rank(), std::sync::mpsc::channel::<()>());
        std::thread::spawn(move || idle.recv());
        std::thread::scope(|scope| {
            for tag in 0..2 {
                scope.spawn(move || assert_deadlock(world.receive::<u8>(other, tag), &[]));
            }
        });
        Ok(())
    });
}

#[test]
fn one_that_a_thread_hides_is_reported_as_a_long_wait_with_no_launcher() {
    const CHILD: &str = "RANKWISE_LONG_WAIT";
    processes(1, &[], || {
        if std::env::var_os(CHILD).is_some() {
            let (mut input, _open) = std::io::pipe().unwrap();
            let world = rankwise::init().unwrap();
            std::thread::spawn(move || std::io::Read::read(&mut input, &mut [0]));
            world.set_timeout(Some(std::time::Duration::from_millis(500)));
            assert_error(&world.receive::<u8>(0, 3).unwrap_err(), Timeout, Some(0), &[]);
            return;
        }
        let _world = rankwise::init().unwrap();
        let output = same_body().env(CHILD, "0").output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{said}");
        assert!(said.contains("rank 0 waited") && said.contains("is a deadlock, unless"), "{said}");
    });
}
