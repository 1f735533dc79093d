use crate::strategies::{cases, own_trees, seeded};
use proptest::prelude::*;
use rankwise_plan::*;

fn name(rank: usize) -> String {
    rank.to_string()
}

fn join(left: String, right: String) -> String {
    format!("({left}+{right})")
}

/// The promised order, with no use of the crate's own idea of it.
fn promised(ranks: &[usize]) -> String {
    if let [rank] = ranks {
        return name(*rank);
    }
    let (left, right) = ranks.split_at(ranks.len().next_power_of_two() / 2);
    join(promised(left), promised(right))
}

fn preorder(schedule: &Schedule, rank: usize) -> Vec<usize> {
    [rank].into_iter().chain(schedule.children(rank).flat_map(|c| preorder(schedule, c))).collect()
}

fn folded(schedule: &Schedule, rank: usize) -> String {
    schedule.children(rank).map(|child| folded(schedule, child)).fold(name(rank), join)
}

fn check(schedule: &Schedule) {
    let preorder = preorder(schedule, schedule.root());
    let mut ascending = preorder.clone();
    ascending.sort_unstable();
    for (order, members, total) in [
        (Order::Rank, &ascending, promised(&ascending)),
        (Order::Tree, &preorder, folded(schedule, schedule.root())),
    ] {
        let interpreter = Interpreter::new(schedule, order);
        let own = Vec::from_iter(members.iter().map(|&rank| (rank, name(rank))));
        let same = Vec::from_iter(members.iter().map(|&rank| (rank, total.clone())));
        assert_eq!(interpreter.scatter(name), own);
        assert_eq!(interpreter.gather(name), own);
        assert_eq!(interpreter.reduce(name, join), total);
        assert_eq!(interpreter.all_reduce(name, join), same);
        assert_eq!(interpreter.broadcast(total), same);
    }
}

#[test]
fn a_partial_tree_gives_results_for_the_members_that_it_reaches() {
    let schedule = Schedule::partial(0, [(0, 3), (0, 1), (4, 5), (3, 2)]).unwrap();
    let interpreter = Interpreter::new(&schedule, Order::Tree);
    assert_eq!(interpreter.broadcast('x'), [(0, 'x'), (3, 'x'), (2, 'x'), (1, 'x')]);
    assert_eq!(interpreter.reduce(name, join), "((0+(3+2))+1)");
    check(&schedule);
}

proptest! {
    #![proptest_config(seeded(500))]

    /// In rank order no route changes a result. In the tree's order the route shows.
    #[test]
    fn on_tilings(case in cases()) {
        check(&case.tree().schedule(Traversal::BreadthFirst));
        check(&case.tree().schedule(Traversal::DepthFirst));
    }

    #[test]
    fn on_any_tree(schedule in own_trees()) {
        check(&schedule);
    }
}
