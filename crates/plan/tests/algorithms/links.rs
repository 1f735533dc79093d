//! What the two-level plans cost: bytes on each host's link, hops, and streams.

use crate::groups::*;
use rankwise_plan::Collective::*;
use rankwise_plan::*;
use std::collections::HashMap;

const LARGE: usize = 1 << 30;

/// The plans that would be chosen for inputs of `bytes`.
fn chosen(group: &Group, collective: Collective, bytes: usize) -> Vec<Plan> {
    let (size, hosts) = (group.hosts.len(), group.placement().host_count());
    let root = if collective.has_root() { size / 2 } else { 0 };
    let call = Call { root, ..Call::new(collective) };
    plans(Workload::new(collective, size, hosts, bytes, NOTHING).algorithm(), group, call)
}

/// The most that any host sends or receives, in units of one rank's input.
fn busiest_link(group: &Group, collective: Collective, bytes: usize) -> f64 {
    let all = chosen(group, collective, bytes);
    let mut streams = HashMap::<_, usize>::new();
    for (reader, plan) in all.iter().enumerate() {
        for inlet in &plan.inlets {
            let (from, to) = (group.hosts[inlet.writer], group.hosts[reader]);
            for end in [(from, "out"), (to, "in")] {
                *streams.entry(end).or_default() += usize::from(from != to);
            }
        }
    }
    let portions = all[0].parts * if collective.splits() { all.len() } else { 1 };
    streams.into_values().max().unwrap() as f64 / portions as f64
}

#[track_caller]
fn assert_link(group: &Group, collective: Collective, bytes: usize, expected: f64) {
    let found = busiest_link(group, collective, bytes);
    assert!((found - expected).abs() < 1e-9, "{collective:?}: {found}, not {expected}: {group:?}");
}

#[test]
fn aligned_blocks_meet_the_bandwidth_bounds() {
    for (hosts, each) in [(2, 1), (2, 2), (2, 64), (3, 1), (3, 4), (5, 8), (16, 8), (70, 2)] {
        let (group, foreign) = (blocks(&vec![each; hosts]), (hosts - 1) as f64 / hosts as f64);
        assert_link(&group, AllReduce, LARGE, 2.0 * foreign);
        assert_link(&group, Reduce, LARGE, 1.0);
        assert_link(&group, Broadcast, LARGE, 1.0);
        assert_link(&group, ReduceScatter, LARGE, foreign);
        for bytes in [4 << 10, LARGE] {
            assert_link(&group, AllGather, bytes, ((hosts - 1) * each) as f64);
        }
    }
}

#[test]
fn uneven_hosts_own_equal_shares() {
    assert_link(&blocks(&[16, 4, 2, 1]), AllReduce, LARGE, 1.5);
    assert_link(&blocks(&[16, 4, 2, 1]), Reduce, LARGE, 1.0);
    // Each host holds two subtrees, sends half of each, and sends half of the result.
    assert_link(&blocks(&[3, 3]), AllReduce, LARGE, 1.5);
}

#[test]
fn moving_data_costs_the_same_on_any_placement() {
    for (group, lacked) in [(blocks(&[9, 1, 3, 2]), 14.0), (spread(15, |rank| rank % 5), 12.0)] {
        assert_link(&group, Broadcast, LARGE, 1.0);
        assert_link(&group, AllGather, LARGE, lacked);
    }
}

#[test]
fn round_robin_sends_every_input_once() {
    // A host sends three quarters of its 8 inputs, and its quarter of the result three times.
    assert_link(&spread(32, |rank| rank % 4), AllReduce, LARGE, 6.75);
}

#[test]
fn the_ranks_of_a_host_work_alike() {
    for group in [blocks(&[8; 2]), blocks(&[4; 3]), blocks(&[16; 8])] {
        let terms = |plan: &Plan| plan.steps.iter().map(|step| step.terms.len()).sum::<usize>();
        let work = Vec::from_iter(chosen(&group, AllReduce, LARGE).iter().map(terms));
        assert!(2 * work.iter().max().unwrap() <= 3 * work.iter().min().unwrap(), "{work:?}");
    }
}

#[test]
fn few_outlets_leave_large_chunks() {
    for (hosts, each, most) in [(2, 1, 3), (2, 2, 9), (4, 8, 24), (16, 8, 35), (8, 64, 42)] {
        let group = blocks(&vec![each; hosts]);
        for collective in [AllReduce, Reduce, Broadcast, Gather] {
            let limit = chosen(&group, collective, LARGE)[0].outlet_limit;
            assert!(limit <= most, "{collective:?} on {hosts} hosts of {each}: {limit}");
        }
    }
}

/// The most streams, and the most of those between hosts, on a path that ends in a step.
fn depth(group: &Group, all: &[Plan], rank: usize, step: &Step) -> (usize, usize) {
    let through = |term: &Term| {
        let Source::Inlet(inlet) = term.source else { return (0, 0) };
        let Inlet { writer, number, .. } = all[rank].inlets[inlet];
        let outlet = all[writer].outlets.iter().position(|outlet| outlet.number == number).unwrap();
        let feeder = all[writer].steps.iter().find(|s| s.sinks.contains(&Sink::Outlet(outlet)));
        let (hops, crossings) = depth(group, all, writer, feeder.unwrap());
        (hops + 1, crossings + usize::from(group.hosts[writer] != group.hosts[rank]))
    };
    step.terms.iter().map(through).fold((0, 0), |a, b| (a.0.max(b.0), a.1.max(b.1)))
}

#[test]
fn small_data_takes_a_shallow_tree_with_a_bounded_fan_in() {
    for (group, most_crossings) in [
        (blocks(&[8; 4]), 2),
        (blocks(&[8; 64]), 6),
        (blocks(&[1; 256]), 8),
        (blocks(&[24; 41]), 8),
        (spread(1000, |rank| rank % 20), 7),
    ] {
        let all = chosen(&group, AllReduce, 4 << 10);
        let bound = Algorithm::HostTree.hops(AllReduce, all.len(), group.placement().host_count());
        for (rank, plan) in all.iter().enumerate() {
            let (hops, crossings) = depth(&group, &all, rank, plan.steps.last().unwrap());
            assert!(hops <= bound && crossings <= most_crossings, "{hops}, {crossings}: {group:?}");
            assert!(plan.inlets.len() <= 20 && plan.outlet_limit <= 6, "{plan:?}");
        }
    }
}
