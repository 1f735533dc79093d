//! A non-blocking call that is dropped, forgotten or fails leaves everything sound.

use super::block_on;
use crate::support::{
    assert_error, assert_works, fails, list, on_sizes, panic_holding, summed, with_board,
};
use rankwise::ErrorKind::{Mismatch, RankFailed, Timeout};
use rankwise::op;

#[test]
fn a_call_that_is_dropped_or_forgotten_still_serves_the_peers() {
    on_sizes(&[3], |world| {
        for turn in 0..6 {
            let (group, rank) = (world.duplicate()?, world.rank());
            let total = group.start_all_reduce(list(rank, 100_000), op::Sum)?;
            let sent = group.start_send(list(rank, 100_000), 0, 0)?;
            match (rank, turn % 2) {
                (0, _) => {
                    assert!(total.wait()? == summed(3, 100_000));
                    for from in 0..3 {
                        assert!(group.receive::<Vec<u64>>(from, 0)? == list(from, 100_000));
                    }
                }
                (_, 0) => drop((total, sent)),
                _ => std::mem::forget((total, sent)),
            }
            drop(group);
            // This would take the place of an array that had been freed too soon.
            std::hint::black_box(list(9, 100_000));
            world.barrier()?;
        }
        Ok(())
    });
}

#[test]
fn a_rank_that_returns_sees_its_dropped_calls_through() {
    with_board(2, |world, board| {
        if world.rank() == 0 {
            drop(world.start_all_reduce(list(0, 50_000), op::Sum)?);
            board.pin("dropped", "");
        } else {
            board.wait("dropped");
            assert!(world.all_reduce(&list(1, 50_000), op::Sum)? == summed(2, 50_000));
        }
        Ok(())
    });
}

#[test]
fn a_call_outlives_its_world_and_moves_to_another_thread() {
    on_sizes(&[3], |world| {
        let call = world.duplicate()?.start_all_reduce(list(world.rank(), 50_000), op::Sum)?;
        assert!(std::thread::spawn(|| call.wait()).join().unwrap()? == summed(3, 50_000));
        Ok(())
    });
}

#[test]
fn a_dropped_receive_is_taken_back() {
    on_sizes(&[2], |world| {
        let other = 1 - world.rank();
        for turn in 0..50usize {
            drop(world.start_receive(0usize, other, 0)?);
            drop(world.start_receive_any(0usize, 0)?);
            world.barrier()?;
            world.send(&turn, other, 0)?;
            assert_eq!(world.receive::<usize>(other, 0)?, turn);
        }
        Ok(())
    });
}

#[test]
fn receives_behind_one_that_gets_nothing_are_served_taken_back_and_timed_out() {
    with_board(2, |world, board| {
        if world.rank() == 1 {
            world.barrier()?;
            (1..4).try_for_each(|tag| world.send(&list(tag, 90_000), 0, tag as u32))?;
            board.wait("timed out");
            return Ok(());
        }
        let start = |tag| world.start_receive(Vec::<u64>::new(), 1, tag);
        let (_first, _any) = (start(0)?, world.start_receive_any(0u8, 0)?);
        drop(start(2)?);
        let (third, second) = (start(3)?, world.start_receive_any(Vec::<u64>::new(), 2)?);
        let last = start(9)?;
        world.barrier()?;
        assert!(block_on(third)? == list(3, 90_000) && block_on(second)?.0 == list(2, 90_000));
        assert!(block_on(start(1)?)? == list(1, 90_000));
        world.set_timeout(Some(std::time::Duration::from_millis(30)));
        assert_error(&block_on(last).unwrap_err(), Timeout, Some(1), &["tag 9"]);
        board.pin("timed out", "");
        Ok(())
    });
}

/// Only ranks that each have a core try to end a call as they start it.
#[test]
fn small_calls_that_end_as_they_start_keep_their_order_results_and_errors() {
    on_sizes(&[1, 2], |world| {
        let (rank, size) = (world.rank(), world.size());
        for turn in 0..300 {
            let length = [1, 9, 6000][turn % 7 % 3];
            let first = world.start_all_reduce(list(rank, length), op::Sum)?;
            let sent = if rank == 0 { list(turn, 5) } else { list(0, turn % 6) };
            let second = world.start_broadcast(sent, 0)?;
            drop(world.start_barrier()?);
            assert_eq!(block_on(second)?, list(turn, 5));
            assert!(first.wait_shared().unwrap()? == summed(size, length));
            assert!(first.is_done() && first.wait_shared().is_none());
        }
        if size == 2 {
            let refuse = op::from_fn(|_: u8, _| panic!("cannot add"));
            let error = world.start_all_reduce(1u8, refuse)?.wait().unwrap_err();
            assert_error(&error, RankFailed, error.rank(), &["cannot add"]);
            assert_eq!(error.call(), Some(901));
        }
        Ok(())
    });
}

#[test]
fn a_mismatch_comes_from_its_own_call_and_those_after_it() {
    fails(Mismatch, &["call 2", "u64[8]", "u64[7]", file!()], |world, odd| {
        let before = world.start_all_reduce(list(world.rank(), 30_000), op::Sum)?;
        let wrong = world.start_all_reduce(list(0, 7 + usize::from(odd)), op::Sum)?;
        let after = world.start_barrier().and_then(block_on).unwrap_err();
        assert_eq!((after.kind(), after.call()), (Mismatch, Some(2)));
        assert!(before.wait().unwrap() == summed(3, 30_000));
        wrong.wait().map(drop)
    });
}

#[test]
fn a_peers_failure_ends_calls_that_are_waited_for_awaited_or_polled() {
    with_board(4, |world, board| {
        let group = world.duplicate()?;
        if world.rank() == 3 {
            (0..3).for_each(|rank| drop(board.wait(&rank.to_string())));
            panic_holding(group);
            return Ok(());
        }
        let total = group.start_all_reduce(list(0, 50_000), op::Sum)?;
        let message = group.start_receive(Vec::<u64>::new(), 3, 0)?;
        board.pin(&world.rank().to_string(), "");
        for call in [message, total] {
            while world.rank() == 2 && !call.is_done() {
                std::thread::yield_now();
            }
            let error = if world.rank() == 0 { block_on(call) } else { call.wait() }.unwrap_err();
            assert_error(&error, RankFailed, Some(3), &["out of range"]);
        }
        Ok(())
    });
}

#[test]
fn a_rank_that_panics_with_calls_pending_does_not_wait_for_them() {
    on_sizes(&[2], |world| {
        let group = world.duplicate()?;
        if world.rank() == 0 {
            panic_holding((group.start_all_reduce(list(0, 50_000), op::Sum)?, group));
            return world.barrier();
        }
        world.barrier()?;
        assert_error(
            &group.receive::<u8>(0, 0).unwrap_err(),
            RankFailed,
            Some(0),
            &["out of range"],
        );
        Ok(())
    });
}

#[test]
fn an_operator_that_panics_fails_its_group_and_no_other() {
    on_sizes(&[3], |world| {
        for (length, awaited) in [(1, false), (1, true), (90_000, false), (90_000, true)] {
            let (group, odd) = (world.duplicate()?, world.rank() == 1);
            let add = move |l: u64, r: u64| if odd { panic!("cannot add") } else { l ^ r };
            let call = group.start_all_reduce(list(world.rank(), length), op::from_fn(add))?;
            let result = if awaited { block_on(call) } else { call.wait() };
            assert!(result.is_err() || !odd);
            assert_error(&group.barrier().unwrap_err(), RankFailed, Some(1), &["cannot add"]);
            assert_eq!(block_on(world.start_all_reduce(1, op::Sum)?)?, 3);
        }
        assert_works(world)
    });
}
