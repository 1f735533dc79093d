//! The tree that a tiling gives for one root, round the members that have failed.
//!
//! It is never stored. All the work is done on positions in the mesh turned so that the root comes
//! first, and a member's place is found by walking down to it from the whole mesh.

use super::Tiling;
use super::tiles::{Axis, Tile, Tiles};
use crate::mesh::{Mesh, MeshError};
use crate::schedule::{Schedule, Traversal};
use std::cmp::Reverse;
use std::ops::Range;

/// The spanning tree of a mesh's live members under a [`Tiling`].
///
/// A tile is represented by its first live member, and a tile with none is dropped. Where that
/// would take a stand-in past the [cap](SpanningTree::cap), its smallest tiles hang below its other
/// children. Children are listed by earliest axis, and then by index.
///
/// ```
/// use rankwise_plan::{Mesh, SpanningTree, Tiling, Traversal};
///
/// let mesh = Mesh::new([2, 4])?;
/// let tree = SpanningTree::new(&mesh, Tiling::Block, 0, &[4])?;
/// let edges = [(0, 5), (0, 1), (0, 2), (0, 3), (5, 6), (5, 7)];
/// assert_eq!(tree.schedule(Traversal::BreadthFirst).edges(), edges);
///
/// let place = tree.place(5)?;
/// assert_eq!((place.parent, place.children), (Some(0), vec![6, 7]));
/// # Ok::<(), rankwise_plan::MeshError>(())
/// ```
#[derive(Clone, Debug)]
pub struct SpanningTree {
    mesh: Mesh,
    tiles: Tiles,
    /// The position in the mesh that the turn brings to the front.
    origin: usize,
    /// Ascending.
    dead: Vec<usize>,
}

/// A member's neighbours in a tree.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    /// `None` for the root.
    pub parent: Option<usize>,
    /// In the order in which it sends to them.
    pub children: Vec<usize>,
}

/// A live member, and all that lies below it.
pub(crate) struct Node {
    /// The first live position in `tile`.
    member: usize,
    tile: Tile,
    /// Tiles that a stand-in above had no room for.
    adopted: Vec<Tile>,
}

impl Node {
    fn tiles(&self) -> impl Iterator<Item = &Tile> {
        std::iter::once(&self.tile).chain(&self.adopted)
    }

    /// Whether its children are those that it would have if nobody had failed, less dead tiles.
    fn is_regular(&self) -> bool {
        self.member == self.tile.start && self.adopted.is_empty()
    }
}

impl SpanningTree {
    /// Subtracts the coordinates of `root`, modulo each axis's length, and tiles the result. If
    /// `root` has itself `failed`, the first live member after it stands in, as in any tile.
    pub fn new(
        mesh: &Mesh,
        tiling: Tiling,
        root: usize,
        failed: &[usize],
    ) -> Result<Self, MeshError> {
        let (tiles, origin) = (Tiles::new(mesh.sizes(), tiling), mesh.position(root)?);
        let mut tree = Self { mesh: mesh.clone(), tiles, origin, dead: Vec::new() };
        tree.dead = failed.iter().map(|&rank| tree.position(rank)).collect::<Result<_, _>>()?;
        tree.dead.sort_unstable();
        tree.dead.dedup();
        if tree.size() == 0 { Err(MeshError::AllFailed { size: mesh.size() }) } else { Ok(tree) }
    }

    /// The member that has no parent.
    pub fn root(&self) -> usize {
        self.rank(&self.top())
    }

    /// The number of live members.
    pub fn size(&self) -> usize {
        self.mesh.size() - self.dead.len()
    }

    /// For [`Tiling::Fanout`], the most children that any member has, whoever has failed: its `K`,
    /// or the number of the mesh's axes longer than 1 if that is more.
    pub fn cap(&self) -> Option<usize> {
        self.tiles.cap()
    }

    /// The parent and children of a live member. The rest of the tree is not built, so the time
    /// goes with the number of those children, however large the mesh.
    pub fn place(&self, rank: usize) -> Result<Place, MeshError> {
        let (parent, node) = self.find(rank)?;
        let children = self.children(&node).iter().map(|child| self.rank(child)).collect();
        Ok(Place { parent, children })
    }

    /// The whole tree, as a list of edges.
    pub fn schedule(&self, traversal: Traversal) -> Schedule {
        let edges = traversal.edges(self.top(), |node| self.rank(node), |node| self.children(node));
        Schedule::trusted(self.root(), edges)
    }

    /// The rank of a member's parent, and its own node.
    pub(crate) fn find(&self, rank: usize) -> Result<(Option<usize>, Node), MeshError> {
        let target = self.position(rank)?;
        if self.dead.binary_search(&target).is_ok() {
            return Err(MeshError::Failed { rank });
        }
        let (mut parent, mut node) = (None, self.top());
        while node.member != target {
            if node.is_regular() {
                let death = self.dead.get(self.dead.partition_point(|&dead| dead < node.member));
                node.tile = self.tiles.down_chain(node.tile, target.min(*death.unwrap_or(&target)));
                node.member = node.tile.start;
            }
            parent = Some(node.member);
            // Only a surplus can take a tile from where its cut puts it.
            node = if node.is_regular() || self.cap().is_none() {
                self.node(self.tiles.child_holding(&node.tile, target))
            } else {
                let holds = |child: &Node| child.tiles().any(|tile| tile.contains(&target));
                self.children(&node).into_iter().find(holds)
            }
            .expect("a live member lies below one of the children");
        }
        Ok((parent.map(|parent| self.mesh.rank_in_position(self.turn_back(parent))), node))
    }

    pub(crate) fn children(&self, node: &Node) -> Vec<Node> {
        let mut children = Vec::from_iter(node.adopted.iter().filter_map(|t| self.node(t.clone())));
        // A stand-in represents every tile from its node's down to the one that it comes first in.
        let mut represented = Some(node.tile.clone());
        while let Some(tile) = represented.take() {
            for child in self.tiles.children(&tile) {
                if child.contains(&node.member) {
                    represented = Some(child);
                } else {
                    children.extend(self.node(child));
                }
            }
        }
        if !node.is_regular() {
            if let Some(cap) = self.cap().filter(|&cap| children.len() > cap) {
                // Hanging a large tile lower would deepen it again at every level on the way down.
                children.sort_by_key(|child| (Reverse(child.tile.len()), child.member));
                for (index, surplus) in children.split_off(cap).into_iter().enumerate() {
                    children[cap - 1 - index % cap].adopted.push(surplus.tile);
                }
            }
            children.sort_by_key(|c| (self.tiles.parting(node.member, c.member), c.member));
        }
        children
    }

    pub(crate) fn rank(&self, node: &Node) -> usize {
        self.mesh.rank_in_position(self.turn_back(node.member))
    }

    /// The runs of positions in the mesh, live or not, that `node`'s branch covers.
    pub(crate) fn runs(&self, node: &Node) -> impl Iterator<Item = Range<usize>> {
        node.tiles().flat_map(|tile| {
            // The turn leaves the later axes whole, and may wrap the tile round its first.
            let first = self.tiles.axes_of(tile).first().unwrap_or(&Axis { size: 1, span: 1 });
            let start = self.turn_back(tile.start) / first.span * first.span;
            let line = first.size * first.span;
            let (base, unwrapped) = (start - start % line, tile.len().min(line - start % line));
            [start..start + unwrapped, base..base + (tile.len() - unwrapped)]
        })
    }

    pub(crate) fn into_dead(self) -> Vec<usize> {
        self.dead
    }

    fn top(&self) -> Node {
        self.node(0..self.mesh.size()).expect("a member is alive")
    }

    /// `None` if the tile is wholly dead.
    fn node(&self, tile: Tile) -> Option<Node> {
        let later = &self.dead[self.dead.partition_point(|&dead| dead < tile.start)..];
        let member =
            tile.start + later.iter().zip(tile.clone()).take_while(|(d, p)| *d == p).count();
        (member < tile.end).then_some(Node { member, tile, adopted: Vec::new() })
    }

    /// The position of `rank` in the turned mesh.
    fn position(&self, rank: usize) -> Result<usize, MeshError> {
        Ok(self.shift(self.mesh.position(rank)?, |origin, size| size - origin))
    }

    fn turn_back(&self, position: usize) -> usize {
        self.shift(position, |origin, _| origin)
    }

    /// Moves round each axis, by what `steps` makes of the origin's index and the axis's length.
    fn shift(&self, position: usize, steps: impl Fn(usize, usize) -> usize) -> usize {
        if self.origin == 0 {
            return position;
        }
        let along = |&Axis { size, span }: &Axis| {
            let (index, steps) = (position / span % size, steps(self.origin / span % size, size));
            index.checked_sub(size - steps).unwrap_or_else(|| index + steps) * span
        };
        self.tiles.axes.iter().map(along).sum()
    }
}
