//! Sums over an array that is spread across the ranks, with no rounding error until the end.

use super::{Accumulator, Operand, adopt, dispatch, scalar};
use crate::arguments::{self, Argument};
use crate::errors::{Checked, Outcome, fault};
use crate::gil;
use crate::world::World;
use pyo3::prelude::*;
use rankwise::Axis;
use rankwise::exact::Number;
use rankwise::num_complex::{Complex32, Complex64};
use rankwise::raw::Operation;

pub const REAL: &str = "float32 or float64";
const ANY: &str = "float32, float64, complex64 or complex128";

/// Two arrays that can be multiplied element by element, but for their shapes.
pub(super) fn factors(x: &Bound<PyAny>, y: &Bound<PyAny>) -> Checked<(Operand, Operand)> {
    let (py, x, y) = (x.py(), Operand::of(x)?, Operand::of(y)?);
    match x.element() == y.element() {
        true => Ok((x, y)),
        false => Err(fault!("its factors have dtypes {} and {}", x.dtype(py), y.dtype(py))),
    }
}

impl World {
    fn exact<'py>(&self, operation: Operation, piece: &Bound<'py, PyAny>) -> Outcome<'py> {
        let (py, core) = (piece.py(), self.core());
        let piece = self.agreed(py, operation, Operand::of(piece))?;
        let result = dispatch!(piece.element(), T in [f64, f32, Complex64, Complex32], {
            let typed = piece.typed::<T>();
            match operation {
                Operation::ExactSum => piece.scalar(py, piece.call(py, || core.exact_sum(&typed))?),
                Operation::ExactMean => piece.scalar(py, piece.call(py, || core.exact_mean(&typed))?),
                _ => {
                    let norm = piece.call(py, || core.exact_norm(&typed))?;
                    scalar(numpy::dtype::<<T as Number>::Real>(py), norm)
                }
            }
        });
        self.agreed(py, operation, result.ok_or_else(|| piece.is_not(py, ANY)))?
    }

    fn exact_along<'py>(
        &self,
        operation: Operation,
        piece: &Bound<'py, PyAny>,
        axis: Argument,
    ) -> Outcome<'py> {
        let (py, core) = (piece.py(), self.core());
        let piece = self.agreed(py, operation, Operand::of(piece))?;
        let axis = Axis(self.agreed(
            py,
            operation,
            arguments::axis(axis, Some(piece.array.shape.len())),
        )?);
        let result = dispatch!(piece.element(), T in [f64, f32], {
            let typed = piece.typed::<T>();
            let totals = piece.call(py, || match operation {
                Operation::ExactSumAlong => core.exact_sum_along(&typed.view(), axis),
                _ => core.exact_mean_along(&typed.view(), axis),
            });
            adopt(piece.dtype(py), totals?)
        });
        self.agreed(py, operation, result.ok_or_else(|| piece.is_not(py, REAL)))?
    }
}

#[pymethods]
impl World {
    /// The sum of all the elements of all the ranks' pieces, exact until it is rounded once.
    ///
    /// So it has the same bits for any number of ranks. It takes float32, float64 and their complex forms.
    fn exact_sum<'py>(&self, piece: &Bound<'py, PyAny>) -> Outcome<'py> {
        self.exact(Operation::ExactSum, piece)
    }

    /// Like `exact_sum`, for the mean.
    fn exact_mean<'py>(&self, piece: &Bound<'py, PyAny>) -> Outcome<'py> {
        self.exact(Operation::ExactMean, piece)
    }

    /// Like `exact_sum`, for the Euclidean norm.
    fn exact_norm<'py>(&self, piece: &Bound<'py, PyAny>) -> Outcome<'py> {
        self.exact(Operation::ExactNorm, piece)
    }

    /// Like `exact_sum`, for the products of two real arrays' elements.
    fn exact_dot<'py>(&self, x: &Bound<'py, PyAny>, y: &Bound<'py, PyAny>) -> Outcome<'py> {
        let (py, operation) = (x.py(), Operation::ExactDot);
        let (x, y) = self.agreed(py, operation, factors(x, y))?;
        let result = dispatch!(x.element(), T in [f64, f32], {
            x.scalar(py, x.call(py, || self.core().exact_dot(&x.typed::<T>(), &y.typed::<T>()))?)
        });
        self.agreed(py, operation, result.ok_or_else(|| x.is_not(py, REAL)))?
    }

    /// The exact sums along `axis` of a real array whose pieces are joined along that axis.
    #[pyo3(signature = (piece, axis = None), text_signature = "($self, piece, axis=0)")]
    fn exact_sum_along<'py>(&self, piece: &Bound<'py, PyAny>, axis: Argument) -> Outcome<'py> {
        self.exact_along(Operation::ExactSumAlong, piece, axis)
    }

    /// Like `exact_sum_along`, for the means.
    #[pyo3(signature = (piece, axis = None), text_signature = "($self, piece, axis=0)")]
    fn exact_mean_along<'py>(&self, piece: &Bound<'py, PyAny>, axis: Argument) -> Outcome<'py> {
        self.exact_along(Operation::ExactMeanAlong, piece, axis)
    }

    /// Replaces each `Accumulator` in `totals` by its sum over the ranks.
    fn exact_merge(&self, totals: &Bound<PyAny>) -> PyResult<()> {
        let py = totals.py();
        let borrow = |total: PyResult<_>| {
            Ok(Bound::<PyAny>::cast_into::<Accumulator>(total?)?.try_borrow_mut()?)
        };
        let totals =
            totals.try_iter().and_then(|totals| totals.map(borrow).collect::<PyResult<Vec<_>>>());
        let mut totals = self.agreed(py, Operation::ExactMerge, totals.map_err(Into::into))?;
        let totals = Vec::from_iter(totals.iter_mut().map(|total| &mut total.0));
        gil::call(py, || self.core().exact_merge(totals))
    }
}
