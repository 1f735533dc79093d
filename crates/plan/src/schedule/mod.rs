//! Trees as lists of edges.

mod check;
mod interpreter;

pub use check::ScheduleError;
pub use interpreter::{Interpreter, Order};
use std::collections::{BTreeSet, HashMap, VecDeque};

/// A parent and one of its children.
pub type Edge = (usize, usize);

/// An order in which to list a tree's edges.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Traversal {
    /// Level by level.
    #[default]
    BreadthFirst,
    /// Each edge, and then all below it.
    DepthFirst,
}

impl Traversal {
    pub(crate) fn edges<N>(
        self,
        root: N,
        rank: impl Fn(&N) -> usize,
        children: impl Fn(&N) -> Vec<N>,
    ) -> Vec<Edge> {
        let (mut edges, mut waiting) = (Vec::new(), VecDeque::from([(None, root)]));
        while let Some((parent, node)) = waiting.pop_front() {
            let own = rank(&node);
            edges.extend(parent.map(|parent| (parent, own)));
            let below = children(&node).into_iter().map(|child| (Some(own), child));
            match self {
                Self::BreadthFirst => waiting.extend(below),
                Self::DepthFirst => below.rev().for_each(|child| waiting.push_front(child)),
            }
        }
        edges
    }
}

/// A tree of ranks, as its edges in order. Each edge points away from the root.
///
/// One comes from a [`SpanningTree`](crate::SpanningTree), or from a user's own edges:
///
/// ```
/// use rankwise_plan::Schedule;
///
/// let chain = Schedule::new(0..3, 0, [(0, 2), (2, 1)])?;
/// assert_eq!(chain.depth(), 2);
///
/// let ring = Schedule::new(0..3, 0, [(0, 2), (2, 1), (1, 0)]);
/// assert_eq!(ring.unwrap_err().to_string(), "cycle: 0 -> 2 -> 1 -> 0");
/// # Ok::<(), rankwise_plan::ScheduleError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Schedule {
    root: usize,
    edges: Vec<Edge>,
}

impl Schedule {
    /// Checks that `edges` lead from `root` to each of `members` by exactly one path, and to no
    /// other rank. They keep their order.
    pub fn new(
        members: impl IntoIterator<Item = usize>,
        root: usize,
        edges: impl IntoIterator<Item = Edge>,
    ) -> Result<Self, ScheduleError> {
        let (members, edges) = (BTreeSet::from_iter(members), Vec::from_iter(edges));
        check::all_known(&members, root, &edges)?;
        let schedule = Self::partial(root, edges)?;
        match members.difference(&schedule.members().collect()).next() {
            Some(&rank) => Err(ScheduleError::Unreached { rank, root }),
            None => Ok(schedule),
        }
    }

    /// The part of `edges` that `root` reaches, for study. A cycle or a second parent is still
    /// refused.
    ///
    /// ```
    /// # use rankwise_plan::Schedule;
    /// let cut = Schedule::partial(0, [(0, 1), (4, 5), (1, 2)])?;
    /// assert_eq!(cut.edges(), [(0, 1), (1, 2)]);
    /// # Ok::<(), rankwise_plan::ScheduleError>(())
    /// ```
    pub fn partial(
        root: usize,
        edges: impl IntoIterator<Item = Edge>,
    ) -> Result<Self, ScheduleError> {
        let mut schedule = Self::trusted(root, Vec::from_iter(edges));
        check::forest(&schedule.edges, &schedule.families())?;
        let reached = BTreeSet::from_iter(schedule.listed(Traversal::default()).members());
        schedule.edges.retain(|(from, _)| reached.contains(from));
        Ok(schedule)
    }

    pub(crate) fn trusted(root: usize, edges: Vec<Edge>) -> Self {
        Self { root, edges }
    }

    /// The member that has no parent.
    pub fn root(&self) -> usize {
        self.root
    }

    /// The edges, in order.
    pub fn edges(&self) -> &[Edge] {
        &self.edges
    }

    /// The root, and then the far end of each edge.
    pub fn members(&self) -> impl Iterator<Item = usize> + Clone {
        std::iter::once(self.root).chain(self.edges.iter().map(|&(_, to)| to))
    }

    /// The rank that sends to `rank`.
    pub fn parent(&self, rank: usize) -> Option<usize> {
        self.edges.iter().find(|&&(_, to)| to == rank).map(|&(from, _)| from)
    }

    /// The ranks that `rank` sends to, in order.
    pub fn children(&self, rank: usize) -> impl Iterator<Item = usize> {
        self.edges.iter().filter(move |&&(from, _)| from == rank).map(|&(_, to)| to)
    }

    /// Each member's distance from the root.
    pub fn levels(&self) -> HashMap<usize, usize> {
        let mut levels = HashMap::from([(self.root, 0)]);
        for (from, to) in self.listed(Traversal::BreadthFirst).edges {
            levels.insert(to, levels[&from] + 1);
        }
        levels
    }

    /// The number of edges on the longest path from the root.
    pub fn depth(&self) -> usize {
        self.levels().into_values().max().unwrap_or(0)
    }

    /// The same tree, with its edges in another order. Each member's children keep theirs.
    pub fn listed(&self, traversal: Traversal) -> Self {
        let families = self.families();
        let children = |rank: &usize| families.get(rank).cloned().unwrap_or_default();
        Self::trusted(self.root, traversal.edges(self.root, |&rank| rank, children))
    }

    /// The same pairs of ranks, hung from another member and listed breadth-first. `None` if `root`
    /// is not a member.
    ///
    /// ```
    /// # use rankwise_plan::Schedule;
    /// let star = Schedule::new(0..3, 0, [(0, 1), (0, 2)])?;
    /// assert_eq!(star.rerooted(2).unwrap().edges(), [(2, 0), (0, 1)]);
    /// # Ok::<(), rankwise_plan::ScheduleError>(())
    /// ```
    pub fn rerooted(&self, root: usize) -> Option<Self> {
        self.members().find(|&member| member == root)?;
        let parents: HashMap<_, _> = self.edges.iter().map(|&(from, to)| (to, from)).collect();
        let ancestry = std::iter::successors(Some(root), |rank| parents.get(rank).copied());
        let ancestry = BTreeSet::from_iter(ancestry);
        let turn =
            |&(from, to): &Edge| if ancestry.contains(&to) { (to, from) } else { (from, to) };
        Some(
            Self::trusted(root, self.edges.iter().map(turn).collect()).listed(Traversal::default()),
        )
    }

    pub(crate) fn renumbered(&self, number: impl Fn(usize) -> usize) -> Self {
        let edges = self.edges.iter().map(|&(from, to)| (number(from), number(to)));
        Self::trusted(number(self.root), edges.collect())
    }

    /// The children of each member that has any.
    fn families(&self) -> HashMap<usize, Vec<usize>> {
        let mut families = HashMap::<_, Vec<_>>::new();
        self.edges.iter().for_each(|&(from, to)| families.entry(from).or_default().push(to));
        families
    }
}
