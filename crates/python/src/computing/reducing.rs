//! Reductions that take more than one collective: of shards, of batches, and to a mean.

use super::{Operand, adopt, dispatch};
use crate::arguments::Argument;
use crate::array::{self, Array};
use crate::call::{Arguments, is_plain_number};
use crate::errors::{Checked, fault};
use crate::gil;
use crate::operator::{Choice, Operator};
use crate::output::{Output, Target};
use crate::world::World;
use numpy::PyUntypedArrayMethods;
use pyo3::intern;
use pyo3::prelude::*;
use rankwise::bytemuck::{Pod, Zeroable};
use rankwise::half::{bf16, f16};
use rankwise::num_complex::{Complex32, Complex64};
use rankwise::raw::{Collective, ElementType, Kind, Operation, Untyped};
use rankwise::{Batch, Element, op};

/// Stands for an element that Rust has no type for, such as a long double or a time.
#[derive(Clone, Copy, Pod, Zeroable)]
#[bytemuck(crate = "rankwise::bytemuck")]
#[repr(transparent)]
struct Bytes<const N: usize>([u8; N]);

impl<const N: usize> Element for Bytes<N> {}

const SIZES: &str = "numbers, and other elements of 8, 16 or 32 bytes";

/// [`dispatch`] for any element that an operator might combine.
macro_rules! dispatch_any {
    ($element:expr, $T:ident, $body:expr) => {
        match dispatch!(
            $element,
            $T in [f64, f32, f16, bf16, Complex64, Complex32, i64, i32, i16, i8, u64, u32, u16, u8, bool],
            $body
        ) {
            None => dispatch!(ElementType { kind: Kind::Opaque, ..$element }, $T in [Bytes<8>, Bytes<16>, Bytes<32>], $body),
            result => result,
        }
    };
}

/// The arrays of a batch, and the user's own for any that had to be copied.
struct Members {
    operands: Vec<Operand>,
    copies: Vec<Target>,
}

impl Members {
    fn of(arrays: &Bound<PyAny>) -> Checked<Self> {
        let (py, mut members) = (arrays.py(), Self { operands: Vec::new(), copies: Vec::new() });
        let mut spans = Vec::new();
        for (index, array) in arrays.try_iter()?.enumerate() {
            let array = Array::output("batch's array", &array?)?;
            spans.push((array.span(), index, array.bind(py).clone()));
            members.push(py, array)?;
            let [first, last] = [0, index].map(|index| &members.operands[index]);
            if first.element() != last.element() {
                return Err(fault!(
                    "its batch has both {} and {}",
                    first.dtype(py),
                    last.dtype(py)
                ));
            }
        }
        // What two arrays share would be reduced twice.
        spans.sort_by_key(|(span, ..)| span.start);
        for (at, (span, index, array)) in spans.iter().enumerate() {
            for (_, other, near) in
                spans[at + 1..].iter().take_while(|next| next.0.start < span.end)
            {
                if py.import("numpy")?.call_method1("shares_memory", (array, near))?.is_truthy()? {
                    return Err(fault!("arrays {index} and {other} of its batch overlap"));
                }
            }
        }
        Ok(members)
    }

    fn push(&mut self, py: Python, array: Array) -> Checked<()> {
        if Operand::suits(py, &array) && array::is_number(array.element) {
            self.operands.push(Operand::new(py, array)?);
        } else {
            let copy = array.native_copy(py)?;
            self.operands.push(Operand::new(py, Array::new(copy.bind(py).clone())?)?);
            self.copies.push(Target::standing_in(py, copy, array));
        }
        Ok(())
    }
}

/// The array whose mean is wanted. Integers become float64, as for `numpy.mean`.
fn fractional(a: &Bound<PyAny>) -> Checked<Operand> {
    let (py, array) = (a.py(), Operand::of(a)?);
    match array.element().kind {
        Kind::Bool | Kind::Signed | Kind::Unsigned => {
            Operand::new(py, array.array.converted(&numpy::dtype::<f64>(py))?)
        }
        _ if array::is_number(array.element()) => Ok(array),
        _ => Err(array.is_not(py, "numbers")),
    }
}

#[pymethods]
impl World {
    /// Combines all the elements of all the ranks' pieces, flattened and joined, into one.
    ///
    /// The order is fixed, so the result has the same bits for any number of ranks. It is None if
    /// there are no elements.
    #[pyo3(signature = (piece, op = None), text_signature = "($self, piece, op='sum')")]
    fn reduce_shards<'py>(
        &self,
        piece: &Bound<'py, PyAny>,
        op: Argument,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        let (py, operation) = (piece.py(), Operation::ReduceShards);
        let piece = self.agreed(py, operation, Operand::of(piece))?;
        let operator = self.agreed(
            py,
            operation,
            Choice::of(op).and_then(|op| Operator::new(py, op, &piece.array)),
        )?;
        // SAFETY: it was made for the piece's elements.
        let kernel = unsafe { Untyped::new(operator.kernel()) };
        let result = dispatch_any!(piece.element(), T, {
            let total = operator.catch(|| {
                piece.call(py, || self.core().reduce_shards(&piece.typed::<T>(), kernel))
            })?;
            total.map(|total| piece.scalar(py, total)).transpose()
        });
        self.agreed(py, operation, result.ok_or_else(|| piece.is_not(py, SIZES)))?
    }

    /// `all_reduce` in place on each of `arrays`, which have one dtype. Small ones travel together.
    #[pyo3(signature = (arrays, op = None), text_signature = "($self, arrays, op='sum')")]
    fn all_reduce_batch(&self, arrays: &Bound<PyAny>, op: Argument) -> PyResult<()> {
        let (py, core, operation) = (arrays.py(), self.core(), Operation::AllReduceBatch);
        let Members { operands, copies } = self.agreed(py, operation, Members::of(arrays))?;
        let choice = self.agreed(py, operation, Choice::of(op))?;
        let Some(first) = operands.first() else {
            return gil::call(py, || core.all_reduce_batch(Batch::<f64>::new(), op::Sum));
        };
        let operator = self.agreed(py, operation, Operator::new(py, choice, &first.array))?;
        // SAFETY: it was made for the arrays' elements.
        let kernel = unsafe { Untyped::new(operator.kernel()) };
        let bytes = operands.iter().map(|operand| operand.array.bytes()).sum();
        let result = dispatch_any!(
            first.element(),
            T,
            operator.catch(|| {
                let mut typed = Vec::from_iter(operands.iter().map(Operand::typed::<T>));
                gil::call(py, || {
                    gil::release_for(bytes);
                    core.all_reduce_batch(typed.iter_mut().collect(), kernel)
                })
            })
        );
        self.agreed(py, operation, result.ok_or_else(|| first.is_not(py, SIZES)))??;
        copies.into_iter().try_for_each(|copy| copy.finish(py).map(drop))
    }

    /// The mean of the ranks' arrays, element by element. That of integers is float64.
    #[pyo3(signature = (a, out = None))]
    fn all_reduce_mean<'py>(
        &self,
        a: &Bound<'py, PyAny>,
        out: Argument<'_, 'py>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, core, operation) = (a.py(), self.core(), Operation::AllReduceMean);
        let check = || {
            let input = fractional(a)?;
            let output = out.map_or(Ok(Output::Nothing), |out| Output::given(out, true))?;
            output.check_type(py, &input.array)?;
            match output.array().filter(|out| out.shape != input.array.shape) {
                Some(out) => {
                    Err(fault!("its out has shape {:?}, not {:?}", out.shape, input.array.shape))
                }
                None => Ok((input, output)),
            }
        };
        let (input, output) = self.agreed(py, operation, check())?;
        let in_place = output.array().is_some_and(|out| out.coincides(&input.array));
        let mean = dispatch!(input.element(), T in [f64, f32, f16, bf16, Complex64, Complex32], {
            let mut typed = input.typed::<T>();
            match in_place {
                true => input.call(py, || core.all_reduce_mean_in_place(&mut typed)).map(|()| None)?,
                false => Some(adopt(input.dtype(py), input.call(py, || core.all_reduce_mean(&typed))?)?),
            }
        });
        let mean = match mean {
            Some(mean) => mean,
            // Only NumPy can add and divide long doubles.
            None => {
                let given = Arguments { a: Some(input.array.bind(py)), ..Arguments::default() };
                Some(
                    self.collective(py, (operation, Collective::AllReduce), &given)?
                        .div(core.size())?,
                )
            }
        };
        match (mean, output.array()) {
            (Some(mean), None) if is_plain_number(a) => {
                return mean.call_method0(intern!(py, "item"));
            }
            (Some(mean), None) => return Ok(mean),
            (Some(mean), Some(out)) => {
                let mean = Array::input(&mean)?
                    .into_numpy(py)
                    .call_method1("view", (out.bind(py).dtype(),))?;
                out.bind(py).set_item(py.Ellipsis(), mean)?;
            }
            (None, _) => {}
        }
        // SAFETY: the mean is in it.
        unsafe { output.finish(py) }
    }
}
