//! The tree that a group's collectives follow, from any root.

use crate::algorithms::routed::{self, Fork};
use crate::builder::Builder;
use crate::call::{Call, Collective};
use crate::mesh::{Mesh, MeshError};
use crate::placement::{Hosts, Placement};
use crate::plan::Plan;
use crate::planner::Planner;
use crate::schedule::{Schedule, Traversal};
use crate::tiling::{SpanningTree, Tiling};
use std::collections::HashMap;
use std::fmt;
use std::iter::once;

/// Sends a group's broadcasts, scatters, gathers, reduces and all-reduces along a tree: a tiling's,
/// or a [`Schedule`] of the user's own. No route changes a result.
///
/// A route numbers its members from 0, as a group does.
///
/// ```
/// use rankwise_plan::{Call, Collective, Mesh, Placement, Route, Tiling, verify};
///
/// let route = Route::tiled(&Mesh::new([2, 4])?, Tiling::Bisection, &[4])?;
/// let call = Call { root: 5, ..Call::new(Collective::Reduce) };
/// let placement = Placement { processes: &[0, 1, 2, 3, 4, 5, 6], hosts: &[0, 0, 0, 0, 1, 1, 1] };
/// let plans: Vec<_> = (0..route.size()).map(|rank| route.plan(placement, rank, call)).collect();
/// assert_eq!(verify(placement, call, &plans), Ok(()));
/// # Ok::<(), rankwise_plan::MeshError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Route(Kind);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Kind {
    Tiled(Tiled),
    Given(Schedule),
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Tiled {
    /// Its ranks are its positions.
    mesh: Mesh,
    tiling: Tiling,
    /// Positions, ascending.
    failed: Vec<usize>,
}

impl Tiled {
    /// The number of live members before `position`.
    fn rank(&self, position: usize) -> usize {
        position - self.failed.partition_point(|&failed| failed < position)
    }

    fn position(&self, rank: usize) -> usize {
        self.failed.iter().fold(rank, |at, &failed| at + usize::from(failed <= at))
    }

    fn tree(&self, root: Option<usize>) -> SpanningTree {
        let origin = root.map_or(0, |root| self.position(root));
        SpanningTree::new(&self.mesh, self.tiling, origin, &self.failed).expect("it was checked")
    }

    fn fork(&self, rank: usize, root: Option<usize>) -> Fork {
        let tree = self.tree(root);
        let (parent, node) = tree.find(self.position(rank)).expect("the member is alive");
        let (mut children, mut below) = (Vec::new(), Vec::new());
        for node in tree.children(&node) {
            let child = self.rank(tree.rank(&node));
            let runs = tree.runs(&node).map(|run| self.rank(run.start)..self.rank(run.end));
            below.extend(runs.filter(|run| !run.is_empty()).map(|run| (run, child)));
            children.push(child);
        }
        Fork { parent: parent.map(|parent| self.rank(parent)), children, below }
    }
}

fn given_fork(schedule: &Schedule, rank: usize) -> Fork {
    let (mut leads, mut below) = (HashMap::new(), Vec::new());
    for &(from, to) in schedule.listed(Traversal::BreadthFirst).edges() {
        if let Some(child) = if from == rank { Some(to) } else { leads.get(&from).copied() } {
            leads.insert(to, child);
            below.push((to..to + 1, child));
        }
    }
    Fork { parent: schedule.parent(rank), children: schedule.children(rank).collect(), below }
}

impl Route {
    /// For the live members of `mesh`, in row-major order. Each root has a [`SpanningTree`] of its
    /// own, and an all-reduce takes that of the mesh's first member.
    pub fn tiled(mesh: &Mesh, tiling: Tiling, failed: &[usize]) -> Result<Self, MeshError> {
        let failed = SpanningTree::new(mesh, tiling, mesh.offset(), failed)?.into_dead();
        Ok(Self(Kind::Tiled(Tiled { mesh: Mesh::new(mesh.sizes())?, tiling, failed })))
    }

    /// For the members of `schedule`, in ascending order. Every call uses the same pairs of ranks,
    /// [hung from its own root](Schedule::rerooted).
    pub fn along(schedule: &Schedule) -> Self {
        let mut members = Vec::from_iter(schedule.members());
        members.sort_unstable();
        Self(Kind::Given(schedule.renumbered(|rank| members.partition_point(|&m| m < rank))))
    }

    /// Whether routes apply to `collective`.
    #[inline]
    pub fn serves(collective: Collective) -> bool {
        collective.has_root() || collective == Collective::AllReduce
    }

    /// The number of ranks in the group that it is for.
    pub fn size(&self) -> usize {
        match &self.0 {
            Kind::Tiled(tiled) => tiled.mesh.size() - tiled.failed.len(),
            Kind::Given(schedule) => schedule.edges().len() + 1,
        }
    }

    /// The tree that `call` follows, breadth-first, in the group's ranks.
    ///
    /// # Panics
    ///
    /// If routes do not [serve](Route::serves) the call, or its root is out of range.
    pub fn schedule(&self, call: Call) -> Schedule {
        match (&self.0, self.root(call)) {
            (Kind::Tiled(tiled), root) => {
                tiled.tree(root).schedule(Traversal::BreadthFirst).renumbered(|at| tiled.rank(at))
            }
            (Kind::Given(schedule), root) => {
                schedule.rerooted(root.unwrap_or(schedule.root())).expect("the root is in range")
            }
        }
    }

    /// The steps of `rank`. With a tiling the rest of the tree is not built, and the time goes with
    /// the number of the rank's own streams.
    ///
    /// # Panics
    ///
    /// If routes do not [serve](Route::serves) the call, a rank is out of range, or the placement
    /// is for a group of another size.
    pub fn plan(&self, placement: Placement, rank: usize, call: Call) -> Plan {
        assert_eq!(placement.size(), self.size(), "the route is for another group");
        assert!(rank < self.size(), "a rank is out of range");
        let mut fork = match &self.0 {
            Kind::Tiled(tiled) => tiled.fork(rank, self.root(call)),
            Kind::Given(_) => given_fork(&self.schedule(call), rank),
        };
        fork.tidy();
        let mut builder = Builder::new(placement, placement.spans_hosts(), rank, call);
        routed::build(&mut builder, &fork);
        builder.finish()
    }

    /// Builds the whole tree, which [`Route::plan`] spares a single rank.
    pub(crate) fn planner<'a>(&self, hosts: &'a Hosts, call: Call) -> Planner<'a> {
        assert_eq!(hosts.placement.size(), self.size(), "the route is for another group");
        let mut forks = vec![Fork::default(); self.size()];
        let schedule = self.schedule(call).listed(Traversal::BreadthFirst);
        schedule.edges().iter().for_each(|&(parent, child)| forks[parent].children.push(child));
        for &(parent, child) in schedule.edges().iter().rev() {
            forks[child].parent = Some(parent);
            forks[child].tidy();
            let runs = forks[child].below.iter().map(|(run, _)| run.clone());
            let below = Vec::from_iter(runs.chain(once(child..child + 1)).map(|run| (run, child)));
            forks[parent].below.extend(below);
        }
        forks[schedule.root()].tidy();
        Planner::new(hosts, call, move |b| routed::build(b, &forks[b.rank]))
    }

    fn root(&self, call: Call) -> Option<usize> {
        assert!(Self::serves(call.collective), "no route does {:?}", call.collective);
        assert!(call.root < self.size(), "the root is out of range");
        call.collective.has_root().then_some(call.root)
    }
}

/// Says all there is to it: routes that read the same are the same.
impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.0 {
            Kind::Tiled(Tiled { mesh, tiling, failed }) => {
                write!(f, "{tiling} on {mesh}")?;
                if failed.is_empty() { Ok(()) } else { write!(f, " without {failed:?}") }
            }
            Kind::Given(schedule) => write!(f, "the tree {:?}", schedule.edges()),
        }
    }
}
