//! A link's dealings with the members on other hosts.

use super::frame::NO_LANE;
use super::recovery::Stage;
use super::relay::Relay;
use super::switchboard::{Roll, Route};
use super::{Core, Frame, Kind, Network, User};
use crate::departure::Departure;
use crate::link::Link;
use crate::platform::{MIRRORED, measure_post};
use crate::protocol::Status;
use crate::region::Region;
use crate::wire::{Body, FRAME_BYTES};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// What a link has besides, if its group spans hosts.
pub(crate) struct Far {
    pub(super) roll: Arc<Roll>,
    pub(super) rank: usize,
    pub hosts: usize,
    relay: Option<Mutex<Relay>>,
    pub(super) recovery: Mutex<Stage>,
    /// The only other process, if there is just one.
    partner: Option<u32>,
    user: User,
}

impl Far {
    /// `None` if all the members are on this host.
    pub fn new(
        network: &Arc<Network>,
        id: u64,
        regions: [&Region; 2],
        link: &Link,
    ) -> Option<Self> {
        let (rank, hosts, processes) = (link.rank(), link.hosts(), link.processes());
        let is_far: Box<[bool]> = hosts.iter().map(|&host| host != hosts[rank]).collect();
        let first_far = processes[is_far.iter().position(|&far| far)?];
        let partner = Some(first_far)
            .filter(|&only| (0..hosts.len()).all(|m| !is_far[m] || processes[m] == only));
        let mut core = network.core();
        let route = core.board.routes.entry(id).or_insert_with(|| {
            let roll = Roll {
                id,
                region: regions[0].clone(),
                first: regions[1].clone(),
                numbers: link.members().into(),
                processes: processes.into(),
                near: (0..hosts.len()).filter(|&member| !is_far[member]).collect(),
                has_left: hosts.iter().map(|_| AtomicBool::new(false)).collect(),
                is_far,
            };
            Route {
                roll: Arc::new(roll),
                links: 0,
                hearsay: Default::default(),
                feeds: Default::default(),
            }
        });
        route.links += 1;
        let (roll, relay) =
            (Arc::clone(&route.roll), Relay::new(hosts, processes, rank).map(Mutex::new));
        let hosts = hosts.iter().collect::<std::collections::HashSet<_>>().len();
        Some(Self {
            roll,
            rank,
            hosts,
            relay,
            recovery: Mutex::default(),
            partner,
            user: User::new(network),
        })
    }

    pub(super) fn network(&self) -> &Network {
        &self.user.0
    }

    pub(super) fn core(&self) -> MutexGuard<'_, Core> {
        self.network().core()
    }

    pub(super) fn route<'c>(&self, core: &'c mut Core) -> &'c mut Route {
        core.board.routes.get_mut(&self.roll.id).expect("a link keeps its route")
    }

    #[inline]
    pub fn is_far(&self, member: usize) -> bool {
        self.roll.is_far[member]
    }

    pub fn has_left(&self, member: usize) -> bool {
        self.roll.has_left[member].load(Relaxed)
    }

    pub fn poll(&self, awaited: Option<usize>) {
        let awaited = awaited.filter(|&member| self.is_far(member));
        self.network().poll(awaited.map(|member| self.roll.processes[member]).or(self.partner));
    }

    /// Sends `frame` from this member to member `to`.
    pub fn send(&self, to: usize, frame: Frame, body: &[u8]) {
        self.send_joined(to, frame, [body, &[]]);
    }

    pub fn send_joined(&self, to: usize, frame: Frame, body: Body) {
        let frame = Frame { group: self.roll.id, from: self.rank, to, ..frame };
        self.core().send_joined(self.roll.processes[to], frame, body);
    }

    /// Sends `frame` from this member to each process that has far members and is `wanted`.
    pub(super) fn send_all(
        &self,
        core: &mut Core,
        frame: Frame,
        body: &[u8],
        wanted: impl Fn(&Core, u32) -> bool,
    ) {
        let far = (0..self.roll.processes.len()).filter(|&member| self.is_far(member));
        let mut processes: Vec<_> = far.map(|member| self.roll.processes[member]).collect();
        processes.sort_unstable();
        processes.dedup();
        for process in processes {
            if wanted(core, process) {
                core.send(process, Frame { group: self.roll.id, from: self.rank, ..frame }, body);
            }
        }
    }

    /// Whether more than `most` bytes wait to go to `member`. If so, this host's members are woken
    /// when the wire next moves.
    pub fn is_choked(&self, member: usize, most: usize) -> bool {
        let mut core = self.core();
        let choked = core.backlog(self.roll.processes[member]) > most;
        core.board.choked |= choked;
        choked
    }

    /// Sends chunk `count` of an outlet, which lies at `offset` of this member's staging.
    pub fn send_chunk(
        &self,
        reader: usize,
        (call, outlet, count): (u64, usize, usize),
        offset: usize,
        chunk: &[u8],
    ) {
        for (index, part) in chunk.chunks(FRAME_BYTES).enumerate() {
            let (start, frame) = (index * FRAME_BYTES, Frame::new(Kind::Chunk));
            let second = if start + part.len() == chunk.len() { count as u32 } else { 0 };
            self.send(
                reader,
                Frame {
                    index: outlet,
                    number: call,
                    first: (offset + start) as u32,
                    second,
                    ..frame
                },
                part,
            );
        }
    }

    /// Tells `writer` that `count` chunks of its outlet have been read.
    pub fn send_read(
        &self,
        writer: usize,
        (call, outlet, count): (u64, usize, usize),
        lane: Option<usize>,
    ) {
        let (first, second) = (lane.map_or(NO_LANE, |lane| lane as u32), count as u32);
        self.send(
            writer,
            Frame { index: outlet, number: call, first, second, ..Frame::new(Kind::Read) },
            &[],
        );
    }

    /// Tells the far members that this one has left, in the way that its seat says.
    pub fn announce(&self) {
        let Some((frame, body)) = self.roll.farewell(self.rank) else { return };
        // A plain end is news only to those who wait for it, and they have asked by then. On a
        // wire that cannot tell when a process has ended, they might ask too late.
        let everyone = !body.is_empty() || !self.network().survives_loss;
        let knows = |core: &Core, process| {
            core.wire.as_ref().is_some_and(|wire| wire.knows(process as usize))
        };
        let (mut core, status) = (self.core(), self.roll.region.standing(self.rank).get());
        core.has_failed |= matches!(status, Status::GaveUp | Status::Failed);
        self.send_all(&mut core, frame, &body, |core, process| everyone || knows(core, process));
    }

    /// A far member's status, why it has left, and whether it is known to have ended.
    pub(super) fn standing(
        &self,
        core: &mut Core,
        member: usize,
    ) -> Option<(Status, Departure, bool)> {
        let said =
            self.route(core).hearsay.get(&member).and_then(|hearsay| hearsay.left().cloned());
        match (said, core.board.losses.get(self.roll.processes[member])) {
            (Some((status, departure)), lost) if status >= Status::Finished || lost.is_none() => {
                Some((status, departure, status >= Status::Finished))
            }
            (said, Some(lost)) => {
                let departure = said.map_or_else(|| lost.departure(), |said| said.1);
                Some((Status::Failed, departure, lost.loss != crate::wire::Loss::Silent))
            }
            (_, None) => None,
        }
    }

    pub fn departure(&self, member: usize) -> Option<Departure> {
        self.standing(&mut self.core(), member).map(|standing| standing.1)
    }

    pub fn completed(&self, member: usize) -> u64 {
        self.route(&mut self.core()).hearsay.get(&member).map_or(0, |hearsay| hearsay.completed)
    }

    /// Makes sure that this process will hear if a far member leaves.
    pub fn watch(&self, member: usize) {
        let mut core = self.core();
        if !std::mem::replace(
            &mut self.route(&mut core).hearsay.entry(member).or_default().watched,
            true,
        ) {
            let frame = Frame { group: self.roll.id, to: member, ..Frame::new(Kind::Watch) };
            core.send(self.roll.processes[member], frame, &[]);
        }
    }

    /// Stops filling this member's queues, so that they can be freed.
    pub fn stop_feeds(&self) {
        self.route(&mut self.core()).feeds.retain(|&(reader, _), _| reader != self.rank);
    }
}

impl Drop for Far {
    fn drop(&mut self) {
        if self.network().is_inherited() {
            return;
        }
        let mut core = self.core();
        self.route(&mut core).links -= 1;
        if self.route(&mut core).links == 0 {
            core.board.routes.remove(&self.roll.id);
        }
    }
}

impl Link {
    /// Says how much of this member's draft must reach the others, if the link [copies](Link::copies).
    #[inline]
    pub fn measure(&self, call: u64, round: usize, bytes: usize) {
        if MIRRORED {
            measure_post(self.region.post_of(self.rank(), call, round).0, bytes);
        } else if self.spans_hosts() {
            self.measure_far(call, round, bytes);
        }
    }

    /// In a group that spans hosts every member reads every post, and a member must call this while
    /// it waits for a round's posts, and once more when it has seen them all. `impatient` passes on
    /// what has come though more is missing.
    #[inline]
    pub fn relay(&self, call: u64, round: usize, impatient: bool) {
        if let Some(far @ Far { relay: Some(relay), .. }) = self.far() {
            let mut relay = relay.lock().unwrap_or_else(PoisonError::into_inner);
            relay.advance(&far.roll, || far.core(), (call, round), impatient);
        }
    }
}
