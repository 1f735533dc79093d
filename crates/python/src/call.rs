//! One collective on arrays: its arguments checked, its request made, and its result returned.

use crate::arguments::{self, Argument};
use crate::array::Array;
use crate::errors::{Checked, Fault, fault};
use crate::gil;
use crate::operator::{Choice, Operator};
use crate::output::{Outline, Output, Target};
use crate::pending::{Pending, Started};
use crate::world::World;
use numpy::PyUntypedArrayMethods;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyComplex, PyFloat, PyInt, PySlice};
use pyo3::{IntoPyObjectExt, intern};
use rankwise::raw::{Builtin, Collective, Destination, ElementType, Operation, Request, Site};
use std::ops::Range;

/// What the user passed. Each collective has some of these.
#[derive(Clone, Copy, Default)]
pub struct Arguments<'a, 'py> {
    pub a: Argument<'a, 'py>,
    pub out: Argument<'a, 'py>,
    pub op: Argument<'a, 'py>,
    pub root: Argument<'a, 'py>,
    pub lengths: Argument<'a, 'py>,
    pub expected: Argument<'a, 'py>,
    /// Stands for both of the next two.
    pub axis: Argument<'a, 'py>,
    pub split_axis: Argument<'a, 'py>,
    pub join_axis: Argument<'a, 'py>,
}

pub struct Call {
    operation: Operation,
    collective: Collective,
    root: usize,
    split_axis: usize,
    join_axis: usize,
    /// `None` in place, too.
    input: Option<Array>,
    in_place: bool,
    output: Output,
    operator: Option<Operator>,
    /// Whether the input is a number of Python's own, so that the result should be one.
    plain: bool,
    lengths: Vec<usize>,
    expected: Option<Vec<usize>>,
    received: Vec<usize>,
    fault: Option<Fault>,
}

impl Call {
    #[inline]
    fn new(operation: Operation, collective: Collective) -> Self {
        Self {
            operation,
            collective,
            // Until the root is known to be valid, peers must not take it for a disagreement.
            root: usize::MAX,
            split_axis: 0,
            join_axis: 0,
            input: None,
            in_place: false,
            output: Output::Nothing,
            operator: None,
            plain: false,
            lengths: Vec::new(),
            expected: None,
            received: Vec::new(),
            fault: None,
        }
    }

    #[inline]
    fn has_pieces(&self) -> bool {
        matches!(self.operation, Operation::ScatterPieces | Operation::AllToAllPieces)
    }

    /// `roots_ndim` is the number of axes of the root's array, if that has been asked for.
    #[inline]
    fn read(&mut self, rank: usize, given: &Arguments, roots_ndim: Option<usize>) {
        self.fault = self.check(rank, given, roots_ndim).err();
    }

    #[inline]
    fn check(&mut self, rank: usize, given: &Arguments, roots_ndim: Option<usize>) -> Checked<()> {
        let collective = self.collective;
        self.root = arguments::count("root", given.root)?;
        let gives = collective.gives_to(rank, self.root);
        let out = given.out.filter(|_| gives);
        if collective.takes_from(rank, self.root) {
            let a = given.a.or(out.filter(|_| collective == Collective::Broadcast));
            let a = a.ok_or_else(|| fault!("it has no array to send"))?;
            let choice = collective.combines().then(|| Choice::of(given.op)).transpose()?;
            self.check_arrays(a, out, gives, choice)?;
            if self.has_pieces() {
                let lengths = given.lengths.ok_or_else(|| fault!("it gives no lengths"))?;
                self.lengths = arguments::counts("length", lengths)?;
                let expected = given.expected.map(|all| arguments::counts("length", all));
                self.expected = expected.transpose()?;
            }
        } else {
            self.output = Output::given_or_open(out)?;
        }
        let array = self.input.as_ref().or(self.output.array());
        let ndim = array.map(|array| array.shape.len()).or(roots_ndim);
        if collective.splits() {
            self.split_axis = arguments::axis(given.split_axis.or(given.axis), ndim)?;
        }
        if collective.joins() {
            self.join_axis = arguments::axis(given.join_axis.or(given.axis), ndim)?;
        }
        Ok(())
    }

    /// For a rank that has an input.
    #[inline]
    fn check_arrays<'py>(
        &mut self,
        a: &Bound<'py, PyAny>,
        out: Argument,
        gives: bool,
        choice: Option<Choice<'_, 'py>>,
    ) -> Checked<()> {
        let (py, collective, computes) = (a.py(), self.collective, choice.is_some());
        let keeps_shape = !collective.splits() && !collective.joins();
        let works_in_place = keeps_shape && collective != Collective::ExclusiveScan;
        if let Some(out) = out {
            self.output = Output::given(out, computes)?;
            self.in_place = works_in_place && out.is(a);
        }
        if !self.in_place {
            let mut input = match choice {
                // As in Python, where True + True is 2.
                Some(Choice::Builtin(Builtin::Sum | Builtin::Product))
                    if a.is_instance_of::<PyBool>() =>
                {
                    Array::input(&PyInt::new(py, u8::from(a.is_truthy()?)))?
                }
                _ => Array::input(a)?,
            };
            if gives && out.is_none() {
                let dtype = input.bind(py).dtype();
                self.output = match keeps_shape {
                    true => Output::New(Target::new(py, input.empty_like(dtype)?, computes)?),
                    false => Output::open(Some(dtype)),
                };
                self.plain = computes && input.shape.is_empty() && is_plain_number(a);
            }
            if computes && !input.is_computable(py) {
                input = input.native_copy(py)?;
            }
            self.output.accept(py, &mut input, works_in_place)?;
            self.input = Some(input);
        }
        if let (Some(choice), Some(array)) = (choice, self.input.as_ref().or(self.output.array())) {
            let is_integer =
                a.is_instance_of::<PyInt>() && array.element == ElementType::of::<i64>();
            let make = if is_integer { Operator::for_integer } else { Operator::new };
            self.operator = Some(make(py, choice, array)?);
        }
        Ok(())
    }

    #[inline]
    fn request<'a>(&'a mut self, site: Site<'a>) -> Request<'a> {
        let (operation, root, chosen) = (self.operation, self.root, self.has_pieces());
        let mut request =
            Request { operation, root, chosen, ..Request::new(self.collective, site) };
        if let Some(fault) = &self.fault {
            request.objection = Some(fault.text());
            return request;
        }
        (request.split_axis, request.join_axis) = (self.split_axis, self.join_axis);
        request.element = self.input.as_ref().map(|input| input.element).or(self.output.element());
        request.kernel = self.operator.as_ref().map(Operator::kernel);
        if self.in_place {
            request.input = self.output.array().map(Array::view);
            request.output = request.input.map_or_else(Destination::default, Destination::fixed);
        } else {
            request.input = self.input.as_ref().map(Array::view);
            request.output = self.output.destination();
        }
        if chosen {
            (request.lengths, request.expected) = (&self.lengths, self.expected.as_deref());
            request.received = self.collective.joins().then_some(&mut self.received);
        }
        request
    }

    /// # Safety
    ///
    /// Its request has succeeded, and set `rows`.
    #[inline]
    unsafe fn finish<'py>(
        &mut self,
        py: Python<'py>,
        rows: Range<usize>,
    ) -> PyResult<Bound<'py, PyAny>> {
        // SAFETY: the caller's promise.
        let result = unsafe { std::mem::take(&mut self.output).finish(py) }?;
        match self.operation {
            Operation::Scatter | Operation::ScatterPieces => {
                (result, slice(py, rows)?).into_bound_py_any(py)
            }
            Operation::AllToAllPieces => (result, &self.received).into_bound_py_any(py),
            _ if self.plain => result.call_method0(intern!(py, "item")),
            _ => Ok(result),
        }
    }
}

pub fn is_plain_number(a: &Bound<PyAny>) -> bool {
    a.is_exact_instance_of::<PyFloat>()
        || a.is_instance_of::<PyInt>()
        || a.is_exact_instance_of::<PyComplex>()
}

pub fn slice(py: Python<'_>, range: Range<usize>) -> PyResult<Bound<'_, PyAny>> {
    // `PySlice::new` would give it a step, and so make it unequal to `slice(start, stop)`.
    py.get_type::<PySlice>().call1((range.start, range.end))
}

impl World {
    pub fn collective<'py>(
        &self,
        py: Python<'py>,
        (operation, collective): (Operation, Collective),
        given: &Arguments,
    ) -> PyResult<Bound<'py, PyAny>> {
        let core = self.core();
        let counts_back = || arguments::integer("axis", given.axis).is_ok_and(|axis| axis < 0);
        let roots_ndim = match collective == Collective::Scatter && counts_back() {
            true => {
                let (root, input) = self.roots_array(py, operation, given.a, given.root)?;
                Some(self.ask_root(py, operation, root, input.as_ref())?.0.len())
            }
            false => None,
        };
        let mut call = Call::new(operation, collective);
        call.read(core.rank(), given, roots_ndim);
        let bytes = call.input.as_ref().map_or(0, Array::bytes).max(call.output.bytes());
        let raised = call.operator.as_ref().and_then(Operator::raised).cloned();
        let mut request = call.request(Site::caller());
        let rows = match raised {
            None => execute(py, core, &mut request, bytes),
            Some(raised) => raised.catch(|| execute(py, core, &mut request, bytes)),
        };
        match (rows, &call.fault) {
            // SAFETY: it has succeeded.
            (Ok(rows), _) => unsafe { call.finish(py, rows) },
            (Err(error), Some(fault)) => Err(fault.explain(py, error)),
            (Err(error), None) => Err(error),
        }
    }

    pub fn start_collective(
        &self,
        py: Python,
        (operation, collective): (Operation, Collective),
        given: &Arguments,
    ) -> PyResult<Pending> {
        let mut call = Call::new(operation, collective);
        call.read(self.core().rank(), given, None);
        let bytes = call.input.as_ref().map_or(0, Array::bytes).max(call.output.bytes());
        let raised = call.operator.as_ref().and_then(Operator::raised).cloned();
        let started = Started::new(py, call);
        let pending = gil::call(py, || {
            gil::release_for(bytes);
            // SAFETY: the call has checked its arrays, and keeps them.
            unsafe {
                self.core().start_request(started, |started| {
                    let (call, site) = started.parts();
                    call.request(site)
                })
            }
        })?;
        // SAFETY: it has succeeded.
        Ok(Pending::new(pending, raised, |py, (mut started, rows)| unsafe {
            started.parts().0.finish(py, rows)
        }))
    }

    /// The root, and its array on that rank alone.
    pub fn roots_array(
        &self,
        py: Python,
        operation: Operation,
        a: Argument,
        root: Argument,
    ) -> PyResult<(usize, Option<Array>)> {
        let root = self.agreed(py, operation, arguments::count("root", root))?;
        let input = a.filter(|_| self.core().rank() == root).map(Array::input).transpose();
        Ok((root, self.agreed(py, operation, input)?))
    }

    /// The shape and type of the root's array, as the first step of `operation`.
    pub fn ask_root(
        &self,
        py: Python,
        operation: Operation,
        root: usize,
        input: Option<&Array>,
    ) -> PyResult<(Vec<usize>, ElementType)> {
        let request = Request::new(Collective::Broadcast, Site::caller());
        self.outline(py, Request { operation, root, ..request }, input)
    }

    /// The shape and type of the result that `request` would give for `input`.
    pub fn outline(
        &self,
        py: Python,
        request: Request,
        input: Option<&Array>,
    ) -> PyResult<(Vec<usize>, ElementType)> {
        let mut outline = Outline::default();
        let mut request = Request {
            dry: true,
            element: input.map(|input| input.element),
            input: input.map(Array::view),
            output: Destination::fresh(None, &mut outline),
            ..request
        };
        execute(py, self.core(), &mut request, 0)?;
        Ok((outline.shape, outline.element.expect("the call has sized it")))
    }
}

/// Gives the rows that the request sets.
#[inline(always)]
pub fn execute(
    py: Python,
    core: &rankwise::World,
    request: &mut Request,
    bytes: usize,
) -> PyResult<Range<usize>> {
    gil::call(py, || {
        gil::release_for(bytes);
        // SAFETY: the arrays have been checked, and are kept until the call ends.
        unsafe { core.execute(request) }.map(|()| request.rows.clone())
    })
}
