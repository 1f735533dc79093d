//! After any error, the ranks that are left can make a new group.

use crate::support::{
    Setup, assert_error, assert_works, everywhere, list, on_sizes, panic_holding, pause, run,
    with_board,
};
use rankwise::ErrorKind::{InvalidArgument, Mismatch, RankFailed, Revoked, Timeout};
use rankwise::{Result, World, op};
use rankwise_testkit::in_this_process;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

pub fn assert_recovers(world: &World, members: &[usize]) -> Result<World> {
    let heir = world.recover()?;
    assert_eq!(heir.members(), members);
    assert_eq!(members[heir.rank()], world.members()[world.rank()]);
    assert_works(&heir).map(|()| heir)
}

#[test]
fn with_nothing_wrong_and_again_but_only_once_for_each_group() {
    everywhere(|world| {
        let all = world.members();
        let heir = world.recover()?;
        assert_eq!(world.barrier().unwrap_err().kind(), Revoked);
        let error = world.recover().unwrap_err();
        assert_error(&error, InvalidArgument, Some(world.rank()), &["recovered already"]);
        (0..5).try_fold(heir, |group, _| assert_recovers(&group, &all)).map(drop)
    });
}

#[test]
fn after_a_mismatch_and_with_none_of_the_old_messages() {
    on_sizes(&[3], |world| {
        world.send(&1u8, world.rank(), 77)?;
        let error = world.all_reduce(&list(0, 1 + world.rank() / 2), op::Sum).unwrap_err();
        assert_eq!(error.kind(), Mismatch);
        assert_recovers(world, &[0, 1, 2])?;
        assert_eq!(world.barrier().unwrap_err().to_string(), error.to_string());
        Ok(())
    });
}

#[test]
fn after_a_time_out_the_slow_rank_is_a_survivor() {
    with_board(3, |world, board| {
        if world.rank() == 1 {
            board.wait("0");
            board.wait("2");
            pause(100);
        } else {
            world.set_timeout(Some(Duration::from_millis(20)));
            assert_eq!(world.barrier().unwrap_err().kind(), Timeout);
            board.pin(&world.rank().to_string(), "");
        }
        let heir = world.recover()?;
        heir.set_timeout(None);
        assert_eq!(heir.members(), [0, 1, 2]);
        assert_works(&heir)
    });
}

#[test]
fn each_rank_in_turn_returns_early_or_panics() {
    for setup in [Setup::Threads(5), Setup::Processes(5), Setup::Hybrid(1, 5)] {
        run(setup, |world| {
            let (mut group, mut members) = (world.duplicate()?, world.members());
            for victim in [0, 3, 4, 1] {
                if world.rank() == victim {
                    if victim % 2 == 1 {
                        panic_holding(group);
                    }
                    return Ok(());
                }
                let place = members.iter().position(|&member| member == victim);
                assert_error(&group.barrier().unwrap_err(), RankFailed, place, &[]);
                members.retain(|&member| member != victim);
                group = assert_recovers(&group, &members)?;
            }
            Ok(())
        });
    }
}

#[test]
fn it_wakes_those_that_wait_in_the_group_or_in_one_split_from_it() {
    with_board(7, |world, board| {
        let child = world.split(usize::from(world.rank() > 2), 0)?;
        let grandchild = child.duplicate()?;
        if world.rank() == 0 {
            (1..7).for_each(|rank| drop(board.wait(&rank.to_string())));
            pause(20);
        } else {
            board.pin(&world.rank().to_string(), "");
            // Rank 6 is away until the others of its half have been woken, and rank 0 is not in it.
            let woken = match world.rank() {
                1 => world.receive::<u8>(6, 0).map(drop),
                2 => grandchild.barrier(),
                3 => child.barrier(),
                4 => grandchild.receive::<u8>(3, 0).map(drop),
                5 => crate::pending::block_on(child.start_receive(0, 3, 0)?).map(drop),
                _ => {
                    (1..6).for_each(|rank| drop(board.wait(&format!("woken {rank}"))));
                    world.barrier()
                }
            };
            assert_eq!(woken.unwrap_err().kind(), Revoked);
            board.pin(&format!("woken {}", world.rank()), "");
        }
        assert_recovers(world, &[0, 1, 2, 3, 4, 5, 6])?;
        assert!(child.barrier().is_err() && grandchild.send(&1, 0, 0).is_err());
        Ok(())
    });
}

#[test]
fn recovering_a_part_leaves_the_whole_alone() {
    on_sizes(&[5], |world| {
        let half = world.split(world.rank() % 2, 9 - world.rank())?;
        match world.rank() {
            2 => drop(half),
            0 | 4 => drop(assert_recovers(&half, &[4, 0])?),
            _ => assert_works(&half)?,
        }
        assert_works(world)
    });
}

#[test]
fn ranks_that_fail_in_different_calls_know_which() {
    on_sizes(&[4], |world| {
        world.barrier()?;
        let (error, call) = match world.rank() {
            0 => (world.barrier().unwrap_err(), Some(2)),
            1 => return Ok(()),
            2 => (world.receive::<u8>(1, 0).unwrap_err(), None),
            _ => (world.start_all_reduce(list(0, 50_000), op::Sum)?.wait().unwrap_err(), Some(2)),
        };
        assert_error(&error, RankFailed, Some(1), &["finished after call 1"]);
        assert_eq!(error.call(), call);
        assert_recovers(world, &[0, 2, 3]).map(drop)
    });
}

#[test]
fn threads_gives_the_first_cause_even_if_the_survivors_recover() {
    in_this_process(|| {
        for panics in [false, true] {
            let recovered = AtomicUsize::new(0);
            let outcome = rankwise::threads(3, |world| {
                if world.rank() == 0 {
                    assert!(!panics, "out of range");
                    return Err("out of range".to_owned());
                }
                assert_error(&world.barrier().unwrap_err(), RankFailed, Some(0), &["out of range"]);
                assert_recovers(world, &[1, 2]).unwrap();
                Ok(recovered.fetch_add(1, Relaxed))
            });
            assert_error(&outcome.unwrap_err(), RankFailed, Some(0), &["out of range"]);
            assert_eq!(recovered.into_inner(), 2);
        }
    });
}
