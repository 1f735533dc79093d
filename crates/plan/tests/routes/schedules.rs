use crate::strategies::{own_trees, seeded};
use proptest::prelude::*;
use rankwise_plan::*;
use std::collections::BTreeSet;

#[test]
fn what_is_not_a_tree_is_refused_by_name() {
    for (edges, message) in [
        (&[(0, 1), (1, 2), (2, 3), (3, 0)][..], "cycle: 0 -> 1 -> 2 -> 3 -> 0"),
        (&[(0, 1), (1, 2), (2, 3), (3, 1)], "cycle: 1 -> 2 -> 3 -> 1"),
        (&[(0, 1), (2, 3), (3, 2)], "cycle: 2 -> 3 -> 2"),
        (&[(0, 1), (0, 2), (0, 3), (3, 3)], "cycle: 3 -> 3"),
        (&[(0, 1), (0, 3)], "unreached rank: no path leads from the root, 0, to rank 2"),
        (&[(0, 1), (0, 2), (3, 0)], "unreached rank: no path leads from the root, 0, to rank 3"),
        (&[(0, 1), (0, 2), (1, 3), (2, 3)], "two parents: rank 3 is sent to by 1 and by 2"),
        (&[(0, 1), (0, 2), (0, 3), (3, 7)], "unknown rank: 7 is not one of the 4 members"),
    ] {
        assert_eq!(Schedule::new(0..4, 0, edges.to_vec()).unwrap_err().to_string(), message);
    }
    assert_eq!(Schedule::new(0..1, 5, []), Err(ScheduleError::UnknownRank { rank: 5, size: 1 }));
}

#[test]
fn a_long_chain_needs_no_deep_stack() {
    let size = 100_000;
    let chain = Schedule::new(0..size, 0, (1..size).map(|rank| (rank - 1, rank))).unwrap();
    assert_eq!(chain.depth(), size - 1);
    for order in [Order::Rank, Order::Tree] {
        assert_eq!(Interpreter::new(&chain, order).reduce(|_| 1, |a, b| a + b), size);
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    /// Another root turns some edges round, and joins no new pair.
    #[test]
    fn rerooting_keeps_the_pairs(schedule in own_trees()) {
        let pairs = |s: &Schedule| BTreeSet::from_iter(s.edges().iter().map(|&(a, b)| (a.min(b), a.max(b))));
        for root in schedule.members() {
            let turned = schedule.rerooted(root).unwrap();
            prop_assert_eq!(pairs(&turned), pairs(&schedule));
            prop_assert!(Schedule::new(schedule.members(), root, turned.edges().to_vec()).is_ok());
        }
        prop_assert_eq!(schedule.rerooted(50), None);
    }
}
