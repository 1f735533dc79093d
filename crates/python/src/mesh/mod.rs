//! Groups whose ranks are laid out on a mesh.

mod geometry;
mod halo;
mod route;

use crate::arguments::{self, Argument};
use crate::array::Array;
use crate::errors::{Checked, fault};
use crate::gil::{self, Held};
use crate::output::Output;
use crate::world::World;
pub use geometry::Mesh;
use geometry::{axis, boundary, checked, indices, slices};
pub use halo::Halo;
use numpy::PyUntypedArrayMethods;
use pyo3::prelude::*;
use pyo3::types::{PyString, PyTuple};
use rankwise::raw::Operation;
pub use route::Route;

/// A `World` whose ranks are the live members of a `Mesh`, in row-major order.
///
/// `World.on_mesh` makes one. An axis is given by its number or its name.
#[pyclass(frozen, extends = World, module = "rankwise")]
pub struct MeshWorld(Held<rankwise::MeshWorld>);

type Grid<'py> = Bound<'py, MeshWorld>;

fn wrap(py: Python<'_>, grid: rankwise::MeshWorld) -> PyResult<Grid<'_>> {
    let world = PyClassInitializer::from(World::new(grid.handle(), false));
    Bound::new(py, world.add_subclass(MeshWorld(Held::new(grid))))
}

fn parts<'a, 'py>(this: &'a Grid<'py>) -> (Python<'py>, &'a World, &'a rankwise::MeshWorld) {
    (this.py(), this.as_super().get(), &this.get().0)
}

#[pymethods]
impl World {
    /// Lays the ranks out on a `Mesh`, or on one of these sizes. A collective.
    fn on_mesh<'py>(&self, mesh: &Bound<'py, PyAny>) -> PyResult<Grid<'py>> {
        let (py, mesh) = (mesh.py(), self.agreed(mesh.py(), Operation::OnMesh, Mesh::read(mesh))?);
        wrap(py, gil::call(py, || self.core().on_mesh(&mesh))?)
    }

    /// Lays the ranks out on `ndim` axes that are as nearly equal as can be. A collective.
    fn on_balanced_mesh<'py>(&self, ndim: &Bound<'py, PyAny>) -> PyResult<Grid<'py>> {
        let py = ndim.py();
        let ndim =
            self.agreed(py, Operation::OnMesh, arguments::count("number of axes", Some(ndim)))?;
        wrap(py, gil::call(py, || self.core().on_balanced_mesh(ndim))?)
    }
}

#[pymethods]
impl MeshWorld {
    /// The mesh, dead members included.
    #[getter]
    fn mesh(&self) -> Mesh {
        Mesh(self.0.mesh().clone())
    }

    /// Where this rank lies.
    #[getter]
    fn coordinates<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.0.coordinates())
    }

    /// Where `rank` lies.
    fn coordinates_of<'py>(&self, py: Python<'py>, rank: usize) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, checked(self.0.coordinates_of(rank))?)
    }

    /// The rank at `coordinates`, or None if that member is dead.
    fn rank_at(&self, coordinates: &Bound<PyAny>) -> PyResult<Option<usize>> {
        Ok(checked(self.0.rank_at(&arguments::shape("coordinate", coordinates)?))?)
    }

    /// The rank `steps` from this one along `axis`. None if it is dead, or lies past the edge of an
    /// axis that is not `periodic`.
    #[pyo3(signature = (axis, steps = 1, periodic = false))]
    fn neighbour(
        &self,
        axis: &Bound<PyAny>,
        steps: isize,
        periodic: bool,
    ) -> PyResult<Option<usize>> {
        Ok(checked(self.0.neighbour(
            geometry::axis(self.0.mesh(), axis)?,
            steps,
            boundary(periodic),
        ))?)
    }

    /// The slices of an array of `shape` that this rank holds.
    fn block<'py>(&self, shape: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyTuple>> {
        slices(shape.py(), checked(self.0.block(&arguments::shape("extent", shape)?))?)
    }

    /// The members that `recover` has left out, by their numbers in the mesh.
    fn failed(&self) -> Vec<usize> {
        self.0.failed()
    }

    /// The mesh of the ranks that differ from this one only along `axes`. A collective.
    fn along<'py>(this: &Grid<'py>, axes: &Bound<PyAny>) -> PyResult<Grid<'py>> {
        let (py, world, grid) = parts(this);
        let axes: Checked<Vec<_>> = match axes.try_iter() {
            Ok(each) if !axes.is_instance_of::<PyString>() => {
                each.map(|one| axis(grid.mesh(), &one?)).collect()
            }
            _ => axis(grid.mesh(), axes).map(|one| vec![one]),
        };
        let axes = world.agreed(py, Operation::Along, axes)?;
        wrap(py, gil::call(py, || grid.along(axes))?)
    }

    /// `along` the last axis.
    fn row<'py>(&self, py: Python<'py>) -> PyResult<Grid<'py>> {
        wrap(py, gil::call(py, || self.0.row())?)
    }

    /// `along` the first axis.
    fn column<'py>(&self, py: Python<'py>) -> PyResult<Grid<'py>> {
        wrap(py, gil::call(py, || self.0.column())?)
    }

    /// The mesh of the ranks whose index along `axis` is in a slice or range. The others get None.
    /// A collective.
    fn slice<'py>(
        this: &Grid<'py>,
        axis: &Bound<PyAny>,
        indices: &Bound<PyAny>,
    ) -> PyResult<Option<Grid<'py>>> {
        let (py, world, grid) = parts(this);
        let (axis, range, step) =
            world.agreed(py, Operation::Slice, self::indices(grid.mesh(), axis, indices))?;
        gil::call(py, || grid.slice(axis, range, step))?.map(|grid| wrap(py, grid)).transpose()
    }

    /// As for any world. The survivors keep their places, and the dead leave holes in the mesh.
    fn recover<'py>(&self, py: Python<'py>) -> PyResult<Grid<'py>> {
        wrap(py, gil::call(py, || self.0.recover())?)
    }

    /// Deals the root's array out in blocks. Gives this rank's, and the slices of the whole that it is.
    #[pyo3(signature = (a = None, root = None, out = None), text_signature = "($self, a=None, root=0, out=None)")]
    fn scatter_blocks<'py>(
        this: &Grid<'py>,
        a: Argument,
        root: Argument,
        out: Argument,
    ) -> PyResult<(Bound<'py, PyAny>, Bound<'py, PyTuple>)> {
        let ((py, world, grid), operation) = (parts(this), Operation::ScatterBlocks);
        let (root, mut whole) = world.roots_array(py, operation, a, root)?;
        let output = Output::given_or_open(out).and_then(|output| {
            whole.as_mut().map_or(Ok(()), |whole| output.accept(py, whole, false)).map(|()| output)
        });
        let mut output = world.agreed(py, operation, output)?;
        let (_, element) = world.ask_root(py, operation, root, whole.as_ref())?;
        let element = output.element().unwrap_or(element);
        // SAFETY: the arrays have been checked, lie apart, and are kept.
        unsafe {
            let block = gil::call(py, || {
                gil::release();
                grid.scatter_blocks_untyped(
                    element,
                    whole.as_ref().map(Array::view),
                    output.destination(),
                    root,
                )
            })?;
            Ok((output.finish(py)?, slices(py, block)?))
        }
    }

    /// Joins the ranks' blocks. Gives the whole on the root, and None elsewhere.
    ///
    /// If a member is dead the root needs an `out`, where that member's block is left untouched.
    #[pyo3(signature = (a, root = None, out = None), text_signature = "($self, a, root=0, out=None)")]
    fn gather_blocks<'py>(
        this: &Grid<'py>,
        a: &Bound<PyAny>,
        root: Argument,
        out: Argument,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, world, grid) = parts(this);
        let check = || {
            let (root, mut block) = (arguments::count("root", root)?, Array::input(a)?);
            let output = match out {
                _ if grid.rank() != root => Output::Nothing,
                Some(out) => Output::given(out, false)?,
                None if grid.failed().is_empty() => Output::open(Some(block.bind(py).dtype())),
                None => return Err(fault!("a member is dead, so the root needs an out")),
            };
            output.accept(py, &mut block, false).map(|()| (root, block, output))
        };
        let (root, block, mut output) = world.agreed(py, Operation::GatherBlocks, check())?;
        // SAFETY: the arrays have been checked, lie apart, and are kept.
        unsafe {
            gil::call(py, || {
                gil::release();
                grid.gather_blocks_untyped(block.element, block.view(), output.destination(), root)
            })?;
            output.finish(py)
        }
    }
}
