//! Which receive gets which message.

use crate::support::{everywhere, list, neighbours, noise, on_sizes, summed, with_board};
use rankwise::ndarray::Array2;
use rankwise::{Result, op};

#[test]
fn order_is_kept_for_each_group_sender_and_tag() {
    everywhere(|world| {
        let (groups, tags) = ([world, &world.duplicate()?], [0, 7, u32::MAX]);
        let message = |group: usize, from: usize, tag: usize, turn: usize| {
            list(((group * 8 + from) * 3 + tag) * 9 + turn, [1, 9, 3000][(turn + tag) % 3])
        };
        for (turn, tag, group) in (0..9 * 3 * 2).map(|n| (n / 6, n / 2 % 3, n % 2)) {
            let message = message(group, world.rank(), tag, turn);
            (0..world.size()).try_for_each(|to| groups[group].send(&message, to, tags[tag]))?;
        }
        for (group, tag) in (0..2 * 3).rev().map(|n| (n / 3, n % 3)) {
            for (from, turn) in (0..world.size() * 9).map(|n| (n / 9, n % 9)) {
                let found: Vec<u64> = groups[group].receive(from, tags[tag])?;
                assert!(found == message(group, from, tag, turn));
            }
        }
        Ok(())
    });
}

#[test]
fn messages_and_collectives_never_meet() {
    everywhere(|world| {
        let (next, previous) = neighbours(world);
        for (root, length) in [1, 40_000, 3].into_iter().enumerate() {
            let (own, root) = (list(world.rank(), length), root % world.size());
            world.send(&list(world.rank() + 10, length), next, 0)?;
            assert!(world.broadcast(Some(&own), root)? == list(root, length));
            assert!(world.all_reduce(&own, op::Sum)? == summed(world.size(), length));
            assert!(world.receive::<Vec<u64>>(previous, 0)? == list(previous + 10, length));
            assert_eq!(world.try_probe(None, 0)?, None);
            world.barrier()?;
        }
        Ok(())
    });
}

#[test]
fn a_receive_from_any_rank_takes_the_senders_in_turn() {
    on_sizes(&[5], |world| {
        (0..40).try_for_each(|turn| world.send(&noise(world.rank(), turn), 2, 0))?;
        world.barrier()?;
        for turn in (0..40).filter(|_| world.rank() == 2) {
            let mut senders = Vec::new();
            for _ in 0..5 {
                let mut found = 0;
                senders.push(world.receive_any_into(&mut found, 0)?);
                assert_eq!(found, noise(senders[senders.len() - 1], turn));
            }
            senders.sort_unstable();
            assert_eq!(senders, [0, 1, 2, 3, 4]);
        }
        Ok(())
    });
}

#[test]
fn a_probe_tells_of_a_message_and_leaves_it() {
    everywhere(|world| {
        let (next, previous) = neighbours(world);
        let matrix = |rank| Array2::from_shape_fn((300, rank + 200), |(i, j)| noise(i, j) as u32);
        assert_eq!(world.try_probe(Some(previous), 1)?, None);
        world.barrier()?;
        world.send(&matrix(world.rank()), next, 1)?;
        world.send_value("last", next, 2)?;
        for from in [Some(previous), None] {
            let found = world.probe(from, 1)?;
            assert_eq!(
                (found.sender(), found.shape()),
                (previous, Some(&[300, previous + 200][..]))
            );
            assert_eq!(found.bytes(), 4 * 300 * (previous + 200));
            assert_eq!(world.try_probe(from, 1)?, Some(found));
            assert_eq!(world.probe(from, 2)?.shape(), None);
        }
        assert!(world.receive::<Array2<u32>>(previous, 1)? == matrix(previous));
        assert_eq!(world.try_probe(None, 1)?, None);
        assert_eq!(world.receive_value::<String>(previous, 2)?, "last");
        world.barrier()
    });
}

#[test]
fn a_message_outlives_its_senders_group() {
    with_board(2, |world, board| {
        let group = world.duplicate()?;
        if world.rank() == 0 {
            (0..3)
                .try_for_each(|tag| group.send(&list(tag, 400_000 >> (9 * tag)), 1, tag as u32))?;
            drop(group);
            board.pin("dropped", "");
            return Ok(());
        }
        board.wait("dropped");
        for tag in [1, 0, 2] {
            assert!(group.receive::<Vec<u64>>(0, tag as u32)? == list(tag, 400_000 >> (9 * tag)));
        }
        Ok(())
    });
}

#[test]
fn a_finished_senders_message_is_found_behind_one_that_is_being_read() {
    with_board(2, |world, board| {
        for turn in 0..4 {
            let group = world.duplicate()?;
            if world.rank() == 0 {
                group.send(&list(turn, 2_000_000), 1, 0).and(group.send(&turn, 1, 1))?;
                drop(group);
                board.pin(&turn.to_string(), "");
                continue;
            }
            board.wait(&turn.to_string());
            let long = group.start_receive(Vec::<u64>::new(), 0, 0)?;
            let short: usize =
                if turn < 2 { group.receive(0, 1)? } else { group.receive_any(1)?.0 };
            assert!(short == turn && long.wait()? == list(turn, 2_000_000));
        }
        Ok(())
    });
}

#[test]
fn several_threads_of_a_rank_send_and_receive_at_once() {
    on_sizes(&[1, 3], |world| {
        let (next, previous) = neighbours(world);
        let message = |rank: usize, tag: usize, turn: usize| {
            list(rank + 3 * (tag + 4 * turn), [1, 50, 45_000][turn % 3])
        };
        let talk = |tag: usize| {
            (0..30).try_for_each(|turn| {
                world.send(&message(world.rank(), tag, turn), next, tag as u32)?;
                let found: Vec<u64> = match tag % 2 {
                    0 => world.receive(previous, tag as u32)?,
                    _ => world.receive_any(tag as u32)?.0,
                };
                assert!(found == message(previous, tag, turn));
                Ok::<_, rankwise::Error>(())
            })
        };
        std::thread::scope(|scope| {
            let talkers = [0, 1, 2, 3].map(|tag| scope.spawn(move || talk(tag)));
            for turn in 0..50 {
                assert_eq!(world.all_reduce(&turn, op::Sum)?, turn * world.size());
            }
            talkers.into_iter().try_for_each(|talker| talker.join().unwrap())
        })?;
        world.barrier()
    });
}

#[test]
fn threads_that_share_a_tag_get_each_message_once() {
    on_sizes(&[2], |world| {
        let other = 1 - world.rank();
        let talk = |thread: usize| {
            let turn = |number: usize| {
                world.send(&vec![number; 1 + number % 4 * 9000], other, 0)?;
                let found: Vec<usize> = world.receive(other, 0)?;
                assert!(found == vec![found[0]; 1 + found[0] % 4 * 9000]);
                Ok(found[0])
            };
            (50 * thread..50 * (thread + 1)).map(turn).collect::<Result<Vec<_>>>()
        };
        let found = std::thread::scope(|scope| {
            [0, 1, 2].map(|thread| scope.spawn(move || talk(thread))).map(|t| t.join().unwrap())
        });
        let mut found = found.into_iter().collect::<Result<Vec<_>>>()?.concat();
        found.sort_unstable();
        assert_eq!(found, Vec::from_iter(0..150));
        Ok(())
    });
}
