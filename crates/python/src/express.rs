//! A short cut for the arguments that loops pass most: plain NumPy arrays, or a number.
//!
//! The general code takes longer to build and drop its owning structures than a small collective
//! takes. This borrows instead, and makes the very same request. On any surprise it does nothing,
//! so every error is the general code's.

use crate::arguments::{self, Argument};
use crate::array;
use crate::call::{Arguments, execute};
use crate::dtype;
use crate::errors::{Outcome, Raised};
use crate::integers;
use crate::operator::Choice;
use crate::world::World;
use numpy::npyffi::flags::{NPY_ARRAY_ALIGNED, NPY_ARRAY_C_CONTIGUOUS, NPY_ARRAY_WRITEABLE};
use numpy::{PyUntypedArray, PyUntypedArrayMethods};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyInt};
use rankwise::Element;
use rankwise::raw::{Collective, Destination, ElementType, Kernel, Operation, Request, Site, View};

const MOST_AXES: usize = 4;

/// A packed, aligned array of numbers. Its object must outlive it.
#[derive(Clone, Copy)]
pub struct Plain {
    start: *mut u8,
    ndim: usize,
    /// A copy, since another thread may reshape the array while the core reads it.
    shape: [usize; MOST_AXES],
    pub element: ElementType,
    pub bytes: usize,
}

impl Plain {
    #[inline(always)]
    pub fn input(object: &Bound<PyAny>) -> Option<Self> {
        Self::with(0, object)
    }

    #[inline(always)]
    pub fn output(object: &Bound<PyAny>) -> Option<Self> {
        Self::with(NPY_ARRAY_WRITEABLE, object)
    }

    #[inline(always)]
    fn with(flags: i32, object: &Bound<PyAny>) -> Option<Self> {
        let array = object.cast_exact::<PyUntypedArray>().ok()?;
        let (fields, dtype) = array::fields(array);
        let (flags, extents) = (flags | NPY_ARRAY_C_CONTIGUOUS | NPY_ARRAY_ALIGNED, array.shape());
        if fields.flags & flags != flags || extents.len() > MOST_AXES {
            return None;
        }
        let shape = std::array::from_fn(|axis| extents.get(axis).copied().unwrap_or(1));
        let element = dtype::number(&dtype)?;
        let bytes = shape.iter().product::<usize>() * element.size;
        Some(Self { start: fields.data.cast(), ndim: extents.len(), shape, element, bytes })
    }

    #[inline(always)]
    pub fn view(&self) -> View<'_> {
        View::packed(self.start, &self.shape[..self.ndim])
    }

    #[inline(always)]
    pub fn lies_apart_from(&self, other: &Self) -> bool {
        let (own, others) = (self.start.addr(), other.start.addr());
        own + self.bytes <= others || others + other.bytes <= own
    }
}

#[inline(always)]
fn count(value: Argument) -> Option<usize> {
    value.map_or(Some(0), |_| arguments::count("", value).ok())
}

/// `Some(None)` for a collective that has no operator.
#[inline(always)]
fn kernel(
    collective: Collective,
    op: Argument,
    element: ElementType,
) -> Option<Option<Kernel<'static>>> {
    match collective.combines().then(|| Choice::of(op)) {
        None => Some(None),
        Some(Ok(Choice::Builtin(builtin))) => Kernel::builtin(builtin, element).map(Some),
        Some(_) => None,
    }
}

impl World {
    /// Makes the call, or else does nothing and gives `None`.
    #[inline(always)]
    pub fn express<'py>(
        &self,
        (operation, collective): (Operation, Collective),
        given: &Arguments<'_, 'py>,
    ) -> Option<Outcome<'py>> {
        let (a, rank, root) = (given.a?, self.core().rank(), count(given.root)?);
        // A scatter, and the calls with lengths, give more than an array.
        if operation != collective.into() || collective == Collective::Scatter {
            return None;
        }
        let (py, takes, gives) =
            (a.py(), collective.takes_from(rank, root), collective.gives_to(rank, root));
        let keeps_shape = !collective.splits() && !collective.joins();
        let Some(input) = Plain::input(a) else {
            let alone = collective == Collective::AllReduce && given.out.is_none();
            return alone.then(|| self.all_reduce_number(a, given.op))?;
        };
        let mut request = Request {
            root,
            split_axis: if collective.splits() {
                count(given.split_axis.or(given.axis))?
            } else {
                0
            },
            join_axis: if collective.joins() { count(given.join_axis.or(given.axis))? } else { 0 },
            element: Some(input.element),
            input: Some(input.view()),
            kernel: kernel(collective, given.op, input.element)?,
            ..Request::new(collective, Site::caller())
        };
        let result = match given.out {
            _ if !gives => py.None().into_bound(py),
            Some(out) => out.clone(),
            None if keeps_shape && takes && input.ndim > 0 => {
                let dtype = array::fields(a.cast_exact().ok()?).1.to_owned();
                array::empty(dtype, &input.shape[..input.ndim], false).ok()?.into_any()
            }
            None => return None,
        };
        let (output, mut bytes) = (gives.then(|| Plain::output(&result)), input.bytes);
        if let Some(output) = &output {
            let output = output.as_ref()?;
            let in_place = result.is(a) && keeps_shape && collective != Collective::ExclusiveScan;
            if !in_place && (output.element != input.element || !output.lies_apart_from(&input)) {
                return None;
            }
            (request.output, bytes) = (Destination::fixed(output.view()), bytes.max(output.bytes));
        }
        Some(execute(py, self.core(), &mut request, bytes).map(|_| result))
    }

    fn all_reduce_number<'py>(&self, a: &Bound<'py, PyAny>, op: Argument) -> Option<Outcome<'py>> {
        let (py, Ok(Choice::Builtin(builtin))) = (a.py(), Choice::of(op)) else { return None };
        if let Ok(number) = a.cast_exact::<PyFloat>() {
            let kernel = Kernel::builtin(builtin, ElementType::of::<f64>())?;
            return Some(self.all_reduce_as(py, number.value(), kernel));
        }
        let number: i64 = a.cast_exact::<PyInt>().ok()?.extract().ok()?;
        let raised = Raised::default();
        let kernel = integers::checked(builtin, &raised)
            .or_else(|| Kernel::builtin(builtin, ElementType::of::<i64>()))?;
        Some(raised.catch(|| self.all_reduce_as(py, number, kernel)))
    }

    fn all_reduce_as<'py, T>(&self, py: Python<'py>, mut number: T, kernel: Kernel) -> Outcome<'py>
    where
        T: Element + IntoPyObject<'py>,
    {
        let view = View::packed((&raw mut number).cast(), &[]);
        let mut request = Request {
            element: Some(ElementType::of::<T>()),
            input: Some(view),
            output: Destination::fixed(view),
            kernel: Some(kernel),
            ..Request::new(Collective::AllReduce, Site::caller())
        };
        execute(py, self.core(), &mut request, 0).and_then(|_| number.into_bound_py_any(py))
    }
}
