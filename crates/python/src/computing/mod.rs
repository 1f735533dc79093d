//! The calls that compute on elements, and so go through the core's typed API.

mod accumulator;
mod exact;
mod extremes;
mod reducing;

use crate::array::{self, Array, Place};
use crate::dtype::Dtype;
use crate::errors::{Checked, Fault, fault};
use crate::gil;
pub use accumulator::Accumulator;
use numpy::PyUntypedArrayMethods;
use pyo3::prelude::*;
use rankwise::Element;
use rankwise::ndarray::ArrayD;
use rankwise::raw::{ElementType, Typed, View};
use smallvec::SmallVec;

/// Gives `Some(body)`, with `T` as whichever of the types is `element`.
macro_rules! dispatch {
    ($element:expr, $T:ident in [$($type:ty),*], $body:expr) => {
        match $element {
            $(element if element == rankwise::raw::ElementType::of::<$type>() => {
                type $T = $type;
                Some($body)
            })*
            _ => None,
        }
    };
}
use dispatch;

/// An array whose elements Rust can refer to where they lie.
struct Operand {
    array: Array,
    /// The strides, in elements.
    steps: SmallVec<[isize; 4]>,
}

impl Operand {
    fn suits(py: Python, array: &Array) -> bool {
        let size = array.element.size as isize;
        array.is_computable(py)
            && array.strides.iter().all(|stride| stride.checked_rem(size) == Some(0))
    }

    /// Copies the array if it must.
    fn new(py: Python, array: Array) -> Checked<Self> {
        let array = if Self::suits(py, &array) { array } else { array.native_copy(py)? };
        let steps =
            array.strides.iter().map(|stride| stride / array.element.size as isize).collect();
        Ok(Self { array, steps })
    }

    fn of(a: &Bound<PyAny>) -> Checked<Self> {
        Self::new(a.py(), Array::input(a)?)
    }

    fn element(&self) -> ElementType {
        self.array.element
    }

    fn dtype<'py>(&self, py: Python<'py>) -> Dtype<'py> {
        self.array.bind(py).dtype()
    }

    /// It may be written only if it is from [`Array::output`].
    fn typed<T: Element>(&self) -> Typed<'_, T> {
        let Array { start, shape, element, .. } = &self.array;
        assert!(element.size == size_of::<T>());
        let view = match self.steps.is_empty() {
            true => self.array.view(),
            false => View::strided(*start, shape, &self.steps, element.size),
        };
        // SAFETY: the array is aligned and kept, and its elements have that size.
        unsafe { Typed::new(view) }
    }

    fn call<R>(&self, py: Python, body: impl FnOnce() -> rankwise::Result<R>) -> PyResult<R> {
        gil::call(py, || {
            gil::release_for(self.array.bytes());
            body()
        })
    }

    #[cold]
    fn is_not(&self, py: Python, wanted: &str) -> Fault {
        fault!("its array has dtype {}, but the call takes {wanted}", self.dtype(py))
    }

    /// A result with elements like these, as a NumPy scalar.
    fn scalar<'py, T: Element>(&self, py: Python<'py>, value: T) -> PyResult<Bound<'py, PyAny>> {
        scalar(self.dtype(py), value)
    }
}

fn scalar<T: Element>(dtype: Dtype<'_>, value: T) -> PyResult<Bound<'_, PyAny>> {
    let array = array::from_bytes(dtype, &[], rankwise::bytemuck::bytes_of(&value))?;
    array::present(array, ElementType::of::<T>())
}

/// An array that the core has made, whose elements are of `dtype`.
fn adopt<T: Element>(dtype: Dtype<'_>, mut result: ArrayD<T>) -> PyResult<Bound<'_, PyAny>> {
    assert!(result.is_standard_layout());
    let (shape, start) = (result.shape().to_vec(), result.as_mut_ptr().cast());
    // SAFETY: an array's memory does not move with it.
    let array = unsafe { Place::packed(start, &shape).wrap(dtype, result) }?;
    array::present(array, ElementType::of::<T>())
}
