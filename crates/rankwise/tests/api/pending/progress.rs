//! A non-blocking call goes on while its caller is elsewhere.

use crate::support::{list, neighbours, summed, with_board};
use rankwise::{Pending, op};
use rankwise_testkit::wait_until;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

/// Takes the result if it is there. Unlike `is_done` and `wait`, this lends the call no help.
fn glance<T>(call: &mut Pending<T>) -> Option<T> {
    match Pin::new(call).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(result) => Some(result.unwrap()),
        Poll::Pending => None,
    }
}

fn unaided<T>(mut call: Pending<T>) -> T {
    let mut result = None;
    wait_until("a call to end by itself", || {
        result = glance(&mut call);
        result.is_some()
    });
    result.unwrap()
}

#[test]
fn large_calls_end_while_every_caller_sleeps() {
    with_board(3, |world, _| {
        let (own, (next, previous)) = (list(world.rank(), 500_000), neighbours(world));
        let total = world.start_all_reduce(own.clone(), op::Sum)?;
        let sent = world.start_send(own.clone(), next, 0)?;
        let incoming = world.start_receive(Vec::<u64>::new(), previous, 0)?;
        assert!(unaided(incoming) == list(previous, 500_000) && unaided(sent) == own);
        assert!(unaided(total) == summed(3, 500_000));
        Ok(())
    });
}

#[test]
fn a_call_is_not_done_until_its_peer_has_come() {
    with_board(2, |world, board| {
        if world.rank() == 1 {
            board.wait("asked");
            return world.barrier().and(world.send(&5u8, 0, 0));
        }
        let (barrier, message) = (world.start_barrier()?, world.start_receive(0u8, 1, 0)?);
        assert!((0..100).all(|_| !barrier.is_done() && !message.is_done()));
        board.pin("asked", "");
        wait_until("both calls", || barrier.is_done() && message.is_done());
        assert_eq!(message.wait()?, 5);
        barrier.wait()
    });
}

#[test]
fn groups_do_not_wait_for_each_other() {
    with_board(2, |world, _| {
        let groups = [world.duplicate()?, world.duplicate()?];
        let (first, second) = (world.rank(), 1 - world.rank());
        let own = |group: usize| list(world.rank(), 30_000 + group);
        let started = groups[first].start_all_reduce(own(first), op::Sum)?;
        assert!(groups[second].all_reduce(&own(second), op::Sum)? == summed(2, 30_000 + second));
        assert!(started.wait()? == summed(2, 30_000 + first));
        Ok(())
    });
}
