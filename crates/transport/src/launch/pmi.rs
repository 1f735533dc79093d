//! PMI-1: lines of `name=value` words on a socket that the launcher leaves open, by which the
//! processes put values, wait for each other, and get them.

use super::{Exchange, Launch, resident, secret};
use socket2::SockRef;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

/// Slurm reads a request with one call of 1,024 bytes, however long a value it says it can hold.
const VALUE_CHARACTERS: usize = 512;
const LONGEST_LINE_BYTES: u64 = 4096;
const FAREWELL: Duration = Duration::from_secs(5);

/// A copy of `descriptor`, if that is a connected Unix socket.
fn socket(descriptor: i32) -> Option<UnixStream> {
    // SAFETY: `F_GETFD` only asks, and is harmless for any number.
    if unsafe { libc::fcntl(descriptor, libc::F_GETFD) } < 0 {
        return None;
    }
    // SAFETY: it is open, and the launcher gave it to this process for as long as that lives.
    let borrowed = unsafe { BorrowedFd::borrow_raw(descriptor) };
    SockRef::from(&borrowed).peer_addr().ok().filter(|address| address.is_unix())?;
    borrowed.try_clone_to_owned().ok().map(UnixStream::from)
}

/// Names the process that made the socket, among those on this host.
#[cfg(target_os = "linux")]
pub(super) fn server(descriptor: i32) -> Option<String> {
    let process = super::rendezvous::peer(&socket(descriptor)?).ok()?.pid;
    // It has no number in a container with process ids of its own.
    let namespace = std::fs::read_link("/proc/self/ns/pid").ok().filter(|_| process != 0)?;
    Some(format!("pmi {process} {}", namespace.display()))
}

/// Keeps the launcher's socket from the programs that this process runs.
pub(super) fn hide_from_children() {
    let descriptor = std::env::var("PMI_FD").ok().and_then(|text| text.trim().parse().ok());
    if let Some(descriptor) = descriptor.filter(|&descriptor| socket(descriptor).is_some()) {
        // SAFETY: the flag changes nothing within this process.
        unsafe { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) };
    }
}

fn field<'l>(line: &'l str, name: &str) -> Option<&'l str> {
    line.split_whitespace().find_map(|word| word.strip_prefix(name)?.strip_prefix('='))
}

fn garbled(line: &str) -> io::Error {
    io::Error::other(format!("the launcher's PMI server answered {:?}", line.trim_end()))
}

/// Waits with `poll`: a time-out set on the socket would outlast this module's use of it.
fn await_input(socket: &UnixStream, limit: Duration) -> io::Result<()> {
    let deadline = Instant::now() + limit;
    loop {
        let left = deadline.saturating_duration_since(Instant::now());
        if left.is_zero() {
            return Err(io::ErrorKind::TimedOut.into());
        }
        let mut wish = libc::pollfd { fd: socket.as_raw_fd(), events: libc::POLLIN, revents: 0 };
        // SAFETY: `wish` is one valid entry.
        if unsafe { libc::poll(&mut wish, 1, left.as_millis().clamp(1, 1000) as i32) } > 0 {
            return Ok(());
        }
    }
}

/// Sends one request, and gives the line of the kind `answer` that reports its success.
fn ask(
    mut socket: &UnixStream,
    request: &str,
    answer: &str,
    limit: Duration,
) -> io::Result<String> {
    let gone = || io::Error::other("the launcher has closed its PMI socket");
    socket.write_all(format!("cmd={request}\n").as_bytes()).map_err(|_| gone())?;
    await_input(socket, limit)?;
    let mut line = String::new();
    // The server sends nothing unasked, so the buffer takes nothing beyond this line.
    if BufReader::new(socket.take(LONGEST_LINE_BYTES)).read_line(&mut line).unwrap_or(0) == 0 {
        return Err(gone());
    }
    match field(&line, "cmd") == Some(answer) && field(&line, "rc").is_none_or(|code| code == "0") {
        true => Ok(line),
        false => Err(garbled(&line)),
    }
}

pub(super) struct Pmi {
    /// `None` after a failure, when the launcher should see this process end without a farewell.
    socket: Option<UnixStream>,
    store: String,
    part_bytes: usize,
    rank: usize,
    size: usize,
    round: usize,
    timeout: Duration,
    patience: String,
}

impl Pmi {
    pub fn open(launch: &Launch, descriptor: i32) -> io::Result<Self> {
        let socket = socket(descriptor).ok_or_else(|| {
            io::Error::other(format!(
                "PMI_FD is {descriptor}, which is not the launcher's socket; a wrapper between the \
                 launcher and this program must leave it open (in Python, close_fds=False)"
            ))
        })?;
        let &Launch { rank, size, timeout, .. } = launch;
        let (socket, store, patience) = (Some(socket), String::new(), launch.patience());
        let mut pmi =
            Self { socket, store, part_bytes: 0, rank, size, round: 0, timeout, patience };
        pmi.ask("init pmi_version=1 pmi_subversion=1", "response_to_init")?;
        let line = pmi.ask("get_maxes", "maxes")?;
        let longest = field(&line, "vallen_max").and_then(|text| text.parse::<usize>().ok());
        let longest = longest.filter(|&longest| longest >= 4).ok_or_else(|| garbled(&line))?;
        // Two characters a byte, one that says whether more follows, and C's terminator.
        pmi.part_bytes = (longest.min(VALUE_CHARACTERS) - 2) / 2;
        let line = pmi.ask("get_my_kvsname", "my_kvsname")?;
        pmi.store = field(&line, "kvsname").ok_or_else(|| garbled(&line))?.into();
        Ok(pmi)
    }

    fn ask(&mut self, request: &str, answer: &str) -> io::Result<String> {
        let socket = self.socket.take().ok_or_else(|| io::Error::other("PMI has failed before"))?;
        let line = ask(&socket, request, answer, self.timeout).map_err(|cause| {
            let what = match (cause.kind(), request) {
                (io::ErrorKind::TimedOut, "barrier_in") => "not every rank came",
                (io::ErrorKind::TimedOut, _) => "the launcher's PMI server did not answer",
                _ => return cause,
            };
            io::Error::new(cause.kind(), format!("{what} {}", self.patience))
        })?;
        self.socket = Some(socket);
        Ok(line)
    }

    fn entry(&self, rank: usize, part: usize) -> String {
        format!("kvsname={} key=rankwise-{}-{rank}-{part}", self.store, self.round)
    }

    fn get(&mut self, rank: usize) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        for part in 0.. {
            let line = self.ask(&format!("get {}", self.entry(rank, part)), "get_result")?;
            let value = field(&line, "value").and_then(|value| value.split_at_checked(1));
            let (sign, digits) = value.ok_or_else(|| garbled(&line))?;
            for at in (0..digits.len()).step_by(2) {
                let byte = digits.get(at..at + 2).and_then(|two| u8::from_str_radix(two, 16).ok());
                bytes.push(byte.ok_or_else(|| garbled(&line))?);
            }
            if sign != "+" {
                break;
            }
        }
        Ok(bytes)
    }
}

impl Exchange for Pmi {
    fn all_gather(&mut self, mine: &[u8]) -> io::Result<Vec<Vec<u8>>> {
        self.round += 1;
        let parts = mine.len().div_ceil(self.part_bytes).max(1);
        let mut chunks = mine.chunks(self.part_bytes);
        for part in 0..parts {
            let sign = if part + 1 < parts { '+' } else { '.' };
            let digits = secret::hex(chunks.next().unwrap_or_default());
            let request = format!("put {} value={sign}{digits}", self.entry(self.rank, part));
            self.ask(&request, "put_result")?;
        }
        self.ask("barrier_in", "barrier_out")?;
        (0..self.size).map(|rank| self.get(rank)).collect()
    }
}

impl Drop for Pmi {
    fn drop(&mut self) {
        if let Some(socket) = self.socket.take() {
            resident::when_mpi_can_spare_it(move || {
                // An MPI that has started has taken the conversation over, and ends it itself.
                if !resident::has_started() {
                    let _ = ask(&socket, "finalize", "finalize_ack", FAREWELL);
                }
            });
        }
    }
}
