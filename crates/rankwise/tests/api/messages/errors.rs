//! A message that does not fit, or cannot come, is an error.

use crate::support::{assert_error, fails, list, on_sizes, panic_holding, with_board};
use rankwise::ErrorKind::{InvalidArgument, Mismatch, RankFailed};
use rankwise::ndarray::{Array2, arr2};
use rankwise::{Result, World};

type Step = fn(&World) -> Result<()>;

#[test]
fn another_type_or_shape_is_a_mismatch_that_leaves_the_output_alone() {
    let three: Step = |world| world.send(&[1.5f32, 2.5, 3.5], 1, 4);
    let matrix: Step = |world| world.send(&arr2(&[[1u64, 2, 3], [4, 5, 6]]), 1, 4);
    let word: Step = |world| world.send_value("word", 1, 4);
    let into_list: Step = |world| {
        let mut out = list(1, 6);
        world.receive_into(&mut out, 0, 4).inspect_err(|_| assert_eq!(out, list(1, 6)))
    };
    let into_slice: Step = |world| {
        let mut out = [7f32, 8., 9., 10.];
        world.receive_into(&mut out, 0, 4).inspect_err(|_| assert_eq!(out, [7., 8., 9., 10.]))
    };
    let into_view: Step = |world| {
        let before = Array2::from_shape_vec((3, 2), list(1, 6)).unwrap();
        let mut out = before.clone();
        world.receive_into(&mut out.view_mut(), 0, 4).inspect_err(|_| assert_eq!(out, before))
    };
    let cases: [(Step, Step, &[&str]); 9] = [
        (three, |world| world.receive::<Vec<i32>>(0, 4).map(drop), &["f32[3]", "i32[_]"]),
        (three, |world| world.receive::<f32>(0, 4).map(drop), &["f32[3]", "f32[]"]),
        (three, into_list, &["f32[3]", "u64", "tag 4"]),
        (three, into_slice, &["f32[3]", "f32[4]"]),
        (matrix, into_view, &["u64[2, 3]", "u64[3, 2]"]),
        (matrix, into_list, &["u64[2, 3]", "u64[_]"]),
        (three, |world| world.receive_value::<Vec<f32>>(0, 4).map(drop), &["expects a value"]),
        (word, |world| world.receive::<Vec<u8>>(0, 4).map(drop), &["sent a value"]),
        (word, |world| world.receive_value::<u32>(0, 4).map(drop), &["u32", "cannot decode"]),
    ];
    on_sizes(&[3], |world| {
        for (send, receive, words) in cases {
            let group = world.duplicate()?;
            match world.rank() {
                0 => send(&group)?,
                1 => assert_error(&receive(&group).unwrap_err(), Mismatch, Some(0), &[file!()]),
                _ => {}
            }
            assert_error(&group.barrier().unwrap_err(), Mismatch, Some(0), words);
        }
        Ok(())
    });
}

#[test]
fn a_rank_that_is_not_in_the_group() {
    let steps: [Step; 7] = [
        |world| world.send(&1, 3, 0),
        |world| world.receive::<u8>(3, 0).map(drop),
        |world| world.send_receive(&1, 0, &mut 0, 3, 0),
        |world| world.send_receive(&1, 3, &mut 0, 0, 0),
        |world| world.try_probe(Some(3), 0).map(drop),
        |world| world.start_send(1, 3, 0).map(drop),
        |world| world.start_receive(1, 3, 0).map(drop),
    ];
    fails(InvalidArgument, &["names rank 3", "3 ranks", file!()], |world, odd| {
        let attempt = |step: Step| {
            let group = world.duplicate().unwrap();
            let error = if odd { step(&group) } else { group.barrier() }.unwrap_err();
            assert_error(&error, InvalidArgument, Some(1), &["names rank 3"]);
            error
        };
        let [.., last] = steps.map(attempt);
        Err(last)
    });
}

#[test]
fn a_value_that_will_not_encode_fails_its_receiver_too() {
    fails(InvalidArgument, &["cannot encode"], |world, odd| {
        let cell = std::cell::RefCell::new(0);
        let _borrowed = cell.borrow_mut();
        if odd { world.send_value(&cell, 0, 0) } else { world.receive_value::<i32>(1, 0).map(drop) }
    });
}

#[test]
fn a_rank_that_has_finished_fails_only_those_that_need_it() {
    let steps: [Step; 4] = [
        |world| world.receive::<u8>(1, 0).map(drop),
        |world| world.probe(Some(1), 0).map(drop),
        |world| world.try_probe(Some(1), 0).map(drop),
        |world| world.send(&1, 1, 0),
    ];
    with_board(3, |world, board| {
        let groups = steps.map(|_| world.duplicate().unwrap());
        if world.rank() == 1 {
            drop(groups);
            board.pin("gone", "");
            return Ok(());
        }
        board.wait("gone");
        for (group, step) in groups.iter().zip(steps) {
            let other = 2 - world.rank();
            group.send(&world.rank(), other, 0)?;
            assert_eq!(group.receive_any(0)?, (other, other));
            world.send_receive(&1, other, &mut 0, other, 0)?;
            assert_error(&step(group).unwrap_err(), RankFailed, Some(1), &["rank 1 finished"]);
        }
        Ok(())
    });
}

#[test]
fn a_receive_from_any_rank_fails_when_all_have_finished_or_one_has_failed() {
    on_sizes(&[3], |world| {
        let group = world.duplicate()?;
        if world.rank() == 2 {
            panic_holding(group);
            world.barrier()?;
        } else {
            if world.rank() == 0 {
                let error = group.receive_any::<u8>(0).unwrap_err();
                assert_error(&error, RankFailed, Some(2), &["out of range"]);
            }
            world.barrier()?;
        }
        if world.rank() > 0 {
            return world.send(&world.rank(), 0, 0);
        }
        assert_eq!(world.receive_any::<usize>(0)?.0 + world.receive_any::<usize>(0)?.0, 3);
        assert_eq!(world.receive_any::<usize>(0).unwrap_err().kind(), RankFailed);
        Ok(())
    });
}
