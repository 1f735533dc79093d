//! Tells a silent host from a stopped process.
//!
//! Keepalive covers only an idle connection. `TCP_USER_TIMEOUT` covers the rest, but also ends one
//! whose window merely stays full, as a stopped process's does. So on Linux the wire counts the
//! segments that arrive. A live host always sends some: acknowledgements while data moves, and
//! otherwise its own keepalive probes or the answers to ours. Elsewhere, data in flight to a silent
//! host is given up at the system's own limit on retransmission.

use mio::net::TcpStream;
use socket2::{SockRef, TcpKeepalive};
use std::io;
use std::time::Duration;

const SILENCE: &str = "RANKWISE_SILENCE";

/// The time within which a host that sends nothing is lost.
#[derive(Clone, Copy)]
pub struct Silence(Duration);

impl Silence {
    pub fn from_environment() -> io::Result<Self> {
        let Some(text) = std::env::var(SILENCE).ok().filter(|text| !text.is_empty()) else {
            return Ok(Self(Duration::from_secs(10)));
        };
        match text.trim().parse() {
            // Keepalive counts in whole seconds, and a probe must have time to be answered.
            Ok(seconds @ 2.0..=86_400.0) => Ok(Self(Duration::from_secs_f64(seconds))),
            _ => Err(io::Error::new(
                io::ErrorKind::InvalidInput,
                format!("{SILENCE}={text} is not a number of seconds from 2 to 86400"),
            )),
        }
    }

    /// How often pulses are taken.
    pub fn beat(self) -> Duration {
        self.0 / 20
    }

    /// What one look may count for. While nobody polls, both windows can fill, and then even a
    /// live host is quiet for long.
    pub fn credit(self, elapsed: Duration) -> Duration {
        elapsed.min(self.0 / 4)
    }

    /// Sets the options that every connection has.
    pub fn prepare(self, stream: &TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        #[cfg(target_os = "linux")]
        forgo_pacing(SockRef::from(stream));
        let interval = (self.0.as_secs() / 10).max(1);
        let keepalive = TcpKeepalive::new()
            .with_time(Duration::from_secs(interval))
            .with_interval(Duration::from_secs(interval))
            .with_retries((self.0.as_secs() / interval - 1) as u32);
        SockRef::from(stream).set_tcp_keepalive(&keepalive)
    }
}

/// BBR, which many systems have for the internet's sake, spreads each burst out by a timer, and
/// every ten seconds all but halts a busy connection to measure it. A collective is a burst that all
/// ranks wait for. Reno is the one other choice that is sure to be allowed; any other that a site
/// has made is kept.
#[cfg(target_os = "linux")]
fn forgo_pacing(socket: SockRef) {
    if socket.tcp_congestion().is_ok_and(|name| name.starts_with(b"bbr")) {
        // A sandbox that refuses it costs only speed.
        let _ = socket.set_tcp_congestion(b"reno");
    }
}

/// How long a socket has heard nothing.
#[derive(Default)]
pub struct Pulse {
    segments: u32,
    quiet: Duration,
}

impl Pulse {
    /// Fails if the host is silent, now that `elapsed` more has passed.
    pub fn take(
        &mut self,
        stream: &TcpStream,
        elapsed: Duration,
        silence: Silence,
    ) -> io::Result<()> {
        let heard = match segments_in(stream) {
            Some(segments) => std::mem::replace(&mut self.segments, segments) != segments,
            None => stream.peer_addr().is_ok(),
        };
        self.quiet = if heard { Duration::ZERO } else { self.quiet + elapsed };
        // The last segment may have come a beat before it was seen, and the next look is a beat off.
        if self.quiet + 2 * silence.beat() < silence.0 {
            return Ok(());
        }
        let text = format!("its host has not answered for {:?} ({SILENCE})", silence.0);
        Err(io::Error::new(io::ErrorKind::TimedOut, text))
    }
}

/// `None` before the first, and where the kernel does not count them.
#[cfg(target_os = "linux")]
fn segments_in(stream: &TcpStream) -> Option<u32> {
    use std::os::fd::AsRawFd;
    // `struct tcp_info` up to `tcpi_segs_in`, which not every C library declares.
    let mut info = [0u32; 36];
    let mut bytes = size_of_val(&info) as libc::socklen_t;
    let (socket, start) = (stream.as_raw_fd(), info.as_mut_ptr().cast());
    // SAFETY: the kernel writes at most `bytes` bytes at `start`. On failure they stay zero.
    unsafe { libc::getsockopt(socket, libc::IPPROTO_TCP, libc::TCP_INFO, start, &mut bytes) };
    info.last().copied().filter(|&segments| segments > 0)
}

#[cfg(not(target_os = "linux"))]
fn segments_in(_: &TcpStream) -> Option<u32> {
    None
}
