//! What groups, shared arrays and non-blocking calls cost, and that they give it back.

use super::system::{Forked, MIB, apart, held_bytes, process_cpu_time};
use crate::support::{Setup, assert_error, assert_works, list, noise, pause, run};
use rankwise::ErrorKind::InvalidArgument;
use rankwise::ndarray::aview1;
use rankwise::{Pending, World, op};
use rankwise_testkit::{Board, processes, wait_until};
use std::time::Duration;

fn count(directory: &str) -> usize {
    std::fs::read_dir(directory).unwrap().count()
}

fn churn(setup: Setup, splits: usize) {
    run(setup, |world| {
        let mappings = || std::fs::read_to_string("/proc/self/maps").unwrap().lines().count();
        let churn = |splits: usize| {
            for turn in 0..splits {
                let group = world.split(0, turn * world.rank() % 3)?;
                if turn % 200 == 0 {
                    assert_works(&group.recover()?)?;
                    world.counter()?.add(1)?;
                }
            }
            world.barrier()?;
            let figures = (count("/proc/self/fd"), mappings(), held_bytes());
            world.barrier().map(|()| figures)
        };
        let (before, after) = (churn(201)?, churn(splits)?);
        // Another rank of this process may have a file of its own open.
        let flat =
            after.0 <= before.0 + 1 && after.1 < before.1 + 20 && after.2 < before.2 + 2 * MIB;
        assert!(flat, "{before:?} became {after:?}");
        Ok(())
    });
}

#[test]
fn a_hundred_thousand_splits_leave_nothing() {
    churn(Setup::Processes(1), 100_000);
}

#[test]
fn the_last_of_several_ranks_to_drop_a_group_frees_it() {
    churn(Setup::Processes(3), 400);
    churn(Setup::Hybrid(1, 2), 400);
}

fn page_faults() -> usize {
    let stat = std::fs::read_to_string("/proc/thread-self/stat").unwrap();
    stat.rsplit(')').next().unwrap().split_whitespace().nth(7).unwrap().parse().unwrap()
}

#[test]
fn groups_that_come_and_go_take_no_fresh_pages_and_few_are_kept() {
    for setup in apart(3) {
        run(setup, |world| {
            let mut data = list(world.rank(), 30_000);
            let mut used = || -> rankwise::Result<World> {
                let group = world.duplicate()?;
                group.all_reduce_in_place(&mut data, op::Xor).map(|()| group)
            };
            (0..4).try_for_each(|_| used().map(drop))?;
            let (faults, held) = (page_faults(), held_bytes());
            (0..100).try_for_each(|_| used().map(drop))?;
            assert!(page_faults() - faults < 100, "{} faults", page_faults() - faults);

            drop((0..200).map(|_| used()).collect::<rankwise::Result<Vec<_>>>()?);
            world.barrier()?;
            let kept = held_bytes().saturating_sub(held) / MIB;
            assert!(kept < 16, "{kept} MiB");
            world.barrier()
        });
    }
}

#[test]
fn a_host_holds_one_copy_of_a_shared_array_until_the_last_rank_drops_it() {
    for setup in apart(3) {
        run(setup, |world| {
            let (row, before) = (list(0, MIB / 8), held_bytes());
            world.barrier()?;
            let mut table = Some(world.share(aview1(&row).broadcast((32, MIB / 8)).as_ref(), 1)?);
            for holders in [3, 1, 0] {
                table.take_if(|_| world.rank() >= holders);
                world.barrier()?;
                let mut rows = table.iter().flat_map(|table| table.outer_iter());
                assert!(rows.all(|found| found.as_slice() == Some(&row)));
                let held = held_bytes().saturating_sub(before) / MIB;
                assert!(if holders > 0 { 31..40 } else { 0..8 }.contains(&held), "{held} MiB");
                world.barrier()?;
            }
            Ok(())
        });
    }
}

#[test]
fn a_shared_array_stays_whole_in_a_child_when_every_rank_has_dropped_it() {
    let board = Board::new();
    run(Setup::Processes(2), |world| {
        let table = world.share(Some(&list(0, 9000)), 0)?;
        let child = (world.rank() == 1).then(|| {
            Forked::run(|| {
                board.wait("dropped");
                assert!(table.to_vec() == list(0, 9000));
            })
        });
        drop(table);
        world.barrier()?;
        if let Some(child) = child {
            board.pin("dropped", "");
            child.assert_success();
        }
        Ok(())
    });
}

#[test]
fn a_forked_child_reads_a_shared_array_but_is_refused_all_else() {
    run(Setup::Processes(2), |world| {
        let (table, counter) = (world.share(Some(&list(0, 9000)), 0)?, world.counter()?);
        let mut call = Some(world.start_receive(0u64, 1 - world.rank(), 0)?);
        let child = Forked::run(|| {
            assert!(table.to_vec() == list(0, 9000));
            let refusals = [
                counter.add(1).map(drop),
                world.send(&1u64, 1 - world.rank(), 0),
                world.receive::<u8>(0, 0).map(drop),
                world.start_barrier().map(drop),
                world.duplicate().map(drop),
                world.recover().map(drop),
                call.take().unwrap().wait().map(drop),
            ];
            for refusal in refusals {
                assert_error(&refusal.unwrap_err(), InvalidArgument, None, &["forked"]);
            }
        });
        child.assert_success();
        world.send(&noise(world.rank(), 0), 1 - world.rank(), 0)?;
        assert_eq!((call.unwrap().wait()?, counter.get()?), (noise(1 - world.rank(), 0), 0));
        assert_works(world)
    });
}

#[test]
fn waiting_for_messages_and_pending_calls_takes_under_a_hundredth_of_a_core() {
    run(Setup::Processes(5), |world| {
        let group = world.duplicate()?;
        group.start_barrier()?.wait()?;
        let before = process_cpu_time();
        match world.rank() {
            0 => {
                pause(1000);
                return (1..5).try_for_each(|to| world.send(&to, to, 0)).and(world.barrier());
            }
            1 => assert_eq!(world.receive::<usize>(0, 0)?, 1),
            2 => assert_eq!(world.receive_any(0)?, (2usize, 0)),
            3 => assert_eq!(world.start_receive(0usize, 0, 0)?.wait()?, 3),
            _ => assert_eq!(crate::pending::block_on(world.start_receive(0usize, 0, 0)?)?, 4),
        }
        let used = process_cpu_time() - before;
        assert!(used < Duration::from_millis(10), "{used:?}");
        world.barrier()
    });
}

#[test]
fn thousands_of_pending_calls_take_linear_time() {
    const COUNT: usize = 20_000;
    run(Setup::Processes(2), |world| {
        let (before, other) = (process_cpu_time(), 1 - world.rank());
        // Each message is for the receive that was started last.
        let start = |tag: usize| match tag % 3 {
            0 => world.start_receive(0usize, other, tag as u32).map(Ok),
            _ => world.start_receive_any(0usize, tag as u32).map(Err),
        };
        let receives = (0..COUNT).map(start).collect::<rankwise::Result<Vec<_>>>()?;
        world.barrier()?;
        (0..COUNT).rev().try_for_each(|tag| world.send(&tag, other, tag as u32))?;
        for (tag, call) in receives.into_iter().enumerate() {
            assert_eq!(call.map_or_else(|any| any.wait().map(|got| got.0), Pending::wait)?, tag);
        }
        let start = |turn: usize| world.start_all_reduce(turn, op::Sum).unwrap();
        for (turn, call) in Vec::from_iter((0..COUNT).map(start)).into_iter().enumerate() {
            assert_eq!(call.wait()?, 2 * turn);
        }
        let used = process_cpu_time() - before;
        assert!(used < Duration::from_secs(10), "{used:?}");
        Ok(())
    });
}

#[test]
fn the_progress_thread_starts_when_it_is_needed_and_ends_with_its_rank() {
    processes(1, &[], || {
        let before = count("/proc/self/task");
        let body = |world: &World| {
            world.barrier()?;
            assert_eq!(count("/proc/self/task"), before + 3);
            world.barrier()?;
            let call = world.start_receive(0, world.rank(), 0)?;
            world.barrier()?;
            assert_eq!(count("/proc/self/task"), before + 6);
            world.barrier()?;
            world.send(&1, world.rank(), 0).and(call.wait())
        };
        for _ in 0..3 {
            assert_eq!(rankwise::threads(3, body).unwrap(), [1; 3]);
            wait_until("the threads to end", || count("/proc/self/task") == before);
        }
    });
}
