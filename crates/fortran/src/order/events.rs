//! `event post`, `event wait` and `event_query`. An event is a count.

use crate::fault::{Fault, Outcome, Status};
use crate::job::{Image, State, Wait, image};
use crate::memory::Coarray;
use rankwise_transport::Needs;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

fn event(
    token: *const Coarray,
    element: usize,
    index: i32,
    status: Status,
) -> Outcome<(&'static AtomicI64, usize)> {
    super::variable(token, element.saturating_mul(size_of::<AtomicI64>()), index, status)
}

/// Nothing says which image is to post. So an image that has ended is blamed only when no other
/// can post either: all have ended, or wait in turn for this one.
struct Posts {
    image: &'static Image,
    event: &'static AtomicI64,
    wanted: i64,
    absence: Option<Fault>,
}

impl Posts {
    fn running(&self) -> impl Iterator<Item = usize> {
        (0..self.image.count).filter(|&other| self.image.state(other) == State::Running)
    }
}

impl Wait for Posts {
    const NAME: &'static str = "event wait";

    #[inline]
    fn is_over(&mut self) -> bool {
        self.event.load(Acquire) >= self.wanted
    }

    fn obstacle(&mut self) -> Option<Fault> {
        let is_alone = self.running().count() == 1;
        self.absence = self.image.absence(0..self.image.count);
        self.image.link().endpoint().volunteer(self.absence.is_some());
        self.absence.clone().filter(|_| is_alone)
    }

    fn needs(&self) -> Option<Needs> {
        Some(Needs { ranks: self.running().collect(), any: true })
    }

    fn excuse(&self) -> Option<Fault> {
        self.absence.clone()
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn _gfortran_caf_event_post(
    token: *const Coarray,
    element: usize,
    index: i32,
    stat: *mut i32,
    message: *mut u8,
    room: usize,
) {
    let (image, status) = (image(), Status::new(stat, message, room));
    image.begin_segment();
    let outcome = event(token, element, index, status).and_then(|(event, owner)| {
        // A post that nobody will take harms nobody, so only a program that asks is told.
        if status.is_heeded() && image.board.state(owner) == State::Stopped {
            return image.absence([owner]).map_or(Ok(()), Err);
        }
        event.fetch_add(1, Release);
        image.link().wake(&[owner]);
        Ok(())
    });
    status.report("event post", outcome);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn _gfortran_caf_event_wait(
    token: *const Coarray,
    element: usize,
    until_count: i32,
    stat: *mut i32,
    message: *mut u8,
    room: usize,
) {
    let (image, status) = (image(), Status::new(stat, message, room));
    image.begin_segment();
    let outcome = event(token, element, 0, Status::NONE).and_then(|(event, _)| {
        let mut posts = Posts { image, event, wanted: until_count.max(1).into(), absence: None };
        let outcome = image.wait(&mut posts);
        if posts.absence.is_some() {
            image.link().endpoint().volunteer(false);
        }
        outcome.map(|()| _ = event.fetch_sub(posts.wanted, Relaxed))
    });
    status.report(Posts::NAME, outcome);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn _gfortran_caf_event_query(
    token: *const Coarray,
    element: usize,
    index: i32,
    count: *mut i32,
    stat: *mut i32,
) {
    let status = Status::only(stat);
    super::poll(image());
    let found = event(token, element, index, status).map(|(event, _)| event.load(Acquire));
    // SAFETY: the compiler passed it.
    unsafe { *count = found.as_ref().map_or(-1, |&found| found.try_into().unwrap_or(i32::MAX)) };
    status.report("event_query", found.map(drop));
}
