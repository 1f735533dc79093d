//! Sleeping until the wire has work, from a thread that does not hold it.

use crate::wire::Readiness;
use mio::Registry;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Instant;

/// What the wire and its sleepers tell each other. These are hints, so nothing orders them.
pub struct Agenda {
    epoch: Instant,
    /// When the wire has work that no socket will announce, in microseconds from the epoch.
    due: AtomicU64,
    /// The next poll should look at every socket.
    roused: AtomicBool,
}

impl Agenda {
    pub fn new() -> Self {
        Self { epoch: Instant::now(), due: AtomicU64::new(0), roused: AtomicBool::new(false) }
    }

    pub fn set_due(&self, due: Instant) {
        self.due.store((due - self.epoch).as_micros() as u64, Relaxed);
    }

    /// There is work now.
    pub fn rouse(&self) {
        self.due.store(0, Relaxed);
        self.roused.store(true, Relaxed);
    }

    pub fn take_roused(&self) -> bool {
        self.roused.load(Relaxed) && self.roused.swap(false, Relaxed)
    }
}

#[cfg(unix)]
pub fn readiness(
    registry: &Registry,
    agenda: &Arc<Agenda>,
) -> io::Result<Option<Arc<dyn Readiness>>> {
    use super::fork::Private;
    use std::os::fd::AsRawFd;
    use std::time::Duration;

    /// Another thread may set a timer after a sleep has begun, and it is late by at most this.
    const LONGEST: Duration = Duration::from_millis(100);

    struct Sleeper(Private<Registry>, Arc<Agenda>);

    impl Readiness for Sleeper {
        fn wait(&self, limit: Duration) {
            let Self(poller, agenda) = self;
            if poller.is_inherited() {
                return crate::platform::pause(limit.min(LONGEST));
            }
            let due = Duration::from_micros(agenda.due.load(Relaxed));
            let limit = limit.min(LONGEST).min(due.saturating_sub(agenda.epoch.elapsed()));
            // A poller is itself readable while it holds events, and this consumes none.
            let mut entry =
                libc::pollfd { fd: poller.as_raw_fd(), events: libc::POLLIN, revents: 0 };
            // SAFETY: `entry` is one valid entry. An interruption is just an early return.
            unsafe { libc::poll(&mut entry, 1, limit.as_micros().div_ceil(1000) as libc::c_int) };
            agenda.roused.store(true, Relaxed);
        }
    }

    Ok(Some(Arc::new(Sleeper(Private::open(|| registry.try_clone())?, agenda.clone()))))
}

/// A completion port cannot be waited on without taking its events.
#[cfg(not(unix))]
pub fn readiness(_: &Registry, _: &Arc<Agenda>) -> io::Result<Option<Arc<dyn Readiness>>> {
    Ok(None)
}
