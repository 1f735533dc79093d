//! MPI's life in this process: started once, used under one lock, and ended in good order.

use super::abi::{self, Api, Outcome, Threads};
use super::exchange::Exchange;
use super::library::{self, LIBRARY};
use crate::wire::Loss;
use libloading::os::unix::Library;
use std::ffi::{c_int, c_void};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

struct Session {
    api: Box<dyn Api>,
    library: String,
    allows_background: bool,
    process_id: u32,
}

static SESSION: OnceLock<Outcome<Session>> = OnceLock::new();

/// Every exchange there has been. They outlive their wires, as MPI may still hold their buffers.
pub fn exchanges() -> MutexGuard<'static, Vec<Exchange>> {
    static EXCHANGES: Mutex<Vec<Exchange>> = Mutex::new(Vec::new());
    EXCHANGES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Adds an exchange. Gives its index, and whether a background thread may use it.
pub fn join(rank: usize, size: usize) -> Outcome<(usize, bool)> {
    let mut exchanges = exchanges();
    let session = SESSION.get_or_init(begin).as_ref()?;
    if session.process_id != std::process::id() || session.api.stage()?.1 {
        return Err("MPI has been finalised, or belongs to this process's parent".into());
    }
    let (its_rank, its_size) = session.api.place()?;
    if (its_rank, its_size) != (rank, size) {
        return Err(format!(
            "the launcher started rank {rank} of {size}, but {} reports rank {its_rank} of \
             {its_size}: it belongs to another MPI. Set {LIBRARY} to the launcher's own",
            session.library
        ));
    }
    exchanges.push(Exchange::new(&*session.api, session.api.duplicate()?, rank, size));
    Ok((exchanges.len() - 1, session.allows_background))
}

fn begin() -> Outcome<Session> {
    let (loaded, library) = library::find()?;
    let api = abi::bind(Box::leak(Box::new(loaded)))
        .map_err(|why| format!("cannot use {library}: {why}"))?;
    let needed = match api.stage()? {
        (_, true) => return Err("the program has already finalised MPI".into()),
        // The program's own calls do not take the lock.
        (true, _) => Threads::Multiple,
        (false, _) => {
            api.initialise()?;
            finalise_at_exit();
            Threads::Serialized
        }
    };
    api.hook_finalise()?;
    let allows_background = api.threads()? >= needed;
    Ok(Session { api, library, allows_background, process_id: std::process::id() })
}

/// Completes all traffic, as MPI demands before it ends. Every process comes here from
/// `MPI_Finalize`, which waits for them all anyway.
pub fn finish() {
    drain(Duration::MAX);
}

/// Says goodbye, and moves traffic until every other process has done so, or for `limit`.
/// Says whether they have.
fn drain(limit: Duration) -> bool {
    let (mut exchanges, start) = (exchanges(), Instant::now());
    for exchange in exchanges.iter_mut() {
        exchange.leave(Loss::Broken);
    }
    let mut nap = Duration::ZERO;
    while exchanges.iter().any(|exchange| !exchange.is_finished()) {
        if start.elapsed() >= limit {
            return false;
        }
        if exchanges.iter_mut().fold(false, |moved, exchange| exchange.drain() | moved) {
            nap = Duration::ZERO;
        }
        crate::platform::pause(nap);
        nap = (nap + Duration::from_micros(5)).min(Duration::from_millis(2));
    }
    true
}

/// A failing process gives the others a moment to hear why their calls fail, and to leave too. If
/// they do not, it ends the job: not every launcher does that when a process merely exits.
fn finalise_at_exit() {
    const GRACE: Duration = Duration::from_secs(2);
    type Handler = extern "C" fn(c_int, *mut c_void);
    type OnExit = unsafe extern "C" fn(Handler, *mut c_void) -> c_int;

    extern "C" fn with_status(status: c_int, _: *mut c_void) {
        if let Some(Ok(session)) = SESSION.get()
            && session.process_id == std::process::id()
        {
            let has_failed = status != 0 || std::thread::panicking();
            // Once all have left, no other thread calls MPI.
            let all_left = drain(if has_failed { GRACE } else { Duration::MAX });
            let _turn = (!all_left).then(exchanges);
            if let Ok((_, false)) = session.api.stage() {
                // There is nobody left to tell of an error.
                let _ = if all_left {
                    session.api.finalise()
                } else {
                    session.api.abort(status.max(1))
                };
            }
        }
    }

    /// Only glibc tells the status. Elsewhere, success is having closed every wire.
    extern "C" fn without_status() {
        let ours =
            matches!(SESSION.get(), Some(Ok(session)) if session.process_id == std::process::id());
        if ours && exchanges().iter().all(|exchange| exchange.left == Some(Loss::Closed)) {
            with_status(0, std::ptr::null_mut());
        }
    }

    // SAFETY: this is `on_exit`'s prototype, and the handlers do not unwind.
    unsafe {
        match Library::this().get::<OnExit>(b"on_exit") {
            Ok(on_exit) => on_exit(with_status, std::ptr::null_mut()),
            Err(_) => libc::atexit(without_status),
        };
    }
}
