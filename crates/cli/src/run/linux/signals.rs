//! Signals as ordinary events: they are blocked, and read when the launcher is ready for them.

use nix::sys::signal::Signal::{
    self, SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGPIPE, SIGQUIT, SIGTERM, SIGTSTP, SIGURG, SIGUSR1,
    SIGUSR2,
};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, SigmaskHow, raise, sigaction};
use nix::sys::signalfd::{SfdFlags, SignalFd};

const WATCHED: [Signal; 10] =
    [SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGTSTP, SIGCONT, SIGCHLD, SIGURG];

/// These stay ignored if the launcher was started so, as by `nohup`. SIGINT and SIGQUIT do not: a
/// script ignores them in all that it starts with `&`, and `kill -INT` must still end such a job.
const MAY_STAY_IGNORED: [Signal; 2] = [SIGHUP, SIGTSTP];

/// The launcher's hold on the process's signals. Dropping it puts everything back.
pub struct Signals {
    watched: SigSet,
    old_mask: SigSet,
    old_actions: Vec<(Signal, SigAction)>,
}

impl Signals {
    /// Blocks the watched signals and gives them their default actions, for the ranks to inherit.
    pub fn take_over() -> nix::Result<Self> {
        let watched = SigSet::from_iter(WATCHED);
        let old_mask = watched.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        let mut signals = Self { watched, old_mask, old_actions: Vec::new() };

        // A closed reader must be a failed write. `Command` restores the default for the ranks.
        signals.old_actions.push((SIGPIPE, set_ignored(SIGPIPE, true)?));
        for signal in WATCHED {
            let old = set_ignored(signal, false)?;
            signals.old_actions.push((signal, old));
            if matches!(old.handler(), SigHandler::SigIgn) && MAY_STAY_IGNORED.contains(&signal) {
                set_ignored(signal, true)?;
                signals.watched.remove(signal);
                SigSet::from(signal).thread_unblock()?;
            }
        }
        Ok(signals)
    }

    /// Sleeps until a watched signal arrives.
    pub fn wait(&self) -> nix::Result<Signal> {
        self.watched.wait()
    }

    /// A descriptor from which the watched signals can be read without blocking.
    pub fn descriptor(&self) -> nix::Result<SignalFd> {
        SignalFd::with_flags(&self.watched, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        // These calls fail only for arguments that `take_over` would have failed on.
        for (signal, action) in &self.old_actions {
            // SAFETY: whoever installed this action before `take_over` vouched for it.
            let _ = unsafe { sigaction(*signal, action) };
        }
        let _ = self.old_mask.thread_set_mask();
    }
}

/// Makes `signal` ignored, or gives it its default action. Returns the action that it had.
fn set_ignored(signal: Signal, ignored: bool) -> nix::Result<SigAction> {
    let handler = if ignored { SigHandler::SigIgn } else { SigHandler::SigDfl };
    // SAFETY: neither action runs any code, and the old one is never called.
    unsafe { sigaction(signal, &SigAction::new(handler, SaFlags::empty(), SigSet::empty())) }
}

/// Stops this process as Ctrl-Z would have, and returns when it is resumed.
pub fn suspend() -> nix::Result<()> {
    let stop = SigSet::from(SIGTSTP);
    raise(SIGTSTP)?;
    stop.thread_unblock()?;
    stop.thread_block()
}
