//! Frames on a proven socket. Each is its body's length in 8 bytes, its head, and its body.

use super::candidate::Stream;
use super::pulse::{Pulse, Silence};
use crate::wire::{Body, FRAME_BYTES, Head, length_of};
use socket2::SockRef;
use std::collections::VecDeque;
use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::net::{IpAddr, Shutdown};
use std::time::Duration;

const LENGTH_BYTES: usize = 8;
const PREFIX_BYTES: usize = LENGTH_BYTES + size_of::<Head>();
/// In place of a length.
pub const GOODBYE: [u8; LENGTH_BYTES] = *b"goodbye.";

/// Up to here, joining a frame's parts costs less than having the kernel gather them.
const JOINED_BYTES: usize = 2048;
/// The receive buffer starts at this size, and grows to the largest frame seen.
const BATCH_BYTES: usize = 16 << 10;
/// An empty backlog keeps at most this much memory.
const KEPT_BYTES: usize = 4 * FRAME_BYTES;

/// Frames that the socket has not taken yet.
#[derive(Default)]
pub struct Backlog(VecDeque<u8>);

impl Backlog {
    pub fn bytes(&self) -> usize {
        self.0.len()
    }

    /// Queues a frame, but for its first `sent` bytes.
    pub fn push(&mut self, head: &Head, body: Body, mut sent: usize) {
        for part in [&prefix(head, body), body[0], body[1]] {
            self.0.extend(&part[sent.min(part.len())..]);
            sent = sent.saturating_sub(part.len());
        }
    }
}

fn prefix(head: &Head, body: Body) -> [u8; PREFIX_BYTES] {
    let mut prefix = [0; PREFIX_BYTES];
    prefix[..LENGTH_BYTES].copy_from_slice(&(length_of(body) as u64).to_le_bytes());
    prefix[LENGTH_BYTES..].copy_from_slice(head);
    prefix
}

/// Why a connection gives no more frames.
pub enum End {
    Goodbye,
    Oversized(u64),
    Failed(io::Error),
}

pub struct Connection {
    stream: Stream,
    pub remote: Option<IpAddr>,
    pulse: Pulse,
    pub backlog: Backlog,
    joined: Vec<u8>,
    /// Why writing failed. What has arrived is still read before this is reported.
    fault: Option<io::Error>,
    /// Begins with the `filled` bytes of the frame that is arriving.
    inbox: Vec<u8>,
    filled: usize,
    /// How far into `inbox` the next read may go.
    limit: usize,
}

impl Connection {
    pub fn new(stream: Stream, backlog: Backlog) -> Self {
        Self {
            remote: stream.peer_addr().ok().map(|address| address.ip().to_canonical()),
            stream,
            pulse: Pulse::default(),
            backlog,
            joined: Vec::new(),
            fault: None,
            inbox: vec![0; BATCH_BYTES],
            filled: 0,
            limit: BATCH_BYTES,
        }
    }

    pub fn send(&mut self, head: &Head, body: Body) {
        self.flush();
        let parts = [&prefix(head, body), body[0], body[1]];
        let sent = if self.backlog.bytes() > 0 || self.fault.is_some() {
            0
        } else if length_of(body) <= JOINED_BYTES {
            self.joined.clear();
            parts.iter().for_each(|part| self.joined.extend_from_slice(part));
            written((&*self.stream).write(&self.joined), &mut self.fault)
        } else {
            written(gather(&self.stream, &parts.map(IoSlice::new)), &mut self.fault)
        };
        if sent < PREFIX_BYTES + length_of(body) && self.fault.is_none() {
            self.backlog.push(head, body, sent);
            // After a short write, only a refused one is sure to bring an event.
            if sent > 0 {
                self.flush();
            }
        }
    }

    /// Writes the backlog until the socket is full, and says whether any of it went.
    pub fn flush(&mut self) -> bool {
        let queue = &mut self.backlog.0;
        let before = queue.len();
        while !queue.is_empty() {
            // Some systems refuse a write of 2 GiB outright.
            let front = &queue.as_slices().0[..queue.as_slices().0.len().min(1 << 29)];
            match written((&*self.stream).write(front), &mut self.fault) {
                _ if self.fault.is_some() => *queue = VecDeque::new(),
                0 => break,
                sent if sent == queue.len() => {
                    queue.clear();
                    queue.shrink_to(KEPT_BYTES);
                }
                sent => drop(queue.drain(..sent)),
            }
        }
        queue.len() < before
    }

    /// Reads once, hands over the frames that are whole, and says whether anything came.
    pub fn receive(&mut self, mut deliver: impl FnMut(&Head, &[u8])) -> Result<bool, End> {
        match (&*self.stream).read(&mut self.inbox[self.filled..self.limit]) {
            Ok(0) => {
                let text = match self.filled {
                    0 => "the connection ended with no goodbye",
                    _ => "the connection ended in the middle of a frame",
                };
                let ended = || io::Error::new(ErrorKind::UnexpectedEof, text);
                return Err(End::Failed(self.fault.take().unwrap_or_else(ended)));
            }
            Ok(bytes) => self.filled += bytes,
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                return self.fault.take().map_or(Ok(false), |fault| Err(End::Failed(fault)));
            }
            Err(error) => return Err(End::Failed(error)),
        }
        let mut rest = &self.inbox[..self.filled];
        let mut awaited = 0;
        while let Some((&length, after)) = rest.split_first_chunk() {
            let body_bytes = match u64::from_le_bytes(length) {
                _ if length == GOODBYE => return Err(End::Goodbye),
                bytes if bytes > FRAME_BYTES as u64 => return Err(End::Oversized(bytes)),
                bytes => bytes as usize,
            };
            let Some((head, after)) =
                after.split_first_chunk().filter(|(_, a)| a.len() >= body_bytes)
            else {
                awaited = PREFIX_BYTES + body_bytes;
                break;
            };
            deliver(head, &after[..body_bytes]);
            rest = &after[body_bytes..];
        }
        let used = self.filled - rest.len();
        if used > 0 {
            self.inbox.copy_within(used..self.filled, 0);
            self.filled -= used;
        }
        // A large frame is read up to the next one's prefix, so that little is ever moved above.
        self.limit = match awaited {
            0 => self.inbox.len(),
            _ => BATCH_BYTES.max(awaited + PREFIX_BYTES),
        };
        if self.limit > self.inbox.len() {
            self.inbox.resize(self.limit, 0);
        }
        Ok(true)
    }

    /// Says whether the connection has failed, which reading it to the end will report.
    pub fn take_pulse(&mut self, elapsed: Duration, silence: Silence) -> bool {
        if let Err(silent) = self.pulse.take(&self.stream, elapsed, silence) {
            self.fault.get_or_insert(silent);
        }
        self.fault.is_some()
    }

    pub fn say_goodbye(&mut self) {
        if self.fault.is_none() {
            self.backlog.0.extend(GOODBYE);
            self.flush();
        }
    }

    /// After the goodbye: whether the socket can be closed before the peer has closed its own.
    ///
    /// A closed socket answers data with a reset, and drops whatever it has not had acknowledged.
    pub fn is_settled(&self) -> bool {
        // The end of the stream is acknowledged sooner than data. Shutting twice does no harm.
        self.backlog.bytes() == 0 && {
            let _ = self.stream.shutdown(Shutdown::Write);
            is_acknowledged(&self.stream)
        }
    }
}

fn written(outcome: io::Result<usize>, fault: &mut Option<io::Error>) -> usize {
    outcome.unwrap_or_else(|error| {
        if error.kind() != ErrorKind::WouldBlock {
            *fault = Some(error);
        }
        0
    })
}

/// Unlike `write_vectored`, raises no SIGPIPE, which a program that is not in Rust would die of.
fn gather(stream: &Stream, parts: &[IoSlice]) -> io::Result<usize> {
    #[cfg(unix)]
    const FLAGS: i32 = libc::MSG_NOSIGNAL;
    #[cfg(not(unix))]
    const FLAGS: i32 = 0;
    stream.try_io(|| SockRef::from(&**stream).send_vectored_with_flags(parts, FLAGS))
}

/// Linux lets a process read what arrived before a reset, so a stopped peer need not be awaited.
#[cfg(target_os = "linux")]
fn is_acknowledged(stream: &Stream) -> bool {
    use std::os::fd::AsRawFd;
    let mut outstanding: libc::c_int = 0;
    // SAFETY: this request writes one `int`.
    let status = unsafe { libc::ioctl(stream.as_raw_fd(), libc::TIOCOUTQ, &mut outstanding) };
    // The end of the stream counts as a byte.
    status == 0 && outstanding <= 1
}

/// Other systems discard unread data at a reset.
#[cfg(not(target_os = "linux"))]
fn is_acknowledged(_: &Stream) -> bool {
    false
}
