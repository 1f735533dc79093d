//! Which ranks' plans to build: all of them if that is cheap, and else a sample.
//!
//! The time is set by the slowest cores and links, so a sample starts with the hosts that differ most.
//! A link's load is a sum over its host's ranks. Those that are left out are taken to lie between
//! their sampled neighbours, and more are sampled wherever that leaves the sum in doubt.

use super::depth::{Tracer, weight};
use super::load::{Demand, by_phase};
use super::timing::Tally;
use super::{Direction, Sample, Simulation};
use crate::placement::Hosts;
use crate::planner::Planner;
use std::collections::{BTreeMap, BTreeSet};

/// The plans from which the weight of all is judged.
const PROBES: usize = 8;
/// A gap between sampled ranks may leave this share of their host's traffic in doubt.
const DOUBT: f64 = 0.005;
/// To settle such doubt, up to this many more ranks of a host are sampled, whatever the effort.
const MOST_FOR_DOUBT: usize = 64;
/// One host gets at most one part in this many of the effort.
const SHARES: usize = 8;

/// The loads of the whole group. `landmarks` are ranks that no sample should miss.
pub(super) fn survey(
    simulation: &Simulation,
    planner: &Planner,
    landmarks: &[usize],
    effort: usize,
) -> (Tally, Option<Sample>) {
    let (hosts, thorough) = (planner.hosts, is_affordable(planner, landmarks, effort));
    let mut survey = Survey {
        simulation,
        landmarks,
        tracer: Tracer::new(planner, thorough),
        tally: Tally::new(simulation.machine),
        sample: Sample::default(),
    };
    if thorough {
        (0..hosts.count()).for_each(|host| survey.add_host(host, usize::MAX));
        return (survey.tally, None);
    }
    let extremes = extremes(hosts, landmarks);
    extremes.iter().for_each(|&host| survey.add_host(host, effort / SHARES));
    for host in scattered(hosts.count()).filter(|host| !extremes.contains(host)) {
        if survey.tracer.spent >= effort {
            break;
        }
        survey.add_host(host, effort / SHARES);
    }
    (survey.tally, Some(survey.sample))
}

/// All of `0..count`, in an order whose every start is spread evenly and has no short period.
fn scattered(count: usize) -> impl Iterator<Item = usize> {
    let all = count.next_power_of_two();
    // Any odd stride reaches every place, and the golden section spreads them best.
    let stride = (all as f64 * 0.618) as usize | 1;
    (1..=all).map(move |turn| turn.wrapping_mul(stride) % all).filter(move |&place| place < count)
}

fn is_affordable(planner: &Planner, landmarks: &[usize], effort: usize) -> bool {
    let size = planner.hosts.placement.size();
    let probes = scattered(size).filter(|rank| !landmarks.contains(rank)).take(PROBES);
    let mut weights = probes.map(|rank| planner.plan(rank, None)).map(|p| weight(&p).max(p.parts));
    let add = |sum: usize, weight| Some(sum + weight).filter(|sum| sum / PROBES <= effort / size);
    weights.try_fold(0, add).is_some()
}

/// The landmarks' hosts and the next, and those with the most and fewest ranks, and most subtrees.
fn extremes(hosts: &Hosts, landmarks: &[usize]) -> BTreeSet<usize> {
    let (all, ranks) = (0..hosts.count(), |&host: &usize| hosts.members(host).len());
    let mut subtrees = vec![0; hosts.count()];
    hosts.subtrees().for_each(|ranks| subtrees[hosts.of(ranks.start)] += 1);
    let extremes = [
        Some((hosts.of(landmarks[0]) + 1) % hosts.count()),
        all.clone().min_by_key(ranks),
        all.clone().rev().max_by_key(ranks),
        all.rev().max_by_key(|&host| subtrees[host]),
    ];
    landmarks.iter().map(|&rank| hosts.of(rank)).chain(extremes.into_iter().flatten()).collect()
}

struct Survey<'a> {
    simulation: &'a Simulation<'a>,
    landmarks: &'a [usize],
    tracer: Tracer<'a>,
    tally: Tally,
    sample: Sample,
}

/// The sampled ranks of a host, by their places among its members, with their traffic.
type Seen = BTreeMap<usize, ([f64; 2], Demand)>;

impl Survey<'_> {
    fn add_host(&mut self, host: usize, effort: usize) {
        let members = self.tracer.planner.hosts.members(host);
        let seen = self.sample_ranks(members, effort);
        self.sample.hosts += 1;
        self.sample.ranks += seen.len();
        seen.values().for_each(|(_, demand)| self.tally.add_core(&demand.core));
        let id = self.simulation.placement.hosts[members[0]];
        for (way, direction) in [Direction::Out, Direction::In].into_iter().enumerate() {
            let loads =
                seen.values().zip(multiplicities(&seen)).flat_map(|((_, demand), count)| {
                    demand.link[way].iter().map(move |load| load.times(count))
                });
            self.tally.add_link(id, direction, &by_phase(loads.collect()));
        }
    }

    fn sample_ranks(&mut self, members: &[usize], effort: usize) -> Seen {
        let (mut seen, start) = (Seen::new(), self.tracer.spent);
        let landmarks = self.landmarks.iter().filter_map(|rank| members.binary_search(rank).ok());
        let mut first = [0, members.len() / 2, members.len() - 1].into_iter().chain(landmarks);
        let (mut others, mut doubts) = (scattered(members.len()), 0..MOST_FOR_DOUBT);
        loop {
            let next = (first.next())
                .or_else(|| others.next().filter(|_| self.tracer.spent - start < effort))
                .or_else(|| doubts.next().and_then(|_| most_in_doubt(&seen)));
            let Some(place) = next else { return seen };
            seen.entry(place).or_insert_with(|| {
                let demand = Demand::of(members[place], self.simulation, &mut self.tracer);
                (demand.traffic(), demand)
            });
        }
    }
}

/// How many ranks each sampled one stands for: itself, and half of the gap on either side.
fn multiplicities(seen: &Seen) -> impl Iterator<Item = f64> + use<> {
    let places = Vec::from_iter(seen.keys().copied());
    (0..places.len()).map(move |at| {
        let (before, after) = (at.saturating_sub(1), (at + 1).min(places.len() - 1));
        1.0 + (places[after] - places[before] - (after - before)) as f64 / 2.0
    })
}

/// The middle of the gap that leaves the host's traffic most in doubt, if that is too much.
fn most_in_doubt(seen: &Seen) -> Option<usize> {
    let weighed = seen.values().zip(multiplicities(seen));
    let total: f64 = weighed.map(|(([sent, received], _), count)| (sent + received) * count).sum();
    let gaps =
        seen.iter().zip(seen.iter().skip(1)).map(|((&from, (one, _)), (&to, (other, _)))| {
            let difference = (one[0] - other[0]).abs() + (one[1] - other[1]).abs();
            (difference * (to - from - 1) as f64 / 2.0, from.midpoint(to))
        });
    let (doubt, place) = gaps.max_by(|one, other| one.0.total_cmp(&other.0))?;
    (doubt > DOUBT * total).then_some(place)
}
