//! A process may end where nobody is watching. A death must still pass for a death, and a plain end
//! for a plain end. A receive from any rank tells them apart: it fails only for the first.

use super::stores::{Notes, own_rank};
use super::system::{await_exit, await_stop, die, raise, signal};
use crate::support::{assert_error, pause};
use rankwise::ErrorKind::{RankFailed, Timeout};
use rankwise::{Store, World};
use rankwise_testkit::{Board, DEADLINE, on_hosts, wait_until};
use rankwise_transport::{Departure, Link};
use std::io;
use std::time::Duration;

/// Longer than news of a loss is held back.
const SETTLED: u64 = 500;

fn init(board: &Board) -> World {
    board.pin(&own_rank().to_string(), std::process::id());
    let world = rankwise::init().unwrap();
    world.set_timeout(Some(DEADLINE / 4));
    world
}

fn process_of(board: &Board, rank: usize) -> u32 {
    board.wait(&rank.to_string()).parse().unwrap()
}

/// Rank 2 watches rank 3, and finishes. Rank 1 is slow to take over, and rank 4 to tell what it saw.
#[test]
fn a_death_while_its_watcher_is_being_replaced() {
    let board = Board::new();
    on_hosts(&[0, 1, 2, 3, 4], &[3], || {
        let world = init(&board);
        let stopped = || [1, 4].map(|rank| process_of(&board, rank)).map(await_stop);
        match world.rank() {
            0 => {
                await_exit(process_of(&board, 3));
                signal(process_of(&board, 1), libc::SIGCONT);
                let error = world.receive_any::<u8>(0).unwrap_err();
                signal(process_of(&board, 4), libc::SIGCONT);
                board.pin("heard", "");
                assert_error(&error, RankFailed, Some(3), &["rank 3 was killed or crashed"]);
            }
            2 => {
                world.send(&1u8, 1, 1).unwrap();
                stopped();
            }
            3 => {
                await_exit(process_of(&board, 2));
                die()
            }
            rank => {
                if rank == 1 {
                    world.receive::<u8>(2, 1).unwrap();
                }
                raise(libc::SIGSTOP);
                board.wait("heard");
            }
        }
    });
}

#[test]
fn neighbours_that_finish_together_are_not_taken_for_dead() {
    let board = Board::new();
    on_hosts(&[0, 1, 2, 3, 4, 5, 6, 7], &[], || {
        let world = init(&board);
        // The ring is broken on both sides of rank 0.
        match world.rank() {
            3 => assert_eq!(world.receive_any::<u8>(0).unwrap(), (7, 4)),
            4 => {
                [5, 6, 7, 0, 1, 2]
                    .into_iter()
                    .for_each(|rank| await_exit(process_of(&board, rank)));
                pause(SETTLED);
                world.send(&7u8, 3, 0).unwrap();
            }
            _ => {}
        }
    });
}

/// Keeps ranks 1 and 3 in the last round of the meeting until rank 2 is dead.
struct Held<'a> {
    board: &'a Board,
    rounds: usize,
}

impl Store for Held<'_> {
    fn set(&mut self, key: &str, value: &[u8]) -> io::Result<()> {
        self.rounds += 1;
        self.board.pin(&format!("{} in round {}", own_rank(), self.rounds), "");
        Notes(self.board).set(key, value)
    }

    fn get(&mut self, key: &str) -> io::Result<Option<Vec<u8>>> {
        let value = Notes(self.board).get(key)?;
        if value.is_some() && own_rank() % 2 == 1 {
            let notes = [format!("2 in round {}", self.rounds + 1), "dead".into()];
            wait_until("rank 2", || notes.iter().any(|note| self.board.look(note).is_some()));
        }
        Ok(value)
    }
}

#[test]
fn a_death_before_any_neighbour_has_connected() {
    let board = Board::new();
    on_hosts(&[0, 1, 2, 3], &[2], || {
        board.pin(&own_rank().to_string(), std::process::id());
        let store = &mut Held { board: &board, rounds: 0 };
        // `rankwise::join` would go on to a barrier.
        let link = Link::join_through(store, own_rank(), 4, DEADLINE).unwrap();
        match link.rank() {
            0 => {
                await_exit(process_of(&board, 2));
                board.pin("dead", "");
                wait_until("news of rank 2", || link.departure(2).is_some());
                board.pin("heard", "");
                assert!(matches!(link.departure(2), Some(Departure::Vanished(_))));
            }
            2 => die(),
            _ => drop(board.wait("heard")),
        }
    });
}

#[test]
fn a_plain_end_with_no_launcher_to_give_its_status() {
    for has_panicked in [false, true] {
        let board = Board::new();
        on_hosts(&[0, 0, 0], &[], || {
            let world = init(&board);
            match world.rank() {
                0 => {
                    assert_eq!(world.receive_any::<u8>(0).unwrap(), (7, 1));
                    let error = world.receive::<u8>(2, 0).unwrap_err();
                    assert_error(&error, RankFailed, Some(2), &["rank 2 finished"]);
                }
                1 => {
                    await_exit(process_of(&board, 2));
                    pause(100);
                    world.send(&7u8, 0, 0).unwrap();
                }
                _ => _ = std::panic::catch_unwind(|| assert!(!has_panicked)),
            }
        });
    }
}

#[test]
#[cfg(target_env = "gnu")]
fn an_exit_with_a_status_on_another_host() {
    let board = Board::new();
    on_hosts(&[0, 1, 2, 3], &[2], || {
        let world = init(&board);
        match world.rank() {
            0 => {
                let error = world.receive_any::<u8>(0).unwrap_err();
                board.pin("heard", "");
                assert_error(&error, RankFailed, Some(2), &["rank 2 exited with status 3"]);
            }
            2 => std::process::exit(3),
            _ => drop(board.wait("heard")),
        }
    });
}

/// It has sent more than a stopped process's host will take, and tells that process of its error.
#[test]
fn a_rank_that_times_out_on_a_stopped_one_can_exit() {
    let board = Board::new();
    on_hosts(&[0, 1, 2], &[], || {
        let world = init(&board);
        match world.rank() {
            0 => {
                world.send(&0u8, 1, 0).unwrap();
                await_stop(process_of(&board, 1));
                world.set_timeout(Some(Duration::from_millis(100)));
                let outcome = world.send(&vec![7u8; 64 << 20], 1, 1).and_then(|()| world.barrier());
                assert_eq!(outcome.unwrap_err().kind(), Timeout);
            }
            1 => {
                world.receive::<u8>(0, 0).unwrap();
                raise(libc::SIGSTOP);
            }
            _ => {
                await_exit(process_of(&board, 0));
                signal(process_of(&board, 1), libc::SIGCONT);
            }
        }
    });
}
