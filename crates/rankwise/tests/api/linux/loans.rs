//! No rank leaves a call while another can still touch its buffer, whatever made it leave.
//!
//! In these calls every rank reads and writes every other's array. Rank 1 is held up inside its
//! operator, and so with a chunk of rank 0's in hand.

use super::system::{await_stop, raise, signal};
use crate::support::{Setup, assert_error, list, run};
use rankwise::ErrorKind::{RankFailed, Timeout};
use rankwise::ndarray::{Ix1, aview1};
use rankwise::{SharedArray, World, op};
use rankwise_testkit::{Board, processes};
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

/// Many chunks for each rank.
const LENGTH: usize = 400_000;
/// Several times what it takes a rank to notice a failure or its time limit.
const HOLD: Duration = Duration::from_millis(200);

fn lendable(world: &World) -> SharedArray<u64, Ix1> {
    let mut array = world.alloc(LENGTH).unwrap();
    array.assign(&aview1(&list(world.rank(), LENGTH)));
    array
}

/// A sum that does `first` before its first addition.
fn sum_after(first: impl FnOnce()) -> impl rankwise::Operator<u64> {
    let first = Cell::new(Some(first));
    op::from_fn(move |left: u64, right| {
        first.take().into_iter().for_each(|first| first());
        left.wrapping_add(right)
    })
}

/// Reuses the array, as a program would, and checks that rank 1 leaves it alone.
fn assert_own_again(array: &mut SharedArray<u64, Ix1>, board: &Board) {
    array.fill(7);
    board.wait("borrower left");
    assert!(array.iter().all(|&element| element == 7), "the buffer changed after the call");
}

#[derive(Clone, Copy, PartialEq)]
enum Exit {
    TimesOut,
    Panics,
    LosesAPeer,
}

fn slow_borrower(exit: Exit) {
    for setup in [Setup::Threads(3), Setup::Processes(3)] {
        let board = Board::new();
        run(setup, |world| {
            let (rank, mut array) = (world.rank(), lendable(world));
            let operator = sum_after(|| {
                if rank == 1 {
                    board.pin("holding", "");
                    board.wait("failing");
                    std::thread::sleep(HOLD);
                    board.pin("letting go", "");
                    return;
                }
                board.wait("holding");
                match (exit, rank) {
                    (Exit::TimesOut, 0) => {
                        world.set_timeout(Some(Duration::from_millis(1)));
                        board.pin("failing", "");
                    }
                    (Exit::Panics, 0) | (Exit::LosesAPeer, 2) => {
                        board.pin("failing", "");
                        panic!("on purpose");
                    }
                    _ => {}
                }
            });
            let call = AssertUnwindSafe(|| world.all_reduce_in_place(&mut array, operator));
            let outcome = catch_unwind(call);
            if rank == 1 {
                board.pin("borrower left", "");
            } else {
                assert!(board.look("letting go").is_some(), "rank {rank} left too soon");
                assert_own_again(&mut array, &board);
            }
            // On a very busy machine the borrower may be done before the lender looks at the time.
            if exit == Exit::TimesOut {
                assert!(outcome.unwrap().err().is_none_or(|error| error.kind() == Timeout));
            } else {
                let culprit = if exit == Exit::Panics { 0 } else { 2 };
                assert_error(
                    &world.barrier().unwrap_err(),
                    RankFailed,
                    Some(culprit),
                    &["on purpose"],
                );
            }
            Ok(())
        });
    }
}

#[test]
fn a_lender_that_times_out_waits_for_a_slow_borrower() {
    slow_borrower(Exit::TimesOut);
}

#[test]
fn a_lender_that_panics_waits_for_a_slow_borrower() {
    slow_borrower(Exit::Panics);
}

#[test]
fn a_lender_that_loses_a_peer_waits_for_a_slow_borrower() {
    slow_borrower(Exit::LosesAPeer);
}

#[test]
fn a_lender_waits_for_a_stopped_borrower_until_it_resumes_or_dies() {
    for (release, doomed) in [(libc::SIGCONT, &[][..]), (libc::SIGKILL, &[1])] {
        let board = Board::new();
        processes(2, doomed, || {
            let world = rankwise::init().unwrap();
            let borrower = world.broadcast(Some(&std::process::id()), 1).unwrap();
            let mut array = lendable(&world);
            if world.rank() == 1 {
                let outcome =
                    world.all_reduce_in_place(&mut array, sum_after(|| raise(libc::SIGSTOP)));
                board.pin("borrower left", "");
                assert_error(&outcome.unwrap_err(), RankFailed, Some(0), &["on purpose"]);
                return;
            }
            std::thread::scope(|scope| {
                scope.spawn(|| {
                    board.wait("failing");
                    std::thread::sleep(HOLD);
                    board.pin("released", "");
                    signal(borrower, release);
                    if release == libc::SIGKILL {
                        board.pin("borrower left", "");
                    }
                });
                let operator = sum_after(|| {
                    await_stop(borrower);
                    world.set_timeout(Some(Duration::from_millis(1)));
                    board.pin("failing", "");
                    panic!("on purpose");
                });
                let call = AssertUnwindSafe(|| world.all_reduce_in_place(&mut array, operator));
                assert!(catch_unwind(call).is_err());
                assert!(board.look("released").is_some(), "the lender left too soon");
                assert_own_again(&mut array, &board);
            });
        });
    }
}

/// A stopped rank is alive, and with nothing in hand it keeps nobody from leaving.
#[test]
fn a_rank_that_is_stopped_between_calls_is_late_and_not_dead() {
    let board = Board::new();
    processes(2, &[], || {
        let world = rankwise::init().unwrap();
        let sleeper = world.broadcast(Some(&std::process::id()), 1).unwrap();
        let mut array = lendable(&world);
        if world.rank() == 1 {
            raise(libc::SIGSTOP);
        } else {
            await_stop(sleeper);
            world.set_timeout(Some(HOLD));
        }
        let error = world.all_reduce_in_place(&mut array, op::Sum).unwrap_err();
        if world.rank() == 0 {
            array.fill(7);
            signal(sleeper, libc::SIGCONT);
            assert_own_again(&mut array, &board);
        } else {
            board.pin("borrower left", "");
        }
        assert_error(&error, Timeout, Some(1), &["for rank 1"]);
    });
}

/// Threads lend ordinary memory, so a late touch would be of memory that has been freed.
#[test]
fn lenders_that_give_up_at_any_moment_keep_their_buffers() {
    rankwise_testkit::in_this_process(|| {
        for turn in 0..60 {
            let ended = std::sync::Barrier::new(3);
            let outcome = rankwise::threads(3, |world| {
                let mut array = list(world.rank(), LENGTH / 2);
                let left =
                    Cell::new(if world.rank() == turn % 3 { 2111 * turn } else { usize::MAX });
                let operator =
                    op::from_fn(|l: u64, r| match left.replace(left.get().wrapping_sub(1)) {
                        0 => std::panic::resume_unwind(Box::new(())),
                        _ => l ^ r,
                    });
                let call = AssertUnwindSafe(|| world.all_reduce_in_place(&mut array, operator));
                let failed = !matches!(catch_unwind(call), Ok(Ok(())));
                array.fill(7);
                ended.wait();
                Ok::<_, String>(failed && array.iter().all(|&element| element == 7))
            });
            assert_eq!(outcome.unwrap(), [true; 3], "turn {turn}");
        }
    });
}

/// Nearly all of this loop's time is spent in offers that have been taken.
#[test]
fn a_death_in_the_middle_of_a_long_message_ends_the_wait_for_its_other_half() {
    for is_sender in [true, false] {
        processes(2, &[1], || {
            let world = rankwise::init().unwrap();
            let (mut array, other) = (world.alloc::<u64, _>(4 << 20).unwrap(), 1 - world.rank());
            let mut pass = || match (world.rank() == 1) == is_sender {
                true => world.barrier().and_then(|()| world.send(&array, other, 0)),
                false => world.barrier().and_then(|()| world.receive_into(&mut array, other, 0)),
            };
            (0..3).try_for_each(|_| pass()).unwrap();
            world.barrier().unwrap();
            if world.rank() == 1 {
                std::thread::spawn(|| {
                    std::thread::sleep(Duration::from_millis(10));
                    raise(libc::SIGKILL);
                });
            }
            let error = std::iter::repeat_with(pass).find_map(Result::err).unwrap();
            assert_error(&error, RankFailed, Some(1), &["killed"]);
        });
    }
}
