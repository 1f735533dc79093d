//! What passes between rank 0 and another rank, once each trusts the other.

use crate::launch::PIECE_BYTES;
use socket2::SockRef;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{IpAddr, TcpStream};
use std::time::{Duration, Instant};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const LONGEST_BYTES: usize = 4096;
const _: () = assert!(PIECE_BYTES <= LONGEST_BYTES);

pub trait Stream: Read + Write + Send {
    fn socket(&self) -> SockRef<'_>;

    /// This end's address, if it has one.
    fn local_address(&self) -> Option<IpAddr> {
        Some(self.socket().local_addr().ok()?.as_socket()?.ip().to_canonical())
    }
}

impl Stream for TcpStream {
    fn socket(&self) -> SockRef<'_> {
        self.into()
    }
}

/// A guest's first frame.
pub struct Hello {
    pub rank: usize,
    pub size: usize,
}

impl Hello {
    pub fn encode(&self) -> Vec<u8> {
        encode(Ok(format!("{VERSION} {} {}", self.rank, self.size).as_bytes()))
    }

    /// The error says why rank 0, in a job of `size`, turns the guest away.
    pub fn decode(bytes: &[u8], size: usize) -> Result<Self, String> {
        let text = String::from_utf8_lossy(bytes);
        let mut words = text.split(' ');
        let version = words.next().unwrap_or_default();
        if version != VERSION {
            return Err(format!(
                "rank 0 has Rankwise {VERSION}, and another process {version:.20}"
            ));
        }
        let mut number = || words.next()?.parse::<usize>().ok();
        match (number(), number()) {
            (Some(rank), Some(theirs)) if theirs != size => {
                Err(format!("rank 0 is one of {size} processes, but rank {rank} one of {theirs}"))
            }
            (Some(rank), Some(_)) if (1..size).contains(&rank) => Ok(Self { rank, size }),
            _ => Err("a process gave no valid rank".into()),
        }
    }
}

/// Some bytes, or the reason why the meeting is over: a flag, a length, and that many bytes.
pub fn encode(content: Result<&[u8], &str>) -> Vec<u8> {
    let body = content.unwrap_or_else(str::as_bytes);
    let body = &body[..body.len().min(LONGEST_BYTES)];
    [&[content.is_err().into()][..], &(body.len() as u16).to_le_bytes(), body].concat()
}

/// The outer error is the connection's, and is `TimedOut` at the deadline.
pub fn read(stream: &mut dyn Stream, deadline: Instant) -> io::Result<Result<Vec<u8>, String>> {
    let mut head = [0; 3];
    fill(stream, &mut head, deadline)?;
    let length = usize::from(u16::from_le_bytes([head[1], head[2]]));
    if head[0] > 1 || length > LONGEST_BYTES {
        return Err(ErrorKind::InvalidData.into());
    }
    let mut body = vec![0; length];
    fill(stream, &mut body, deadline)?;
    Ok(if head[0] == 0 { Ok(body) } else { Err(String::from_utf8_lossy(&body).into_owned()) })
}

pub fn fill(stream: &mut dyn Stream, bytes: &mut [u8], deadline: Instant) -> io::Result<()> {
    Timed { stream, deadline }.read_exact(bytes).map_err(|cause| match cause.kind() {
        ErrorKind::WouldBlock => ErrorKind::TimedOut.into(),
        // Without the standard library's words about a buffer.
        ErrorKind::UnexpectedEof => ErrorKind::UnexpectedEof.into(),
        _ => cause,
    })
}

/// A stream whose reads block until a deadline. A socket's own time-out would begin anew after every
/// byte and every signal.
pub struct Timed<'a> {
    pub stream: &'a mut dyn Stream,
    pub deadline: Instant,
}

impl Read for Timed<'_> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        // What has already arrived counts, even after the deadline.
        let left = self.deadline.saturating_duration_since(Instant::now());
        self.stream.socket().set_read_timeout(Some(left.max(Duration::from_millis(1))))?;
        self.stream.read(bytes).map_err(|cause| match cause.kind() {
            ErrorKind::Interrupted if left.is_zero() => ErrorKind::WouldBlock.into(),
            _ => cause,
        })
    }
}

impl Write for Timed<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.stream.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.stream.flush()
    }
}

/// Refuses a piece that the other ways to meet could not carry either.
pub fn check_piece(piece: &[u8]) -> io::Result<()> {
    match piece.len() {
        ..=PIECE_BYTES => Ok(()),
        length => Err(io::Error::other(format!("{length} bytes are too many for an exchange"))),
    }
}
