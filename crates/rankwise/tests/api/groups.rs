//! Groups, and what their ranks hold in common.

use crate::support::{
    Dice, assert_error, assert_works, everywhere, fails, list, noise, on_sizes, pause, with_board,
};
use crate::trial::{Laid, Layout};
use rankwise::ErrorKind::{InvalidArgument, Mismatch};
use rankwise::ndarray::ArrayD;
use rankwise::{Axis, Result, World, op};

/// Checks that `group` has these members, in this order, and works.
fn assert_members(first: &World, group: &World, members: &[usize]) -> Result<()> {
    assert_eq!((&group.members()[..], group.size()), (members, members.len()));
    assert_eq!(members[group.rank()], first.rank());
    assert_eq!(group.all_gather(&[first.rank()], Axis(0))?, members);
    assert_works(group)
}

#[test]
fn a_split_orders_by_key_and_then_by_rank_and_a_rank_may_opt_out() {
    everywhere(|world| {
        for seed in 0..8 {
            let dice = &mut Dice::new(seed);
            let (colors, keys) = ([None, Some(0), Some(0), Some(usize::MAX)], [0, 3, usize::MAX]);
            let wish = |rank| (dice.pick(&colors), dice.pick(&keys), rank);
            let mut wishes = Vec::from_iter((0..world.size()).map(wish));
            let (color, key, _) = wishes[world.rank()];
            wishes.sort_unstable();
            let members = Vec::from_iter(wishes.iter().filter(|w| w.0 == color).map(|w| w.2));
            let group = world.split_some(color, key)?;
            assert_eq!(group.is_some(), color.is_some());
            group.iter().try_for_each(|group| assert_members(world, group, &members))?;
        }
        Ok(())
    });
}

/// Each group is likely to get the memory of the last, and repeats its call numbers with other data.
#[test]
fn a_group_finds_nothing_of_one_that_was_dropped() {
    let endings: [fn(&World) -> Result<()>; 5] = [
        |_| Ok(()),
        |group| group.send(&list(9, 30_000), 0, 77).and(group.barrier()),
        |group| group.all_reduce(&list(0, 1 + group.rank()), op::Sum).map(drop),
        |group| assert_works(&group.recover()?),
        |group| group.start_all_reduce(list(0, 50_000), op::Sum).map(drop),
    ];
    everywhere(|world| {
        for (turn, ending) in endings.repeat(3).into_iter().enumerate() {
            // The rank that reserves the memory stays first, and the others change places.
            let key =
                if world.rank() == 0 { 0 } else { 1 + noise(world.rank(), turn) as usize % 9 };
            let group = world.split(0, key)?;
            for length in [1, 100, 40_000] {
                // A rank that is early must wait, whatever the last group left for it to find.
                if group.rank() == turn % group.size() {
                    pause(1);
                }
                let own = |rank| list(rank + turn, length);
                let expected = Vec::from_iter((0..group.size()).flat_map(own));
                assert!(group.all_gather(&own(group.rank()), Axis(0))? == expected);
            }
            assert_works(&group)?;
            if let Err(error) = ending(&group) {
                assert_error(&error, Mismatch, error.rank(), &["call 6"]);
            }
        }
        Ok(())
    });
}

#[test]
fn a_group_that_one_rank_still_holds_is_not_handed_out_again() {
    on_sizes(&[3], |world| {
        let first = world.duplicate()?;
        first.send(&world.rank(), 2, 0).and(first.barrier())?;
        let first = (world.rank() == 2).then_some(first);
        (0..6).try_for_each(|_| assert_works(&world.duplicate()?))?;
        if let Some(first) = first {
            assert_eq!([first.receive::<usize>(0, 0)?, first.receive(1, 0)?], [0, 1]);
            assert!(first.barrier().unwrap_err().to_string().contains("finished after call 1"));
        }
        Ok(())
    });
}

#[test]
fn nested_groups_outlive_their_parents_and_know_their_first_numbers() {
    on_sizes(&[7], |world| {
        let (mut group, mut members) = (world.duplicate()?, Vec::from_iter(0..7));
        assert_members(world, &group, &members)?;
        assert_members(world, &world.split_by_host()?, &members)?;
        for _ in 0..4 {
            let color = group.rank() % 2;
            group = group.split(color, 100 - group.rank())?;
            members = members.into_iter().skip(color).step_by(2).rev().collect();
            assert_members(world, &group, &members)?;
        }
        Ok(())
    });
}

#[test]
fn rows_and_columns_work_at_once_from_two_threads() {
    on_sizes(&[6], |world| {
        let (row, column) = (world.split(world.rank() / 3, 0)?, world.split(world.rank() % 3, 0)?);
        std::thread::scope(|scope| {
            let across = scope.spawn(|| (0..20).try_for_each(|_| assert_works(&row)));
            (0..20).try_for_each(|_| assert_works(&column)).and(across.join().unwrap())
        })
    });
}

#[test]
fn an_error_stays_in_its_group() {
    on_sizes(&[5], |world| {
        let parent = world.duplicate()?;
        let half = parent.split(world.rank() % 2, 0)?;
        let child = half.duplicate()?;
        if world.rank() % 2 == 0 {
            let error = half.all_reduce(&list(0, 3 + half.rank() / 2), op::Sum).unwrap_err();
            assert_error(&error, Mismatch, Some(2), &["u64[4]"]);
            assert_eq!(half.send(&1, 0, 0).unwrap_err().kind(), Mismatch);
            assert_eq!(half.duplicate().unwrap_err().kind(), Mismatch);
        } else {
            assert_works(&half)?;
        }
        assert_works(&parent)?;
        assert_eq!(parent.broadcast(Some(&1), 5).unwrap_err().kind(), InvalidArgument);
        assert_works(&child).and(assert_works(world))
    });
}

#[test]
fn making_a_group_is_a_collective_like_any_other() {
    fails(Mismatch, &["split", "duplicate"], |world, odd| {
        if odd { world.duplicate() } else { world.split(0, 0) }.map(drop)
    });
    fails(Mismatch, &["counter", "barrier"], |world, odd| {
        if odd { world.barrier() } else { world.counter().map(drop) }
    });
    fails(InvalidArgument, &[], |world, _| world.share(None::<&[u8]>, 1).map(drop));
}

#[test]
fn an_array_of_any_layout_is_shared_and_outlives_its_group() {
    let shapes: [&[usize]; 5] = [&[], &[2, 0], &[7], &[5, 3, 4], &[301, 70]];
    everywhere(|world| {
        for (seed, shape) in shapes.repeat(2).into_iter().enumerate() {
            let (root, dice) = (seed % world.size(), &mut Dice::new(seed));
            let values = ArrayD::from_shape_vec(shape, list(seed, shape.iter().product())).unwrap();
            let layout = Layout::new(dice, None, shape.len(), seed > 5, false);
            let mut input = Laid::new(world, &layout, shape)?;
            // The others' inputs, which are noise, are ignored.
            if world.rank() == root {
                input.assign(&values);
            }
            let shared = input.read(|input| world.duplicate()?.share(Some(&input), root))?;
            drop(input);
            assert!(*shared == values);
        }
        Ok(())
    });
}

#[test]
fn a_counter_deals_out_each_number_once() {
    everywhere(|world| {
        let (counter, other, mut taken) = (world.counter()?, world.counter()?, Vec::new());
        for turn in 0..2000 {
            let amount = noise(world.rank(), turn) >> 62;
            let first = counter.add(amount)?;
            taken.extend(first..first + amount);
        }
        let mut all = world.all_gather(&taken, Axis(0))?;
        all.sort_unstable();
        assert!(all.into_iter().eq(0..counter.get()?));
        assert_eq!((other.get()?, counter.is_stopped()?), (0, false));
        // Between hosts, rank 0 keeps the counters.
        world.barrier()
    });
}

#[test]
fn the_stop_flag_needs_neither_a_call_nor_a_healthy_group() {
    with_board(3, |world, board| {
        let counter = world.counter()?;
        assert!(world.broadcast(Some(&1), 3).is_err());
        if world.rank() == 2 {
            counter.add(41).and(counter.stop())?;
            drop(counter);
            board.pin("stopped", "");
        } else {
            board.wait("stopped");
            assert_eq!((counter.is_stopped()?, counter.get()?), (true, 41));
        }
        Ok(())
    });
}

#[test]
fn members_alone_make_subgroups_in_any_order_of_ranks() {
    everywhere(|world| {
        let (mut subgroups, mut kept) = (world.subgroups()?, Vec::new());
        // Each list comes twice, and the two groups must not be confused.
        for seed in (0..12).map(|round| round / 2) {
            let (dice, mut members) = (&mut Dice::new(seed), Vec::new());
            for rank in 0..world.size() {
                if dice.below(3) > 0 {
                    members.insert(dice.below(members.len() + 1), rank);
                }
            }
            if members.contains(&world.rank()) {
                kept.push((subgroups.make(&members)?, members));
            }
        }
        drop(subgroups);
        kept.iter().try_for_each(|(group, members)| assert_members(world, group, members))
    });
}

#[test]
fn a_wrong_list_of_members_fails_all_who_wait_and_spares_the_world() {
    let lists: [(&[usize], _, _); 4] = [
        (&[0, 2, 1], Mismatch, "rank 2 has [0, 2, 1]"),
        (&[0, 1, 2, 3], InvalidArgument, "only 3 ranks"),
        (&[0, 2, 2], InvalidArgument, "listed twice"),
        (&[0, 1], InvalidArgument, "not one of them"),
    ];
    on_sizes(&[3], |world| {
        for (wrong, kind, words) in lists {
            let members = if world.rank() == 2 { wrong } else { &[0, 1, 2] };
            assert_error(&world.subgroups()?.make(members).unwrap_err(), kind, Some(2), &[words]);
        }
        assert_works(world)
    });
}
