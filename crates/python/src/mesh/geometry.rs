//! Where ranks lie on a mesh. None of this communicates.

use crate::arguments::{self, Argument};
use crate::call;
use crate::errors::{Checked, fault};
use pyo3::prelude::*;
use pyo3::types::{PyRange, PyRangeMethods, PySlice, PyString, PyTuple};
use rankwise::Boundary;
use std::fmt::Display;
use std::ops::Range;

/// Ranks laid out along some axes, in row-major order.
///
/// `sizes` has one for each axis, or is text such as "2x3". An axis is given by its number, or by
/// its one of the `names`. The rank at some coordinates is `offset` plus their products with `strides`.
#[pyclass(frozen, eq, hash, module = "rankwise")]
#[derive(PartialEq, Hash)]
pub struct Mesh(pub rankwise::Mesh);

pub fn checked<T>(result: Result<T, impl Display>) -> Checked<T> {
    result.map_err(|error| fault!("{error}"))
}

pub fn boundary(periodic: bool) -> Boundary {
    if periodic { Boundary::Periodic } else { Boundary::Open }
}

pub fn axis(mesh: &rankwise::Mesh, axis: &Bound<PyAny>) -> Checked<usize> {
    match axis.cast::<PyString>() {
        Ok(name) => checked(mesh.axis(name.to_str()?)),
        Err(_) => checked(mesh.axis(arguments::axis(Some(axis), Some(mesh.ndim()))?)),
    }
}

/// An axis, and the range and step of a slice or range along it.
pub fn indices(
    mesh: &rankwise::Mesh,
    along: &Bound<PyAny>,
    indices: &Bound<PyAny>,
) -> Checked<(usize, Range<usize>, usize)> {
    let axis = axis(mesh, along)?;
    let (start, stop, step) = if let Ok(slice) = indices.cast::<PySlice>() {
        let found = slice.indices(mesh.sizes()[axis] as isize)?;
        (found.start, found.stop, found.step)
    } else if let Ok(range) = indices.cast::<PyRange>() {
        (range.start()?, range.stop()?, range.step()?)
    } else {
        return Err(fault!("its indices are {}, not a slice or range", arguments::show(indices)));
    };
    match [start, stop, step].map(usize::try_from) {
        [Ok(start), Ok(stop), Ok(step)] => Ok((axis, start..stop, step)),
        _ => Err(fault!("its indices {} must rise from 0 or more", arguments::show(indices))),
    }
}

pub fn slices(py: Python<'_>, block: Vec<Range<usize>>) -> PyResult<Bound<'_, PyTuple>> {
    PyTuple::new(
        py,
        block.into_iter().map(|range| call::slice(py, range)).collect::<PyResult<Vec<_>>>()?,
    )
}

impl Mesh {
    /// From a mesh, its text, or its sizes.
    pub fn read(mesh: &Bound<PyAny>) -> Checked<rankwise::Mesh> {
        if let Ok(mesh) = mesh.cast::<Self>() {
            Ok(mesh.get().0.clone())
        } else if let Ok(text) = mesh.cast::<PyString>() {
            checked(text.to_str()?.parse())
        } else {
            checked(rankwise::Mesh::new(arguments::shape("mesh's size", mesh)?))
        }
    }
}

#[pymethods]
impl Mesh {
    #[new]
    #[pyo3(signature = (sizes, names = None, offset = 0, strides = None))]
    fn new(
        sizes: &Bound<PyAny>,
        names: Argument,
        offset: usize,
        strides: Option<Vec<usize>>,
    ) -> PyResult<Self> {
        let mut mesh = Self::read(sizes)?;
        if offset > 0 || strides.is_some() {
            let strides = strides.unwrap_or_else(|| mesh.strides().into());
            let moved = checked(rankwise::Mesh::strided(offset, mesh.sizes(), strides))?;
            mesh =
                if mesh.names().is_empty() { moved } else { checked(moved.named(mesh.names()))? };
        }
        match names {
            Some(names) => Self(mesh).named(names),
            None => Ok(Self(mesh)),
        }
    }

    /// `size` ranks on `ndim` axes that are as nearly equal as can be.
    #[staticmethod]
    fn balanced(size: usize, ndim: usize) -> PyResult<Self> {
        Ok(Self(checked(rankwise::Mesh::balanced(size, ndim))?))
    }

    /// The same mesh with a name for each axis.
    fn named(&self, names: &Bound<PyAny>) -> PyResult<Self> {
        let names =
            names.try_iter()?.map(|name| name?.extract()).collect::<PyResult<Vec<String>>>()?;
        Ok(Self(checked(self.0.clone().named(names))?))
    }

    /// The number of ranks along each axis.
    #[getter]
    fn sizes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.0.sizes())
    }

    /// The difference between neighbouring ranks along each axis.
    #[getter]
    fn strides<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.0.strides())
    }

    /// The first rank.
    #[getter]
    fn offset(&self) -> usize {
        self.0.offset()
    }

    /// The axes' names, if they have any.
    #[getter]
    fn names<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.0.names())
    }

    /// The number of axes.
    #[getter]
    fn ndim(&self) -> usize {
        self.0.ndim()
    }

    /// The number of ranks.
    #[getter]
    fn size(&self) -> usize {
        self.0.size()
    }

    /// Its ranks, in row-major order.
    fn ranks(&self) -> Vec<usize> {
        self.0.ranks().collect()
    }

    /// The rank at `coordinates`.
    fn rank(&self, coordinates: &Bound<PyAny>) -> PyResult<usize> {
        Ok(checked(self.0.rank(&arguments::shape("coordinate", coordinates)?))?)
    }

    /// Where `rank` lies.
    fn coordinates<'py>(&self, py: Python<'py>, rank: usize) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, checked(self.0.coordinates(rank))?)
    }

    /// The rank `steps` from `rank` along `axis`, or None past the edge of one that is not `periodic`.
    #[pyo3(signature = (rank, axis, steps = 1, periodic = false))]
    fn neighbour(
        &self,
        rank: usize,
        axis: &Bound<PyAny>,
        steps: isize,
        periodic: bool,
    ) -> PyResult<Option<usize>> {
        Ok(checked(self.0.neighbour(rank, self::axis(&self.0, axis)?, steps, boundary(periodic)))?)
    }

    /// The slices of an array of `shape` that `rank` holds.
    fn block<'py>(&self, rank: usize, shape: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyTuple>> {
        slices(shape.py(), checked(self.0.block(rank, &arguments::shape("extent", shape)?))?)
    }

    /// The part whose index along `axis` is in a slice or range.
    fn slice(&self, axis: &Bound<PyAny>, indices: &Bound<PyAny>) -> PyResult<Self> {
        let (axis, range, step) = self::indices(&self.0, axis, indices)?;
        Ok(Self(checked(self.0.slice(axis, range, step))?))
    }

    /// The ranks that differ from `rank` only along `axis`.
    fn line(&self, rank: usize, axis: &Bound<PyAny>) -> PyResult<Self> {
        Ok(Self(checked(self.0.line(rank, self::axis(&self.0, axis)?))?))
    }

    /// Every line along `axis`.
    fn lines(&self, axis: &Bound<PyAny>) -> PyResult<Vec<Self>> {
        Ok(checked(self.0.lines(self::axis(&self.0, axis)?))?.map(Self).collect())
    }

    fn __getnewargs__(&self) -> (&[usize], Option<&[String]>, usize, &[usize]) {
        let names = Some(self.0.names()).filter(|names| !names.is_empty());
        (self.0.sizes(), names, self.0.offset(), self.0.strides())
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }

    fn __repr__(&self) -> String {
        let mesh = &self.0;
        format!("rankwise.Mesh('{mesh}', offset={}, strides={:?})", mesh.offset(), mesh.strides())
    }
}
