//! The two ways in which the launcher waits: for descriptors, and for children.

use std::io;
use std::os::fd::BorrowedFd;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::unistd::Pid;

/// Sleeps until one of `fds` is ready for `events` or closed, or for `timeout`; says which are.
pub fn ready<'fd>(
    fds: impl IntoIterator<Item = BorrowedFd<'fd>>,
    events: PollFlags,
    timeout: Option<Duration>,
) -> io::Result<Vec<bool>> {
    let mut fds: Vec<_> = fds.into_iter().map(|fd| PollFd::new(fd, events)).collect();
    // Rounded down, the last millisecond before a deadline would be spent spinning.
    let timeout = timeout.map_or(PollTimeout::NONE, |timeout| {
        timeout.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(PollTimeout::MAX)
    });
    match poll(&mut fds, timeout) {
        Ok(_) | Err(Errno::EINTR) => Ok(fds.iter().map(|fd| fd.any() != Some(false)).collect()),
        Err(errno) => Err(errno.into()),
    }
}

/// What [`reap`] found.
pub enum Reaped {
    Child(Pid, ExitStatus),
    StillRunning,
    NoChildren,
}

/// Collects `child`, or any child, if it has exited. Does not block.
pub fn reap(child: Option<Pid>) -> io::Result<Reaped> {
    let mut status = 0;
    // `nix::sys::wait` would lose the status of a child that a real-time signal killed.
    // SAFETY: `status` is valid for the write.
    let pid = unsafe { libc::waitpid(child.map_or(-1, Pid::as_raw), &mut status, libc::WNOHANG) };
    match Errno::result(pid) {
        Ok(0) => Ok(Reaped::StillRunning),
        Ok(pid) => Ok(Reaped::Child(Pid::from_raw(pid), ExitStatus::from_raw(status))),
        Err(Errno::ECHILD) => Ok(Reaped::NoChildren),
        Err(errno) => Err(errno.into()),
    }
}
