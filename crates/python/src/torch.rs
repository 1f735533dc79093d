//! What the back end for PyTorch needs beyond the public methods of a world.

use crate::gil::{self, Held};
use crate::world::World;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use rankwise::raw::{Operation, Request, Site};
use std::io;
use std::time::Duration;

/// A store that two Python functions stand for.
struct Store {
    set: Py<PyAny>,
    get: Py<PyAny>,
    /// What one of them has raised, such as Ctrl-C.
    raised: Option<PyErr>,
}

impl Store {
    fn ask<T>(&mut self, ask: impl FnOnce(Python, &Self) -> PyResult<T>) -> io::Result<T> {
        gil::reenter(|py| {
            ask(py, self).map_err(|error| {
                let how = crate::errors::describe(py, &error);
                self.raised.get_or_insert(error);
                // Only rank 0 passes its error on to the others.
                io::Error::other(format!("rank 0 gave up with {how}"))
            })
        })
    }
}

impl rankwise::Store for Store {
    fn set(&mut self, key: &str, value: &[u8]) -> io::Result<()> {
        self.ask(|py, store| store.set.call1(py, (key, PyBytes::new(py, value))).map(drop))
    }

    fn get(&mut self, key: &str) -> io::Result<Option<Vec<u8>>> {
        self.ask(|py, store| store.get.call1(py, (key,))?.extract(py))
    }
}

/// Joins a new job through a store. `get` gives None for a key that has no value yet.
#[pyfunction]
pub fn join_through(
    py: Python,
    set: Py<PyAny>,
    get: Py<PyAny>,
    rank: usize,
    size: usize,
    timeout: Duration,
) -> PyResult<Py<World>> {
    let mut store = Store { set, get, raised: None };
    let core = gil::call(py, || {
        gil::release();
        rankwise::join(&mut store, rank, size, timeout)
    });
    World::first(py, core.map_err(|error| store.raised.unwrap_or(error))?)
}

/// Makes groups within a world, with no part for the ranks that are left out.
#[pyclass(module = "rankwise._native")]
pub struct Subgroups(Held<rankwise::Subgroups>);

#[pymethods]
impl Subgroups {
    /// A collective.
    #[new]
    fn new(py: Python, world: &World) -> PyResult<Self> {
        Ok(Self(Held::new(gil::call(py, || world.core().subgroups())?)))
    }

    fn make(&mut self, py: Python, members: Vec<usize>, timeout: Duration) -> PyResult<World> {
        self.0.set_timeout(Some(timeout));
        Ok(World::new(gil::call(py, || self.0.make(&members))?, false))
    }
}

/// Starts a call in place of one that this rank has refused for `reason`, and does not wait for it.
///
/// If all the ranks refuse, the group goes on. If not, all get a mismatch that shows the reason.
#[pyfunction]
pub fn refuse(py: Python, world: &World, reason: &str) {
    let site = format!("{}, {reason}", gil::site(py).unwrap_or_default());
    // SAFETY: a barrier touches no memory.
    let start = || unsafe {
        world.core().start_request(
            move || site.clone(),
            |site| Request::barrier(Operation::Refusal, Site::Foreign(site)),
        )
    };
    // A group that has failed already has nobody to tell.
    let _ = gil::call(py, || start().map(drop));
}
