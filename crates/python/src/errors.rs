//! Errors on their way between the core and Python.

use crate::gil;
use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use rankwise::raw::Kernel;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Mutex, PoisonError};

/// What a call returns or raises.
pub type Outcome<'py> = PyResult<Bound<'py, PyAny>>;

#[cold]
pub fn to_python(py: Python, error: &rankwise::Error) -> PyErr {
    let make = || {
        let class = py.import("rankwise._errors")?.getattr(format!("{:?}Error", error.kind()))?;
        class.call1((error.to_string(), error.rank(), error.call()))
    };
    make().map_or_else(|failure| failure, PyErr::from_value)
}

/// As "ValueError: boom".
pub fn describe(py: Python, error: &PyErr) -> String {
    let name = error.get_type(py).qualname().map_or("an exception".into(), |name| name.to_string());
    match error.value(py).str().map(|text| text.to_string()) {
        Ok(text) if !text.is_empty() => format!("{name}: {text}"),
        _ => name,
    }
}

/// Something wrong with this rank's arguments. Peers must hear of it, so it is not just raised.
pub struct Fault(Box<(String, Option<PyErr>)>);

pub type Checked<T> = Result<T, Fault>;

/// Makes a [`Fault`] as `format!` makes a string.
macro_rules! fault {
    ($($text:tt)*) => { $crate::errors::Fault::new(format_args!($($text)*)) };
}
pub(crate) use fault;

impl Fault {
    #[cold]
    pub fn new(text: std::fmt::Arguments) -> Self {
        Self(Box::new((text.to_string(), None)))
    }

    /// `cause`, which was raised while the rank did `what`.
    #[cold]
    pub fn during(what: &str, cause: PyErr) -> Self {
        let text = Python::attach(|py| format!("{what}: {}", describe(py, &cause)));
        Self(Box::new((text, Some(cause))))
    }

    pub fn text(&self) -> &str {
        &self.0.0
    }

    /// What to raise, once the fault has come back from the core as `error`.
    #[cold]
    pub fn explain(&self, py: Python, error: PyErr) -> PyErr {
        match self.0.1.as_ref().map(|cause| cause.clone_ref(py)) {
            Some(cause) if !cause.is_instance_of::<PyException>(py) => cause,
            cause => {
                error.set_cause(py, cause);
                error
            }
        }
    }
}

impl From<PyErr> for Fault {
    #[cold]
    fn from(cause: PyErr) -> Self {
        Self::during("it cannot use an argument", cause)
    }
}

/// For a call that concerns no other rank.
impl From<Fault> for PyErr {
    #[cold]
    fn from(fault: Fault) -> Self {
        Python::attach(|py| {
            let make = || {
                py.import("rankwise._errors")?.call_method1("InvalidArgumentError", (fault.text(),))
            };
            fault.explain(py, make().map_or_else(|failure| failure, PyErr::from_value))
        })
    }
}

/// Carries what an operator raises through the core, which only knows of panics.
#[derive(Default)]
pub struct Raised(Mutex<Option<PyErr>>);

impl Raised {
    /// Runs an operator for the core.
    pub fn attempt<T>(&self, operator: impl FnOnce(Python) -> PyResult<T>) -> T {
        let outcome = gil::reenter(|py| {
            operator(py).map_err(|error| {
                let how = format!("raised {} in its operator", describe(py, &error));
                *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(error);
                how
            })
        });
        outcome.unwrap_or_else(|how| Kernel::unwind(how))
    }

    pub fn take(&self) -> Option<PyErr> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).take()
    }

    /// Makes a call that runs the operator.
    pub fn catch<T>(&self, call: impl FnOnce() -> PyResult<T>) -> PyResult<T> {
        catch_unwind(AssertUnwindSafe(call))
            .unwrap_or_else(|panic| Err(self.take().unwrap_or_else(|| resume_unwind(panic))))
    }
}
