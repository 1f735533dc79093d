//! What a sample predicts, beside what all the plans do.

use crate::*;
use rankwise_plan::Collective::*;

/// The least sample's error, as a share of the time from all the plans.
fn error(mut simulation: Simulation) -> f64 {
    simulation.machine = Machine::default();
    simulation.protocol.window = |_, _, _| Window { chunk_bytes: 32 * KIB, chunks: 2 };
    let [whole, part] = [usize::MAX, 0].map(|effort| simulation.predict_with_effort(effort));
    assert!(whole.sample.is_none() && part.sample.unwrap().ranks < simulation.placement.size() / 2);
    (part.time.total() / whole.time.total() - 1.0).abs()
}

#[test]
fn a_few_plans_stand_for_all() {
    let survivors = Vec::from_iter((0..200).filter(|rank| rank % 37 != 5 && rank / 4 != 9));
    for (name, group) in [
        ("aligned", Group::blocks(16, 8)),
        ("unaligned", Group::blocks(13, 12)),
        ("a rank a host", Group::blocks(130, 1)),
        ("two hosts", Group::blocks(2, 128)),
        ("round-robin", Group::new(150, |rank| rank % 11)),
        ("survivors", Group::new(survivors.len(), |rank| survivors[rank] / 8)),
    ] {
        for (collective, bytes) in
            Collective::ALL.into_iter().flat_map(|c| [(c, 8 << 10), (c, 8 << 20)])
        {
            let (size, hosts) =
                (group.hosts.len(), *group.hosts.iter().max().unwrap() as usize + 1);
            let algorithm =
                Workload::new(collective, size, hosts, bytes, Reach::default()).algorithm();
            // Its plans are so small that a real effort builds them all.
            if algorithm != Algorithm::HostTree {
                let mut simulation = group.simulate(collective, bytes, Way::Planned(algorithm));
                simulation.call.root = if collective.has_root() { 77 } else { 0 };
                let error = error(simulation);
                assert!(error < 0.1, "{collective:?} of {bytes}, {name}: {error}");
            }
        }
    }
}

#[test]
fn a_few_plans_stand_for_a_long_chain() {
    for (sizes, failed) in [(&[192][..], &[][..]), (&[12, 16], &[]), (&[195], &[0, 50, 51])] {
        let chain = route(sizes, "fanout:1", failed);
        for group in [Group::blocks(192, 1), Group::blocks(24, 8), Group::new(192, |r| r % 24)] {
            for (collective, root) in [(Gather, 0), (Gather, 77), (Scatter, 0), (Scatter, 77)] {
                let mut simulation = group.simulate(collective, 1 << 20, Way::Routed(&chain));
                simulation.call.root = root;
                let error = error(simulation);
                assert!(error < 0.1, "{collective:?} at {root} on {chain}: {error}");
            }
        }
    }
}
