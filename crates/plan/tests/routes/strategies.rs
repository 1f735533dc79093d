//! Random meshes and trees, the same in every run.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use rankwise_plan::*;

pub fn seeded(cases: u32) -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(2027);
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

/// Whole meshes of up to four axes, and strided slices of them.
pub fn meshes() -> impl Strategy<Value = Mesh> {
    let sizes = prop_oneof![vec(1..40usize, 1), vec(1..10usize, 2), vec(1..5usize, 3..5)];
    let cuts = vec((any::<[Index; 3]>(), 1..4usize), 0..3);
    (sizes, cuts).prop_map(|(sizes, cuts)| {
        cuts.into_iter().fold(Mesh::new(sizes).unwrap(), |mesh, ([axis, one, other], step)| {
            let axis = axis.index(mesh.ndim());
            let [one, other] = [one, other].map(|end| end.index(mesh.sizes()[axis]));
            mesh.slice(axis, one.min(other)..=one.max(other), step).unwrap()
        })
    })
}

pub fn tilings() -> impl Strategy<Value = Tiling> {
    prop_oneof![
        1 => Just(Tiling::Block),
        1 => Just(Tiling::Bisection),
        3 => (1..8usize).prop_map(Tiling::fanout),
    ]
}

#[derive(Debug)]
pub struct Case {
    pub mesh: Mesh,
    pub tiling: Tiling,
    /// It may be among the failed.
    pub root: usize,
    pub failed: Vec<usize>,
}

impl Case {
    pub fn tree(&self) -> SpanningTree {
        SpanningTree::new(&self.mesh, self.tiling, self.root, &self.failed).unwrap()
    }

    pub fn live(&self) -> Vec<usize> {
        self.mesh.ranks().filter(|rank| !self.failed.contains(rank)).collect()
    }
}

/// From nobody dead to all but one.
pub fn cases() -> impl Strategy<Value = Case> {
    let deaths = prop_oneof![vec(any::<Index>(), 0..4), vec(any::<Index>(), 0..60)];
    (meshes(), tilings(), any::<[Index; 2]>(), deaths).prop_map(
        |(mesh, tiling, [root, spared], deaths)| {
            let ranks = Vec::from_iter(mesh.ranks());
            let mut failed = Vec::from_iter(deaths.iter().map(|death| *death.get(&ranks)));
            failed.retain(|rank| rank != spared.get(&ranks));
            Case { root: *root.get(&ranks), mesh, tiling, failed }
        },
    )
}

/// Any tree over the ranks from 0, with its edges in any order.
pub fn own_trees() -> impl Strategy<Value = Schedule> {
    let ranks = (1..50usize).prop_flat_map(|size| Just(Vec::from_iter(0..size)).prop_shuffle());
    let edges = (ranks, vec(any::<Index>(), 50)).prop_flat_map(|(ranks, parents)| {
        let edge = |index: usize| (*parents[index].get(&ranks[..index]), ranks[index]);
        (Just(ranks[0]), Just(Vec::from_iter((1..ranks.len()).map(edge))).prop_shuffle())
    });
    edges.prop_map(|(root, edges)| Schedule::new(0..=edges.len(), root, edges).unwrap())
}
