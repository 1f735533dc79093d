//! A rank that panics, returns or is late gives an error that names it to each rank that needs it,
//! and to no other. `deaths` has what only a process can do.

use crate::support::{Setup, assert_error, list, run, summed};
use ErrorKind::{InvalidArgument, Mismatch, RankFailed, Resources, Timeout};
use rankwise::ndarray::aview1;
use rankwise::{Axis, Error, ErrorKind, Result, World, op};
use rankwise_testkit::{Board, in_this_process};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::time::{Duration, Instant};

/// Outer worlds, and the threads into which each of their ranks turns: 4 ranks in all.
const FOUR: [(Setup, usize); 3] =
    [(Setup::Threads(1), 4), (Setup::Processes(4), 1), (Setup::Processes(2), 2)];

/// Each of 4 ranks in turn does `quit` after one call, while the others make a second.
fn quits(quit: fn() -> Result<(), String>, words: &[&str]) {
    for (setup, threads) in FOUR {
        run(setup, |outer| {
            for (culprit, length) in [(0, 1), (1, 30_000), (2, 1), (3, 30_000)] {
                let errors = Mutex::new(Vec::new());
                let outcome = outer.threads(threads, |world| {
                    let mut own = list(world.rank(), length);
                    assert!(world.all_reduce(&own, op::Sum).unwrap() == summed(4, length));
                    if world.rank() == culprit {
                        return quit();
                    }
                    let error = world.all_reduce_in_place(&mut own, op::Sum).unwrap_err();
                    let again = world.barrier().unwrap_err();
                    errors.lock().unwrap().extend([error.clone(), again]);
                    Err(error.to_string())
                });
                let (errors, here) =
                    (errors.into_inner().unwrap(), culprit / threads == outer.rank());
                assert_eq!(errors.len(), 2 * (threads - usize::from(here)));
                assert!(outcome.is_err() || errors.is_empty());
                for error in errors.iter().chain(outcome.as_ref().err()) {
                    assert_error(error, RankFailed, Some(culprit), words);
                }
            }
            // The outer world has not suffered.
            outer.barrier()
        });
    }
}

#[test]
fn a_panic_reaches_the_others_with_its_message_and_line() {
    quits(|| panic!("the {} is singular", "matrix"), &["the matrix is singular", "failure.rs:"]);
    quits(|| std::panic::panic_any(17), &["panicked"]);
}

#[test]
fn an_error_reaches_the_others_with_its_text() {
    quits(|| Err("no such file".into()), &["returned an error: no such file"]);
}

#[test]
fn an_early_return_is_reported_with_the_last_call_made() {
    quits(|| Ok(()), &["finished after call 1"]);
}

#[test]
fn a_message_of_any_length_gets_through() {
    in_this_process(|| {
        let outcome = rankwise::threads(2, |world| match world.rank() {
            0 => Err("é".repeat(10_000)),
            _ => {
                assert_error(&world.barrier().unwrap_err(), RankFailed, Some(0), &["ééé"]);
                Ok(())
            }
        });
        assert_error(&outcome.unwrap_err(), RankFailed, Some(0), &[&"é".repeat(10_000)]);
    });
}

#[test]
fn a_rank_that_has_finished_fails_only_the_calls_that_it_missed() {
    for setup in [Setup::Threads(2), Setup::Processes(2), Setup::Hybrid(2, 9)] {
        run(setup, |world| {
            for _ in 0..5 {
                assert_eq!(world.all_reduce(&1, op::Sum)?, world.size());
            }
            if world.rank() > 0 {
                let error = world.all_reduce(&1, op::Sum).unwrap_err();
                assert_error(&error, RankFailed, Some(0), &["rank 0 finished after call 5"]);
                assert_eq!(error.call(), Some(6));
            }
            Ok(())
        });
    }
}

#[test]
fn a_failure_never_spoils_an_earlier_call() {
    for (setup, threads) in FOUR {
        run(setup, |outer| {
            for turn in 0..60 {
                let (length, culprit) = ([1, 3000, 40_000][turn % 3], turn % 4);
                let outcome = outer.threads(threads, |world| {
                    let own = list(world.rank(), length);
                    // The root is slow, so that those who only send have long gone.
                    let slept = std::cell::Cell::new(world.rank() != 0 || turn >= 12);
                    let slow = op::from_fn(|left: u64, right| {
                        if !slept.replace(true) {
                            std::thread::sleep(Duration::from_millis(3));
                        }
                        left.wrapping_add(right)
                    });
                    let total = world.reduce(&own, slow, 0).unwrap();
                    assert!(total == (world.rank() == 0).then(|| summed(4, length)));
                    if world.rank() == culprit { Err("on purpose") } else { Ok(()) }
                });
                match culprit / threads == outer.rank() {
                    true => assert_error(&outcome.unwrap_err(), RankFailed, Some(culprit), &[]),
                    false => drop(outcome?),
                }
            }
            Ok(())
        });
    }
}

#[test]
fn a_closure_that_panics_fails_the_group_even_if_the_panic_is_caught() {
    for (setup, length) in FOUR.into_iter().flat_map(|(s, _)| [(s, 1), (s, 100_000)]) {
        let setup = if setup == Setup::Threads(1) { Setup::Threads(3) } else { setup };
        run(setup, |world| {
            let (rank, own) = (world.rank(), list(world.rank(), length));
            let add = op::from_fn(|left: u64, right| match rank {
                1 => panic!("cannot combine these"),
                _ => left.wrapping_add(right),
            });
            let outcome = catch_unwind(AssertUnwindSafe(|| world.all_reduce(&own, add)));
            assert_eq!(outcome.is_err(), rank == 1);
            // A rank that did not need rank 1's operator has the right result.
            if let Ok(Ok(total)) = outcome {
                assert!(total == summed(world.size(), length));
            }
            assert_error(&world.barrier().unwrap_err(), RankFailed, Some(1), &["cannot combine"]);
            assert!(own == list(rank, length));
            Ok(())
        });
    }
}

fn first_cause(size: usize, body: impl Fn(&World) -> Result<()> + Sync) -> Error {
    rankwise::threads(size, body).unwrap_err()
}

#[test]
fn threads_gives_the_first_cause_with_its_kind() {
    in_this_process(|| {
        let uneven = |world: &World| world.all_reduce(&list(0, world.rank() / 2), op::Sum);
        let returned = first_cause(3, |world| uneven(world).map(drop));
        assert_error(&returned, Mismatch, Some(2), &["u64[1]"]);
        let unwrapped = first_cause(3, |world| {
            uneven(world).expect("the sum");
            Ok(())
        });
        assert_error(&unwrapped, Mismatch, Some(2), &["u64[1]"]);
        let wrapped =
            rankwise::threads(3, |world| uneven(world).map_err(|e| format!("step 4: {e}")));
        assert_error(&wrapped.unwrap_err(), Mismatch, Some(2), &["u64[1]"]);
        let invalid = first_cause(3, |world| world.broadcast_in_place(&mut 1, 3));
        assert_error(&invalid, InvalidArgument, Some(0), &["root 3"]);
        // The others' own words for what followed do not hide what began it.
        let masked = rankwise::threads(5, |world| match world.rank() {
            3 => Err("the disk is full"),
            _ => world.barrier().map_err(|_| "communication failed"),
        });
        assert_error(&masked.unwrap_err(), RankFailed, Some(3), &["the disk is full"]);
        let masked = rankwise::threads(3, |world| uneven(world).map_err(|_| "it failed"));
        assert_error(&masked.unwrap_err(), Mismatch, Some(2), &["u64[1]", "it failed"]);
        for size in [0, 4097, usize::MAX] {
            assert_error(&first_cause(size, World::barrier), InvalidArgument, None, &["1 to 4096"]);
        }
    });
}

#[test]
fn a_late_rank_is_named_when_the_time_is_up() {
    for setup in [Setup::Threads(3), Setup::Processes(3), Setup::Hybrid(2, 9)] {
        let board = Board::new();
        run(setup, |world| {
            let (limit, late) = (Duration::from_millis(60), world.size() - 1);
            let mut own = list(world.rank(), 50_000);
            world.barrier()?;
            if world.rank() == late {
                board.wait("gave up");
            } else if world.rank() == 0 {
                (1..late).for_each(|rank| drop(board.wait(&rank.to_string())));
                // One rank's limit is enough to free them all.
                world.set_timeout(Some(limit));
            } else {
                board.pin(&world.rank().to_string(), "");
            }
            let start = Instant::now();
            let error = world.all_reduce_in_place(&mut own, op::Sum).unwrap_err();
            if world.rank() == 0 {
                assert!(start.elapsed() >= limit);
                board.pin("gave up", "");
            }
            // On a crowded machine other ranks may have been late too.
            assert_error(
                &error,
                Timeout,
                error.rank(),
                &["rank 0 waited", &format!("{late} in call 2")],
            );
            assert!(error.rank().is_some_and(|rank| rank > 0));
            assert_eq!(world.barrier().unwrap_err().kind(), Timeout);
            assert!(own == list(world.rank(), 50_000));
            Ok(())
        });
    }
}

#[test]
fn a_late_rank_does_not_start_threads_that_a_peer_has_given_up_on() {
    for setup in [Setup::Threads(2), Setup::Processes(2)] {
        let board = Board::new();
        run(setup, |world| {
            match world.rank() {
                0 => world.set_timeout(Some(Duration::from_millis(1))),
                _ => drop(board.wait("0")),
            }
            let outcome = world.threads(2, |all| {
                all.set_timeout(Some(Duration::from_secs(2)));
                all.barrier()
            });
            board.pin(&world.rank().to_string(), "");
            board.wait("1");
            assert_error(&outcome.unwrap_err(), Timeout, Some(1), &["rank 0 waited", "threads"]);
            Ok(())
        });
    }
}

#[test]
fn a_limit_that_is_lifted_or_far_off_does_nothing() {
    run(Setup::Threads(2), |world| {
        world.set_timeout(Some(Duration::ZERO));
        for limit in [None, Some(Duration::MAX), Some(Duration::from_secs(100))] {
            world.set_timeout(limit);
            std::thread::sleep(Duration::from_millis(45) * world.rank() as u32);
            assert_eq!(world.all_reduce(&1, op::Sum)?, 2);
        }
        Ok(())
    });
}

#[test]
fn two_threads_in_one_world_at_once_are_refused() {
    for setup in [Setup::Threads(2), Setup::Processes(2)] {
        let board = Board::new();
        run(setup, |world| {
            let own = list(world.rank(), 50_000);
            let call = || world.all_reduce(&own, op::Sum).unwrap_err();
            let errors = match world.rank() {
                0 => std::thread::scope(|scope| {
                    let threads = [scope.spawn(call), scope.spawn(call)];
                    let errors = threads.map(|thread| thread.join().unwrap()).to_vec();
                    board.pin("refused", "");
                    errors
                }),
                _ => vec![(board.wait("refused"), call()).1],
            };
            for error in errors {
                assert_error(&error, InvalidArgument, Some(0), &["during another"]);
            }
            Ok(())
        });
    }
}

#[test]
fn threads_may_take_turns_with_one_world() {
    run(Setup::Processes(2), |world| {
        for length in [1, 50_000, 1, 50_000] {
            let call = || world.all_reduce(&list(world.rank(), length), op::Sum);
            let total = std::thread::scope(|scope| scope.spawn(call).join().unwrap())?;
            assert!(total == summed(2, length));
        }
        Ok(())
    });
}

#[test]
fn an_operator_that_calls_its_own_world_is_refused() {
    run(Setup::Threads(2), |world| {
        let nosy = op::from_fn(|left: u8, _| {
            assert_eq!(world.barrier().unwrap_err().kind(), InvalidArgument);
            left
        });
        assert!(world.all_reduce(&7, nosy).is_ok_and(|left| left == 7));
        assert_eq!(world.barrier().unwrap_err().kind(), InvalidArgument);
        Ok(())
    });
}

#[test]
fn a_result_too_large_for_memory_is_an_error_on_every_rank() {
    for setup in [Setup::Threads(3), Setup::Processes(3)] {
        // The second has more bytes than a `usize` can count.
        for length in [1 << 56, 1 << 62] {
            run(setup, |world| {
                let one = aview1(&[1.0]);
                let error = world.gather(&one.broadcast(length).unwrap(), Axis(0), 1).unwrap_err();
                assert!(matches!(error.kind(), Resources | InvalidArgument), "{error:?}");
                Ok(())
            });
        }
        run(setup, |world| {
            for length in [1 << 56, usize::MAX] {
                let error = world.alloc::<f64, _>(length).unwrap_err();
                assert_error(&error, Resources, Some(world.rank()), &["cannot allocate f64["]);
            }
            // That was no collective, so the group lives on.
            world.barrier()
        });
    }
}
