//! Groups that span hosts.
//!
//! Each host has its own copy of such a group's region. The seats of members on other hosts are
//! *mirrors*: what those members write for this host arrives in a [`frame`] and is put where they
//! would have put it. So the code that reads posts, streams and mail does not know where they came
//! from. Posts reach a host once, through the [`relay`]; all else goes straight to its reader.
//!
//! A process has one [`Wire`] in a job. Ranks that wait poll it themselves. One thread takes over whenever
//! they sleep or compute, so that frames keep moving and failures are noticed.

mod bundle;
mod counter;
mod far;
mod frame;
#[cfg(all(fuzzing, target_os = "linux"))]
pub(crate) mod fuzz;
mod losses;
mod parting;
mod recovery;
mod relay;
mod switchboard;
mod watchman;

use crate::threads::WIRE_THREAD;
use crate::wire::{Body, Wire};
pub use bundle::PREFACE_BYTES;
pub use counter::FarCounter;
pub(crate) use far::Far;
pub(crate) use frame::{Frame, Kind};
pub use relay::RADIX as DIRECT_HOSTS;
use std::ffi::{c_int, c_void};
use std::io;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError, TryLockError, Weak};
use std::time::{Duration, Instant};
use switchboard::Switchboard;
use watchman::{HAND_OVER, Watchman};

/// The longest that the thread sleeps on a wire that can wake it.
const IDLE: Duration = Duration::from_millis(250);

/// The longest that a process which closes waits for its watcher's receipt. That one may be stopped.
const RECEIPT_DUE: Duration = Duration::from_secs(1);

/// The longest that a process which has failed waits for the others to take what it sent. It may have
/// timed out on one that will never take anything again.
const LAST_WORDS_DUE: Duration = Duration::from_secs(2);

pub(crate) struct Core {
    /// `None` once it is closed.
    wire: Option<Box<dyn Wire>>,
    board: Switchboard,
    watchman: Arc<Watchman>,
    /// Whether a rank has given up or failed since data was last sent.
    has_failed: bool,
}

impl Core {
    fn send(&mut self, process: u32, frame: Frame, body: &[u8]) {
        self.send_joined(process, frame, [body, &[]]);
    }

    fn send_joined(&mut self, process: u32, frame: Frame, body: Body) {
        self.has_failed &=
            !matches!(frame.kind, Kind::Posts | Kind::Chunk | Kind::Trade | Kind::Mail);
        if let Some(wire) = &mut self.wire {
            wire.send(process as usize, &frame.to_head(), body);
            if wire.backlog(process as usize) > 0 {
                self.watchman.note_backlog();
            }
        }
    }

    fn backlog(&self, process: u32) -> usize {
        self.wire.as_ref().map_or(0, |wire| wire.backlog(process as usize))
    }

    fn poll(&mut self, expected: Option<u32>) -> bool {
        let Some(wire) = &mut self.wire else { return false };
        let moved = wire.poll(expected.map(|process| process as usize), &mut self.board);
        if moved || self.board.has_errands() {
            self.board.run_errands(&mut **wire);
        }
        moved
    }
}

/// One process's part in a job that spans hosts.
pub(crate) struct Network {
    core: Mutex<Core>,
    pub process: u32,
    /// The host of each process.
    pub hosts: Box<[u32]>,
    pub survives_loss: bool,
    watchman: Arc<Watchman>,
    polled: AtomicBool,
    sleepers: AtomicUsize,
    users: AtomicUsize,
    forks: u32,
}

/// Keeps the wire open. It closes when the last user ends, or else when the process exits.
pub(crate) struct User(pub Arc<Network>);

impl User {
    pub fn new(network: &Arc<Network>) -> Self {
        network.users.fetch_add(1, SeqCst);
        Self(Arc::clone(network))
    }
}

impl Drop for User {
    fn drop(&mut self) {
        if self.0.users.fetch_sub(1, SeqCst) == 1 {
            self.0.close(0);
        }
    }
}

impl Network {
    pub fn new(wire: Box<dyn Wire>, process: u32, hosts: Box<[u32]>) -> Arc<Self> {
        let (board, watchman) = (Switchboard::new(process, &hosts), Arc::default());
        Arc::new(Self {
            survives_loss: wire.survives_loss(),
            core: Mutex::new(Core {
                wire: Some(wire),
                board,
                watchman: Arc::clone(&watchman),
                has_failed: false,
            }),
            process,
            hosts,
            watchman,
            polled: AtomicBool::new(false),
            sleepers: AtomicUsize::new(0),
            users: AtomicUsize::new(0),
            forks: crate::job::forks(),
        })
    }

    /// Starts to listen. The first group must have been made, or its frames would be dropped.
    pub fn start(self: &Arc<Self>) -> io::Result<()> {
        self.close_at_exit();
        let mut core = self.core();
        core.poll(None);
        if core.wire.as_ref().is_some_and(|wire| wire.allows_background()) {
            let (network, builder) = (Arc::clone(self), std::thread::Builder::new());
            let thread = builder.name(WIRE_THREAD.into()).spawn(move || network.serve())?;
            let _ = self.watchman.thread.set(thread.thread().clone());
        }
        Ok(())
    }

    fn close_at_exit(self: &Arc<Self>) {
        static OPEN: Mutex<Vec<Weak<Network>>> = Mutex::new(Vec::new());
        static REGISTERED: Once = Once::new();
        extern "C" fn at_exit(status: c_int, _: *const c_void) {
            // In a forked child the lock may be held by a thread that is not there.
            if let Ok(open) = OPEN.try_lock() {
                open.iter()
                    .filter_map(Weak::upgrade)
                    .for_each(|network| network.close(status as u8));
            }
        }
        unsafe extern "C" {
            #[cfg(all(target_os = "linux", target_env = "gnu"))]
            safe fn on_exit(
                callback: extern "C" fn(c_int, *const c_void),
                argument: *const c_void,
            ) -> c_int;
            #[cfg(not(all(target_os = "linux", target_env = "gnu")))]
            safe fn atexit(callback: extern "C" fn()) -> c_int;
        }
        REGISTERED.call_once(|| {
            #[cfg(all(target_os = "linux", target_env = "gnu"))]
            on_exit(at_exit, std::ptr::null());
            // Only glibc tells the status.
            #[cfg(not(all(target_os = "linux", target_env = "gnu")))]
            {
                extern "C" fn with_no_status() {
                    at_exit(0, std::ptr::null());
                }
                atexit(with_no_status);
            }
        });
        let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
        open.retain(|network| network.strong_count() > 0);
        open.push(Arc::downgrade(self));
    }

    pub fn is_inherited(&self) -> bool {
        self.forks != crate::job::forks()
    }

    fn core(&self) -> MutexGuard<'_, Core> {
        self.core.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether frames move while the ranks do something else.
    pub fn has_thread(&self) -> bool {
        self.watchman.thread.get().is_some()
    }

    /// For a rank that waits. If another thread is at it, that will do.
    pub fn poll(&self, expected: Option<u32>) {
        if !self.polled.load(Relaxed) {
            self.polled.store(true, Relaxed);
        }
        match self.core.try_lock() {
            Ok(mut core) => drop(core.poll(expected)),
            Err(TryLockError::Poisoned(poisoned)) => drop(poisoned.into_inner().poll(expected)),
            Err(TryLockError::WouldBlock) => {}
        }
    }

    /// Runs a rank's sleep, given the longest that it may be, with the wire looked after meanwhile.
    pub fn while_asleep(&self, sleep: impl FnOnce(Duration)) {
        let Some(thread) = self.watchman.thread.get() else {
            if !self.core().poll(None) {
                sleep(HAND_OVER / 2);
            }
            return;
        };
        self.sleepers.fetch_add(1, SeqCst);
        thread.unpark();
        sleep(Duration::MAX);
        self.sleepers.fetch_sub(1, SeqCst);
    }

    fn serve(&self) {
        let readiness = self.core().wire.as_ref().and_then(|wire| wire.readiness());
        let (mut last_move, mut rest) = (Instant::now(), Duration::ZERO);
        loop {
            // Woken for every frame, it would take the core from the rank that is about to read it.
            if self.polled.swap(false, Relaxed) && self.sleepers.load(SeqCst) == 0 {
                rest = self.watchman.rest(rest);
                last_move = Instant::now();
                continue;
            }
            rest = Duration::ZERO;
            let mut core = self.core();
            let (moved, open) = (core.poll(None), core.wire.is_some());
            drop(core);
            match &readiness {
                _ if !open => return,
                _ if moved => last_move = Instant::now(),
                Some(readiness) => readiness.wait(IDLE),
                None => std::thread::park_timeout((last_move.elapsed() / 8).min(2 * HAND_OVER)),
            }
        }
    }

    /// `status` is that with which the process is exiting, if it is.
    fn close(&self, status: u8) {
        if self.is_inherited() {
            return;
        }
        let (mut core, start) = (self.core(), Instant::now());
        let Core { wire: Some(wire), board, has_failed, .. } = &mut *core else { return };
        if *has_failed || status != 0 {
            wire.limit_close(LAST_WORDS_DUE);
        }
        board.losses.part(&mut **wire, status.into());
        while !core.board.losses.may_close() && start.elapsed() < RECEIPT_DUE {
            if !core.poll(None) {
                crate::platform::pause((start.elapsed() / 8).min(HAND_OVER));
            }
        }
        if let Some(mut wire) = core.wire.take() {
            wire.close();
        }
    }
}
