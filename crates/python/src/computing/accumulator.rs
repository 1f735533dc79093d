//! A running total with no rounding error.

use super::exact::{REAL, factors};
use super::{Operand, dispatch, scalar};
use crate::arguments::{self, Argument};
use crate::errors::fault;
use crate::{dtype, gil};
use numpy::PyArrayDescr;
use pyo3::prelude::*;
use pyo3::types::PyFloat;
use rankwise::exact;

/// A sum of floats that is exact, and so the same in whatever order they are added.
///
/// `World.exact_merge` adds up the ranks' accumulators.
#[pyclass(module = "rankwise")]
#[derive(Default)]
pub struct Accumulator(pub exact::Accumulator);

#[derive(Clone, Copy)]
enum Reading {
    Sum,
    Root,
    Over(u64),
}

impl Accumulator {
    fn take_in(&mut self, x: &Bound<PyAny>, squares: bool) -> PyResult<()> {
        let (py, x) = (x.py(), Operand::of(x)?);
        let added = dispatch!(x.element(), T in [f64, f32], gil::run(py, || {
            gil::release_for(x.array.bytes());
            if squares { self.0.add_squares(&x.typed::<T>()) } else { self.0.add_all(&x.typed::<T>()) }
        }));
        added.ok_or_else(|| x.is_not(py, REAL))?
    }

    fn read<'py>(
        &self,
        py: Python<'py>,
        reading: Reading,
        dtype: Argument<'_, 'py>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let dtype = dtype
            .map_or_else(|| Ok(numpy::dtype::<f64>(py)), |dtype| PyArrayDescr::new(py, dtype))?;
        let number = dispatch!(dtype::element(&dtype)?, T in [f64, f32], {
            let number: T = match reading {
                Reading::Sum => self.0.round(),
                Reading::Root => self.0.sqrt(),
                Reading::Over(count) => self.0.divided(count),
            };
            scalar(dtype.clone(), number)
        });
        number.ok_or_else(|| fault!("a total is read as {REAL}, not as {dtype}"))?
    }
}

#[pymethods]
impl Accumulator {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    /// Adds a float, or every element of an array of them.
    fn add(&mut self, x: &Bound<PyAny>) -> PyResult<()> {
        match x.cast::<PyFloat>() {
            Ok(number) => self.0.add(number.value()),
            Err(_) => self.take_in(x, false)?,
        }
        Ok(())
    }

    /// Adds the squares of the elements, unrounded.
    fn add_squares(&mut self, x: &Bound<PyAny>) -> PyResult<()> {
        self.take_in(x, true)
    }

    /// Adds the products of two arrays' elements, unrounded.
    fn add_products(&mut self, x: &Bound<PyAny>, y: &Bound<PyAny>) -> PyResult<()> {
        let (py, (x, y)) = (x.py(), factors(x, y)?);
        if x.array.shape != y.array.shape {
            return Err(fault!(
                "its factors have shapes {:?} and {:?}",
                x.array.shape,
                y.array.shape
            )
            .into());
        }
        let added = dispatch!(x.element(), T in [f64, f32], gil::run(py, || {
            gil::release_for(x.array.bytes());
            self.0.add_products(&x.typed::<T>(), &y.typed::<T>());
        }));
        added.ok_or_else(|| x.is_not(py, REAL))?
    }

    /// Adds another total.
    fn merge(this: &Bound<Self>, other: &Bound<Self>) -> PyResult<()> {
        let other = other.try_borrow()?.0.clone();
        this.try_borrow_mut()?.0.merge(&other);
        Ok(())
    }

    /// Sets it to zero.
    fn clear(&mut self) {
        self.0.clear();
    }

    /// The total, rounded to the nearest float64, or to `dtype`.
    #[pyo3(signature = (dtype = None))]
    fn round<'py>(&self, py: Python<'py>, dtype: Argument<'_, 'py>) -> PyResult<Bound<'py, PyAny>> {
        self.read(py, Reading::Sum, dtype)
    }

    /// Its square root, rounded once.
    #[pyo3(signature = (dtype = None))]
    fn sqrt<'py>(&self, py: Python<'py>, dtype: Argument<'_, 'py>) -> PyResult<Bound<'py, PyAny>> {
        self.read(py, Reading::Root, dtype)
    }

    /// The total over `n`, rounded once.
    #[pyo3(signature = (n, dtype = None))]
    fn divided<'py>(
        &self,
        n: &Bound<'py, PyAny>,
        dtype: Argument<'_, 'py>,
    ) -> PyResult<Bound<'py, PyAny>> {
        self.read(n.py(), Reading::Over(arguments::count("divisor", Some(n))? as u64), dtype)
    }

    fn __float__(&self) -> f64 {
        self.0.round()
    }

    fn __copy__(&self) -> Self {
        Self(self.0.clone())
    }

    fn __repr__(&self) -> String {
        format!("<rankwise.Accumulator: {:?}>", self.0.round::<f64>())
    }
}
