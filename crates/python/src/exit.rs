//! Tells the peers of a rank's exit status.
//!
//! Python's `atexit` functions cannot see it, so `sys.exit(3)` looks to them like a normal end.
//! glibc passes it to its own handlers, which run once the interpreter has gone.

use crate::gil;
use crate::world::World;
use pyo3::prelude::*;

/// Closes a first world while Python is ending. Peers are told when the process exits.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[pyfunction]
pub fn close_at_exit(py: Python, world: &World) -> PyResult<()> {
    use rankwise::raw::Ending;
    use std::ffi::{c_int, c_void};

    unsafe extern "C" {
        fn on_exit(handler: unsafe extern "C" fn(c_int, *mut c_void), with: *mut c_void) -> c_int;
    }
    unsafe extern "C" fn tell(status: c_int, ending: *mut c_void) {
        // SAFETY: it is the box below, which is never freed.
        let (ending, status) = (unsafe { &*ending.cast::<Ending>() }, status as u8);
        ending.tell((status != 0).then(|| format!("exited with status {status}")).as_deref());
    }

    world.mark_closed();
    let ending = Box::into_raw(Box::new(gil::run(py, || world.core().wind_up())?));
    // SAFETY: the handler takes such a box, and Python never unloads a module.
    unsafe {
        if on_exit(tell, ending.cast()) != 0 {
            tell(0, ending.cast());
        }
    }
    Ok(())
}

/// Closes a first world while Python is ending. The exit status cannot be had here.
#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
#[pyfunction]
pub fn close_at_exit(py: Python, world: &World) -> PyResult<()> {
    world.mark_closed();
    gil::run(py, || world.core().end(None))
}
