//! However and whenever a process ends, each rank that needs it is told promptly who and why.

use super::system::{MIB, await_exit, die, forbid_core_dumps, now, raise};
use crate::support::{assert_error, list, summed};
use rankwise::ErrorKind::RankFailed;
use rankwise::{Axis, Error, World, op};
use rankwise_testkit::{Board, processes, same_body};
use std::cell::Cell;
use std::time::Duration;

/// The system tells the cause of a death only to the launcher, and peers do not wait long for that.
#[track_caller]
fn assert_death(error: &Error, rank: usize, cause: &str) {
    let unexplained = error.to_string().contains("was killed or crashed");
    assert_error(error, RankFailed, Some(rank), &[if unexplained { "" } else { cause }]);
}

/// Each of 3 ranks in turn ends between two calls. The cause gets through at least once.
fn ends(end: fn(World), cause: &str) {
    let board = Board::new();
    for victim in 0..3 {
        processes(3, &[victim], || {
            forbid_core_dumps();
            let world = rankwise::init().unwrap();
            let own = list(world.rank(), [1, 50_000, 1][victim]);
            let process = world.broadcast(Some(&std::process::id()), victim).unwrap();
            assert!(world.all_reduce(&own, op::Sum).unwrap() == summed(3, own.len()));
            if world.rank() == victim {
                end(world);
                unreachable!();
            }
            // The last time round, the others come only when the launcher knows the cause.
            if victim == 2 {
                await_exit(process);
            }
            let error = world.all_reduce(&own, op::Sum).unwrap_err();
            assert_death(&error, victim, cause);
            assert_death(&world.barrier().unwrap_err(), victim, cause);
            if error.to_string().contains(cause) {
                board.pin(&world.rank().to_string(), "");
            }
        });
    }
    rankwise_testkit::in_this_process(|| {
        assert!(["0", "1", "2"].iter().any(|rank| board.look(rank).is_some()));
    });
}

#[test]
fn a_panic_that_unwinds() {
    ends(|_world| panic!("out of {}", "range"), "out of range");
}

#[test]
fn a_panic_that_never_drops_the_world() {
    let leak = |world| {
        std::mem::forget(world);
        panic!("out of range")
    };
    ends(leak, "out of range");
}

#[test]
fn an_exit() {
    ends(|_world| std::process::exit(3), "exited with status 3");
    ends(|_world| std::process::exit(0), "finished after call 2");
}

#[test]
fn an_abort_or_a_signal() {
    ends(|_world| std::process::abort(), "signal 6");
    ends(|_world| raise(libc::SIGTERM), "signal 15");
    ends(|_world| die(), "signal 9");
}

#[test]
fn a_world_that_is_dropped_by_a_process_that_lives_on() {
    for (panics, cause) in [(false, "finished after call 1"), (true, "caught further up")] {
        let board = Board::new();
        processes(2, &[], || {
            let world = rankwise::init().unwrap();
            world.barrier().unwrap();
            if world.rank() == 0 {
                let owner =
                    std::thread::spawn(move || assert!(world.rank() > 0 || !panics, "{cause}"));
                assert_eq!(owner.join().is_err(), panics);
                board.wait("told");
            } else {
                let error = world.barrier().unwrap_err();
                board.pin("told", "");
                assert_error(&error, RankFailed, Some(0), &[cause]);
            }
        });
    }
}

#[test]
fn a_process_that_never_joins() {
    let exit: fn() -> ! = || std::process::exit(0);
    for (end, cause) in [(die as fn() -> !, "signal 9"), (exit, "finished before its first call")] {
        processes(3, &[1], || {
            if std::env::var("RANKWISE_RANK").unwrap() == "1" {
                end();
            }
            assert_error(
                &rankwise::init().unwrap().barrier().unwrap_err(),
                RankFailed,
                Some(1),
                &[cause],
            );
        });
    }
}

/// The launcher knows only the wrapper, which here outlasts the rank and so cannot say how it ended.
#[test]
fn a_rank_behind_a_wrapper_that_aborts_in_a_panic() {
    const WRAPPED: &str = "RANKWISE_WRAPPED";
    let board = Board::new();
    processes(2, &[], || {
        if std::env::var_os(WRAPPED).is_some() {
            forbid_core_dumps();
            let world = rankwise::init().unwrap();
            world.barrier().unwrap();
            let _ = std::panic::catch_unwind(|| panic!("last words"));
            std::process::abort();
        } else if std::env::var("RANKWISE_RANK").unwrap() == "1" {
            assert!(!same_body().env(WRAPPED, "1").output().unwrap().status.success());
            board.wait("told");
        } else {
            let world = rankwise::init().unwrap();
            world.barrier().unwrap();
            let error = world.barrier().unwrap_err();
            board.pin("told", "");
            assert_error(&error, RankFailed, Some(1), &["crashed", "last words"]);
        }
    });
}

/// An operator that kills its process once it has been called so often.
fn deadly(calls: Option<usize>) -> impl rankwise::Operator<u64> {
    let left = Cell::new(calls.unwrap_or(usize::MAX));
    op::from_fn(move |l: u64, r| match left.replace(left.get().wrapping_sub(1)) {
        0 => die(),
        _ => l.wrapping_add(r),
    })
}

#[test]
fn a_kill_in_the_middle_of_a_call() {
    for (size, shared) in [(2, false), (2, true), (5, false), (5, true), (18, false)] {
        processes(size, &[1], || {
            let world = rankwise::init().unwrap();
            let (own, operator) =
                (list(world.rank(), 300_000), deadly((world.rank() == 1).then_some(9000)));
            let error = if shared {
                // The victim dies as a borrower with a chunk in hand, and as a lender.
                let mut array = world.alloc::<u64, _>(own.len()).unwrap();
                array.as_slice_mut().unwrap().copy_from_slice(&own);
                world.all_reduce_in_place(&mut array, operator).unwrap_err()
            } else {
                world.all_reduce(&own, operator).unwrap_err()
            };
            assert_death(&error, 1, "signal 9");
            assert!(own == list(world.rank(), own.len()));
        });
    }
}

/// Whatever the instant of the death, a call gives the right result or names the dead rank.
#[test]
fn a_kill_at_any_moment() {
    for turn in 0..24 {
        let (size, length) = ([2, 3, 5][turn % 3], [1, 3000, 9000, 60_000][turn % 4]);
        let victim = turn / 3 % size;
        processes(size, &[victim], || {
            let world = rankwise::init().unwrap();
            let mut shared = world.alloc::<u64, _>(length).unwrap();
            let mut private = list(world.rank(), length);
            let array = if turn < 12 { shared.as_slice_mut().unwrap() } else { &mut private[..] };
            let (own, total) = (list(world.rank(), length), summed(size, length));
            let whole = Vec::from_iter((0..size).flat_map(|rank| list(rank, length)));
            world.barrier().unwrap();
            if world.rank() == victim {
                std::thread::spawn(move || {
                    std::thread::sleep(Duration::from_micros(500 + 170 * turn as u64));
                    die()
                });
            }
            let mut round = || {
                array.copy_from_slice(&own);
                assert!(world.all_gather(array, Axis(0))? == whole);
                world.all_reduce_in_place(array, op::Sum)?;
                assert!(*array == total);
                Ok(())
            };
            let error = std::iter::repeat_with(&mut round).find_map(Result::err).unwrap();
            assert_death(&error, victim, "signal 9");
        });
    }
}

#[test]
fn a_kill_just_after_a_call_does_not_spoil_it() {
    for length in [1, 3000, 50_000] {
        processes(3, &[2], || {
            let world = rankwise::init().unwrap();
            let sender = world.broadcast(Some(&std::process::id()), 2).unwrap();
            // Where the call lets it, the root does not even start to combine until after the death.
            let waited = Cell::new(world.rank() != 0 || length > 1);
            let late = op::from_fn(|left: u64, right| {
                if !waited.replace(true) {
                    await_exit(sender);
                }
                left.wrapping_add(right)
            });
            let total = world.reduce(&list(world.rank(), length), late, 0).unwrap();
            if world.rank() == 2 {
                die();
            }
            assert!(total == (world.rank() == 0).then(|| summed(3, length)));
        });
    }
}

#[test]
fn a_kill_takes_all_the_threads_of_a_hybrid_rank() {
    processes(3, &[1], || {
        let outer = rankwise::init().unwrap();
        let outcome = outer.threads(2, |world| {
            let operator = deadly((world.rank() == 3).then_some(100));
            world.all_reduce(&list(world.rank(), 100_000), operator)
        });
        let error = outcome.unwrap_err();
        assert!(matches!(error.rank(), Some(2 | 3)), "{error}");
        assert_death(&error, error.rank().unwrap(), "signal 9");
        assert_death(&outer.barrier().unwrap_err(), 1, "signal 9");
    });
}

/// The time from a kill to the peer's error. A busy machine can delay any one try.
fn least_delay(resident: usize) {
    let limit = Duration::from_millis(100);
    let board = Board::new();
    let is_met = || (0..8).any(|turn| board.look(&format!("met {turn}")).is_some());
    for turn in 0..8 {
        processes(2, &[1], || {
            let world = rankwise::init().unwrap();
            let ballast = vec![1u8; if world.rank() == 1 && !is_met() { resident } else { 0 }];
            world.barrier().unwrap();
            if world.rank() == 1 {
                // By now the peer is asleep.
                std::thread::sleep(Duration::from_millis(5 + 3 * turn));
                board.pin(&format!("death {turn}"), now().as_nanos());
                std::hint::black_box(&ballast);
                die();
            }
            let (error, told) = (world.barrier().unwrap_err(), now());
            assert_death(&error, 1, "signal 9");
            let death = Duration::from_nanos(board.wait(&format!("death {turn}")).parse().unwrap());
            if told - death < limit {
                board.pin(&format!("met {turn}"), format!("{:?}: {error}", told - death));
            }
        });
    }
    rankwise_testkit::in_this_process(|| {
        (0..8).filter_map(|turn| board.look(&format!("met {turn}"))).for_each(|m| println!("{m}"));
        assert!(is_met(), "no try took under {limit:?}");
    });
}

#[test]
fn a_kill_is_known_within_a_tenth_of_a_second() {
    least_delay(0);
}

/// The system takes longer than that to free the memory.
#[test]
fn a_kill_is_known_as_soon_when_the_process_is_large() {
    let _turn = super::system::large_memory();
    least_delay(2048 * MIB);
}
