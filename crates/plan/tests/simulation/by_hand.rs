//! Times that can be worked out on paper. A hop takes 1/8 s, and a link 1 s for a chunk of 1 KiB.

use crate::*;
use rankwise_plan::Algorithm::*;
use rankwise_plan::Collective::*;
use rankwise_plan::simulation::Way::*;

/// The hops between hosts, and the seconds on links.
fn hops_and_seconds(simulation: Simulation) -> (f64, f64) {
    let Prediction { time, sample, .. } = simulation.predict();
    assert_eq!((sample, time.hosts, time.windows), (None, 0.0, 0.0));
    (time.latency / LINKS_ONLY.latency, time.bandwidth)
}

#[test]
fn an_all_reduce_crosses_twice_and_hides_a_hop_once_it_is_pipelined() {
    for each in [1, 2, 4] {
        let group = Group::blocks(4, each);
        // Each host sends three quarters of its sum, and then its quarter of the result three times.
        let time = |bytes| hops_and_seconds(group.simulate(AllReduce, bytes, Planned(HostOwners)));
        assert_eq!(time(4 * KIB), (2.0, 6.0));
        assert_eq!(time(64 * KIB), (1.0, 96.0));
    }
}

#[test]
fn a_broadcast_pays_twice_for_its_first_chunks() {
    // The root sends a third to each owner. The last chunk of each then goes on to two more hosts.
    let group = Group::blocks(4, 1);
    let time = |bytes| hops_and_seconds(group.simulate(Broadcast, bytes, Planned(HostOwners)));
    assert_eq!(time(3 * KIB), (2.0, 3.0 + 2.0));
    assert_eq!(time(30 * KIB), (2.0, 30.0 + 2.0));
}

#[test]
fn a_tree_stores_and_forwards_at_each_level() {
    // Upwards a leader hears from three hosts on each of two levels. Downwards each tells four.
    let group = Group::blocks(16, 2);
    let time = |collective| hops_and_seconds(group.simulate(collective, KIB, Planned(HostTree)));
    assert_eq!(time(Reduce), (2.0, 6.0));
    assert_eq!(time(Broadcast), (2.0, 8.0));
    assert_eq!(time(AllReduce), (4.0, 14.0));
}

#[test]
fn a_ring_takes_a_hop_for_each_host() {
    let group = Group::blocks(5, 2);
    assert_eq!(hops_and_seconds(group.simulate(AllGather, KIB, Planned(HostRing))), (4.0, 8.0));
}

#[test]
fn pieces_follow_each_other_down_a_chain() {
    let (group, chain) = (Group::blocks(6, 1), route(&[6], "fanout:1", &[]));
    let time =
        |collective, bytes| hops_and_seconds(group.simulate(collective, bytes, Routed(&chain)));
    assert_eq!(time(Broadcast, 10 * KIB), (5.0, 10.0 + 4.0));
    // The farthest piece leaves last, and has four more links to cross.
    assert_eq!(time(Scatter, 6 * KIB), (5.0, 5.0 + 4.0));
    assert_eq!(time(Gather, KIB), (5.0, 5.0));
}

#[test]
fn the_busiest_link_is_named_by_its_hosts_id() {
    let group = Group::new(7, |rank| [9, 9, 9, 9, 4, 4, 7][rank]);
    let mut gather = group.simulate(Gather, 2 * KIB, Planned(Pull));
    (gather.call.root, gather.protocol.frame_bytes) = (6, 40);
    let bytes = 6.0 * 2.0 * (1024.0 + 40.0);
    assert_eq!(gather.predict().link, Some(LinkLoad { host: 7, direction: Direction::In, bytes }));
    assert_eq!(hops_and_seconds(gather), (1.0, bytes / 1024.0));
}

#[test]
fn a_long_link_waits_for_its_window() {
    // Two chunks take 2 s and their answer comes 20 s later, so windows start 22 s apart. The third
    // starts at 44 s, takes 4 s, and arrives 10 s later.
    let group = Group::blocks(2, 1);
    let mut broadcast = group.simulate(Broadcast, 12 * KIB, Planned(Pull));
    broadcast.machine.latency = 10.0;
    let expected =
        Time { opening: 10.0, latency: 10.0, windows: 36.0, bandwidth: 12.0, hosts: 0.0 };
    assert_eq!(broadcast.predict().time, expected);
}

#[test]
fn a_rank_pays_for_each_frame_and_each_copy() {
    let group = Group::blocks(9, 1);
    let mut gather = group.simulate(Gather, KIB, Planned(Pull));
    gather.machine = Machine { bandwidth: f64::INFINITY, overhead: 1.0, ..LINKS_ONLY };
    assert_eq!(gather.predict().time.hosts, 1.0 + 8.0);
    // A sender copies to the wire. The root copies eight pieces twice, and its own once.
    gather.machine = Machine { overhead: 0.0, host_bandwidth: KIB as f64, ..gather.machine };
    assert_eq!(gather.predict().time.hosts, 1.0 + 17.0);
}

#[test]
fn one_host_has_no_links() {
    let group = Group::blocks(1, 64);
    let mut all_reduce = group.simulate(AllReduce, KIB, Planned(Tree));
    all_reduce.machine.host_latency = 1.0;
    let Prediction { time, link, .. } = all_reduce.predict();
    // Two rounds of up to 16 posts, and then two levels of eight, up and down.
    assert_eq!((time, link), (Time { opening: 2.0, hosts: 4.0, ..Time::default() }, None));
}

#[test]
fn every_post_enters_every_host_in_a_hop_for_each_power_of_eight() {
    // The last stage sends one host's posts if there are 9, and eight's if 72, so it starts early.
    for (hosts, hops) in [(2, 1.0), (9, 1.0), (10, 2.0), (72, 2.0), (73, 3.0), (4096, 4.0)] {
        let group = Group::blocks(hosts, 3);
        let mut barrier = group.simulate(AllReduce, 0, Carried);
        barrier.protocol.post_bytes = KIB;
        let opening = hops * 0.125 + 3.0 * (hosts - 1) as f64;
        assert_eq!(barrier.predict().time, Time { opening, ..Time::default() }, "{hosts} hosts");
    }
}

#[test]
fn on_few_hosts_carried_data_goes_only_where_it_is_needed() {
    let seconds = |hosts, collective, bytes| {
        hops_and_seconds(Group::blocks(hosts, 2).simulate(collective, bytes, Carried)).1
    };
    assert_eq!(seconds(4, AllReduce, KIB), 6.0);
    assert_eq!(seconds(4, Broadcast, KIB), 3.0);
    assert_eq!(seconds(4, Scatter, 8 * KIB), 6.0);
    assert_eq!(seconds(4, AllToAll, 8 * KIB), 2.0 * 6.0);
    assert_eq!(seconds(4, AllToAll, KIB / 4), 6.0 / 4.0);
    assert_eq!(seconds(9, AllToAll, 18 * KIB), 16.0 * 18.0);
}
