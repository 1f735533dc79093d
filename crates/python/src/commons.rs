//! Memory that the ranks of a host have in common.

use crate::arguments::{self, Argument};
use crate::array::{self, Array, NumPy, Place};
use crate::errors::fault;
use crate::world::World;
use crate::{dtype, gil};
use numpy::PyArrayDescr;
use pyo3::prelude::*;
use rankwise::raw::{Operation, Typed, View};

#[pymethods]
impl World {
    /// A NumPy array of zeros that peers on this host reach without a copy. Not a collective.
    ///
    /// Collectives on such arrays, or on views of them, are quicker than on others.
    #[pyo3(signature = (shape, dtype = None))]
    fn alloc<'py>(
        &self,
        shape: &Bound<'py, PyAny>,
        dtype: Argument<'_, 'py>,
    ) -> PyResult<NumPy<'py>> {
        let (py, shape) = (shape.py(), arguments::shape("extent", shape)?);
        let dtype = dtype
            .map_or_else(|| Ok(numpy::dtype::<f64>(py)), |dtype| PyArrayDescr::new(py, dtype))?;
        let size = dtype::element(&dtype)?.size;
        if size == 0 {
            return Err(fault!("dtype {dtype} has no size").into());
        }
        // Elements as strictly aligned as any of NumPy's.
        let words = shape
            .iter()
            .fold(size, |bytes, &n| bytes.saturating_mul(n))
            .div_ceil(size_of::<u128>());
        let mut memory = gil::call(py, || self.core().alloc::<u128, _>(words))?;
        // SAFETY: it is large enough, zero is valid for any such dtype, and its memory does not move.
        unsafe { Place::packed(memory.as_mut_ptr().cast(), &shape).wrap(dtype, memory) }
    }

    /// Gives every rank the root's array, read-only, with one copy of it on each host. A collective.
    #[pyo3(signature = (a = None, root = None), text_signature = "($self, a=None, root=0)")]
    fn share<'py>(
        &self,
        py: Python<'py>,
        a: Argument,
        root: Argument,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (root, input) = self.roots_array(py, Operation::Share, a, root)?;
        let (shape, element) = self.ask_root(py, Operation::Share, root, input.as_ref())?;
        // An element's bytes are one more axis.
        let layout = input.as_ref().map(|Array { shape, strides, .. }| {
            ([&shape[..], &[element.size]].concat(), [&strides[..], &[1]].concat())
        });
        let bytes = input.as_ref().zip(layout.as_ref()).map(|(input, (shape, strides))| {
            let view = match input.strides.is_empty() {
                true => View::list(input.start, input.bytes()),
                false => View::strided(input.start, shape, strides, 1),
            };
            // SAFETY: these are the array's bytes, and it is kept.
            unsafe { Typed::<u8>::new(view) }
        });
        let shared = gil::call(py, || {
            gil::release();
            self.core().share(bytes.as_ref(), root)
        })?;
        let place = Place { writable: false, ..Place::packed(shared.as_ptr().cast_mut(), &shape) };
        // SAFETY: it holds the root's elements in row-major order, and its memory does not move.
        array::present(unsafe { place.wrap(dtype::of(py, element)?, shared) }?, element)
    }

    /// Makes a `Counter` that all the ranks share, at zero. A collective.
    fn counter(&self, py: Python) -> PyResult<Counter> {
        gil::call(py, || self.core().counter()).map(Counter)
    }
}

/// A number and a flag that any rank can change at any time, for handing out work.
#[pyclass(frozen, module = "rankwise")]
pub struct Counter(rankwise::Counter);

impl Counter {
    fn ask<T>(
        &self,
        py: Python,
        ask: impl FnOnce(&rankwise::Counter) -> rankwise::Result<T>,
    ) -> PyResult<T> {
        gil::call(py, || {
            // It may be on another host.
            gil::release();
            ask(&self.0)
        })
    }
}

#[pymethods]
impl Counter {
    /// Adds `amount`, and gives the count from before.
    #[pyo3(signature = (amount = 1))]
    fn add(&self, py: Python, amount: u64) -> PyResult<u64> {
        self.ask(py, |counter| counter.add(amount))
    }

    /// The count.
    fn get(&self, py: Python) -> PyResult<u64> {
        self.ask(py, rankwise::Counter::get)
    }

    /// Raises the flag, for good.
    fn stop(&self, py: Python) -> PyResult<()> {
        self.ask(py, rankwise::Counter::stop)
    }

    /// Whether any rank has called `stop`.
    fn is_stopped(&self, py: Python) -> PyResult<bool> {
        self.ask(py, rankwise::Counter::is_stopped)
    }
}
