//! Posts on their way to another host.
//!
//! A group that spans hosts opens each call in one round, and so leaves most of its posts unused.
//! The first post runs on over them, and one holds its member's [`Docket`].

use super::switchboard::Roll;
use crate::region::{LONG_POST_BYTES, LONG_POST_ROUNDS, POST_BYTES, ROUNDS, Region};
use crate::wire::{Body, FRAME_BYTES};
use std::ops::Range;
use std::sync::atomic::Ordering::{Relaxed, Release};

/// From this size a fragment is sent from where it lies, and ends its bundle.
const UNCOPIED: usize = 16 << 10;

/// What of a member's posts in one call must reach whom.
#[repr(C)]
pub(super) struct Docket {
    /// How much of each round's post is for all.
    pub lengths: [u32; ROUNDS],
    /// Not zero if each member also needs a range of the first post. The ranges never go backwards.
    pub addressed: u32,
    /// Unless it is null, where the addressed bytes lie instead, in the member's own process.
    pub source: *const u8,
    pub ranges: [[u32; 2]; crate::MAX_RANKS],
}

const _: () =
    assert!(size_of::<Docket>() <= POST_BYTES && 2 * UNCOPIED + LONG_POST_BYTES <= FRAME_BYTES);

/// Each part of it may be touched when the post that it describes may be.
pub(super) fn docket(region: &Region, member: usize, call: u64) -> *mut Docket {
    region.post_of(member, call, LONG_POST_ROUNDS).1.cast()
}

/// The most that a post holds. `None` if its place is taken by the first, or the docket.
pub(super) fn room(round: usize) -> Option<usize> {
    let is_free = (LONG_POST_ROUNDS + 1..ROUNDS).contains(&round);
    if round == 0 { Some(LONG_POST_BYTES) } else { is_free.then_some(POST_BYTES) }
}

/// Comes before each fragment of a post.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Preface {
    member: u32,
    offset: u32,
    bytes: u32,
    /// Not zero if the post has no more fragments.
    last: u32,
    /// Zero unless calls are recorded, and then all hosts are one machine with one clock.
    arrival: u64,
}

/// What the relay adds to a post.
pub const PREFACE_BYTES: usize = size_of::<Preface>();

/// Fragments that wait to share a frame.
#[derive(Default)]
pub(super) struct Bundle(Vec<u8>);

impl Bundle {
    /// Adds what `readers` need of a published post, and may `send` what it holds.
    pub fn add(
        &mut self,
        region: &Region,
        (member, call, round): (usize, u64, usize),
        readers: &[usize],
        send: &mut impl FnMut(Body),
    ) {
        let (post, docket) = (region.post_of(member, call, round).1, docket(region, member, call));
        let arrival = region.seat(member).arrival(call).load(Relaxed);
        // SAFETY: the post is published, and so is its docket.
        let (common, addressed) =
            unsafe { ((*docket).lengths[round], round == 0 && (*docket).addressed != 0) };
        // SAFETY: as above.
        let source = addressed.then(|| unsafe { (*docket).source }).filter(|at| !at.is_null());
        let mut push = |Range { start: offset, end }, last: bool| {
            let (member, bytes, last) = (member as u32, end - offset, last.into());
            self.0.extend(bytemuck::bytes_of(&Preface { member, offset, bytes, last, arrival }));
            let start = match source.zip(offset.checked_sub(common)) {
                Some((source, offset)) => source.wrapping_add(offset as usize),
                None => post.wrapping_add(offset as usize),
            };
            // SAFETY: the docket's ranges lie within the post, or the source.
            let fragment = unsafe { std::slice::from_raw_parts(start, bytes as usize) };
            if fragment.len() < UNCOPIED
                && self.0.len() < FRAME_BYTES - LONG_POST_BYTES - 2 * UNCOPIED
            {
                self.0.extend(fragment);
            } else {
                send([&self.0, fragment]);
                self.0.clear();
            }
        };
        let mut run = 0..common;
        for &reader in readers.iter().take_while(|_| addressed) {
            let may_grow = source.is_none() || run.start > 0;
            // SAFETY: as above.
            match unsafe { (*docket).ranges[reader] } {
                [start, end] if start == end => {}
                [start, end] if start <= run.end && may_grow => run.end = run.end.max(end),
                [start, end] => push(std::mem::replace(&mut run, start..end), false),
            }
        }
        push(run, true);
    }

    pub fn flush(&mut self, send: &mut impl FnMut(Body)) {
        if !self.0.is_empty() {
            send([&self.0, &[]]);
            self.0.clear();
        }
    }
}

/// Puts a bundle's fragments in their places, and publishes the posts that they complete.
pub(super) fn unpack(roll: &Roll, call: u64, round: usize, mut bundle: &[u8]) -> Option<()> {
    while let Some((preface, rest)) = bundle.split_at_checked(size_of::<Preface>()) {
        let Preface { member, offset, bytes, last, arrival } =
            bytemuck::pod_read_unaligned(preface);
        let (member, end) = (member as usize, offset.checked_add(bytes)?);
        let (fragment, rest) = rest.split_at_checked(bytes as usize)?;
        (end as usize <= room(round)? && *roll.is_far.get(member)?).then_some(())?;
        let (stamp, place) = roll.region.post_of(member, call, round);
        // SAFETY: it fits, and nobody here reads the post or its docket until it has its stamp.
        unsafe {
            place.add(offset as usize).copy_from_nonoverlapping(fragment.as_ptr(), fragment.len());
            // A post that this host passes on came whole, and its docket is never addressed.
            (*docket(&roll.region, member, call)).lengths[round] = end;
        }
        if last != 0 {
            roll.region.seat(member).arrival(call).store(arrival, Relaxed);
            stamp.store(call, Release);
        }
        bundle = rest;
    }
    Some(())
}
