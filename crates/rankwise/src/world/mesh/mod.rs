//! A group whose ranks are laid out on a mesh.
//!
//! [`making`] lays one out, cuts it up and recovers it. [`blocks`] and [`halo`]s are [`window`]s of
//! arrays. Blocks travel as messages in a [`swap`].

mod blocks;
mod halo;
mod making;
mod swap;
mod window;

use super::World;
use crate::group::lock;
use crate::plan::MeshAxis;
use crate::{Boundary, Error, Mesh, Result, Route, Tiling};
pub use halo::Halo;
use std::fmt;
use std::ops::{Deref, Range};
use std::sync::Mutex;

/// One rank's view of a group that is laid out on a [`Mesh`]. [`World::on_mesh`] makes one.
///
/// It dereferences to a [`World`] of its own, whose ranks are the mesh's live members in row-major
/// order. Blocks and halos travel apart from that world's messages, so every tag is free there.
///
/// ```
/// use rankwise::{Boundary, Mesh, op};
///
/// # rankwise::threads(6, |world| {
/// let grid = world.on_mesh(&Mesh::new([2, 3])?.named(["y", "x"])?)?;
/// let &[y, x] = grid.coordinates() else { unreachable!() };
/// assert_eq!(grid.neighbour("x", 1, Boundary::Periodic)?, Some(3 * y + (x + 1) % 3));
/// assert_eq!(grid.row()?.all_reduce(&grid.rank(), op::Sum)?, [3, 12][y]);
/// # Ok::<_, rankwise::Error>(()) }).unwrap();
/// ```
pub struct MeshWorld {
    world: World,
    /// The same ranks again, to carry blocks and halos. It makes no collectives.
    private: World,
    /// Its ranks are its positions.
    mesh: Mesh,
    /// Where each of the world's ranks lies, ascending. The positions that are missing are dead.
    positions: Vec<usize>,
    coordinates: Vec<usize>,
    tiling: Mutex<Option<Tiling>>,
    halos: Mutex<halo::Halos>,
}

impl MeshWorld {
    /// The mesh, dead members included. It numbers them from 0 in row-major order, as this world
    /// does until it is [recovered](MeshWorld::recover).
    pub fn mesh(&self) -> &Mesh {
        &self.mesh
    }

    /// Where this rank lies.
    pub fn coordinates(&self) -> &[usize] {
        &self.coordinates
    }

    /// Where `rank` of this world lies.
    pub fn coordinates_of(&self, rank: usize) -> Result<Vec<usize>> {
        let missing = || crate::plan::MeshError::NoSuchRank {
            rank,
            mesh: format!("{} (ranks 0 to {})", self.mesh, self.size() - 1),
        };
        Ok(self.mesh.coordinates(*self.positions.get(rank).ok_or_else(missing)?)?)
    }

    /// The rank in this world of the member at `coordinates`. `None` if it is dead.
    pub fn rank_at(&self, coordinates: &[usize]) -> Result<Option<usize>> {
        Ok(self.rank_in(self.mesh.rank(coordinates)?))
    }

    /// The rank in this world of the member `steps` from this one along `axis`. `None` past an open
    /// boundary, or if that member is dead.
    pub fn neighbour(
        &self,
        axis: impl MeshAxis,
        steps: isize,
        boundary: Boundary,
    ) -> Result<Option<usize>> {
        let position = self.mesh.neighbour(self.position(), axis, steps, boundary)?;
        Ok(position.and_then(|position| self.rank_in(position)))
    }

    /// The indices that this rank holds of an array of `shape`: see [`Mesh::block`].
    pub fn block(&self, shape: &[usize]) -> Result<Vec<Range<usize>>> {
        Ok(self.mesh.block(self.position(), shape)?)
    }

    /// The members that [`recover`](MeshWorld::recover) has left out, by their numbers in the
    /// [`mesh`](MeshWorld::mesh). This is what `rankwise explain --failed` takes.
    pub fn failed(&self) -> Vec<usize> {
        self.mesh.ranks().filter(|&position| self.rank_in(position).is_none()).collect()
    }

    /// Sends this world's collectives along `tiling`'s tree over the mesh, and round its dead. The
    /// meshes that are cut or recovered from this one keep the tiling. `None` gives the choice back
    /// to Rankwise. A collective: see [`World::set_route`].
    ///
    /// ```
    /// # rankwise::threads(4, |world| {
    /// let grid = world.on_balanced_mesh(2)?;
    /// grid.set_tiling(rankwise::Tiling::Bisection)?;
    /// assert_eq!(grid.route().unwrap().to_string(), "bisection on 2x2");
    /// # Ok::<_, rankwise::Error>(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn set_tiling(&self, tiling: impl Into<Option<Tiling>>) -> Result<()> {
        let tiling = tiling.into();
        self.world.set_route(self.route_of(tiling).as_ref())?;
        *lock(&self.tiling) = tiling;
        Ok(())
    }

    /// The tiling that was last chosen.
    pub fn tiling(&self) -> Option<Tiling> {
        *lock(&self.tiling)
    }

    /// The route that the [`tiling`](MeshWorld::tiling) gives this world.
    pub fn route(&self) -> Option<Route> {
        self.route_of(self.tiling())
    }

    /// Fails both of the mesh's groups, since a peer may be waiting in either.
    #[cold]
    fn fail(&self, error: Error) -> Error {
        let first = self.group.fail(error);
        self.private.group.fail(first.clone());
        first
    }

    fn route_of(&self, tiling: Option<Tiling>) -> Option<Route> {
        Some(Route::tiled(&self.mesh, tiling?, &self.failed()).expect("this rank is alive"))
    }

    fn position(&self) -> usize {
        self.positions[self.rank()]
    }

    fn rank_in(&self, position: usize) -> Option<usize> {
        self.positions.binary_search(&position).ok()
    }

    fn is_whole(&self) -> bool {
        self.size() == self.mesh.size()
    }
}

impl Deref for MeshWorld {
    type Target = World;

    #[inline]
    fn deref(&self) -> &World {
        &self.world
    }
}

impl fmt::Debug for MeshWorld {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("MeshWorld")
            .field("rank", &self.rank())
            .field("mesh", &format_args!("{}", self.mesh))
            .field("coordinates", &self.coordinates)
            .field("failed", &self.failed())
            .finish()
    }
}
