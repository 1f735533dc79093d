//! Time-outs on messages and non-blocking calls.

use crate::pending::block_on;
use crate::support::{assert_error, assert_works, list, on_sizes, pause, with_board};
use rankwise::ErrorKind::Timeout;
use rankwise::{Result, World, op};
use std::time::{Duration, Instant};

const LIMIT: Duration = Duration::from_millis(40);

#[test]
fn every_kind_of_wait_times_out_and_names_the_rank_that_is_missing() {
    type Step = fn(&World) -> Result<()>;
    let steps: [(Step, &str); 8] = [
        (|world| world.receive::<u8>(1, 6).map(drop), "receive from rank 1 with tag 6"),
        (|world| world.receive_any_value::<u8>(6).map(drop), "receive from any rank"),
        (|world| world.probe(Some(1), 6).map(drop), "probe"),
        (|world| world.send_receive(&1, 1, &mut 0, 1, 6), "receive"),
        (|world| world.start_receive(0, 1, 6)?.wait().map(drop), "receive"),
        (|world| block_on(world.start_receive(0, 1, 6)?).map(drop), "receive"),
        (|world| world.start_all_reduce(list(0, 50_000), op::Sum)?.wait().map(drop), "all_reduce"),
        (|world| block_on(world.start_barrier()?), "barrier"),
    ];
    with_board(2, |world, board| {
        for (index, (step, call)) in steps.into_iter().enumerate() {
            let (group, start) = (world.duplicate()?, Instant::now());
            let error = if world.rank() == 0 {
                group.set_timeout(Some(LIMIT));
                let error = step(&group).unwrap_err();
                assert!(start.elapsed() >= LIMIT);
                assert_eq!(error.call(), (index > 5).then_some(1), "{error}");
                board.pin(&index.to_string(), "");
                error
            } else {
                board.wait(&index.to_string());
                group.receive::<u8>(0, 0).unwrap_err()
            };
            assert_error(&error, Timeout, Some(1), &["for rank 1", call, file!()]);
        }
        assert_works(world)
    });
}

#[test]
fn an_awaited_collective_times_out_behind_another() {
    with_board(2, |world, board| {
        if world.rank() == 0 {
            world.set_timeout(Some(LIMIT));
            let _first = world.start_barrier()?;
            let error = block_on(world.start_barrier()?).unwrap_err();
            assert_error(&error, Timeout, Some(1), &["for rank 1"]);
            board.pin("over", "");
        }
        board.wait("over");
        Ok(())
    });
}

#[test]
fn messages_that_it_does_not_want_do_not_keep_a_receive_waiting() {
    on_sizes(&[2], |world| {
        let start = Instant::now();
        let error = if world.rank() == 0 {
            world.set_timeout(Some(10 * LIMIT));
            world.receive::<u8>(1, 0).unwrap_err()
        } else {
            loop {
                assert!(start.elapsed() < 500 * LIMIT, "the receive never timed out");
                pause(2);
                if let Err(error) = world.send(&1, 0, 1) {
                    break error;
                }
            }
        };
        assert_error(&error, Timeout, Some(1), &["tag 0"]);
        Ok(())
    });
}

#[test]
fn the_time_counts_from_the_wait_and_a_group_inherits_the_limit() {
    with_board(2, |world, board| {
        let parent = world.duplicate()?;
        let group = parent.duplicate()?;
        if world.rank() == 0 {
            group.set_timeout(Some(LIMIT));
            let call = group.start_receive(0u8, 1, 0)?;
            pause(150);
            assert!(!call.is_done());
            board.pin("late", "");
            board.wait("sent");
            assert_eq!(call.wait()?, 9);
        } else {
            board.wait("late");
            group.send(&9u8, 0, 0)?;
            board.pin("sent", "");
        }
        let alone = parent.split(world.rank(), 0)?;
        alone.set_timeout(Some(LIMIT));
        let child = alone.duplicate()?;
        // The sleeper could yet send, so this is no deadlock.
        let (_awake, asleep) = std::sync::mpsc::channel::<()>();
        std::thread::spawn(move || asleep.recv_timeout(500 * LIMIT));
        assert_eq!(child.receive::<u8>(0, 0).unwrap_err().kind(), Timeout);
        Ok(())
    });
}
