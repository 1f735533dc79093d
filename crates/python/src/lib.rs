//! `rankwise._native`, the compiled half of the Python package.
//!
//! It turns Python's arguments into the core's untyped requests, and the results back. Nothing here
//! imports NumPy until a call needs it: the `rankwise` command must start with no other thread.

#![cfg(feature = "extension")]

mod arguments;
mod array;
mod call;
mod collectives;
mod commons;
mod computing;
mod dlpack;
mod dtype;
mod errors;
mod exit;
mod express;
mod gil;
mod integers;
mod mesh;
mod messages;
mod objects;
mod operator;
mod output;
mod pending;
mod threads;
mod torch;
mod world;

use pyo3::prelude::*;
use std::ffi::OsString;

/// The indices of `rank`'s piece when `length` rows are dealt out to `size` ranks, as a slice.
#[pyfunction]
fn partition(
    py: Python<'_>,
    length: usize,
    size: usize,
    rank: usize,
) -> PyResult<Bound<'_, PyAny>> {
    if rank >= size {
        return Err(errors::fault!("rank {rank} is not one of the {size} ranks").into());
    }
    call::slice(py, rankwise::partition(length, size, rank))
}

/// Runs the `rankwise` command with these arguments, and gives its exit status. `again` is the
/// command line that runs it.
#[pyfunction]
fn command(again: Vec<OsString>, arguments: Vec<OsString>) -> u8 {
    rankwise_cli::embedded(again, arguments)
}

#[pymodule(gil_used = true)]
fn _native(module: &Bound<PyModule>) -> PyResult<()> {
    rankwise::raw::install(&gil::CPython);
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("HELD_BYTES", rankwise::HELD_BYTES)?;
    module.add("library_paths", gil::library_paths(module.py()))?;
    module.add_class::<commons::Counter>()?;
    module.add_class::<computing::Accumulator>()?;
    module.add_class::<mesh::Halo>()?;
    module.add_class::<mesh::Mesh>()?;
    module.add_class::<mesh::MeshWorld>()?;
    module.add_class::<mesh::Route>()?;
    module.add_class::<messages::Envelope>()?;
    module.add_class::<pending::Pending>()?;
    module.add_class::<torch::Subgroups>()?;
    module.add_class::<world::World>()?;
    module.add_function(wrap_pyfunction!(command, module)?)?;
    module.add_function(wrap_pyfunction!(dlpack::mark_bfloat16, module)?)?;
    module.add_function(wrap_pyfunction!(exit::close_at_exit, module)?)?;
    module.add_function(wrap_pyfunction!(partition, module)?)?;
    module.add_function(wrap_pyfunction!(pending::next_listener, module)?)?;
    module.add_function(wrap_pyfunction!(torch::join_through, module)?)?;
    module.add_function(wrap_pyfunction!(torch::refuse, module)?)?;
    module.add_function(wrap_pyfunction!(threads::run_threads, module)?)?;
    module.add_function(wrap_pyfunction!(world::join, module)?)?;
    // The package says what is public.
    module.delattr("__all__")
}
