//! Jobs that span hosts. Here the hosts are processes that are told apart by a variable, and talk
//! by TCP on loopback; `cargo xtask test cluster` has real launchers and cut links.

use super::system::die;
use crate::support::{Setup, assert_error, entangle, list, run, tree};
use rankwise::ErrorKind::{InvalidArgument, Mismatch, RankFailed, Timeout};
use rankwise::{Axis, World, op};
use rankwise_testkit::{Board, on_hosts};
use std::time::{Duration, Instant};

const UNEVEN: &[u32] = &[0, 0, 0, 1, 2, 2];
const ROUND_ROBIN: &[u32] = &[0, 1, 2, 0, 1, 2, 0];
/// More hosts than one stage of the relay reaches.
const MANY: &[u32] = &[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 9, 3];

fn check_collectives(world: &World, lengths: &[usize]) -> rankwise::Result<()> {
    let (rank, size) = (world.rank(), world.size());
    for (turn, &length) in lengths.iter().enumerate() {
        let all: Vec<_> = (0..size).map(|rank| list(rank, length)).collect();
        let column = |index: usize| Vec::from_iter(all.iter().map(|own| own[index]));
        let total: Vec<_> = (0..length).map(|index| tree(&column(index), &entangle)).collect();
        assert!(world.all_reduce(&all[rank], op::from_fn(entangle))? == total);
        let root = (size - 1 + turn) % size;
        assert!(world.broadcast(Some(&all[rank]), root)? == all[root]);
        assert!(world.all_gather(&all[rank], Axis(0))? == all.concat());
        let mut uneven = vec![0; (0..size).map(|rank| length * rank / size).sum()];
        world.all_gather_into(&all[rank][..length * rank / size], &mut uneven[..], Axis(0))?;
        assert!(uneven.into_iter().eq((0..size).flat_map(|rank| list(rank, length * rank / size))));
    }
    Ok(())
}

#[test]
fn collectives_keep_the_promised_order_on_any_placement() {
    for setup in [
        Setup::Hosts(UNEVEN, 1),
        Setup::Hosts(ROUND_ROBIN, 1),
        Setup::Hosts(MANY, 1),
        Setup::Hosts(&[0, 1, 1], 3),
    ] {
        run(setup, |world| check_collectives(world, &[0, 1, 7, 900, 5000, 150_001]));
    }
}

#[test]
fn groups_shared_arrays_and_counters_span_hosts() {
    run(Setup::Hosts(ROUND_ROBIN, 1), |world| {
        let rank = world.rank();
        let neighbours =
            Vec::from_iter((0..7).filter(|&other| ROUND_ROBIN[other] == ROUND_ROBIN[rank]));
        assert_eq!(world.split_by_host()?.members(), neighbours);
        for round in 0..20 {
            check_collectives(
                &world.split((rank + round) % 7 / 3, 7 - rank)?,
                &[3, 20_000 * (round % 2)],
            )?;
        }
        let table = world.share((rank == 4).then(|| list(4, 70_000)).as_ref(), 4)?;
        assert!(table.to_vec() == list(4, 70_000));

        let (counter, mut taken) = (world.counter()?, Vec::new());
        while let task @ ..300 = counter.add(1)? {
            taken.push(task);
        }
        let mut all = world.all_gather(&taken, Axis(0))?;
        all.sort_unstable();
        assert!(all.into_iter().eq(0..300) && !counter.is_stopped()?);
        world.barrier()?;
        (rank == 5).then(|| counter.stop()).transpose()?;
        world.barrier()?;
        assert!(counter.is_stopped()?);
        world.barrier()
    });
}

#[test]
fn messages_cross_in_order_with_both_sending_first_and_outlive_their_sender() {
    let (board, lengths) = (Board::new(), [0, 1, 5, 9000, 3_000_000, 2]);
    on_hosts(&[0, 1, 2], &[], || {
        let world = rankwise::init().unwrap();
        let (rank, next, previous) = (world.rank(), (world.rank() + 1) % 3, (world.rank() + 2) % 3);
        lengths.iter().for_each(|&length| world.send(&list(rank, length), next, 1).unwrap());
        for length in lengths {
            assert!(world.receive::<Vec<u64>>(previous, 1).unwrap() == list(previous, length));
        }
        if rank == 2 {
            world.send(&list(9, 2_000_000), 1, 2).unwrap();
            drop(world);
            board.pin("gone", "");
        } else if rank == 1 {
            board.wait("gone");
            assert!(world.receive::<Vec<u64>>(2, 2).unwrap() == list(9, 2_000_000));
            assert_error(
                &world.receive::<u64>(2, 2).unwrap_err(),
                RankFailed,
                Some(2),
                &["rank 2 finished"],
            );
        }
    });
}

#[test]
fn a_mismatch_and_a_bad_argument_reach_every_host() {
    run(Setup::Hosts(MANY, 1), |world| {
        let (twin, length) = (world.duplicate()?, if world.rank() == 10 { 99_999 } else { 3 });
        let error = world.all_reduce(&vec![1.0f32; length], op::Sum).unwrap_err();
        assert_error(&error, Mismatch, Some(10), &["f32[3]", "f32[99999]", "hosts.rs"]);
        let error = twin.broadcast(Some(&1u8), if world.rank() == 4 { 77 } else { 0 }).unwrap_err();
        assert_error(&error, InvalidArgument, Some(4), &["root 77"]);
        Ok(())
    });
}

#[test]
fn a_late_rank_on_another_host_is_named() {
    let board = Board::new();
    run(Setup::Hosts(UNEVEN, 1), |world| {
        world.barrier()?;
        match world.rank() {
            // Were it to finish sooner, news of that could reach a host before news of the time-out.
            5 => (0..5).for_each(|rank| drop(board.wait(&format!("{rank} gave up")))),
            0 => (1..5).for_each(|rank| drop(board.wait(&rank.to_string()))),
            rank => board.pin(&rank.to_string(), ""),
        }
        world.set_timeout((world.rank() == 0).then_some(Duration::from_secs(2)));
        if world.rank() != 5 {
            assert_error(
                &world.barrier().unwrap_err(),
                Timeout,
                Some(5),
                &["for rank 5 in call 2"],
            );
        }
        board.pin(&format!("{} gave up", world.rank()), "");
        Ok(())
    });
}

#[test]
fn a_panic_an_early_return_and_a_kill_are_known_on_every_host() {
    for (ending, words) in [
        ("panic", "boom"),
        ("return", "rank 4 finished after call 1"),
        ("kill", "rank 4 was killed"),
    ] {
        on_hosts(ROUND_ROBIN, if ending == "return" { &[] } else { &[4] }, || {
            let world = rankwise::init().unwrap();
            world.barrier().unwrap();
            match (world.rank(), ending) {
                (4, "panic") => panic!("boom"),
                (4, "kill") => die(),
                (4, _) => return,
                _ => {}
            }
            assert_error(&world.barrier().unwrap_err(), RankFailed, Some(4), &[words]);
        });
    }
}

#[test]
fn a_rank_that_never_spoke_to_the_dead_one_hears_of_it_soon() {
    let board = Board::new();
    on_hosts(&[0, 1, 2, 3, 4], &[3], || {
        let world = rankwise::init().unwrap();
        match world.rank() {
            3 => {
                board.wait("waiting");
                die()
            }
            0 => {
                board.pin("waiting", "");
                let start = Instant::now();
                assert_error(
                    &world.receive_any::<u8>(0).unwrap_err(),
                    RankFailed,
                    Some(3),
                    &["killed"],
                );
                assert!(start.elapsed() < Duration::from_secs(10));
                board.pin("heard", "");
            }
            _ => drop(board.wait("heard")),
        }
    });
}

#[test]
fn survivors_on_several_hosts_recover_through_further_deaths() {
    // The second to die does so once it has seen the first's death, and so during the recovery.
    for (hosts, doomed) in [(UNEVEN, [3, 0]), (ROUND_ROBIN, [0, 1]), (&[0, 0, 1, 2][..], [2, 3])] {
        on_hosts(hosts, &doomed, || {
            let mut world = rankwise::init().unwrap();
            let own = world.rank();
            let survivors = Vec::from_iter((0..hosts.len()).filter(|rank| !doomed.contains(rank)));
            for turn in 0.. {
                if own == doomed[0] && turn == 2 {
                    die();
                }
                match check_collectives(&world, &[2, 40_000]) {
                    Ok(()) if world.members() == survivors => break,
                    Ok(()) => {}
                    Err(error) => {
                        assert_eq!(error.kind(), RankFailed, "{error}");
                        if own == doomed[1] {
                            std::thread::spawn(|| die());
                        }
                        world = world.recover().unwrap();
                    }
                }
            }
        });
    }
}
