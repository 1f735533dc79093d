use crate::strategies::{cases, own_trees, seeded};
use proptest::prelude::*;
use proptest::sample::Index;
use rankwise_plan::*;
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

fn calls(root: usize) -> impl Iterator<Item = Call> {
    let served = Collective::ALL.into_iter().filter(|&collective| Route::serves(collective));
    served.map(move |c| Call { root: if c.has_root() { root } else { 0 }, ..Call::new(c) })
}

/// Each rank in a process of its own, with `each` on a host.
fn ids(size: usize, each: usize) -> (Vec<u32>, Vec<u32>) {
    (0..size).map(|rank| (rank as u32, (rank / each) as u32)).unzip()
}

fn placed((processes, hosts): &(Vec<u32>, Vec<u32>)) -> Placement<'_> {
    Placement { processes, hosts }
}

fn plans_on(route: &Route, placement: Placement, call: Call) -> Vec<Plan> {
    (0..route.size()).map(|rank| route.plan(placement, rank, call)).collect()
}

fn plans(route: &Route, call: Call) -> Vec<Plan> {
    plans_on(route, placed(&ids(route.size(), route.size())), call)
}

fn check(route: &Route, call: Call) {
    for each in [route.size(), 3] {
        check_on(route, placed(&ids(route.size(), each)), call);
    }
}

/// The verifier accepts the plans, and their streams run along every edge and nowhere else.
fn check_on(route: &Route, placement: Placement, call: Call) {
    let plans = plans_on(route, placement, call);
    assert_eq!(verify(placement, call, &plans), Ok(()), "{call:?}");
    assert!(plans.iter().all(|plan| plan.lenders.is_empty()));

    let inlets = plans.iter().enumerate().map(|(to, plan)| (to, &plan.inlets));
    let used = inlets.flat_map(|(to, inlets)| inlets.iter().map(move |inlet| (inlet.writer, to)));
    let directed = |&(parent, child): &Edge| match call.collective {
        Collective::Broadcast | Collective::Scatter => vec![(parent, child)],
        Collective::Gather | Collective::Reduce => vec![(child, parent)],
        _ => vec![(parent, child), (child, parent)],
    };
    let expected = BTreeSet::from_iter(route.schedule(call).edges().iter().flat_map(directed));
    assert_eq!(BTreeSet::from_iter(used), expected, "{call:?}");
}

proptest! {
    #![proptest_config(seeded(400))]

    /// A route is the tiling's tree with the survivors renumbered, and changes no result.
    #[test]
    fn tilings_give_sound_plans(case in cases(), root in any::<Index>()) {
        let route = Route::tiled(&case.mesh, case.tiling, &case.failed).unwrap();
        let live = case.live();
        for call in calls(root.index(live.len())) {
            check(&route, call);
            let origin = if call.collective.has_root() { live[call.root] } else { case.mesh.offset() };
            let tree = SpanningTree::new(&case.mesh, case.tiling, origin, &case.failed).unwrap();
            let given = Route::along(&tree.schedule(Traversal::BreadthFirst));
            prop_assert_eq!(route.schedule(call), given.schedule(call));
            prop_assert_eq!(plans(&route, call), plans(&given, call));
        }
    }

    #[test]
    fn any_tree_gives_sound_plans(schedule in own_trees(), root in any::<Index>()) {
        let route = Route::along(&schedule);
        calls(root.index(route.size())).for_each(|call| check(&route, call));
    }
}

#[test]
fn a_member_forwards_the_whole_subtrees_that_it_holds() {
    let streams_from = |sizes: [usize; 2], rank| {
        let route = Route::tiled(&Mesh::new(sizes).unwrap(), Tiling::Block, &[]).unwrap();
        let outlets = plans(&route, Call::new(Collective::Reduce)).swap_remove(rank).outlets;
        Vec::from_iter(outlets.iter().map(|outlet| (outlet.number, outlet.partial)))
    };
    assert_eq!(streams_from([2, 4], 4), [(4, true)]);
    assert_eq!(streams_from([2, 3], 3), [(3, false), (4, true)]);
}

#[test]
fn an_edge_can_carry_more_streams_than_there_are_lanes() {
    let size = 4 * LANES;
    let odd_and_even = (1..size).map(|rank| (if rank == 1 { 0 } else { rank % 2 }, rank));
    let route = Route::along(&Schedule::new(0..size, 0, odd_and_even).unwrap());
    assert_eq!(plans(&route, Call::new(Collective::Reduce))[1].outlets.len(), size / 2);
    calls(0).for_each(|call| check(&route, call));
}

#[test]
fn the_verifier_wants_a_lane_for_a_stream_with_two_readers() {
    let route = Route::tiled(&Mesh::new([3]).unwrap(), Tiling::Block, &[]).unwrap();
    let call = Call::new(Collective::Broadcast);
    let mut plans = plans(&route, call);
    plans[0].outlets[0].lane = None;
    assert!(verify(placed(&ids(3, 3)), call, &plans).unwrap_err().what.contains("lane"));
}

#[test]
fn a_plan_among_a_million_takes_less_than_a_millisecond() {
    for (mesh, tiling) in
        [("100x100x100", "block"), ("1000x1000", "bisection"), ("1000000", "fanout:4")]
    {
        let failed = [0, 1, 5000, 500_000, 999_000];
        let route = Route::tiled(&mesh.parse().unwrap(), tiling.parse().unwrap(), &failed).unwrap();
        let ids = ids(route.size(), 100);
        // The root of a scatter or gather has a stream for each of the million.
        for call in
            calls(777_777).filter(|call| !call.collective.splits() && !call.collective.joins())
        {
            let once = |rank| {
                let start = Instant::now();
                assert!(!route.plan(placed(&ids), rank, call).steps.is_empty());
                start.elapsed()
            };
            let time = |rank| (0..9).map(|_| once(rank)).min().unwrap();
            let slowest = [0, 499_997, 777_777, 999_994].map(time).into_iter().max().unwrap();
            println!("{mesh} {tiling} {:?}: {slowest:?}", call.collective);
            assert!(slowest < Duration::from_millis(1), "{mesh} {tiling} {call:?}: {slowest:?}");
        }
    }
}
