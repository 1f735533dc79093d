//! The launcher: two processes, each of which cleans up when the other is killed.
//!
//! ```text
//! launcher               the process that the user started; passes signals on and waits
//! └─ supervisor          leads a session and adopts orphans; does everything else
//!    ├─ rank 0           each rank leads a process group
//!    └─ rank 1 ── child
//! ```
//!
//! A process cannot act on its own SIGKILL, and only an ancestor can be sure to find a descendant
//! that has left its process group. So the ranks' parent is not the process that users kill.
//!
//! The separate session does two more things. A signal from the terminal reaches a rank once,
//! through the launcher, rather than twice. And job control does not apply, so rank 0 can read the
//! terminal itself: no relay swallows input that rank 0 never asked for.

mod cause;
mod family;
mod observe;
mod output;
pub mod placement;
mod signals;
mod spawn;
mod supervisor;
mod wait;

use std::io::{self, PipeReader};
use std::os::unix::process::ExitStatusExt;
use std::panic::{self, AssertUnwindSafe};

use anyhow::{Context, anyhow};
use nix::sys::prctl;
use nix::sys::signal::{Signal, kill};
use nix::unistd::{ForkResult, Pid, fork, setsid};
use rankwise_transport::signal_name;

use self::observe::Observer;
use self::signals::Signals;
use self::supervisor::{LauncherDied, Supervisor};
use self::wait::Reaped;
use super::Args;
use crate::complain;

/// Runs the job and gives its exit status.
pub fn launch(args: &Args) -> anyhow::Result<u8> {
    let observer = Observer::new(args)?;
    let signals = Signals::take_over().context("cannot take over signals")?;
    // Nothing is ever sent: the supervisor sees the pipe close when the launcher dies.
    let (lifeline, launcher_end) = io::pipe().map_err(cannot_start)?;

    // SAFETY: the process has one thread (`crate::main` requires it), so the child inherits no
    // held lock or half-made update.
    match unsafe { fork() }.map_err(|errno| cannot_start(errno.into()))? {
        ForkResult::Parent { child } => {
            drop(lifeline);
            stand_by(child, &signals).context("cannot wait for the job")
        }
        ForkResult::Child => {
            drop(launcher_end);
            let status = supervise(args, observer, &signals, lifeline);
            // SAFETY: `_exit` has no preconditions. Unlike `exit`, it runs none of the handlers
            // that a program which embeds the launcher has registered.
            unsafe { libc::_exit(status.into()) }
        }
    }
}

fn cannot_start(error: io::Error) -> anyhow::Error {
    let cause = spawn::shortage(&error).map_or_else(|| error.to_string(), str::to_owned);
    anyhow!("cannot start the job: {cause}")
}

/// The life of the supervisor. It must not unwind into the frames that it shares with the launcher.
fn supervise(args: &Args, observer: Observer, signals: &Signals, lifeline: PipeReader) -> u8 {
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| {
        setsid()?;
        prctl::set_child_subreaper(true)?;
        // Under a name of its own it outlives `killall -9 rankwise`, and can clean up.
        prctl::set_name(c"rw-supervisor")?;
        Supervisor::new(args, observer, signals, lifeline).map_err(cannot_start)?.run()
    }));
    if let Ok(Ok(status)) = outcome {
        return status;
    }
    family::kill_all(Pid::this());
    // The `init` of a container may never collect the zombies that it inherits.
    while let Ok(Reaped::Child(..)) = wait::reap(None) {}
    if let Ok(Err(error)) = outcome
        && !error.is::<LauncherDied>()
    {
        complain(&format!("{error:#}"));
    }
    1
}

/// Passes signals to the supervisor until it exits, and gives its exit status.
fn stand_by(supervisor: Pid, signals: &Signals) -> io::Result<u8> {
    let status = loop {
        match signals.wait()? {
            Signal::SIGCHLD => {
                if let Reaped::Child(_, status) = wait::reap(Some(supervisor))? {
                    break status;
                }
            }
            Signal::SIGTSTP => {
                kill(supervisor, Signal::SIGTSTP)?;
                signals::suspend()?;
                // With no shell to resume it the kernel does not stop us, and no SIGCONT comes.
                kill(supervisor, Signal::SIGCONT)?;
            }
            signal => kill(supervisor, signal)?,
        }
    };
    if let Some(signal) = status.signal() {
        family::kill_all(supervisor);
        complain(&format!("the job's supervisor was killed by {}", signal_name(signal)));
    }
    Ok(cause::shell_status(status))
}
