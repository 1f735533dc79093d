//! What orders the images' work: `sync`, locks, events and atomics.

mod atomics;
mod events;
mod locks;
mod sync;

use crate::fault::{Outcome, Status};
use crate::job::{Image, image};
use crate::memory::Coarray;
use std::cell::Cell;

/// The variable at `offset` in a coarray, and its image. An `index` of 0 means this image.
#[inline]
fn variable<T: Sync>(
    token: *const Coarray,
    offset: usize,
    index: i32,
    status: Status,
) -> Outcome<(&'static T, usize)> {
    let image = image();
    let owner = if index == 0 { image.me } else { image.team().image_at(index)? };
    image.check_not_failed(owner, status)?;
    Ok((Coarray::of(token)?.atomic(owner, offset)?, owner))
}

/// For a statement that a program may repeat until another image acts. If that image needs this
/// core, it should not have to wait for the end of a time slice.
#[inline]
fn poll(image: &Image) {
    const POLLS_A_YIELD: u32 = 64;
    thread_local! {
        static POLLS: Cell<u32> = const { Cell::new(0) };
    }
    if image.link().host().is_crowded()
        && POLLS.replace(POLLS.get().wrapping_add(1)) % POLLS_A_YIELD == POLLS_A_YIELD - 1
    {
        std::thread::yield_now();
    }
}
