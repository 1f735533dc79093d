//! Recovery from ranks that are killed, at any moment, and with ranks that are frozen.

use super::system::{await_stop, die, raise, signal};
use crate::recovery::assert_recovers;
use crate::support::{Dice, assert_error, assert_works, list, noise, pause};
use rankwise::ErrorKind::RankFailed;
use rankwise::{Result, World, op};
use rankwise_testkit::{Board, on_hosts, processes, under_signals};
use std::time::Duration;

#[test]
fn a_killed_rank_ends_every_kind_of_wait_and_the_rest_go_on() {
    processes(6, &[0], || {
        let world = rankwise::init().unwrap();
        world.barrier().unwrap();
        let huge = rankwise::ndarray::aview0(&1u8);
        let result = match world.rank() {
            0 => {
                pause(30);
                die()
            }
            1 => world.receive::<u8>(0, 0).map(drop),
            2 => world.receive_any::<u8>(0).map(drop),
            3 => world.send(&huge.broadcast(2 * rankwise::HELD_BYTES).unwrap(), 0, 0),
            4 => world.start_barrier().and_then(crate::pending::block_on),
            _ => world.barrier(),
        };
        assert_error(&result.unwrap_err(), RankFailed, Some(0), &["killed"]);
        assert_recovers(&world, &[1, 2, 3, 4, 5]).unwrap();
    });
}

#[test]
fn a_process_of_a_hybrid_world_takes_all_its_ranks_with_it() {
    processes(3, &[1], || {
        let body = |all: &World| {
            let result = all.barrier();
            if all.rank() / 2 == 1 {
                die();
            }
            assert_eq!(result.and(all.barrier()).unwrap_err().kind(), RankFailed);
            assert_recovers(all, &[0, 1, 4, 5]).map(drop)
        };
        let world = rankwise::init().unwrap();
        world.threads(2, body).unwrap();
        assert_recovers(&world, &[0, 2]).unwrap();
    });
}

#[test]
fn a_frozen_rank_is_waited_for_until_it_resumes_or_dies() {
    for (news, members) in [(libc::SIGCONT, &[0, 1, 2][..]), (libc::SIGKILL, &[1, 2])] {
        let board = Board::new();
        processes(3, if news == libc::SIGKILL { &[0] } else { &[] }, || {
            let world = rankwise::init().unwrap();
            let frozen = world.broadcast(Some(&std::process::id()), 0).unwrap();
            world.set_timeout(Some(Duration::from_millis(10)));
            std::thread::scope(|scope| {
                match world.rank() {
                    0 => raise(libc::SIGSTOP),
                    1 => drop(scope.spawn(|| {
                        await_stop(frozen);
                        pause(300);
                        board.pin("signalled", "");
                        signal(frozen, news);
                    })),
                    _ => {}
                }
                let heir = world.recover().unwrap();
                heir.set_timeout(None);
                assert!(board.look("signalled").is_some() && heir.members() == members);
                assert_works(&heir).unwrap();
            });
        });
    }
}

/// With no launcher to say how the rank died, its neighbours sleep for a while in case one does.
#[test]
fn a_stream_of_signals_does_not_hold_up_a_recovery() {
    on_hosts(&[0, 0, 0, 1], &[1], || {
        let world = rankwise::init().unwrap();
        let _ = world.barrier();
        if world.rank() == 1 {
            die();
        }
        under_signals(|| {
            assert_eq!(world.barrier().unwrap_err().kind(), RankFailed);
            assert_recovers(&world, &[0, 2, 3]).unwrap();
            drop(world);
        });
    });
}

/// One round of work, whose result shows that all agree on who the members are.
fn work(group: &World, length: usize) -> Result<()> {
    let members = group.members();
    let (next, previous) = crate::support::neighbours(group);
    let (own, mut theirs) = (list(members[group.rank()], length), Vec::<u64>::new());
    let call = group.start_all_reduce(own.clone(), op::Xor)?;
    group.send_receive(&own, next, &mut theirs, previous, 0)?;
    let expected = |index| members.iter().fold(0, |all, &member| all ^ noise(member, index));
    assert!(theirs == list(members[previous], length));
    assert!(call.wait()?.into_iter().eq((0..length).map(expected)));
    Ok(())
}

/// The ranks do little but recover, so most of the deaths fall inside `recover`.
#[test]
fn ranks_are_killed_at_random_moments_of_repeated_recoveries() {
    for seed in 0..12 {
        let dice = &mut Dice::new(seed);
        let doomed = [0, 1 + dice.below(2), 3 + dice.below(3)];
        let delays = doomed.map(|_| Duration::from_micros(dice.below(20_000) as u64));
        let survivors = Vec::from_iter((0..6).filter(|rank| !doomed.contains(rank)));
        processes(6, &doomed, || {
            let mut group = rankwise::init().unwrap();
            // A rank can be killed before the others have left this call, and they then recover.
            let _ = group.barrier();
            if let Some(index) = doomed.iter().position(|&rank| rank == group.rank()) {
                std::thread::spawn(move || {
                    std::thread::sleep(delays[index]);
                    die()
                });
            }
            for round in 0.. {
                if group.members() == survivors {
                    break;
                } else if round % 4 == 3 {
                    // It fails if a rank has died, or has gone on to the next recovery.
                    let _ = work(&group, [1, 20_000][seed % 2]);
                }
                group = group.recover().unwrap();
                assert!(survivors.iter().all(|rank| group.members().contains(rank)));
            }
            work(&group, 20_000).unwrap();
        });
    }
}
