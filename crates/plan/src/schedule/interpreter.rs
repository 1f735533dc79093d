//! Moves values along a schedule's edges, in one thread.

use super::{Schedule, Traversal};
use crate::order::{split, subtrees};
use std::ops::Range;

/// The order in which an [`Interpreter`] lists members and combines their values.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Order {
    /// That of real execution, whatever the route: lists ascend by rank, and a reduction is the
    /// promised tree over the members. A member forwards the whole subtrees of it that it holds.
    #[default]
    Rank,
    /// The schedule's own, for study: lists are in preorder, and each member folds its children's
    /// results into its value from left to right.
    Tree,
}

/// Runs collectives over a [`Schedule`], on values of any kind. Only the members that the schedule
/// reaches are asked for a value, or given one.
///
/// ```
/// use rankwise_plan::{Interpreter, Order, Schedule};
///
/// let schedule = Schedule::new(0..4, 0, [(0, 2), (0, 1), (2, 3)])?;
/// let join = |left, right| format!("({left}+{right})");
///
/// let real = Interpreter::new(&schedule, Order::Rank);
/// assert_eq!(real.reduce(|rank| rank.to_string(), join), "((0+1)+(2+3))");
///
/// let study = Interpreter::new(&schedule, Order::Tree);
/// assert_eq!(study.reduce(|rank| rank.to_string(), join), "((0+(2+3))+1)");
/// assert_eq!(study.gather(|rank| 10 * rank), [(0, 0), (2, 20), (3, 30), (1, 10)]);
/// # Ok::<(), rankwise_plan::ScheduleError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Interpreter {
    order: Order,
    /// In preorder, so that a member's descendants follow it.
    members: Vec<Member>,
}

#[derive(Clone, Debug)]
struct Member {
    rank: usize,
    /// An index into the members. The root's is its own.
    parent: usize,
}

/// The result over some members, which are numbered by ascending rank.
type Subtree<V> = (Range<usize>, V);

impl Interpreter {
    /// An interpreter for any number of calls over `schedule`.
    pub fn new(schedule: &Schedule, order: Order) -> Self {
        let mut members = vec![Member { rank: schedule.root, parent: 0 }];
        for (from, rank) in schedule.listed(Traversal::DepthFirst).edges {
            let mut parent = members.len() - 1;
            while members[parent].rank != from {
                parent = members[parent].parent;
            }
            members.push(Member { rank, parent });
        }
        Self { order, members }
    }

    /// What each member has once the root's `value` has been handed down.
    pub fn broadcast<V: Clone>(&self, value: V) -> Vec<(usize, V)> {
        let mut held = vec![value];
        for member in &self.members[1..] {
            held.push(held[member.parent].clone());
        }
        self.list(self.ranks().zip(held).collect())
    }

    /// What each member has once the root has made a `piece` for each, and every parent has sent
    /// each child the pieces of its branch.
    pub fn scatter<V>(&self, piece: impl FnMut(usize) -> V) -> Vec<(usize, V)> {
        let mut branches = vec![1; self.members.len()];
        for (index, member) in self.members.iter().enumerate().skip(1).rev() {
            branches[member.parent] += branches[index];
        }
        // A bundle is in reverse preorder: its holder's piece is last, after its next child's.
        let mut bundles = vec![Vec::from_iter(self.ranks().map(piece))];
        bundles[0].reverse();
        let mut kept = Vec::from_iter(bundles[0].pop());
        for (member, count) in self.members.iter().zip(branches).skip(1) {
            let from = &mut bundles[member.parent];
            let mut bundle = from.split_off(from.len() - count);
            from.shrink_to(2 * from.len());
            kept.extend(bundle.pop());
            bundles.push(bundle);
        }
        self.list(self.ranks().zip(kept).collect())
    }

    /// What the root has once every member has sent up its `value`, and those that it was sent.
    pub fn gather<V>(&self, mut value: impl FnMut(usize) -> V) -> Vec<(usize, V)> {
        self.list(self.upwards(|rank| vec![(rank, value(rank))], append))
    }

    /// What the root has once every member's `value` has been combined on the way up.
    pub fn reduce<V>(
        &self,
        mut value: impl FnMut(usize) -> V,
        mut combine: impl FnMut(V, V) -> V,
    ) -> V {
        if self.order == Order::Tree {
            return self.upwards(value, combine);
        }
        let mut ranks = Vec::from_iter(self.ranks());
        ranks.sort_unstable();
        let leaf = |rank| {
            let number = ranks.partition_point(|&other| other < rank);
            vec![(number..number + 1, value(rank))]
        };
        let merge = |own, below| complete(append(own, below), ranks.len(), &mut combine);
        self.upwards(leaf, merge).pop().expect("the root holds the whole tree").1
    }

    /// What each member has once the result of [`Interpreter::reduce`] has been handed down.
    pub fn all_reduce<V: Clone>(
        &self,
        value: impl FnMut(usize) -> V,
        combine: impl FnMut(V, V) -> V,
    ) -> Vec<(usize, V)> {
        self.broadcast(self.reduce(value, combine))
    }

    fn ranks(&self) -> impl Iterator<Item = usize> {
        self.members.iter().map(|member| member.rank)
    }

    fn list<V>(&self, mut preorder: Vec<(usize, V)>) -> Vec<(usize, V)> {
        if self.order == Order::Rank {
            preorder.sort_by_key(|&(rank, _)| rank);
        }
        preorder
    }

    /// Each member takes its children's results into its `own` in turn, and sends that up.
    fn upwards<V>(&self, mut own: impl FnMut(usize) -> V, mut take: impl FnMut(V, V) -> V) -> V {
        // The members from the root to the current one, with what each holds so far.
        let mut path = vec![(0, own(self.members[0].rank))];
        let mut climb_to = |ancestor: usize, path: &mut Vec<(usize, V)>| {
            while let Some((_, below)) = path.pop_if(|(index, _)| *index != ancestor) {
                let (parent, held) = path.pop().expect("an ancestor is on the path");
                path.push((parent, take(held, below)));
            }
        };
        for (index, member) in self.members.iter().enumerate().skip(1) {
            climb_to(member.parent, &mut path);
            path.push((index, own(member.rank)));
        }
        climb_to(0, &mut path);
        path.pop().expect("the root is on the path").1
    }
}

fn append<T>(mut list: Vec<T>, more: Vec<T>) -> Vec<T> {
    list.extend(more);
    list
}

/// Combines siblings in the promised tree over `size` members, until no two are left.
fn complete<V>(
    mut held: Vec<Subtree<V>>,
    size: usize,
    combine: &mut impl FnMut(V, V) -> V,
) -> Vec<Subtree<V>> {
    held.sort_by_key(|(members, _)| members.start);
    let mut stack: Vec<Subtree<V>> = Vec::new();
    for (mut members, mut value) in held {
        while let Some((left, first)) = stack.pop_if(|(left, _)| are_siblings(left, &members, size))
        {
            (members, value) = (left.start..members.end, combine(first, value));
        }
        stack.push((members, value));
    }
    stack
}

fn are_siblings(left: &Range<usize>, right: &Range<usize>, size: usize) -> bool {
    left.end == right.start
        && subtrees(left.start..right.end, size).count() == 1
        && split(left.start..right.end) == left.end
}
