//! A rank's child, forked or spawned, cannot take its place, write to its arrays or hide its death.

use super::system::{Forked, die};
use crate::support::{assert_error, list, summed};
use rankwise::ErrorKind::{InvalidArgument, Launch, RankFailed};
use rankwise::ndarray::aview1;
use rankwise::{World, op};
use rankwise_testkit::{Board, on_hosts, processes, same_body};
use std::process::Stdio;

/// Set for a spawned child.
const CHILD: &str = "RANKWISE_TEST_CHILD";

fn assert_alone() {
    let world = rankwise::init().unwrap();
    assert_eq!((world.rank(), world.size()), (0, 1));
    let mut array = world.alloc::<u64, _>(9000).unwrap();
    array.fill(3);
    assert_eq!(world.all_reduce(&array, op::Sum).unwrap().sum(), 27_000);
}

fn assert_healthy(world: &World) {
    for length in [1, 50_000] {
        let total = world.all_reduce(&list(world.rank(), length), op::Sum).unwrap();
        assert!(total == summed(world.size(), length));
    }
}

#[test]
fn a_spawned_child_gets_a_world_of_its_own() {
    processes(2, &[], || {
        if std::env::var_os(CHILD).is_some() {
            return assert_alone();
        }
        let world = rankwise::init().unwrap();
        assert_healthy(&world);
        let output = same_body().env(CHILD, "").output().unwrap();
        assert!(output.status.success(), "{output:?}");
        assert_healthy(&world);
    });
}

#[test]
fn a_forked_child_is_refused_its_parents_world_and_gets_its_own() {
    processes(2, &[], || {
        let mut world = Some(rankwise::init().unwrap());
        assert_healthy(world.as_ref().unwrap());
        let child = Forked::run(|| {
            let world = world.take().unwrap();
            assert_error(&world.barrier().unwrap_err(), InvalidArgument, None, &["forked"]);
            assert_eq!(world.threads(2, World::barrier).unwrap_err().kind(), InvalidArgument);
            world.alloc::<u8, _>(10_000).unwrap().fill(1);
            // Neither of these is the parent's farewell.
            assert!(std::panic::catch_unwind(|| panic!("in the child")).is_err());
            drop(world);
            assert_alone();
        });
        child.assert_success();
        assert_healthy(&world.unwrap());
    });
}

#[test]
fn a_forked_child_can_read_its_parents_arrays_but_changes_only_its_copy() {
    processes(2, &[], || {
        let world = rankwise::init().unwrap();
        let mut array = Some(world.alloc::<u64, _>(50_000).unwrap());
        array.as_mut().unwrap().assign(&aview1(&list(world.rank(), 50_000)));
        world.all_reduce_in_place(array.as_mut().unwrap(), op::Sum).unwrap();
        let child = Forked::run(|| {
            let mut array = array.take().unwrap();
            assert!(array.to_vec() == summed(2, 50_000));
            array.fill(1);
            assert_eq!(array.sum(), 50_000);
        });
        child.assert_success();
        assert!(world.all_reduce(&array.unwrap(), op::Max).unwrap().to_vec() == summed(2, 50_000));
    });
}

#[test]
fn children_that_live_on_do_not_hide_a_death() {
    let board = Board::new();
    processes(2, &[1], || {
        if std::env::var_os(CHILD).is_some() {
            assert_alone();
            board.pin("spawned", "");
            return drop(board.wait("told"));
        }
        let world = rankwise::init().unwrap();
        if world.rank() == 1 {
            // Both hold the rank's output open, so the test waits for them to end.
            let _forked = Forked::run(|| drop(board.wait("told")));
            let _spawned = same_body().env(CHILD, "").stdout(Stdio::null()).spawn();
            board.wait("spawned");
            die();
        }
        let error = world.barrier().unwrap_err();
        board.pin("told", "");
        assert_error(&error, RankFailed, Some(1), &["was killed"]);
    });
}

#[test]
fn a_rank_joins_only_once() {
    processes(2, &[], || {
        let world = rankwise::init().unwrap();
        assert_error(&rankwise::init().unwrap_err(), Launch, None, &["already joined"]);
        assert_healthy(&world);
    });
}

#[test]
fn a_child_that_asks_before_its_parent_does_not_take_the_rank() {
    processes(2, &[], || {
        if std::env::var_os(CHILD).is_some() {
            return assert_alone();
        }
        Forked::run(assert_alone).assert_success();
        let output = same_body().env(CHILD, "").output().unwrap();
        assert!(output.status.success(), "{output:?}");
        assert_healthy(&rankwise::init().unwrap());
    });
}

/// Nothing would be there to notice if the parent never joined.
#[test]
fn under_another_launcher_such_a_child_is_refused() {
    on_hosts(&[0, 1], &[], || {
        let words = ["has not joined yet", "RANKWISE_WRAPPED=1"];
        Forked::run(|| assert_error(&rankwise::init().unwrap_err(), Launch, None, &words))
            .assert_success();
        assert_healthy(&rankwise::init().unwrap());
    });
}

#[test]
fn a_wrapper_that_has_rankwise_loaded_can_leave_the_rank_to_its_child() {
    let body = || {
        if std::env::var_os(CHILD).is_some() {
            let world = rankwise::init().unwrap();
            assert_eq!(world.size(), 2);
            return assert_healthy(&world);
        }
        let output = same_body().env(CHILD, "").env("RANKWISE_WRAPPED", "1").output().unwrap();
        assert!(output.status.success(), "{output:?}");
    };
    processes(2, &[], body);
    on_hosts(&[0, 1], &[], body);
}
