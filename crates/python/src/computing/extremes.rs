//! The least or greatest element, and where it is.

use super::{Operand, adopt, dispatch};
use crate::errors::Outcome;
use crate::world::World;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use rankwise::half::{bf16, f16};
use rankwise::op::Ordered;
use rankwise::raw::Operation;

impl World {
    fn extreme<'py>(&self, operation: Operation, a: &Bound<'py, PyAny>) -> Outcome<'py> {
        let (py, a) = (a.py(), self.agreed(a.py(), operation, Operand::of(a))?);
        let result = dispatch!(
            a.element(),
            T in [f64, f32, f16, bf16, i64, i32, i16, i8, u64, u32, u16, u8, bool],
            self.extreme_of::<T>(py, operation, &a)
        );
        let wanted = "integers, bool, and floats of up to 64 bits";
        self.agreed(py, operation, result.ok_or_else(|| a.is_not(py, wanted)))?
    }

    fn extreme_of<'py, T: Ordered>(
        &self,
        py: Python<'py>,
        operation: Operation,
        a: &Operand,
    ) -> Outcome<'py> {
        let (core, typed) = (self.core(), a.typed::<T>());
        if let Operation::ArgMinShards | Operation::ArgMaxShards = operation {
            let found = a.call(py, || match operation {
                Operation::ArgMinShards => core.arg_min_shards(&typed),
                _ => core.arg_max_shards(&typed),
            })?;
            let found = found.map(|(value, index)| a.scalar(py, value).map(|value| (value, index)));
            return found.transpose()?.into_bound_py_any(py);
        }
        let (values, ranks) = a.call(py, || match operation {
            Operation::AllReduceArgMin => core.all_reduce_arg_min(&typed),
            _ => core.all_reduce_arg_max(&typed),
        })?;
        (adopt(a.dtype(py), values)?, adopt(numpy::dtype::<isize>(py), ranks)?)
            .into_bound_py_any(py)
    }
}

#[pymethods]
impl World {
    /// Element by element, the least of the ranks' arrays, and the lowest rank that has it.
    fn all_reduce_arg_min<'py>(&self, a: &Bound<'py, PyAny>) -> Outcome<'py> {
        self.extreme(Operation::AllReduceArgMin, a)
    }

    /// Element by element, the greatest of the ranks' arrays, and the lowest rank that has it.
    fn all_reduce_arg_max<'py>(&self, a: &Bound<'py, PyAny>) -> Outcome<'py> {
        self.extreme(Operation::AllReduceArgMax, a)
    }

    /// The least element of all the ranks' pieces, and its index when they are flattened and
    /// joined. None if there are no elements.
    fn arg_min_shards<'py>(&self, piece: &Bound<'py, PyAny>) -> Outcome<'py> {
        self.extreme(Operation::ArgMinShards, piece)
    }

    /// Like `arg_min_shards`, for the greatest.
    fn arg_max_shards<'py>(&self, piece: &Bound<'py, PyAny>) -> Outcome<'py> {
        self.extreme(Operation::ArgMaxShards, piece)
    }
}
