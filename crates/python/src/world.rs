//! A rank's view of a group: its life, and the groups that are made from it.

use crate::arguments::{self, Argument};
use crate::errors::{self, Checked, Fault, fault};
use crate::gil::{self, Held};
use pyo3::prelude::*;
use rankwise::ErrorKind;
use rankwise::raw::Operation;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

/// One rank's view of a group of ranks. Its methods are the collectives.
///
/// Every rank of the group must make the same collective calls in the same order, and each call
/// checks that they do. If a call fails on one rank, every rank that needs that one gets an error,
/// and later calls in the group fail at once with the same.
///
/// As a context manager it closes at the end of the block, or aborts if an exception ends that.
#[pyclass(frozen, subclass, weakref, module = "rankwise")]
pub struct World {
    core: Held<rankwise::World>,
    /// Whether it stands for the rank itself, whose other groups end with it.
    is_first: bool,
    closed: AtomicBool,
}

impl World {
    pub fn new(core: rankwise::World, is_first: bool) -> Self {
        Self { core: Held::new(core), is_first, closed: AtomicBool::new(false) }
    }

    /// A rank's first world, which ends when the program does, and as it does.
    pub fn first(py: Python, core: rankwise::World) -> PyResult<Py<Self>> {
        let world = Py::new(py, Self::new(core, true))?;
        py.import("rankwise._lifetime")?.call_method1("adopt", (&world,))?;
        Ok(world)
    }

    #[inline]
    pub fn core(&self) -> &rankwise::World {
        &self.core
    }

    /// The arguments of a collective. If they are at fault, it fails on every rank.
    #[inline]
    pub fn agreed<T>(&self, py: Python, operation: Operation, checked: Checked<T>) -> PyResult<T> {
        checked
            .map_err(|fault| self.refuse(py, &fault, || self.core.object(operation, fault.text())))
    }

    /// The arguments of any other `call` that peers may wait for. If they are at fault, the group fails.
    #[inline]
    pub fn alone<T>(&self, py: Python, call: &str, checked: Checked<T>) -> PyResult<T> {
        checked.map_err(|fault| self.give_up(py, ErrorKind::InvalidArgument, call, &fault))
    }

    #[cold]
    pub fn give_up(&self, py: Python, kind: ErrorKind, call: &str, fault: &Fault) -> PyErr {
        let how =
            format!("cannot {call} at {}: {}", gil::site(py).unwrap_or_default(), fault.text());
        self.refuse(py, fault, || self.core.give_up(kind, how))
    }

    #[cold]
    fn refuse(&self, py: Python, fault: &Fault, fail: impl FnOnce() -> rankwise::Error) -> PyErr {
        let error = gil::run(py, fail).map_or_else(|error| error, |e| errors::to_python(py, &e));
        fault.explain(py, error)
    }

    pub fn mark_closed(&self) {
        self.closed.store(true, Relaxed);
    }

    pub fn leave(&self, py: Python, failure: Option<&str>) -> PyResult<()> {
        self.mark_closed();
        gil::run(
            py,
            || if self.is_first { self.core.end(failure) } else { self.core.close(failure) },
        )
    }
}

#[pymethods]
impl World {
    /// This rank's number, from 0.
    #[getter]
    fn rank(&self) -> usize {
        self.core.rank()
    }

    /// The number of ranks.
    #[getter]
    fn size(&self) -> usize {
        self.core.size()
    }

    /// Whether `close` or `abort` has been called.
    #[getter]
    fn closed(&self) -> bool {
        self.closed.load(Relaxed)
    }

    /// Each rank's number in the first world.
    fn members(&self) -> Vec<usize> {
        self.core.members()
    }

    /// Makes this rank's calls raise `TimeoutError` when they have waited this long with nothing
    /// moving. It is in seconds or a `timedelta`; None, the default, sets no limit.
    fn set_timeout(&self, timeout: Argument) -> PyResult<()> {
        let read = |timeout: &Bound<PyAny>| {
            let seconds = timeout.extract::<f64>().ok().filter(|seconds| *seconds >= 0.0);
            let duration = seconds.map(|s| Duration::try_from_secs_f64(s).unwrap_or(Duration::MAX));
            duration.or_else(|| timeout.extract().ok()).ok_or_else(|| {
                fault!("a time-out is a length of time or None, not {}", arguments::show(timeout))
            })
        };
        self.core.set_timeout(timeout.map(read).transpose()?);
        Ok(())
    }

    /// Makes a group of the ranks that pass the same `color`, ordered by `key` and then by their
    /// ranks here. A rank whose color is None joins no group, and gets None. A collective.
    #[pyo3(signature = (color, key = None), text_signature = "($self, color, key=0)")]
    fn split(&self, py: Python, color: Argument, key: Argument) -> PyResult<Option<Self>> {
        // The core's are unsigned, and this keeps their order.
        let read = |name, value| arguments::integer(name, value).map(|n| (n ^ i64::MIN) as usize);
        let check = || Ok((color.map(|_| read("color", color)).transpose()?, read("key", key)?));
        let (color, key) = self.agreed(py, Operation::Split, check())?;
        Ok(gil::call(py, || self.core.split_some(color, key))?.map(|core| Self::new(core, false)))
    }

    /// Makes a group of the ranks on each host. A collective.
    fn split_by_host(&self, py: Python) -> PyResult<Self> {
        Ok(Self::new(gil::call(py, || self.core.split_by_host())?, false))
    }

    /// Makes a group of the same ranks, in which a library's calls cannot meet its caller's. A
    /// collective.
    fn duplicate(&self, py: Python) -> PyResult<Self> {
        Ok(Self::new(gil::call(py, || self.core.duplicate())?, false))
    }

    /// After an error, makes a group of the ranks that are still alive, in their old order.
    ///
    /// It returns when every rank has called it, left the group or ended. It needs a launcher that
    /// spares the survivors, such as `rankwise run --keep-going`.
    fn recover(&self, py: Python) -> PyResult<Py<Self>> {
        let core = gil::call(py, || self.core.recover())?;
        // It must outlive the frames that an exception unwinds, or peers would see a plain end.
        if self.is_first { Self::first(py, core) } else { Py::new(py, Self::new(core, false)) }
    }

    /// Leaves the group, once the collectives and sends that have been started are done.
    ///
    /// Closing the first world closes all this rank's groups. A group also closes when its last
    /// reference goes, and the first world when the program ends.
    fn close(&self, py: Python) -> PyResult<()> {
        self.leave(py, None)
    }

    /// Like `close`, but at once, and the ranks that need this one get `RankFailedError`.
    ///
    /// `how` completes the sentence "rank 2 ...".
    #[pyo3(signature = (how = "aborted"))]
    fn abort(&self, py: Python, how: &str) -> PyResult<()> {
        self.leave(py, Some(how))
    }

    fn __enter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __exit__(
        &self,
        kind: &Bound<PyAny>,
        exception: Argument,
        traceback: Argument,
    ) -> PyResult<()> {
        let (py, _) = (kind.py(), traceback);
        let failure = py.import("rankwise._lifetime")?.call_method1("failure", (exception,))?;
        self.leave(py, failure.extract()?)
    }

    fn __repr__(this: &Bound<Self>) -> PyResult<String> {
        let (class, core) = (this.get_type().name()?, this.get().core());
        Ok(format!("<rankwise.{class}: rank {} of {}>", core.rank(), core.size()))
    }
}

/// Joins the job that started this process.
#[pyfunction]
pub fn join(py: Python) -> PyResult<Py<World>> {
    let core = gil::call(py, || {
        gil::release();
        rankwise::init()
    })?;
    World::first(py, core)
}
