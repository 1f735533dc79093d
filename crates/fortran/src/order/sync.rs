//! `sync all`, `sync images` and `sync memory`.

use crate::compiler::is_15;
use crate::fault::{Fault, Outcome, Status};
use crate::job::{Image, Wait, image};
use crate::memory;
use rankwise::raw::Operation;
use rankwise_transport::Needs;
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::sync::atomic::fence;

/// gfortran 15 passes the address of the message's address.
#[inline]
fn status(stat: *mut i32, message: *mut u8, room: usize) -> Status {
    // SAFETY: the compiler passed it.
    let message = if !message.is_null() && is_15() { unsafe { *message.cast() } } else { message };
    Status::new(stat, message, room)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn _gfortran_caf_sync_all(stat: *mut i32, message: *mut u8, room: usize) {
    let mut unread = 0;
    let stat = if memory::finish_allocating() && stat.is_null() { &raw mut unread } else { stat };
    let status = status(stat, message, room);
    status.report(Operation::SyncAll, image().team().synchronise(Operation::SyncAll, status));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn _gfortran_caf_sync_memory(stat: *mut i32, message: *mut u8, room: usize) {
    fence(SeqCst);
    image().begin_segment();
    super::poll(image());
    status(stat, message, room).report("sync memory", Ok(()));
}

/// A `count` of -1 is `*`.
#[unsafe(no_mangle)]
unsafe extern "C" fn _gfortran_caf_sync_images(
    count: i32,
    indices: *const i32,
    stat: *mut i32,
    message: *mut u8,
    room: usize,
) {
    let (image, status) = (image(), status(stat, message, room));
    image.begin_segment();
    let outcome = match count {
        ..0 => meet(image, image.team().images.iter().copied(), status),
        0 => Ok(()),
        // SAFETY: the compiler passed that many.
        _ => meet_listed(
            image,
            unsafe { std::slice::from_raw_parts(indices, count as usize) },
            status,
        ),
    };
    status.report(Greeting::NAME, outcome);
}

#[inline]
fn meet_listed(image: &'static Image, indices: &[i32], status: Status) -> Outcome {
    let team = image.team();
    indices.iter().try_for_each(|&index| team.image_at(index).map(drop))?;
    if let Some(index) = repeated(indices) {
        return Err(Fault::other(format!("image {index} is listed twice")));
    }
    meet(image, indices.iter().map(|&index| team.images[index as usize - 1]), status)
}

#[inline]
fn repeated(indices: &[i32]) -> Option<i32> {
    const SHORT: usize = 32;
    if indices.len() <= SHORT {
        return (1..indices.len())
            .find(|&at| indices[..at].contains(&indices[at]))
            .map(|at| indices[at]);
    }
    let mut sorted = indices.to_vec();
    sorted.sort_unstable();
    sorted.windows(2).find(|pair| pair[0] == pair[1]).map(|pair| pair[0])
}

/// Greets each of `others`, and waits until each has greeted this image as often, or has ended.
#[inline]
fn meet(
    image: &'static Image,
    others: impl Iterator<Item = usize> + Clone,
    status: Status,
) -> Outcome {
    let others = others.filter(|&other| other != image.me);
    for other in others.clone() {
        image.board.greetings(image.me, other).fetch_add(1, SeqCst);
        image.link().wake(&[other]);
    }
    let mut missing = Vec::new();
    for other in others {
        let count = image.board.greetings(image.me, other).load(Relaxed);
        match image.wait(&mut Greeting { image, other, count }) {
            Ok(()) => {}
            Err(fault) if !status.is_heeded() => return Err(fault),
            Err(_) => missing.push(other),
        }
    }
    if missing.is_empty() { Ok(()) } else { image.absence(missing).map_or(Ok(()), Err) }
}

struct Greeting {
    image: &'static Image,
    other: usize,
    count: u64,
}

impl Wait for Greeting {
    const NAME: &'static str = "sync images";

    #[inline]
    fn is_over(&mut self) -> bool {
        self.image.board.greetings(self.other, self.image.me).load(Acquire) >= self.count
    }

    fn obstacle(&mut self) -> Option<Fault> {
        self.image.absence([self.other])
    }

    fn needs(&self) -> Option<Needs> {
        Some(Needs { ranks: vec![self.other], any: false })
    }
}
