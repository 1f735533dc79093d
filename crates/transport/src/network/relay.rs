//! How every post of a round reaches every host.
//!
//! Each host's first member does it. In stage `s` it holds the posts of the `RADIX^s` hosts up to
//! its own, round a ring, and sends them to `RADIX - 1` hosts further on. So up to `RADIX` hosts need
//! one hop, and each post enters each host once. The other members see all posts in their own
//! host's memory, as though the group had one host.

use super::switchboard::Roll;
use super::{Core, Frame, Kind};
use crate::region::{POST_BYTES, ROUNDS};
use crate::wire::FRAME_BYTES;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

const RADIX: usize = 8;

struct Stage {
    /// Each process to send to, and how many of the members in order it gets.
    targets: Vec<(u32, usize)>,
    /// For each member that any target gets, whether its post has gone.
    sent: Vec<bool>,
    /// All members before this one have posted.
    ready: usize,
}

pub(super) struct Relay {
    /// The members, by how far back round the ring their hosts are.
    order: Vec<usize>,
    stages: Vec<Stage>,
    /// The call and round that the stages are about.
    current: (u64, usize),
    bundle: Vec<u8>,
}

impl Relay {
    /// `None` unless `rank` is the first member on its host.
    pub fn new(hosts: &[u32], processes: &[u32], rank: usize) -> Option<Self> {
        let (mut ring, mut places) = (Vec::<Vec<usize>>::new(), std::collections::HashMap::new());
        for (member, host) in hosts.iter().enumerate() {
            let place = *places.entry(host).or_insert(ring.len());
            ring.resize(ring.len().max(place + 1), Vec::new());
            ring[place].push(member);
        }
        let (own, count) = (ring.iter().position(|members| members[0] == rank)?, ring.len());
        let behind = |hosts: usize| (0..hosts).flat_map(|back| &ring[(own + count - back) % count]);
        let strides = std::iter::successors(Some(1), |stride| Some(stride * RADIX))
            .take_while(|&s| s < count);
        let stage = |stride: usize| {
            let distances = (stride..count).step_by(stride).take(RADIX - 1);
            let target = |far: usize| {
                (processes[ring[(own + far) % count][0]], behind(stride.min(count - far)).count())
            };
            let targets: Vec<_> = distances.map(target).collect();
            Stage { sent: vec![false; targets[0].1], targets, ready: 0 }
        };
        let (order, stages) = (behind(count).copied().collect(), strides.map(stage).collect());
        Some(Self { order, stages, current: (0, 0), bundle: Vec::new() })
    }

    /// Sends each stage's posts once they are all here or, if `impatient`, those that are: the
    /// other hosts can then tell who is missing.
    pub fn advance<C: std::ops::DerefMut<Target = Core>>(
        &mut self,
        roll: &Roll,
        core: impl Fn() -> C,
        (call, round): (u64, usize),
        impatient: bool,
    ) {
        if std::mem::replace(&mut self.current, (call, round)) != (call, round) {
            self.stages.iter_mut().for_each(|stage| (stage.ready, _) = (0, stage.sent.fill(false)));
        }
        let posted = |member| roll.region.post_of(member, call, round).0.load(Acquire) == call;
        let frame = Frame {
            group: roll.id,
            from: self.order[0],
            index: round,
            number: call,
            ..Frame::new(Kind::Posts)
        };
        for Stage { targets, sent, ready } in
            self.stages.iter_mut().filter(|stage| stage.ready < stage.sent.len())
        {
            *ready +=
                self.order[*ready..sent.len()].iter().take_while(|&&member| posted(member)).count();
            if *ready < sent.len() && !impatient {
                continue;
            }
            let due: smallvec::SmallVec<[usize; 16]> = (0..sent.len())
                .filter(|&index| !sent[index] && posted(self.order[index]))
                .collect();
            due.iter().for_each(|&index| sent[index] = true);
            let mut core = core();
            for &(process, limit) in &*targets {
                let mut due = due.iter().take_while(|&&index| index < limit).peekable();
                while due.peek().is_some() {
                    self.bundle.clear();
                    while let Some(&index) = due.next_if(|_| {
                        self.bundle.len() + size_of::<Preface>() + POST_BYTES <= FRAME_BYTES
                    }) {
                        pack(roll, self.order[index], call, round, &mut self.bundle);
                    }
                    core.send(process, frame, &self.bundle);
                }
            }
        }
    }
}

/// Comes before each post in a bundle.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Preface {
    member: u32,
    bytes: u32,
    /// Zero unless calls are recorded, and then all hosts are one machine with one clock.
    arrival: u64,
}

fn pack(roll: &Roll, member: usize, call: u64, round: usize, bundle: &mut Vec<u8>) {
    let (_, bytes) = roll.region.post_of(member, call, round);
    // SAFETY: the post is published, with its length.
    let post = unsafe { std::slice::from_raw_parts(bytes, length(bytes).read() as usize) };
    let arrival = roll.region.seat(member).arrival(call).load(Relaxed);
    bundle.extend(bytemuck::bytes_of(&Preface {
        member: member as u32,
        bytes: post.len() as u32,
        arrival,
    }));
    bundle.extend(post);
}

/// Where a post's length is kept, in a group that spans hosts.
pub(super) fn length(post: *mut u8) -> *mut u64 {
    post.wrapping_add(POST_BYTES).cast()
}

/// Publishes the posts in a bundle.
pub(super) fn unpack(roll: &Roll, call: u64, round: usize, mut bundle: &[u8]) -> Option<()> {
    while let Some((preface, rest)) = bundle.split_at_checked(size_of::<Preface>()) {
        let Preface { member, bytes, arrival } = bytemuck::pod_read_unaligned(preface);
        let (member, bytes) = (member as usize, bytes as usize);
        let (post, rest) = rest.split_at_checked(bytes)?;
        (round < ROUNDS && bytes <= POST_BYTES && *roll.is_far.get(member)?).then_some(())?;
        let (stamp, place) = roll.region.post_of(member, call, round);
        // SAFETY: it fits, and nobody here reads the post until it has its stamp.
        unsafe {
            place.copy_from_nonoverlapping(post.as_ptr(), bytes);
            length(place).write(bytes as u64);
        }
        roll.region.seat(member).arrival(call).store(arrival, Relaxed);
        stamp.store(call, Release);
        bundle = rest;
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every host gets every other member's post exactly once, from a host that has it by then.
    #[test]
    fn each_post_enters_each_host_once_in_few_stages() {
        for count in (2..=20).chain([63, 64, 65, 130]) {
            let hosts: Vec<u32> = (0..2 * count + 1)
                .map(|member| member * member % 7 + 7 * (member % count))
                .collect();
            let processes: Vec<u32> = (0..hosts.len() as u32).collect();
            let relays: Vec<_> =
                (0..hosts.len()).filter_map(|rank| Relay::new(&hosts, &processes, rank)).collect();
            let own = |rank: usize| {
                (0..hosts.len()).filter(|&member| hosts[member] == hosts[rank]).collect()
            };
            let mut held: Vec<Vec<usize>> = (0..hosts.len()).map(own).collect();
            assert_eq!(relays[0].stages.len() as u32, (relays.len() - 1).ilog(RADIX) + 1);
            for stage in 0..relays[0].stages.len() {
                let before = held.clone();
                for relay in &relays {
                    for &(target, limit) in &relay.stages[stage].targets {
                        assert!(
                            relay.order[..limit]
                                .iter()
                                .all(|post| before[relay.order[0]].contains(post))
                        );
                        held[target as usize].extend(&relay.order[..limit]);
                    }
                }
            }
            for relay in &relays {
                held[relay.order[0]].sort_unstable();
                assert!(held[relay.order[0]].iter().copied().eq(0..hosts.len()), "{count} hosts");
            }
        }
    }
}
