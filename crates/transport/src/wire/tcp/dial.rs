//! Reaching one process, by whichever of its addresses works.
//!
//! A wrong machine that accepts and says nothing looks just like the right process, stopped. So no
//! attempt is given up for being slow; the next address is tried beside it.

use super::candidate::{Candidate, Stream};
use super::fork::Private;
use super::proof::{Failure, Handshake, Key};
use super::pulse::{Pulse, Silence};
use crate::wire::Loss;
use mio::net::TcpStream;
use mio::{Interest, Registry, Token};
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

/// The head start of an address over the next while it has not connected, and once it has.
const HEAD_START: Duration = Duration::from_millis(200);
const CONNECTED_HEAD_START: Duration = Duration::from_secs(2);
/// A crowded listener hangs up on callers, and so does a dying one: both are worth calling again.
const REDIALS: u32 = 8;

/// What every attempt of a process needs.
pub struct Caller<'a> {
    pub process: usize,
    pub registry: &'a Registry,
    pub silence: Silence,
}

enum Attempt {
    /// Waits for its turn, or to be repeated.
    Due(Instant),
    Connecting(Stream),
    Proving(Box<Candidate>),
    Failed(Failure),
}

struct Route {
    address: SocketAddr,
    attempt: Attempt,
    pulse: Pulse,
    hang_ups: u32,
}

pub struct Dial {
    peer: usize,
    key: Key,
    routes: Vec<Route>,
    /// How many of the routes have had their turn, and when the last began.
    started: usize,
    latest: Instant,
}

impl Dial {
    pub fn new(peer: usize, key: Key, addresses: Vec<SocketAddr>) -> Self {
        let now = Instant::now();
        let route = |address| Route {
            address,
            attempt: Attempt::Due(now),
            pulse: Pulse::default(),
            hang_ups: 0,
        };
        Self {
            peer,
            key,
            routes: addresses.into_iter().map(route).collect(),
            started: 1,
            latest: now,
        }
    }

    /// Gives a connection once there is one to take.
    pub fn advance(&mut self, caller: &Caller, now: Instant) -> Option<Candidate> {
        let mut index = 0;
        while index < self.started {
            if let Some(candidate) = self.routes[index].advance(self.peer, &self.key, caller, now) {
                return Some(candidate);
            }
            index += 1;
            if index == self.started && self.next_turn().is_some_and(|turn| turn <= now) {
                (self.started, self.latest) = (index + 1, now);
            }
        }
        None
    }

    fn next_turn(&self) -> Option<Instant> {
        let head_start = match self.routes[self.started - 1].attempt {
            Attempt::Failed(_) => Duration::ZERO,
            Attempt::Proving(_) => CONNECTED_HEAD_START,
            _ => HEAD_START,
        };
        (self.started < self.routes.len()).then(|| self.latest + head_start)
    }

    /// When to advance, though no socket asks for it.
    pub fn due(&self) -> Option<Instant> {
        let redials = self.routes[..self.started].iter().filter_map(|route| match route.attempt {
            Attempt::Due(due) => Some(due),
            _ => None,
        });
        redials.chain(self.next_turn()).min()
    }

    pub fn take_pulse(&mut self, elapsed: Duration, silence: Silence) {
        for route in &mut self.routes {
            let stream = match &route.attempt {
                Attempt::Connecting(stream) => stream,
                Attempt::Proving(candidate) => &candidate.stream,
                _ => continue,
            };
            if let Err(silent) = route.pulse.take(stream, elapsed, silence) {
                route.attempt = Attempt::Failed(silent.into());
            }
        }
    }

    fn failures(&self) -> impl Iterator<Item = (SocketAddr, &Failure)> {
        self.routes.iter().filter_map(|route| match &route.attempt {
            Attempt::Failed(failure) => Some((route.address, failure)),
            _ => None,
        })
    }

    /// Whether something listens there.
    pub fn is_connected(&self) -> bool {
        self.routes.iter().any(|route| matches!(route.attempt, Attempt::Proving(_)))
    }

    /// Whether the process has shown that it is running.
    pub fn is_answered(&self) -> bool {
        self.routes.iter().any(|route| match &route.attempt {
            Attempt::Proving(candidate) => candidate.handshake.peer().is_some(),
            Attempt::Failed(failure) => matches!(failure, Failure::Shunned | Failure::Exhausted),
            _ => false,
        })
    }

    /// The loss and its story, once there is nothing left to try.
    pub fn verdict(&self) -> Option<(Loss, String)> {
        let shunned = self.failures().any(|(_, failure)| matches!(failure, Failure::Shunned));
        if !shunned && self.failures().count() < self.routes.len() {
            return None;
        }
        let count = |kind| {
            self.failures().filter(|(_, f)| matches!(f, Failure::Io(e) if e.kind() == kind)).count()
        };
        // A refusal may be a wrong machine's, so it stands only if no other route could be right.
        let refused = count(ErrorKind::ConnectionRefused);
        let ended =
            refused > 0 && refused + count(ErrorKind::NetworkUnreachable) == self.routes.len();
        let describe = |(address, failure): (_, &Failure)| match failure {
            Failure::Io(error) if is_exhaustion(error) => {
                format!("{address}: this process has run out of file descriptors (see `ulimit -n`)")
            }
            _ => format!("{address}: {failure}"),
        };
        let tried: Vec<_> = self.failures().map(describe).collect();
        Some((
            if ended { Loss::Refused } else { Loss::Silent },
            format!("tried {}", tried.join("; ")),
        ))
    }

    pub fn abandon(self, process: usize) {
        for route in self.routes {
            if let Attempt::Proving(candidate) = route.attempt {
                candidate.abandon(process);
            }
        }
    }
}

impl Route {
    fn advance(
        &mut self,
        peer: usize,
        key: &Key,
        caller: &Caller,
        now: Instant,
    ) -> Option<Candidate> {
        loop {
            self.attempt = match std::mem::replace(&mut self.attempt, Attempt::Due(now)) {
                Attempt::Due(due) if due <= now => match self.connect(peer, caller) {
                    Ok(stream) => Attempt::Connecting(stream),
                    Err(error) => self.after(error.into(), now),
                },
                Attempt::Connecting(stream) => match is_connected(&stream) {
                    Ok(false) => return self.stay(Attempt::Connecting(stream)),
                    outcome => outcome
                        .and_then(|_| caller.silence.prepare(&stream))
                        .and_then(|()| Handshake::call(key.clone(), caller.process, peer, &*stream))
                        .map(|handshake| {
                            Attempt::Proving(Box::new(Candidate { stream, handshake }))
                        })
                        .unwrap_or_else(|error| self.after(error.into(), now)),
                },
                Attempt::Proving(mut candidate) => {
                    match candidate.advance(caller.process, |_| true) {
                        Ok(true) => return Some(*candidate),
                        Ok(false) => return self.stay(Attempt::Proving(candidate)),
                        Err(failure) => {
                            // The right process hangs up when it has chosen another connection, which
                            // may take any time to get here.
                            if candidate.handshake.peer().is_some() {
                                self.hang_ups = REDIALS / 2;
                            }
                            self.after(failure, now)
                        }
                    }
                }
                waiting => return self.stay(waiting),
            };
        }
    }

    fn stay(&mut self, attempt: Attempt) -> Option<Candidate> {
        self.attempt = attempt;
        None
    }

    fn connect(&mut self, peer: usize, caller: &Caller) -> io::Result<Stream> {
        let mut stream = Private::open(|| TcpStream::connect(self.address))?;
        caller.registry.register(
            &mut *stream,
            Token(peer),
            Interest::READABLE | Interest::WRITABLE,
        )?;
        self.pulse = Pulse::default();
        Ok(stream)
    }

    fn after(&mut self, failure: Failure, now: Instant) -> Attempt {
        use ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, UnexpectedEof};
        let hung_up = matches!(&failure, Failure::Io(error)
            if matches!(error.kind(), BrokenPipe | ConnectionAborted | ConnectionReset | UnexpectedEof));
        if !hung_up || self.hang_ups == REDIALS {
            return Attempt::Failed(failure);
        }
        self.hang_ups += 1;
        Attempt::Due(now + Duration::from_millis((1 << self.hang_ups) - 2))
    }
}

fn is_connected(stream: &TcpStream) -> io::Result<bool> {
    if let Some(error) = stream.take_error()? {
        return Err(error);
    }
    // Dialling a free port of one's own host can connect a socket to itself.
    match stream.peer_addr() {
        Ok(remote) if remote == stream.local_addr()? => Err(ErrorKind::ConnectionRefused.into()),
        remote => Ok(remote.is_ok()),
    }
}

/// Whether the process or the system has no descriptor left.
pub fn is_exhaustion(error: &io::Error) -> bool {
    #[cfg(unix)]
    const CODES: &[i32] = &[libc::EMFILE, libc::ENFILE];
    #[cfg(not(unix))]
    const CODES: &[i32] = &[10024]; // WSAEMFILE
    error.raw_os_error().is_some_and(|code| CODES.contains(&code))
}
