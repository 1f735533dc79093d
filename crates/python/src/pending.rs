//! The handle of a non-blocking call.

use crate::errors::{Outcome, Raised};
use crate::gil::{self, Held, Lent};
use pyo3::prelude::*;
use pyo3::{PyTraverseError, PyVisit};
use rankwise::raw::Site;
use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::task::{Wake, Waker};

/// No Python code runs while one of these locks is held.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// What a non-blocking call keeps, and the line that started it.
pub struct Started<T> {
    kept: Lent<T>,
    site: Box<dyn Fn() -> String + Send + Sync>,
}

impl<T> Started<T> {
    pub fn new(py: Python, kept: T) -> Self {
        let site = gil::site(py).unwrap_or_default();
        Self { kept: Lent::new(kept), site: Box::new(move || site.clone()) }
    }

    pub fn parts(&mut self) -> (&mut T, Site<'_>) {
        (&mut self.kept, Site::Foreign(&*self.site))
    }

    pub fn read(&self) -> (&T, Site<'_>) {
        (&self.kept, Site::Foreign(&*self.site))
    }
}

/// A core handle of any type.
trait Job: Send + Sync {
    fn is_done(&self) -> bool;

    fn notify(&self, waker: &Waker);

    /// `None` if another thread has taken the outcome. An error is the wait's own, such as Ctrl-C.
    fn wait<'py>(&self, py: Python<'py>) -> (Option<Outcome<'py>>, PyResult<()>);
}

struct Typed<T: Send + 'static, F> {
    pending: Held<rankwise::Pending<T>>,
    raised: Option<Arc<Raised>>,
    finish: F,
}

impl<T: Send + 'static, F: Fn(Python<'_>, T) -> Outcome<'_> + Send + Sync> Job for Typed<T, F> {
    fn is_done(&self) -> bool {
        self.pending.is_done()
    }

    fn notify(&self, waker: &Waker) {
        self.pending.notify(waker);
    }

    fn wait<'py>(&self, py: Python<'py>) -> (Option<Outcome<'py>>, PyResult<()>) {
        let mut taken = None;
        let waited = gil::run(py, || {
            if !self.pending.is_done() {
                // What is left of it may be long, and yet never have to wait.
                gil::release();
            }
            taken = self.pending.wait_shared();
        });
        let outcome = taken.map(|taken| match taken {
            Ok(taken) => (self.finish)(py, taken),
            Err(error) => {
                let raised = self.raised.as_deref().and_then(Raised::take);
                Err(raised.unwrap_or_else(|| crate::errors::to_python(py, &error)))
            }
        });
        (outcome, waited)
    }
}

enum State {
    Running(Arc<dyn Job>),
    Returned(Py<PyAny>),
    Raised(Py<PyAny>),
}

/// A call that goes on while the rank does something else.
///
/// Leave its arrays alone until it is done. If it is dropped, the call still goes on; only a receive
/// that no message has been matched to is taken back.
#[pyclass(frozen, generic, module = "rankwise")]
pub struct Pending {
    state: Mutex<State>,
    listeners: Arc<Listeners>,
}

impl Pending {
    /// `finish` makes the result of a call that has succeeded.
    pub fn new<T: Send + 'static>(
        pending: rankwise::Pending<T>,
        raised: Option<Arc<Raised>>,
        finish: impl Fn(Python<'_>, T) -> Outcome<'_> + Send + Sync + 'static,
    ) -> Self {
        let job = Arc::new(Typed { pending: Held::new(pending), raised, finish });
        Self { state: Mutex::new(State::Running(job)), listeners: Arc::default() }
    }

    /// For a call whose result is `None`.
    pub fn of_nothing<T: Send + 'static>(pending: rankwise::Pending<T>) -> Self {
        Self::new(pending, None, |py, _| Ok(py.None().into_bound(py)))
    }

    fn state(&self, py: Python) -> State {
        match &*lock(&self.state) {
            State::Running(job) => State::Running(Arc::clone(job)),
            State::Returned(result) => State::Returned(result.clone_ref(py)),
            State::Raised(error) => State::Raised(error.clone_ref(py)),
        }
    }
}

#[pymethods]
impl Pending {
    /// Waits for the call to end, and gives what its blocking form would. It may be called again,
    /// and from any thread. The world's time-out counts from here.
    fn wait(&self, py: Python) -> PyResult<Py<PyAny>> {
        loop {
            let job = match self.state(py) {
                State::Running(job) => job,
                State::Returned(result) => return Ok(result),
                State::Raised(error) => return Err(PyErr::from_value(error.into_bound(py))),
            };
            let (outcome, waited) = job.wait(py);
            match outcome {
                Some(outcome) => {
                    let ended = match outcome {
                        Ok(result) => State::Returned(result.unbind()),
                        Err(error) => State::Raised(error.into_value(py).into_any()),
                    };
                    let _running = std::mem::replace(&mut *lock(&self.state), ended);
                }
                None => py.detach(std::thread::yield_now),
            }
            waited?;
        }
    }

    /// Whether `wait` would return at once.
    fn is_done(&self, py: Python) -> PyResult<bool> {
        match self.state(py) {
            State::Running(job) => gil::run(py, || job.is_done()),
            _ => Ok(true),
        }
    }

    /// Has `callback(pending)` called once the call is done: now if it is, and else on a helper thread.
    fn add_done_callback(this: &Bound<Self>, callback: &Bound<PyAny>) -> PyResult<()> {
        let helper = this.py().import("rankwise._waiting")?;
        helper.call_method1("add_done_callback", (this, callback)).map(drop)
    }

    /// An error's traceback leads back here.
    fn __traverse__(&self, visit: PyVisit) -> Result<(), PyTraverseError> {
        match self.state.try_lock().as_deref() {
            Ok(State::Returned(object) | State::Raised(object)) => visit.call(object),
            _ => Ok(()),
        }
    }

    fn __await__<'py>(this: &Bound<'py, Self>) -> Outcome<'py> {
        this.py()
            .import("rankwise._waiting")?
            .call_method1("result", (this,))?
            .call_method0("__await__")
    }

    /// Has `next_listener` give `listener` when the call is done, or perhaps sooner.
    fn _listen(&self, py: Python, listener: Py<PyAny>) -> PyResult<()> {
        lock(&self.listeners.0).push(listener);
        let waker = Waker::from(Arc::clone(&self.listeners));
        let done = match self.state(py) {
            State::Running(job) => gil::run(py, || {
                job.notify(&waker);
                job.is_done()
            })?,
            _ => true,
        };
        if done {
            waker.wake();
        }
        Ok(())
    }
}

/// The progress thread must not wait for Python's lock, so it only passes listeners on.
struct Listeners(Lent<Mutex<Vec<Py<PyAny>>>>);

impl Default for Listeners {
    fn default() -> Self {
        Self(Lent::new(Mutex::default()))
    }
}

static DUE: (Mutex<VecDeque<Py<PyAny>>>, Condvar) = (Mutex::new(VecDeque::new()), Condvar::new());

impl Wake for Listeners {
    fn wake(self: Arc<Self>) {
        let listeners = std::mem::take(&mut *lock(&self.0));
        lock(&DUE.0).extend(listeners);
        DUE.1.notify_all();
    }
}

/// Waits for a listener whose call is done.
#[pyfunction]
pub fn next_listener(py: Python) -> Option<Py<PyAny>> {
    py.detach(|| {
        let due = DUE.1.wait_while(lock(&DUE.0), |due| due.is_empty());
        due.unwrap_or_else(PoisonError::into_inner).pop_front()
    })
}
