//! How errands get to an image, and who runs them there.
//!
//! An image that waits in the runtime runs them itself. For one that computes, or sleeps, there is
//! a service thread. That also ends the image when another begins error termination.

use super::errand::Errand;
use crate::fault::{Fault, Outcome};
use crate::job::{Image, State, Wait, end_if_told, image};
use rankwise_transport::{Needs, Waiter};
use rustix::thread::futex::{self, Flags};
use std::io;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::fence;

/// How often an asker looks for its answer before it wakes the service thread.
const PATIENCE: u32 = 64;
/// An accessor may keep a temporary array on the stack.
const STACK_BYTES: usize = 64 << 20;

/// Has `runner` do the errand, and waits for that.
pub fn ask(runner: usize, errand: *mut Errand) -> Outcome {
    let image = image();
    let _ = image.board.inbox(runner).top.fetch_update(SeqCst, Relaxed, |top| {
        // SAFETY: the errand is this thread's until it is on the stack.
        unsafe { (*errand).next = top.cast() };
        Some(errand.cast())
    });
    let patience = if image.link().host().is_crowded() { 1 } else { PATIENCE };
    image.wait(&mut Answer { image, runner, errand, patience })
}

struct Answer {
    image: &'static Image,
    runner: usize,
    errand: *mut Errand,
    patience: u32,
}

impl Wait for Answer {
    const NAME: &'static str = "a coindexed pointer";

    #[inline]
    fn is_over(&mut self) -> bool {
        // SAFETY: the asker keeps the errand, and this field is an atomic.
        let is_done = unsafe { &(*self.errand).is_done }.load(Acquire);
        if !is_done && self.patience > 0 {
            self.patience -= 1;
            if self.patience == 0 {
                rouse(self.image, self.runner);
            }
        }
        is_done
    }

    /// A stopped image still runs errands.
    fn obstacle(&mut self) -> Option<Fault> {
        rouse(self.image, self.runner);
        let has_failed = self.image.state(self.runner) == State::Failed;
        has_failed.then(|| self.image.absence([self.runner]))?
    }

    fn needs(&self) -> Option<Needs> {
        None
    }
}

/// Runs the errands that have come for this image. Gives whether there were any.
#[inline]
pub fn serve(image: &Image) -> bool {
    let top = &image.board.inbox(image.me).top;
    !top.load(Relaxed).is_null() && {
        run_all(image, top.swap(null_mut(), Acquire).cast());
        true
    }
}

#[inline(never)]
fn run_all(image: &Image, mut errand: *mut Errand) {
    while !errand.is_null() {
        // SAFETY: the asker leaves the errand alone until it is done, and then this thread does.
        unsafe {
            let (next, asker) = ((*errand).next, (*errand).asker);
            (*errand).run();
            (*errand).is_done.store(true, Release);
            image.link().wake(&[asker]);
            errand = next;
        }
    }
}

/// Wakes the service thread of `other`, to see what this thread has just written.
pub fn rouse(image: &Image, other: usize) {
    let asleep = &image.board.inbox(other).asleep;
    fence(SeqCst);
    if asleep.load(Relaxed) == 1 && asleep.swap(0, Relaxed) == 1 {
        let _ = futex::wake(asleep, Flags::empty(), 1);
    }
}

pub fn start(image: &'static Image) -> io::Result<()> {
    let thread = std::thread::Builder::new().name("rankwise-serve".into()).stack_size(STACK_BYTES);
    thread.spawn(move || attend(image)).map(drop)
}

/// It sleeps with no time-out, so that the core knows it can break no deadlock.
fn attend(image: &Image) -> ! {
    // SAFETY: the set is filled before it is read. Signals are for the program's own threads.
    unsafe {
        let mut all = std::mem::zeroed();
        libc::sigfillset(&raw mut all);
        libc::pthread_sigmask(libc::SIG_BLOCK, &raw const all, null_mut());
    }
    let asleep = &image.board.inbox(image.me).asleep;
    loop {
        asleep.store(1, Relaxed);
        fence(SeqCst);
        end_if_told(image);
        if !serve(image) {
            let _ = futex::wait(asleep, Flags::empty(), 1, None);
        }
        asleep.store(0, Relaxed);
        // One errand is often followed by another.
        let mut waiter = Waiter::new();
        while serve(image).then(|| waiter.reset()).is_some() || waiter.give_way() {}
    }
}
