//! Worlds whose ranks are threads.

use crate::arguments;
use crate::gil::{self, THREAD_WORLDS};
use crate::world::World;
use pyo3::prelude::*;
use rankwise::raw::Operation;
use std::sync::atomic::Ordering::Relaxed;

/// Calls `body(world)` on `count` new threads: a world by themselves, or with those of `parent`'s ranks.
#[pyfunction]
pub fn run_threads(parent: Option<&World>, count: &Bound<PyAny>, body: Py<PyAny>) -> PyResult<()> {
    let (py, count) = (count.py(), arguments::count("number of threads", Some(count)));
    let count = match parent {
        Some(parent) => parent.agreed(py, Operation::Threads, count)?,
        None => count?,
    };
    let run = |world: &rankwise::World| {
        let world = World::new(world.handle(), true);
        Python::attach(|py| body.call1(py, (world,)).map(drop).map_err(|error| error.to_string()))
    };
    THREAD_WORLDS.fetch_add(1, Relaxed);
    let result = gil::call(py, || match parent {
        Some(parent) => parent.core().threads(count, run),
        None => rankwise::threads(count, run),
    });
    THREAD_WORLDS.fetch_sub(1, Relaxed);
    result.map(drop)
}

#[pymethods]
impl World {
    /// Makes each rank `count` threads, in one world that many times the size, and runs `fn(world)`
    /// on them. Gives the results of this rank's threads, or raises the first cause. A collective.
    fn threads<'py>(
        this: &Bound<'py, Self>,
        count: &Bound<'py, PyAny>,
        r#fn: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyAny>> {
        this.py().import("rankwise._threads")?.call_method1("run", (this, count, r#fn))
    }
}
