//! The time of the opening exchange, and of any data that it carries.
//!
//! On one host it has the rounds of [`opening`]. Between hosts it is a relay: in stage `s` each host
//! holds the posts of the `DIRECT_HOSTS^s` hosts up to its own, round a ring, and sends them to
//! `DIRECT_HOSTS - 1` hosts further on. Then every rank reads every post. If one stage is enough, a
//! post's data goes only to the hosts that need it.

use super::{Direction, LinkLoad, Prediction, Simulation, Time};
use crate::call::Collective::*;
use crate::opening::{RADIX, opening};
use crate::order::partition;
use crate::placement::Hosts;
use crate::select::{DIRECT_HOSTS, LEAST_ADDRESSED};
use std::iter::successors;

/// A rank reads at least a cache line of each post.
const LINE: f64 = 64.0;

/// For a call whose inputs are all carried.
pub(super) fn carrying(simulation: &Simulation, hosts: &Hosts) -> Prediction {
    let Simulation { placement, call, bytes, machine, .. } = *simulation;
    let (size, count) = (placement.size(), hosts.count());
    let (mut time, mut link) = (Time::default(), None);
    let posts = if count == 1 {
        let rounds = opening(size, 0, RADIX);
        time.opening = rounds.len() as f64 * machine.host_latency;
        rounds.iter().map(|round| round.speakers.len()).sum()
    } else {
        // Posts go to a host's first rank, and come back from it.
        time.opening = if size > count { 2.0 * machine.host_latency } else { 0.0 };
        let relay = Relay::new(simulation, hosts);
        let mut totals = vec![[0.0; 2]; count];
        let strides = successors(Some(1), |stride| Some(stride * DIRECT_HOSTS));
        for stride in strides.take_while(|&stride| stride < count) {
            let (bare, full) = (relay.stage(stride, false), relay.stage(stride, true));
            let [bare_time, full_time] = [&bare, &full].map(|links| {
                links.as_flattened().iter().copied().fold(0.0, f64::max) / machine.bandwidth
            });
            let frames = 2 * relay.distances(stride).count();
            // A last stage that has only early posts to send does not wait for the one before it.
            let waits = count - stride > stride / DIRECT_HOSTS;
            time.opening += if waits { machine.latency } else { 0.0 };
            time.opening += bare_time + frames as f64 * machine.overhead;
            time.bandwidth += full_time - bare_time;
            let sums = totals.as_flattened_mut().iter_mut();
            sums.zip(full.as_flattened()).for_each(|(sum, bytes)| *sum += bytes);
        }
        for (host, [sent, received]) in totals.into_iter().enumerate() {
            let host = placement.hosts[hosts.members(host)[0]];
            LinkLoad { host, direction: Direction::Out, bytes: sent }.challenge(&mut link);
            LinkLoad { host, direction: Direction::In, bytes: received }.challenge(&mut link);
        }
        size
    };
    time.opening += posts as f64 * LINE / machine.host_bandwidth;

    // A rank copies its input into its post, and its result out of those that it needs.
    let sources = match call.collective {
        Broadcast | Scatter => 1,
        collective if collective.combines() => posts,
        _ => size,
    };
    let piece = if call.collective.splits() { bytes.div_ceil(size) } else { bytes };
    time.hosts = (bytes as f64 + sources as f64 * piece as f64) / machine.host_bandwidth;
    Prediction { time, link, sample: None }
}

struct Relay<'a> {
    simulation: &'a Simulation<'a>,
    hosts: &'a Hosts<'a>,
    /// The ranks on the hosts before each one, twice round the ring.
    ranks: Vec<usize>,
    /// The same for the ranks that have an input.
    inputs: Vec<usize>,
}

impl<'a> Relay<'a> {
    fn new(simulation: &'a Simulation, hosts: &'a Hosts) -> Self {
        let call = simulation.call;
        let running = |counts: &dyn Fn(usize) -> bool| {
            let mut sums = vec![0];
            for host in 0..2 * hosts.count() {
                let members = hosts.members(host % hosts.count()).iter();
                sums.push(sums[host] + members.filter(|&&rank| counts(rank)).count());
            }
            sums
        };
        let inputs = running(&|rank| call.collective.takes_from(rank, call.root));
        Self { simulation, hosts, ranks: running(&|_| true), inputs }
    }

    fn distances(&self, stride: usize) -> impl Iterator<Item = usize> {
        (stride..self.hosts.count()).step_by(stride).take(DIRECT_HOSTS - 1)
    }

    /// The bytes of each input that go to `host`.
    fn wanted_by(&self, host: usize) -> usize {
        let Simulation { placement, call, bytes, .. } = *self.simulation;
        let piece = |&rank: &usize| partition(bytes, placement.size(), rank).len();
        match call.collective {
            _ if self.hosts.count() > DIRECT_HOSTS || bytes < LEAST_ADDRESSED => bytes,
            Gather | Reduce if host != self.hosts.of(call.root) => 0,
            collective if collective.splits() => self.hosts.members(host).iter().map(piece).sum(),
            _ => bytes,
        }
    }

    /// The bytes that leave and enter each host in a stage.
    fn stage(&self, stride: usize, with_data: bool) -> Vec<[f64; 2]> {
        let (count, protocol) = (self.hosts.count(), self.simulation.protocol);
        let mut links = vec![[0.0; 2]; count];
        for (from, distance) in (0..count).flat_map(|h| self.distances(stride).map(move |d| (h, d)))
        {
            let (to, end) = ((from + distance) % count, count + from + 1);
            let held =
                |sums: &[usize]| (sums[end] - sums[end - stride.min(count - distance)]) as f64;
            let data = if with_data { self.wanted_by(to) as f64 } else { 0.0 };
            let bytes = protocol.frame_bytes as f64
                + held(&self.ranks) * protocol.post_bytes as f64
                + held(&self.inputs) * data;
            links[from][0] += bytes;
            links[to][1] += bytes;
        }
        links
    }
}
