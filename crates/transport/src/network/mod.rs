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
mod losses;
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
use std::io;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError, TryLockError, Weak};
use std::time::{Duration, Instant};
use switchboard::Switchboard;
use watchman::{HAND_OVER, Watchman};

/// The longest that the thread sleeps on a wire that can wake it.
const IDLE: Duration = Duration::from_millis(250);

/// The longest that a process waits at its start to be watched. Its watcher may itself have died.
const RING_DUE: Duration = Duration::from_secs(2);

pub(crate) struct Core {
    /// `None` once it is closed.
    wire: Option<Box<dyn Wire>>,
    board: Switchboard,
    watchman: Arc<Watchman>,
}

impl Core {
    fn send(&mut self, process: u32, frame: Frame, body: &[u8]) {
        self.send_joined(process, frame, [body, &[]]);
    }

    fn send_joined(&mut self, process: u32, frame: Frame, body: Body) {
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
            self.0.close();
        }
    }
}

impl Network {
    pub fn new(wire: Box<dyn Wire>, process: u32, hosts: Box<[u32]>) -> Arc<Self> {
        let (board, watchman) = (Switchboard::new(process, &hosts), Arc::default());
        Arc::new(Self {
            survives_loss: wire.survives_loss(),
            core: Mutex::new(Core { wire: Some(wire), board, watchman: Arc::clone(&watchman) }),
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
        self.close_ring(&mut core);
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
        extern "C" fn at_exit() {
            // In a forked child the lock may be held by a thread that is not there.
            if let Ok(open) = OPEN.try_lock() {
                open.iter().filter_map(Weak::upgrade).for_each(|network| network.close());
            }
        }
        unsafe extern "C" {
            safe fn atexit(callback: extern "C" fn()) -> std::ffi::c_int;
        }
        REGISTERED.call_once(|| _ = atexit(at_exit));
        let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
        open.retain(|network| network.strong_count() > 0);
        open.push(Arc::downgrade(self));
    }

    /// Waits to be connected to both neighbours in the ring of [`losses`]. If this process died
    /// before that, its watcher would find a closed port, and tell the others that it had finished.
    fn close_ring(&self, core: &mut Core) {
        let (own, count, start) = (self.process as usize, self.hosts.len(), Instant::now());
        let is_open = |wire: &dyn Wire| {
            [count - 1, 1].iter().any(|step| wire.is_unconnected((own + step) % count))
        };
        while count > 1 && core.wire.as_deref().is_some_and(is_open) && start.elapsed() < RING_DUE {
            if !core.poll(None) {
                std::thread::sleep((start.elapsed() / 8).min(HAND_OVER));
            }
        }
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

    fn close(&self) {
        if self.is_inherited() {
            return;
        }
        let mut core = self.core();
        if !self.survives_loss {
            // Such a wire does not tell of a close by itself.
            let goodbye = losses::notice(self.process, crate::wire::Loss::Closed);
            let others = (0..self.hosts.len() as u32).filter(|&process| process != self.process);
            others.for_each(|process| core.send(process, goodbye, &[]));
        }
        if let Some(mut wire) = core.wire.take() {
            wire.close();
        }
    }
}
