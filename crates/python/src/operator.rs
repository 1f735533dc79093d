//! A reduction's `op`, as a kernel.

use crate::arguments::{self, Argument};
use crate::array::{self, Array};
use crate::errors::{Checked, Fault, Outcome, Raised, fault};
use crate::integers;
use numpy::{PyArrayDescr, PyUntypedArrayMethods};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyString;
use rankwise::raw::{Builtin, Kernel};
use std::sync::Arc;

const NAMES: [(&str, Builtin); 9] = [
    ("sum", Builtin::Sum),
    ("product", Builtin::Product),
    ("min", Builtin::Min),
    ("max", Builtin::Max),
    ("nan_min", Builtin::NanMin),
    ("nan_max", Builtin::NanMax),
    ("and", Builtin::And),
    ("or", Builtin::Or),
    ("xor", Builtin::Xor),
];

/// The Python half of this module.
pub fn helper(py: Python<'_>) -> PyResult<&Bound<'_, PyModule>> {
    static MODULE: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    Ok(MODULE.get_or_try_init(py, || py.import("rankwise._operators").map(Bound::unbind))?.bind(py))
}

/// What the user chose, before the element type is known.
pub enum Choice<'a, 'py> {
    Builtin(Builtin),
    Callable(&'a Bound<'py, PyAny>),
}

impl<'a, 'py> Choice<'a, 'py> {
    /// The sum by default.
    #[inline]
    pub fn of(op: Argument<'a, 'py>) -> Checked<Self> {
        let Some(op) = op else { return Ok(Self::Builtin(Builtin::Sum)) };
        let find = |same: &dyn Fn(&str) -> bool| NAMES.iter().find(|named| same(named.0));
        let named =
            op.cast::<PyString>().ok().and_then(|name| name.to_str().ok()).and_then(|text| {
                find(&|name| name == text).or_else(|| {
                    let word = arguments::word(text);
                    find(&|name| {
                        arguments::word(name) == word || (name, &*word) == ("product", "prod")
                    })
                })
            });
        match named {
            Some(&(_, builtin)) => Ok(Self::Builtin(builtin)),
            None if op.is_callable() => Ok(Self::Callable(op)),
            None => {
                let (op, names) = (arguments::show(op), NAMES.map(|named| named.0).join(", "));
                Err(fault!("its op is {op}, which is neither callable nor one of {names}"))
            }
        }
    }

    /// For the Python half: a name or a callable.
    pub fn to_python(&self, py: Python<'py>) -> Bound<'py, PyAny> {
        match self {
            Self::Callable(callable) => (*callable).clone(),
            Self::Builtin(builtin) => {
                let named = NAMES.iter().find(|named| named.1 == *builtin);
                PyString::new(py, named.expect("each has a name").0).into_any()
            }
        }
    }
}

pub enum Operator {
    Builtin(Kernel<'static>),
    /// For an `int` of Python's own.
    Checked(Builtin, Arc<Raised>),
    Python(Box<Callback>),
}

// SAFETY: a built-in kernel has no context.
unsafe impl Send for Operator {}

pub struct Callback {
    /// Takes two arrays with one axis, and gives a packed one like them.
    function: Py<PyAny>,
    dtype: Py<PyArrayDescr>,
    size: usize,
    stands_for: Option<Builtin>,
    raised: Arc<Raised>,
}

impl Operator {
    /// The operator for the elements of `array`, which is computable.
    #[inline]
    pub fn new<'py>(py: Python<'py>, choice: Choice<'_, 'py>, array: &Array) -> Checked<Self> {
        if let Choice::Builtin(builtin) = choice
            && let Some(kernel) = Kernel::builtin(builtin, array.element)
        {
            return Ok(Self::Builtin(kernel));
        }
        Self::through_python(py, choice, array)
    }

    /// The same for an `int` of Python's own, whose sum or product must not wrap.
    pub fn for_integer<'py>(
        py: Python<'py>,
        choice: Choice<'_, 'py>,
        array: &Array,
    ) -> Checked<Self> {
        let simple = Self::simplify(py, &choice, array)?;
        match Choice::of(Some(&simple))? {
            Choice::Builtin(op @ (Builtin::Sum | Builtin::Product)) => {
                Ok(Self::Checked(op, Arc::default()))
            }
            _ => Self::new(py, choice, array),
        }
    }

    /// The name of a built-in operator that does the same, or else the callable.
    fn simplify<'py>(py: Python<'py>, choice: &Choice<'_, 'py>, array: &Array) -> Outcome<'py> {
        let arguments = (choice.to_python(py), array.bind(py).dtype());
        helper(py)?.call_method1(intern!(py, "simplify"), arguments)
    }

    fn through_python<'py>(
        py: Python<'py>,
        choice: Choice<'_, 'py>,
        array: &Array,
    ) -> Checked<Self> {
        let (helper, dtype) = (helper(py)?, array.bind(py).dtype());
        let op = Self::simplify(py, &choice, array)?;
        let stands_for = match Choice::of(Some(&op))? {
            Choice::Builtin(builtin) => Some(builtin),
            Choice::Callable(_) => None,
        };
        if let Some(kernel) = stands_for.and_then(|op| Kernel::builtin(op, array.element)) {
            return Ok(Self::Builtin(kernel));
        }
        let function = helper.call_method1(intern!(py, "for_arrays"), (&op, &dtype));
        let function = function.map_err(|cause| {
            Fault::during(
                &format!("its op {} does not apply to {dtype}", arguments::show(&op)),
                cause,
            )
        })?;
        Ok(Self::Python(Box::new(Callback {
            function: function.unbind(),
            dtype: dtype.unbind(),
            size: array.element.size,
            stands_for,
            raised: Arc::default(),
        })))
    }

    #[inline]
    pub fn kernel(&self) -> Kernel<'_> {
        match self {
            Self::Builtin(kernel) => *kernel,
            Self::Checked(op, raised) => integers::checked(*op, raised).expect("it can wrap"),
            Self::Python(callback) => {
                let kernel =
                    Kernel::custom(std::ptr::from_ref::<Callback>(callback).cast(), combine);
                callback.stands_for.map_or(kernel, |builtin| kernel.standing_for(builtin))
            }
        }
    }

    /// Where it leaves what it raises, if it can raise.
    #[inline]
    pub fn raised(&self) -> Option<&Arc<Raised>> {
        match self {
            Self::Builtin(_) => None,
            Self::Checked(_, raised) => Some(raised),
            Self::Python(callback) => Some(&callback.raised),
        }
    }

    /// Makes a blocking call that uses the operator, and raises what that raises.
    pub fn catch<T>(&self, call: impl FnOnce() -> PyResult<T>) -> PyResult<T> {
        match self.raised() {
            Some(raised) => raised.catch(call),
            None => call(),
        }
    }
}

/// The function gets copies, since it could keep or change them, and the runs may be a peer's.
unsafe fn combine(
    context: *const (),
    out: *mut u8,
    copy: *mut u8,
    left: *const u8,
    right: *const u8,
    count: usize,
) {
    // SAFETY: the kernel borrows the callback.
    let callback = unsafe { &*context.cast::<Callback>() };
    let bytes = count * callback.size;
    callback.raised.attempt(|py| {
        let read = |run| {
            // SAFETY: the contract of `Combine`.
            let run = unsafe { std::slice::from_raw_parts(run, bytes) };
            array::from_bytes(callback.dtype.bind(py).clone(), &[count], run)
        };
        let result = Array::input(&callback.function.bind(py).call1((read(left)?, read(right)?))?)?;
        assert!(result.strides.is_empty() && result.bytes() == bytes);
        for sink in [out, copy].into_iter().filter(|sink| !sink.is_null()) {
            // SAFETY: as above, and the result is a new array of that length.
            unsafe { sink.copy_from_nonoverlapping(result.start, bytes) };
        }
        Ok(())
    });
}
