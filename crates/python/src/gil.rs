//! Holds the interpreter's lock through a quick call, and lets go of it for a slow one.
//!
//! Releasing the lock costs as much as a small collective, and getting it back from a busy thread
//! takes milliseconds. So a [`call`] keeps it until the core says that it is about to wait. PyO3
//! does not know of that, so whatever touches a Python object inside a call must [`reenter`].

use crate::errors;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyList, PyString};
use pyo3::{ffi, intern};
use rankwise::raw::Interpreter;
use std::cell::{Cell, OnceCell};
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// Moving this much takes about as long as the core spins before it waits.
const LONG_BYTES: usize = 256 << 10;
/// How often a waiting thread takes the lock to look for Ctrl-C.
const SIGNAL_PERIOD: Duration = Duration::from_millis(40);

/// How many worlds of threads there are. Their ranks need each other to have the lock.
pub static THREAD_WORLDS: AtomicUsize = AtomicUsize::new(0);

/// A thread's state during one call.
struct Frame {
    /// Null while the thread has the lock.
    saved: Cell<*mut ffi::PyThreadState>,
    /// Found before the lock is released.
    site: OnceCell<Option<String>>,
    /// What a signal handler has raised.
    raised: Cell<Option<Box<PyErr>>>,
    /// Why the wait must end, until the core has been told.
    reason: Cell<Option<Box<str>>>,
    last_look: Cell<Option<Instant>>,
}

thread_local! {
    /// Null whenever Python code may be running.
    static FRAME: Cell<*const Frame> = const { Cell::new(null()) };
    /// Whether the core is waiting for Python code, perhaps with its own locks held.
    static CALLED_BACK: Cell<bool> = const { Cell::new(false) };
}

fn with_frame<R>(visit: impl FnOnce(&Frame) -> R) -> Option<R> {
    // SAFETY: it is set only while `call` has the frame on this thread's stack.
    unsafe { FRAME.get().as_ref() }.map(visit)
}

/// Runs a function when it is dropped, so also on unwinding.
struct Finally<F: FnMut()>(F);

impl<F: FnMut()> Drop for Finally<F> {
    #[inline]
    fn drop(&mut self) {
        self.0();
    }
}

/// Calls the core. `body` must not touch or drop a Python object, except through [`reenter`].
#[inline(always)]
pub fn call<T>(py: Python, body: impl FnOnce() -> rankwise::Result<T>) -> PyResult<T> {
    let frame = Frame {
        saved: Cell::new(null_mut()),
        site: OnceCell::new(),
        raised: Cell::new(None),
        reason: Cell::new(None),
        last_look: Cell::new(None),
    };
    let result = {
        // SAFETY: it has no destructor, so it lasts as long as this thread.
        let current = unsafe { &*FRAME.with(std::ptr::from_ref) };
        let outer = current.replace(&frame);
        let _restore = Finally(|| {
            current.set(outer);
            frame.acquire();
        });
        if THREAD_WORLDS.load(Relaxed) > 0 {
            frame.release();
        }
        body()
    };
    match frame.raised.take() {
        Some(raised) => Err(*raised),
        None => result.map_err(|error| errors::to_python(py, &error)),
    }
}

/// [`call`] for something that cannot fail but by a signal.
pub fn run<T>(py: Python, body: impl FnOnce() -> T) -> PyResult<T> {
    call(py, || Ok(body()))
}

/// Lets other threads run for the rest of this thread's call, if it is in one.
pub fn release() {
    with_frame(Frame::release);
}

/// [`release`], if moving so many bytes takes long.
#[inline]
pub fn release_for(bytes: usize) {
    if bytes >= LONG_BYTES {
        release();
    }
}

/// Runs Python code for the core, on any thread.
pub fn reenter<R>(body: impl FnOnce(Python) -> R) -> R {
    let (outer, nested) = (FRAME.replace(null()), CALLED_BACK.replace(true));
    // SAFETY: as in `with_frame`.
    let released = unsafe { outer.as_ref() }.filter(|frame| frame.acquire());
    let _restore = Finally(|| {
        FRAME.set(outer);
        CALLED_BACK.set(nested);
        released.inspect(|frame| frame.release());
    });
    Python::attach(body)
}

/// Something of the core's that a Python object holds, and whose drop may wait.
pub struct Held<T: Send + 'static>(ManuallyDrop<T>);

impl<T: Send> Held<T> {
    pub fn new(value: T) -> Self {
        Self(ManuallyDrop::new(value))
    }
}

impl<T: Send> Deref for Held<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: Send> DerefMut for Held<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

impl<T: Send> Drop for Held<T> {
    fn drop(&mut self) {
        // SAFETY: this is its last use.
        dispose(unsafe { ManuallyDrop::take(&mut self.0) });
    }
}

fn dispose(value: impl Send + 'static) {
    if CALLED_BACK.get() {
        // The garbage collector has struck in an operator, and the drop may need that call's locks.
        return drop(std::thread::Builder::new().spawn(move || drop(value)));
    }
    Python::attach(|py| {
        let mut pending = [null_mut(); 3];
        let [kind, exception, traceback] = &mut pending;
        // SAFETY: the lock is held, and an exception that is being raised is put back as it was.
        unsafe {
            ffi::PyErr_Fetch(kind, exception, traceback);
            if let Err(error) = run(py, || drop(value)) {
                error.write_unraisable(py, None);
            }
            ffi::PyErr_Restore(*kind, *exception, *traceback);
        }
    });
}

/// Python objects that the core may drop.
pub struct Lent<T>(ManuallyDrop<T>);

impl<T> Lent<T> {
    pub fn new(value: T) -> Self {
        Self(ManuallyDrop::new(value))
    }
}

impl<T> Deref for Lent<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for Lent<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

impl<T> Drop for Lent<T> {
    fn drop(&mut self) {
        // SAFETY: this is its last use.
        let value = unsafe { ManuallyDrop::take(&mut self.0) };
        // Outside a call PyO3 knows whether the thread has the lock, and defers the drop if not.
        if !FRAME.get().is_null() {
            reenter(|_| drop(value));
        }
    }
}

impl Frame {
    fn site(&self) -> &Option<String> {
        self.site.get_or_init(|| reenter(site))
    }

    fn release(&self) {
        if self.saved.get().is_null() {
            self.site();
            // SAFETY: the thread has the lock, and `call` takes it back.
            self.saved.set(unsafe { ffi::PyEval_SaveThread() });
        }
    }

    /// Gives whether the lock had been released.
    #[inline]
    fn acquire(&self) -> bool {
        let saved = self.saved.replace(null_mut());
        if !saved.is_null() {
            // SAFETY: `release` saved it, on this thread.
            unsafe { ffi::PyEval_RestoreThread(saved) };
        }
        !saved.is_null()
    }

    /// Runs Python code in a wait. What that raises ends the wait, and is raised by the call.
    fn look<T>(&self, look: impl FnOnce(Python) -> PyResult<T>) -> Option<T> {
        reenter(|py| {
            let keep = |error: PyErr| {
                let reason = format!("was interrupted by {}", errors::describe(py, &error));
                self.reason.set(Some(reason.into()));
                self.raised.set(Some(Box::new(error)));
            };
            look(py).map_err(keep).ok()
        })
    }
}

/// The directories whose code is not the user's.
pub fn library_paths(py: Python<'_>) -> &Bound<'_, PyList> {
    static PATHS: PyOnceLock<Py<PyList>> = PyOnceLock::new();
    PATHS.get_or_init(py, || PyList::empty(py).unbind()).bind(py)
}

/// The innermost line of the user's that this thread is running.
pub fn site(py: Python) -> Option<String> {
    // SAFETY: the lock is held, and the frame is borrowed from the thread.
    let mut frame = unsafe { Bound::from_borrowed_ptr_or_opt(py, ffi::PyEval_GetFrame().cast()) }?;
    loop {
        // SAFETY: it is a frame, and gives a new reference to its code.
        let code = unsafe {
            Bound::from_owned_ptr(py, ffi::PyFrame_GetCode(frame.as_ptr().cast()).cast())
        };
        let file = code.getattr(intern!(py, "co_filename")).ok()?.cast_into::<PyString>().ok()?;
        let file = file.to_string_lossy();
        let holds = |path: Bound<PyAny>| path.extract::<&str>().is_ok_and(|p| file.starts_with(p));
        if library_paths(py).iter().any(holds) {
            let caller = frame.getattr(intern!(py, "f_back")).ok()?;
            if !caller.is_none() {
                frame = caller;
                continue;
            }
        }
        // SAFETY: it is a frame.
        let line = unsafe { ffi::PyFrame_GetLineNumber(frame.as_ptr().cast()) };
        return Some(format!("{file}:{line}"));
    }
}

pub struct CPython;

impl Interpreter for CPython {
    fn site(&self) -> Option<String> {
        with_frame(|frame| frame.site().clone())?
    }

    fn release(&self) {
        release();
    }

    fn interruption(&self) -> Option<String> {
        with_frame(|frame| {
            if frame.last_look.get().is_none_or(|last| last.elapsed() >= SIGNAL_PERIOD) {
                frame.look(|py| py.check_signals());
                frame.last_look.set(Some(Instant::now()));
            }
            frame.reason.take().map(String::from)
        })?
    }

    fn threads(&self) -> Vec<u32> {
        let list = |py: Python| py.import("rankwise._lifetime")?.call_method0("threads")?.extract();
        with_frame(|frame| frame.look(list)).flatten().unwrap_or_default()
    }
}
