use crate::strategies::{Case, cases, seeded};
use proptest::prelude::*;
use rankwise_plan::Traversal::{BreadthFirst, DepthFirst};
use rankwise_plan::*;
use std::ops::Range;
use std::time::{Duration, Instant};

fn tree(mesh: &str, tiling: &str, root: usize, failed: &[usize]) -> SpanningTree {
    SpanningTree::new(&mesh.parse().unwrap(), tiling.parse().unwrap(), root, failed).unwrap()
}

/// As `0>4,1 4>5`.
fn written(schedule: &Schedule) -> String {
    let families = schedule.edges().chunk_by(|one, next| one.0 == next.0).map(|edges| {
        let children = Vec::from_iter(edges.iter().map(|edge| edge.1.to_string()));
        format!("{}>{}", edges[0].0, children.join(","))
    });
    Vec::from_iter(families).join(" ")
}

#[test]
fn the_trees_in_the_manual() {
    for (mesh, tiling, root, failed, expected) in [
        ("2x4", "block", 0, &[][..], "0>4,1,2,3 4>5,6,7"),
        ("2x4", "block", 0, &[4], "0>5,1,2,3 5>6,7"),
        ("2x4", "block", 0, &[4, 5, 6, 7], "0>1,2,3"),
        ("2x4", "block", 0, &[0], "1>4,2,3 4>5,6,7"),
        ("2x4", "block", 6, &[], "6>2,7,4,5 2>3,0,1"),
        ("2x4", "bisection", 0, &[], "0>4,1,2 4>5,6 2>3 6>7"),
        ("7", "bisection", 0, &[], "0>1,3 1>2 3>4,5 5>6"),
        ("2x4", "fanout:2", 0, &[], "0>4,1 4>5,7 1>2,3 5>6"),
        ("4x4", "fanout:3", 0, &[], "0>4,12,1 4>8,5,7 12>13,14,15 1>2,3 8>9,10,11 5>6"),
        ("3x3", "fanout:1", 0, &[], "0>3,1 3>6,4 1>2 6>7 4>5 7>8"),
        ("7", "fanout:2", 0, &[0], "1>2,4 2>3 4>5,6"),
        ("1x1", "block", 0, &[], ""),
    ] {
        let found = written(&tree(mesh, tiling, root, failed).schedule(BreadthFirst));
        assert_eq!(found, expected, "{mesh} {tiling} from {root} without {failed:?}");
    }
    let deep = tree("2x4", "block", 0, &[]).schedule(DepthFirst);
    assert_eq!(written(&deep), "0>4 4>5,6,7 0>1,2,3");
}

#[test]
fn what_cannot_be_tiled_is_refused() {
    let mesh = Mesh::new([2, 2]).unwrap();
    let new = |root, failed: &[usize]| SpanningTree::new(&mesh, Tiling::Block, root, failed);
    assert!(matches!(new(4, &[]), Err(MeshError::NoSuchRank { rank: 4, .. })));
    assert!(matches!(new(0, &[9]), Err(MeshError::NoSuchRank { rank: 9, .. })));
    assert_eq!(new(0, &[3, 2, 1, 0]).err(), Some(MeshError::AllFailed { size: 4 }));
    assert_eq!(new(0, &[2]).unwrap().place(2), Err(MeshError::Failed { rank: 2 }));
    for text in ["", "ring", "fanout", "fanout:", "fanout:0", "fanout:-1", "fanout:2x", "block:2"] {
        assert!(text.parse::<Tiling>().is_err(), "{text}");
    }
}

/// The definitions, written out on boxes of coordinates with no thought for speed or for the cap.
struct Definition<'a>(&'a Case);

type Tile = Vec<Range<usize>>;

impl Definition<'_> {
    /// The coordinates of `rank` less the root's.
    fn turned(&self, rank: usize) -> Vec<usize> {
        let Case { mesh, root, .. } = self.0;
        let (own, root) = (mesh.coordinates(rank).unwrap(), mesh.coordinates(*root).unwrap());
        let along = |(axis, size)| (own[axis] + size - root[axis]) % size;
        mesh.sizes().iter().copied().enumerate().map(along).collect()
    }

    fn first_live(&self, tile: &Tile) -> Option<usize> {
        let inside =
            |rank: &usize| tile.iter().zip(self.turned(*rank)).all(|(r, i)| r.contains(&i));
        self.0.live().into_iter().filter(inside).min_by_key(|&rank| self.turned(rank))
    }

    fn cut(&self, tile: &Tile) -> Vec<Tile> {
        let long = Vec::from_iter((0..tile.len()).filter(|&axis| tile[axis].len() > 1));
        let Some(&first) = long.first() else { return Vec::new() };
        let with = |tile: &Tile, axis: usize, range| {
            let mut smaller = tile.clone();
            smaller[axis] = range;
            smaller
        };
        let (Range { start, end }, half) = (tile[first].clone(), tile[first].len() / 2);
        let Tiling::Fanout(cap) = self.0.tiling else {
            let ranges = match self.0.tiling {
                Tiling::Block => Vec::from_iter((start..end).map(|index| index..index + 1)),
                _ => vec![start..start + half, start + half..end],
            };
            return ranges.into_iter().map(|range| with(tile, first, range)).collect();
        };
        let (mut spare, mut rest, mut tiles) =
            (cap.get().saturating_sub(long.len()), tile.clone(), Vec::new());
        for axis in long {
            let Range { start, end } = tile[axis];
            let count = (1 + spare).min(end - start - 1);
            spare -= count - 1;
            let mut next = start + 1;
            for left in (1..=count).rev() {
                let length = (end - next).div_ceil(left);
                tiles.push(with(&rest, axis, next..next + length));
                next += length;
            }
            rest[axis] = start..start + 1;
        }
        tiles
    }

    fn edges(&self, tile: &Tile, edges: &mut Vec<Edge>) {
        let Some(from) = self.first_live(tile) else { return };
        for smaller in self.cut(tile) {
            edges.extend(self.first_live(&smaller).filter(|&to| to != from).map(|to| (from, to)));
            self.edges(&smaller, edges);
        }
    }

    fn schedule(&self) -> Schedule {
        let whole = Vec::from_iter(self.0.mesh.sizes().iter().map(|&size| 0..size));
        let mut edges = Vec::new();
        self.edges(&whole, &mut edges);
        edges.sort_by_key(|&(from, to)| {
            let (from, to) = (self.turned(from), self.turned(to));
            (from.iter().zip(&to).position(|(from, to)| from != to), to)
        });
        Schedule::new(self.0.live(), self.first_live(&whole).unwrap(), edges).unwrap()
    }
}

fn widest(schedule: &Schedule) -> usize {
    schedule.members().map(|rank| schedule.children(rank).count()).max().unwrap()
}

proptest! {
    #![proptest_config(seeded(2000))]

    /// Each live member is reached exactly once, after its parent; the dead take no part; the cap
    /// holds; and a place found alone is the member's place in the whole.
    #[test]
    fn a_tiling_spans_the_living(case in cases()) {
        let tree = case.tree();
        for traversal in [BreadthFirst, DepthFirst] {
            let schedule = tree.schedule(traversal);
            let checked = Schedule::new(case.live(), tree.root(), schedule.edges().to_vec());
            prop_assert_eq!(&checked.unwrap().listed(traversal), &schedule);
            if let Tiling::Fanout(cap) = case.tiling {
                let axes = case.mesh.sizes().iter().filter(|&&size| size > 1).count();
                prop_assert!(widest(&schedule) <= cap.get().max(axes));
            }
            for rank in case.live() {
                let children = schedule.children(rank).collect();
                prop_assert_eq!(tree.place(rank), Ok(Place { parent: schedule.parent(rank), children }));
            }
        }
    }

    /// A tree is the one defined, unless that breaks the cap. Then it is little deeper.
    #[test]
    fn a_tiling_follows_its_definition(case in cases()) {
        let (tree, defined) = (case.tree(), Definition(&case).schedule());
        if tree.cap().is_none_or(|cap| widest(&defined) <= cap) {
            prop_assert_eq!(tree.schedule(BreadthFirst), defined.listed(BreadthFirst));
        } else {
            prop_assert!(!case.failed.is_empty());
            let whole = Case { failed: Vec::new(), ..case }.tree().schedule(BreadthFirst);
            prop_assert!(tree.schedule(BreadthFirst).depth() <= whole.depth() + 1);
        }
    }
}

/// `cargo test --release -p rankwise-plan --test routes million -- --nocapture` shows the times.
#[test]
fn a_place_among_a_million_takes_less_than_a_millisecond() {
    let failed = [0, 1, 2, 1000, 5000, 5001, 250_000, 500_000, 500_001, 999_000];
    for (mesh, tilings) in [
        ("1000x1000", &["block", "bisection", "fanout:1", "fanout:4"][..]),
        ("100x100x100", &["block", "bisection", "fanout:2", "fanout:16"]),
        ("500000x2", &["bisection", "fanout:2"]),
        ("1000000", &["bisection", "fanout:1", "fanout:2", "fanout:64"]),
    ] {
        for (tiling, failed) in tilings.iter().flat_map(|t| [(t, &[][..]), (t, &failed)]) {
            let time = |(root, rank)| {
                let once = || {
                    let start = Instant::now();
                    let place = tree(mesh, tiling, root, failed).place(rank).unwrap();
                    assert!(place.parent.is_some() || rank == root || rank == 3);
                    start.elapsed()
                };
                (0..9).map(|_| once()).min().unwrap()
            };
            let places =
                [(0, 3), (0, 999_999), (0, 500_002), (777_777, 777_777), (777_777, 777_776)];
            let slowest = places.map(time).into_iter().max().unwrap();
            println!("{mesh} {tiling}, {} failed: {slowest:?}", failed.len());
            assert!(slowest < Duration::from_millis(1), "{mesh} {tiling}: {slowest:?}");
        }
    }
}
