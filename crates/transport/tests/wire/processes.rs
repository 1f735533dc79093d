//! TCP to a real process that is killed, is stopped or forks.

use crate::support::{End, bind, isolated};
use rankwise_transport::wire::{FRAME_BYTES, Loss};
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

/// Killed when dropped.
struct Child(libc::pid_t);

impl Child {
    fn fork(body: impl FnOnce()) -> Self {
        // SAFETY: the test is isolated, so the only other thread is waiting for it.
        match unsafe { libc::fork() } {
            0 => {
                // SAFETY: no memory is involved.
                unsafe { libc::alarm(60) };
                let failed = catch_unwind(AssertUnwindSafe(body)).is_err();
                // SAFETY: as above.
                unsafe { libc::_exit(failed.into()) }
            }
            -1 => panic!("cannot fork"),
            child => Self(child),
        }
    }

    fn signal(&self, signal: i32) {
        // SAFETY: no memory is involved, and the child has not been reaped.
        assert_eq!(unsafe { libc::kill(self.0, signal) }, 0);
    }

    fn stop(&self) {
        self.signal(libc::SIGSTOP);
        // SAFETY: the status is valid to write.
        unsafe { libc::waitpid(self.0, &mut 0, libc::WUNTRACED) };
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.signal(libc::SIGKILL);
        // SAFETY: the status is valid to write.
        unsafe { libc::waitpid(self.0, &mut 0, 0) };
    }
}

/// Process 0, and a child that runs `body` as process 1.
fn pair(body: impl FnOnce(End)) -> (End, Child) {
    let (listener, (mut near, mut far)) = (bind(), UnixStream::pair().unwrap());
    let mut cards = [listener.card(), listener.card()];
    let child = Child::fork(|| {
        let listener = bind();
        cards[1] = listener.card();
        far.write_all(&cards[1]).unwrap();
        body(End::open(listener, 1, &cards));
    });
    near.read_exact(&mut cards[1]).unwrap();
    (End::open(listener, 0, &cards), child)
}

#[test]
fn a_killed_process_is_broken_at_once_though_its_forked_child_lives() {
    isolated(|| {
        let (mut near, mut far) = UnixStream::pair().unwrap();
        let (mut end, child) = pair(|mut end| {
            end.until(|end| end.log.frames(0) == 1);
            let _grandchild = Child::fork(|| far.read_exact(&mut [0]).unwrap());
            end.send(0, 1);
            end.until(|_| false);
        });
        end.send(1, 1);
        end.until(|end| end.log.frames(1) == 1);
        let start = Instant::now();
        drop(child);
        assert_eq!(end.loss(1).0, Loss::Broken);
        assert!(start.elapsed() < Duration::from_secs(1));
        near.write_all(&[0]).unwrap();
    });
}

#[test]
fn a_forked_child_that_uses_and_drops_its_copy_touches_nothing() {
    isolated(|| {
        let (mut end, _child) = pair(|mut end| {
            end.until(|end| end.log.frames(0) == 1);
            let (mut near, mut far) = UnixStream::pair().unwrap();
            let mut end = Some(end);
            let _grandchild = Child::fork(|| {
                // These take the numbers that the wire's sockets had.
                let files: Vec<_> =
                    (0..16).map(|_| std::fs::File::open("/dev/null").unwrap()).collect();
                let mut copy = end.take().unwrap();
                copy.send(0, 7);
                copy.poll();
                copy.wire.close();
                drop(copy);
                far.write_all(&[files.iter().all(|file| file.metadata().is_ok()).into()]).unwrap();
            });
            let mut intact = [0];
            near.read_exact(&mut intact).unwrap();
            assert_eq!(intact, [1]);
            let mut end = end.unwrap();
            end.send(0, 1);
            end.wire.close();
        });
        end.send(1, 1);
        assert_eq!((end.loss(1).0, end.log.frames(1)), (Loss::Closed, 1));
    });
}

#[test]
fn a_stopped_process_is_not_lost_in_mid_handshake_or_with_a_full_window() {
    isolated(|| {
        let (mut end, child) = pair(|mut end| {
            for frames in [1, 101] {
                end.until(|end| end.log.frames(0) >= frames);
                end.send(0, 1);
            }
            end.wire.close();
        });
        // In 7 seconds the probes of a full window come to be further apart than the silence.
        for (round, frames, seconds) in [(1, 1, 3), (2, 100, 7)] {
            child.stop();
            (0..frames).for_each(|_| end.send(1, FRAME_BYTES));
            end.poll_for(Duration::from_secs(seconds));
            assert!(
                end.log.losses.is_empty() && end.wire.backlog(1) > 0,
                "{:?}",
                end.wire.explain(1)
            );
            child.signal(libc::SIGCONT);
            end.until(|end| end.log.frames(1) == round);
        }
    });
}

#[test]
fn closing_does_not_wait_for_a_stopped_peer_whose_host_has_the_data() {
    isolated(|| {
        let (mut near, mut far) = UnixStream::pair().unwrap();
        let (mut end, child) = pair(|mut end| {
            end.send(0, 1);
            end.until(|end| end.wire.backlog(0) == 0);
            far.read_exact(&mut [0]).unwrap();
            // These are answered with a reset.
            (0..3).for_each(|_| end.send(0, 1));
            let whole = (end.loss(0).0, end.log.frames(0)) == (Loss::Closed, 5);
            far.write_all(&[whole.into()]).unwrap();
        });
        end.until(|end| end.log.frames(1) == 1);
        child.stop();
        (0..5).for_each(|_| end.send(1, 1000));
        end.wire.close();
        child.signal(libc::SIGCONT);
        let mut whole = [0];
        near.write_all(&whole).and_then(|()| near.read_exact(&mut whole)).unwrap();
        assert_eq!(whole, [1]);
    });
}
