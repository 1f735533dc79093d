//! The protocols of single words: the bell, the counter, and the claim on a loan.

use super::check;
use crate::platform::AtomicU32;
use crate::protocol::{Bell, Claim, Counter, Standing, Status, fence};
use loom::cell::UnsafeCell;
use loom::sync::Arc;
use loom::thread;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;

/// A rank's wait, from the point where it has given up spinning.
fn sleep_until(bell: &Bell, awaited: Option<usize>, ready: impl Fn() -> bool) {
    loop {
        let armed = bell.arm(awaited);
        if ready() {
            return;
        }
        bell.sleep(armed, Duration::MAX);
    }
}

#[derive(Default)]
struct Board {
    bell: Bell,
    posts: [AtomicU32; 2],
}

impl Board {
    fn publish(&self, rank: usize, with_fence: bool) {
        self.posts[rank].store(1, Release);
        if with_fence {
            fence();
        }
        self.bell.ring(Some(rank));
    }

    fn await_post(&self, rank: usize) {
        sleep_until(&self.bell, Some(rank), || self.posts[rank].load(Acquire) == 1);
    }
}

fn spawn<T: 'static>(shared: &Arc<T>, body: impl FnOnce(&T) + 'static) -> thread::JoinHandle<()> {
    let shared = Arc::clone(shared);
    thread::spawn(move || body(&shared))
}

#[test]
fn a_sleeper_is_woken_by_each_rank_that_it_awaits_in_turn() {
    check(Some(3), || {
        let board = Arc::new(Board::default());
        let ringers = [0, 1].map(|rank| spawn(&board, move |board| board.publish(rank, true)));
        board.await_post(0);
        board.await_post(1);
        ringers.into_iter().for_each(|ringer| ringer.join().unwrap());
    });
}

#[test]
fn two_threads_of_a_rank_can_await_different_ranks_on_one_bell() {
    check(Some(3), || {
        let board = Arc::new(Board::default());
        let sleepers = [0, 1].map(|rank| spawn(&board, move |board| board.await_post(rank)));
        board.publish(0, true);
        board.publish(1, true);
        sleepers.into_iter().for_each(|sleeper| sleeper.join().unwrap());
    });
}

#[test]
#[should_panic = "missed each other"]
fn without_the_fence_a_wake_up_is_lost() {
    check(None, || {
        let board: &'static Board = Box::leak(Box::default());
        let ringer = thread::spawn(|| board.publish(0, false));
        let armed = board.bell.arm(Some(0));
        let seen = board.posts[0].load(Acquire) == 1;
        ringer.join().unwrap();
        assert!(seen || board.bell.arm(Some(0)) != armed, "they missed each other");
    });
}

#[test]
fn a_departure_wakes_a_rank_that_awaits_another() {
    check(None, || {
        let shared = Arc::new((Bell::default(), Standing::default()));
        let leaver = spawn(&shared, |(bell, standing)| {
            standing.leave(Status::Failed);
            bell.ring(None);
        });
        sleep_until(&shared.0, Some(7), || shared.1.get() == Status::Failed);
        leaver.join().unwrap();
    });
}

#[test]
fn a_counter_publishes_its_chunks_and_never_shows_an_old_call() {
    check(None, || {
        let shared = Arc::new((Counter::default(), [UnsafeCell::new(0), UnsafeCell::new(0)]));
        shared.0.set(1, 9);
        let writer = spawn(&shared, |(counter, chunks)| {
            for (index, chunk) in chunks.iter().enumerate() {
                // SAFETY: loom fails the test if this races.
                chunk.with_mut(|chunk| unsafe { *chunk = 5 });
                counter.set(2, index as u64 + 1);
            }
        });
        for chunk in &shared.1[..shared.0.get(2) as usize] {
            // SAFETY: as above.
            assert_eq!(chunk.with(|chunk| unsafe { *chunk }), 5);
        }
        writer.join().unwrap();
    });
}

struct Loan {
    lender: Standing,
    claim: Claim,
    buffer: UnsafeCell<u32>,
}

/// A borrower writes two chunks while the lender leaves and frees the buffer.
fn lender_leaves(awaits_the_claim: bool) {
    check(None, move || {
        let (lender, claim, buffer) = (Standing::default(), Claim::default(), UnsafeCell::new(0));
        let loan: &'static Loan = Box::leak(Box::new(Loan { lender, claim, buffer }));
        let borrower = thread::spawn(|| {
            for _ in 0..2 {
                if loan.claim.take([&loan.lender].into_iter()) {
                    // SAFETY: loom fails the test if this races.
                    loan.buffer.with_mut(|buffer| unsafe { *buffer += 1 });
                }
                loan.claim.release();
            }
        });
        loan.lender.leave(Status::GaveUp);
        while awaits_the_claim && loan.claim.is_held() {
            thread::yield_now();
        }
        // SAFETY: as above.
        loan.buffer.with_mut(|buffer| unsafe { *buffer = u32::MAX / 2 });
        borrower.join().unwrap();
    });
}

#[test]
fn no_borrower_touches_a_buffer_once_its_lender_has_left() {
    lender_leaves(true);
}

#[test]
#[should_panic = "Causality violation"]
fn a_lender_that_does_not_await_claims_races() {
    lender_leaves(false);
}
