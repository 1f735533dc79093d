//! Worlds whose processes meet through a key-value store.

use super::system::die;
use crate::support::{assert_error, assert_works, list, summed};
use rankwise::ErrorKind::{Launch, RankFailed};
use rankwise::{Result, Store, World, op};
use rankwise_testkit::{Board, DEADLINE, on_hosts, processes, wait_until};
use std::io;
use std::time::Duration;

pub struct Notes<'a>(pub &'a Board);

impl Store for Notes<'_> {
    fn set(&mut self, key: &str, value: &[u8]) -> io::Result<()> {
        self.0.pin(&key.replace('/', "-"), String::from_iter(value.iter().map(|&b| char::from(b))));
        Ok(())
    }

    fn get(&mut self, key: &str) -> io::Result<Option<Vec<u8>>> {
        Ok(self.0.look(&key.replace('/', "-")).map(|text| text.chars().map(|c| c as u8).collect()))
    }
}

pub fn own_rank() -> usize {
    std::env::var("RANKWISE_RANK").unwrap().parse().unwrap()
}

fn join(board: &Board, size: usize) -> Result<World> {
    rankwise::join(&mut Notes(board), own_rank(), size, DEADLINE)
}

fn set_variable(name: &str, value: &str) {
    // SAFETY: the process has no other thread that reads the environment.
    unsafe { std::env::set_var(name, value) };
}

/// This process's threads, open files and mappings of jobs' memory.
fn holdings() -> [usize; 3] {
    let count = |folder| std::fs::read_dir(format!("/proc/self/{folder}")).unwrap().count();
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    [count("task"), count("fd"), maps.matches("memfd:rankwise").count()]
}

#[test]
fn a_store_serves_again_and_again_and_worlds_leave_nothing_behind() {
    let body = |board: &Board, host_size: usize| {
        let before = holdings();
        for _ in 0..3 {
            let worlds = [join(board, 3).unwrap(), join(board, 3).unwrap()];
            for world in &worlds {
                assert_eq!((world.rank(), world.size()), (own_rank(), 3));
                assert_eq!(world.split_by_host().unwrap().size(), host_size);
                assert_works(world).unwrap();
            }
        }
        wait_until("the worlds' threads and files to go", || holdings() == before);
    };
    let boards = [Board::new(), Board::new(), Board::new()];
    processes(3, &[], || body(&boards[0], 3));
    on_hosts(&[0, 1, 0], &[], || body(&boards[1], [2, 1, 2][own_rank()]));
    processes(3, &[], || {
        set_variable("RANKWISE_TRANSPORT", "tcp");
        body(&boards[2], 1);
    });
}

#[test]
fn a_rank_that_never_comes_is_named_and_the_attempt_does_not_spoil_the_next() {
    let board = Board::new();
    processes(3, &[], || {
        if own_rank() != 2 {
            let short = Duration::from_millis(500);
            let error = rankwise::join(&mut Notes(&board), own_rank(), 3, short).unwrap_err();
            // On a busy machine rank 1 may miss rank 0 too.
            let words = ["2 did not come within 500", "did not"][own_rank()];
            assert_error(&error, Launch, None, &[words]);
            board.pin(&format!("gave-up-{}", own_rank()), "");
        }
        board.wait("gave-up-0");
        board.wait("gave-up-1");
        assert_works(&join(&board, 3).unwrap()).unwrap();
    });
}

#[test]
fn hosts_need_one_secret_and_all_say_so() {
    for (secret, words) in
        [("", "must prove a secret"), ("not that of the others", "different secrets")]
    {
        let board = Board::new();
        on_hosts(&[0, 0, 1], &[], || {
            if own_rank() == 2 {
                set_variable("HOME", "/nonexistent");
                set_variable("RANKWISE_SECRET", secret);
            }
            assert_error(&join(&board, 3).unwrap_err(), Launch, None, &[words]);
        });
    }
}

#[test]
fn sizes_must_agree_and_hold_the_rank() {
    let board = Board::new();
    processes(2, &[], || {
        assert_error(&join(&board, 0).unwrap_err(), Launch, None, &["of 0"]);
        let short = Duration::from_secs(1);
        let error = rankwise::join(&mut Notes(&board), own_rank(), 2 + own_rank(), short);
        assert_eq!(error.unwrap_err().kind(), Launch);
    });
}

#[test]
fn a_death_is_noticed_with_no_launcher() {
    let board = Board::new();
    processes(3, &[1], || {
        let world = join(&board, 3).unwrap();
        if world.rank() == 1 {
            die();
        }
        assert_error(&world.barrier().unwrap_err(), RankFailed, Some(1), &["rank 1"]);
    });
}

#[test]
fn an_array_that_one_job_shares_is_plain_memory_to_another() {
    const LENGTH: usize = 100_000;
    let board = Board::new();
    processes(3, &[], || {
        let worlds = [rankwise::init().unwrap(), join(&board, 3).unwrap()];
        for (owner, user) in [(0, 1), (1, 0), (1, 1)] {
            let mut array = worlds[owner].alloc::<u64, _>(LENGTH).unwrap();
            array.assign(&rankwise::ndarray::arr1(&list(own_rank(), LENGTH)));
            worlds[user].all_reduce_in_place(&mut array, op::Sum).unwrap();
            assert_eq!(array.to_vec(), summed(3, LENGTH));
        }
    });
}
