//! Messages that have not been received: their limit, their cost, and what becomes of their memory.

use super::system::{MIB, apart, await_exit, held_bytes, large_memory, thread_cpu_time};
use crate::support::{Setup, assert_error, list, noise, pause, run};
use rankwise::ErrorKind::{Deadlock, RankFailed};
use rankwise::ndarray::{Array2, aview1};
use rankwise::{HELD_BYTES, Result, World};
use rankwise_testkit::Board;
use std::time::Duration;

/// Sends one row of a mebibyte so many times over, which takes no memory here.
fn send_mebibytes(world: &World, count: usize, to: usize, tag: u32) -> Result<()> {
    let row = list(count, MIB / 8);
    world.send(&aview1(&row).broadcast((count, MIB / 8)).unwrap(), to, tag)
}

fn receive_mebibytes(world: &World, out: &mut Array2<u64>, count: usize, tag: u32) -> Result<()> {
    world.receive_into(out, 0, tag)?;
    let row = list(count, MIB / 8);
    assert!(out.nrows() == count && out.outer_iter().all(|found| found.as_slice() == Some(&row)));
    Ok(())
}

#[test]
fn sends_return_up_to_the_limit_in_all_groups_together_and_then_wait() {
    let (_turn, board) = (large_memory(), Board::new());
    run(Setup::Processes(2), |world| {
        let groups = [world.duplicate()?, world.duplicate()?];
        let pieces = HELD_BYTES / (4 * MIB);
        if world.rank() == 0 {
            (0..pieces).try_for_each(|piece| send_mebibytes(&groups[piece % 2], 4, 1, 0))?;
            board.pin("full", "");
            world.send(&7u8, 1, 0)?;
            board.pin("past", "");
            return Ok(());
        }
        board.wait("full");
        pause(100);
        assert_eq!(board.look("past"), None);
        let mut out = Array2::zeros((0, 0));
        receive_mebibytes(&groups[0], &mut out, 4, 0)?;
        board.wait("past");
        (1..pieces).try_for_each(|piece| receive_mebibytes(&groups[piece % 2], &mut out, 4, 0))?;
        assert_eq!(world.receive::<u8>(0, 0)?, 7);
        assert!(held_bytes() < 64 * MIB, "{} bytes", held_bytes());
        Ok(())
    });
}

#[test]
fn one_message_past_two_gibibytes_goes_straight_to_its_receiver() {
    let _turn = large_memory();
    run(Setup::Processes(2), |world| {
        if world.rank() == 0 {
            return send_mebibytes(world, 2049, 1, 0).and(send_mebibytes(world, 1, 1, 1));
        }
        assert_eq!(world.probe(Some(0), 0)?.bytes(), 2049 * MIB);
        assert_eq!(world.try_probe(None, 1)?, None);
        assert!(held_bytes() < 64 * MIB);
        let mut out = Array2::zeros((0, 0));
        receive_mebibytes(world, &mut out, 2049, 0)?;
        receive_mebibytes(world, &mut out, 1, 1)
    });
}

#[test]
fn ranks_that_all_send_past_the_limit_are_a_deadlock() {
    for setup in [1, 2].into_iter().flat_map(apart) {
        run(setup, |world| {
            let error =
                send_mebibytes(world, 1025, world.size() - 1 - world.rank(), 3).unwrap_err();
            assert_error(&error, Deadlock, None, &["a send to rank 0 with tag 3"]);
            Ok(())
        });
    }
}

#[test]
fn a_send_past_the_limit_fails_when_its_receiver_finishes() {
    for setup in apart(2) {
        run(setup, |world| {
            if world.rank() == 0 {
                return world.probe(Some(1), 0).map(drop);
            }
            assert_error(&send_mebibytes(world, 1025, 0, 0).unwrap_err(), RankFailed, Some(0), &[]);
            Ok(())
        });
    }
}

#[test]
fn a_million_small_messages_take_linear_time() {
    const COUNT: usize = 1_000_000;
    // In order from the queue, and then all set aside, under many tags.
    for (setup, tags) in apart(2).into_iter().zip([1, 1000]) {
        run(setup, |world| {
            let (before, tag) = (thread_cpu_time(), |turn: usize| (turn % tags) as u32);
            if world.rank() == 0 {
                (0..COUNT).try_for_each(|turn| world.send(&noise(0, turn), 1, tag(turn)))?;
            }
            world.barrier()?;
            for first in (0..tags).rev().filter(|_| world.rank() == 1) {
                for turn in (first..COUNT).step_by(tags) {
                    assert_eq!(world.receive::<u64>(0, tag(turn))?, noise(0, turn));
                }
            }
            let used = thread_cpu_time() - before;
            assert!(used < Duration::from_secs(10), "{used:?}");
            Ok(())
        });
    }
}

#[test]
fn messages_outlive_the_process_that_sent_them() {
    run(Setup::Processes(2), |world| {
        if world.rank() == 0 {
            return send_mebibytes(world, 9, 1, 1)
                .and(world.send(&std::process::id(), 1, 0))
                .and(send_mebibytes(world, 5, 1, 1));
        }
        await_exit(world.receive(0, 0)?);
        let mut out = Array2::zeros((0, 0));
        receive_mebibytes(world, &mut out, 9, 1)?;
        receive_mebibytes(world, &mut out, 5, 1)?;
        assert_error(&world.receive::<u8>(0, 1).unwrap_err(), RankFailed, Some(0), &["finished"]);
        Ok(())
    });
}

#[test]
fn messages_that_are_never_received_go_with_their_group() {
    for setup in apart(2) {
        run(setup, |world| {
            let before = held_bytes();
            for first in 0..2 {
                let mut group = Some(world.duplicate()?);
                if world.rank() == 0 {
                    send_mebibytes(group.as_ref().unwrap(), 48, 1, 0)?;
                    assert!(held_bytes() > before + 40 * MIB);
                }
                world.barrier()?;
                group.take_if(|_| world.rank() == first);
                world.barrier()?;
                drop(group);
                world.barrier()?;
                assert!(held_bytes() < before + 8 * MIB, "{before} became {}", held_bytes());
            }
            Ok(())
        });
    }
}
