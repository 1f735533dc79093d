//! An MPI library that the program itself has loaded, which has first call on the launcher's server.
//!
//! If it is running, the processes meet through it. If it is yet to start, they use only the PMI-1
//! server of `mpiexec`, which can be greeted twice, and take their leave only when the process exits.

use super::{Exchange, Launch};
use crate::wire::mpi::{self, Mpi};
use std::ffi::c_int;
use std::io;
use std::sync::Mutex;

/// Asks one of the two questions that MPI answers at any time. `None` if no MPI is loaded.
fn ask(question: &[u8]) -> Option<bool> {
    let ((library, _), mut flag) = (mpi::loaded()?, 0);
    // SAFETY: `MPI_Initialized` and `MPI_Finalized` have this type in every MPI, and any thread may
    // call them before, while and after MPI runs.
    unsafe { library.get::<unsafe extern "C" fn(*mut c_int) -> c_int>(question).ok()?(&mut flag) };
    Some(flag != 0)
}

pub(super) fn has_started() -> bool {
    ask(b"MPI_Initialized") == Some(true)
}

pub(super) fn is_yet_to_start() -> bool {
    ask(b"MPI_Initialized") == Some(false)
}

pub(super) fn is_running() -> bool {
    has_started() && ask(b"MPI_Finalized") == Some(false)
}

pub(super) fn exchange(launch: &Launch) -> io::Result<Box<dyn Exchange>> {
    Ok(Box::new(Mpi::start(launch.rank, launch.size).map_err(io::Error::other)?))
}

/// Calls `farewell` now, or at this process's exit if the program may yet start its MPI.
pub(super) fn when_mpi_can_spare_it(farewell: impl FnOnce() + Send + 'static) {
    type Farewell = Box<dyn FnOnce() + Send>;
    static PENDING: Mutex<Option<(u32, Farewell)>> = Mutex::new(None);

    extern "C" fn at_exit() {
        let pending = PENDING.try_lock().ok().and_then(|mut pending| pending.take());
        // A forked child inherits the handler, but not the right to speak for the rank.
        if let Some((_, farewell)) = pending.filter(|(process, _)| *process == std::process::id()) {
            farewell();
        }
    }

    if !is_yet_to_start() {
        return farewell();
    }
    if let Ok(mut pending) = PENDING.lock() {
        *pending = Some((std::process::id(), Box::new(farewell)));
        // SAFETY: `at_exit` may run at any time and on any thread.
        unsafe { libc::atexit(at_exit) };
    }
}
