//! Lets the user say which way a group's data travels.

use super::geometry::{Mesh, checked};
use super::{Grid, MeshWorld, parts};
use crate::arguments::{self, Argument};
use crate::errors::{Checked, fault};
use crate::gil;
use crate::world::World;
use pyo3::prelude::*;
use rankwise::plan::{Call, Collective};
use rankwise::raw::Operation;
use rankwise::{Schedule, Tiling};

/// A tree for a world's collectives to follow: see `World.set_route`.
#[pyclass(frozen, eq, module = "rankwise")]
#[derive(PartialEq)]
pub struct Route(rankwise::Route);

fn tiling(tiling: &Bound<PyAny>) -> Checked<Tiling> {
    checked(tiling.extract::<&str>()?.parse())
}

#[pymethods]
impl Route {
    /// The trees that a tiling gives a mesh, round its `failed` members.
    ///
    /// `tiling` is "block", "bisection" or "fanout:K".
    #[staticmethod]
    #[pyo3(signature = (mesh, tiling = "block", failed = Vec::new()), text_signature = "(mesh, tiling='block', failed=())")]
    fn tiled(mesh: &Bound<PyAny>, tiling: &str, failed: Vec<usize>) -> PyResult<Self> {
        Ok(Self(checked(rankwise::Route::tiled(
            &Mesh::read(mesh)?,
            checked(tiling.parse())?,
            &failed,
        ))?))
    }

    /// The tree of these (parent, child) `edges`, which reach every rank from `root`.
    #[staticmethod]
    #[pyo3(signature = (edges, root = 0))]
    fn along(edges: Vec<[usize; 2]>, root: usize) -> PyResult<Self> {
        let schedule =
            Schedule::new(0..=edges.len(), root, edges.iter().map(|&[from, to]| (from, to)));
        Ok(Self(rankwise::Route::along(&checked(schedule)?)))
    }

    /// The number of ranks.
    #[getter]
    fn size(&self) -> usize {
        self.0.size()
    }

    /// The (parent, child) edges that a broadcast from `root` follows.
    #[pyo3(signature = (root = 0))]
    fn edges(&self, root: usize) -> PyResult<Vec<(usize, usize)>> {
        if root >= self.0.size() {
            return Err(fault!("root {root} is not one of the {} ranks", self.0.size()).into());
        }
        Ok(self.0.schedule(Call { root, ..Call::new(Collective::Broadcast) }).edges().to_vec())
    }

    fn __repr__(&self) -> String {
        format!("<rankwise.Route: {}>", self.0)
    }
}

#[pymethods]
impl World {
    /// Sends this world's collectives along a `Route`, or with None gives the choice back. The
    /// results keep their bits. A collective.
    fn set_route(&self, py: Python, route: Argument) -> PyResult<()> {
        let read = |route: &Bound<PyAny>| match route.cast::<Route>() {
            Ok(route) => Ok(route.get().0.clone()),
            Err(_) => Err(fault!("its route is {}, not a Route", arguments::show(route))),
        };
        let route = self.agreed(py, Operation::SetRoute, route.map(read).transpose())?;
        gil::call(py, || self.core().set_route(route.as_ref()))
    }

    /// `set_route` for the ranks in a line, tiled by "block", "bisection" or "fanout:K".
    fn set_tiling(&self, py: Python, tiling: Argument) -> PyResult<()> {
        let tiling = self.agreed(py, Operation::SetRoute, tiling.map(self::tiling).transpose())?;
        gil::call(py, || match tiling {
            Some(tiling) => self.core().set_tiling(tiling),
            None => self.core().set_route(None),
        })
    }
}

#[pymethods]
impl MeshWorld {
    /// Sends this world's collectives along the tiling's tree over the mesh, and round its dead.
    /// The meshes that are made from this one keep it. A collective.
    fn set_tiling(this: &Grid, tiling: Argument) -> PyResult<()> {
        let (py, world, grid) = parts(this);
        let tiling = world.agreed(py, Operation::SetRoute, tiling.map(self::tiling).transpose())?;
        gil::call(py, || grid.set_tiling(tiling))
    }

    /// The tiling that was last chosen.
    #[getter]
    fn tiling(&self) -> Option<String> {
        self.0.tiling().map(|tiling| tiling.to_string())
    }

    /// The route that the tiling gives this world.
    #[getter]
    fn route(&self) -> Option<Route> {
        self.0.route().map(Route)
    }
}
