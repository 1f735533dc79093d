//! How every post of a round reaches every host.
//!
//! Each host's first member does it. In stage `s` it holds the posts of the `RADIX^s` hosts up to
//! its own, round a ring, and sends them to `RADIX - 1` hosts further on. So up to `RADIX` hosts need
//! one hop, and each post enters each host once. The other members see all posts in their own
//! host's memory, as though the group had one host. With one hop, a host gets only those parts of a
//! post that are [addressed](Link::address) to its members.

use super::bundle::{Bundle, docket, room};
use super::switchboard::Roll;
use super::{Core, Frame, Kind};
use crate::link::Link;
use crate::region::{LONG_POST_BYTES, POST_BYTES};
use crate::wire::Body;
use std::ops::Range;
use std::sync::atomic::Ordering::Acquire;

/// Among this many hosts, a post goes straight from its own to each other.
pub const RADIX: usize = 8;

/// A host to send to.
struct Target {
    process: u32,
    members: Vec<usize>,
    /// How many posts it gets, of the members in order.
    posts: usize,
}

struct Stage {
    targets: Vec<Target>,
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
    bundle: Bundle,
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
                let members = ring[(own + far) % count].clone();
                let posts = behind(stride.min(count - far)).count();
                Target { process: processes[members[0]], members, posts }
            };
            let targets: Vec<_> = distances.map(target).collect();
            Stage { sent: vec![false; targets[0].posts], targets, ready: 0 }
        };
        let (order, stages) = (behind(count).copied().collect(), strides.map(stage).collect());
        Some(Self { order, stages, current: (0, 0), bundle: Bundle::default() })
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
            for Target { process, members, posts } in &*targets {
                let send = &mut |body: Body| core.send_joined(*process, frame, body);
                for &index in due.iter().take_while(|&index| index < posts) {
                    self.bundle.add(&roll.region, (self.order[index], call, round), members, send);
                }
                self.bundle.flush(send);
            }
        }
    }
}

impl Link {
    /// The most that a member's first post in a call holds.
    #[inline]
    pub fn first_post_bytes(&self) -> usize {
        if self.spans_hosts() { LONG_POST_BYTES } else { POST_BYTES }
    }

    /// [`Link::measure`] in a group that spans hosts.
    pub(super) fn measure_far(&self, call: u64, round: usize, bytes: usize) {
        assert!(room(round).is_some_and(|room| bytes <= room));
        let docket = docket(&self.region, self.rank(), call);
        // SAFETY: the post is this member's, and is not yet published.
        unsafe {
            (*docket).lengths[round] = bytes as u32;
            if round == 0 {
                (*docket).addressed = 0;
            }
        }
    }

    /// Says that of this member's first post, which has been measured, all need the bytes before
    /// `start`, and each member only its `range` of those from there on. The ranges that are not
    /// empty never go backwards. What no member on a host needs may not reach it.
    ///
    /// True if those bytes will be sent from `source`, and so need not be put in the post.
    ///
    /// # Safety
    ///
    /// A `source` has the same bytes for as long as this member calls [`Link::relay`] for the post.
    pub unsafe fn address(
        &self,
        call: u64,
        start: usize,
        source: Option<*const u8>,
        range: impl Fn(usize) -> Range<usize>,
    ) -> bool {
        let Some(far) = self.far().filter(|far| far.hosts <= RADIX) else { return false };
        // Another member on this host would read the post, or relay it.
        let source = source.filter(|_| far.roll.near.len() == 1);
        let docket = docket(&self.region, self.rank(), call);
        // SAFETY: the post is this member's, and is not yet published.
        unsafe {
            let length = (*docket).lengths[0] as usize;
            for member in 0..self.size() {
                let Range { start: first, end } = range(member);
                assert!(first <= end && start + end <= length);
                (*docket).ranges[member] = [start + first, start + end].map(|at| at as u32);
            }
            ((*docket).lengths[0], (*docket).addressed) = (start as u32, 1);
            (*docket).source = source.unwrap_or_default();
        }
        source.is_some()
    }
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
                    for &Target { process: target, posts: limit, .. } in
                        &relay.stages[stage].targets
                    {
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
