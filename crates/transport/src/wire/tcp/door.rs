//! Answering callers, and keeping strays from crowding out the job.
//!
//! No caller is dropped for being slow, only to make room: a peer that was dropped calls again.

use super::candidate::Candidate;
use super::card::ADDRESSES;
use super::dial::{Caller, is_exhaustion};
use super::fork::Private;
use super::proof::{Handshake, Key, plead_exhaustion};
use mio::net::TcpListener;
use mio::{Interest, Registry, Token};
use socket2::{Domain, Socket, Type};
use std::collections::BTreeMap;
use std::io::{self, ErrorKind};

/// The most callers that are kept before they have greeted.
const STRAYS: usize = 64;
/// The most callers that one poll takes in, so that a flood cannot hold it up.
const BATCH: usize = 64;

pub struct Door {
    listener: Private<TcpListener>,
    key: Key,
    /// The listener's. Callers have the ones after it, in order of arrival.
    pub token: Token,
    last: Token,
    callers: BTreeMap<Token, Candidate>,
    /// Given up when descriptors run out, to tell a caller so rather than leave it waiting.
    spare: Option<Private<Socket>>,
    /// Whether the listener's queue may hold more.
    pub knocked: bool,
}

impl Door {
    pub fn new(
        mut listener: Private<TcpListener>,
        key: Key,
        token: Token,
        registry: &Registry,
    ) -> io::Result<Self> {
        registry.register(&mut *listener, token, Interest::READABLE)?;
        let (callers, spare) = (BTreeMap::new(), Some(spare()?));
        Ok(Self { listener, key, token, last: token, callers, spare, knocked: true })
    }

    /// Takes in callers and answers those that have greeted.
    pub fn admit(&mut self, own: &Caller, welcome: impl Fn(usize) -> bool) -> Vec<Candidate> {
        let mut proven = Vec::new();
        for _ in 0..BATCH {
            match self.accept(own) {
                Ok(token) => proven.extend(self.advance(token, own.process, &welcome)),
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.knocked = false,
                Err(error) if is_exhaustion(&error) => {
                    self.knocked = self.evict(None, 0) || self.turn_away()
                }
                // That caller has already gone.
                Err(_) => {}
            }
            self.evict(None, STRAYS);
            if !self.knocked {
                break;
            }
        }
        proven
    }

    fn accept(&mut self, own: &Caller) -> io::Result<Token> {
        let mut stream = Private::open(|| Ok(self.listener.accept()?.0))?;
        own.silence.prepare(&stream)?;
        self.last.0 += 1;
        own.registry.register(&mut *stream, self.last, Interest::READABLE)?;
        let handshake = Handshake::answer(self.key.clone(), own.process);
        self.callers.insert(self.last, Candidate { stream, handshake });
        Ok(self.last)
    }

    /// Says whether there was a caller to turn away.
    fn turn_away(&mut self) -> bool {
        self.spare = None;
        let caller = Private::open(|| Ok(self.listener.accept()?.0));
        let found = caller.map(|stream| plead_exhaustion(&*stream)).is_ok();
        self.spare = spare().ok();
        found
    }

    /// Gives that caller once it can be taken.
    pub fn advance(
        &mut self,
        token: Token,
        process: usize,
        welcome: impl Fn(usize) -> bool,
    ) -> Option<Candidate> {
        let caller = self.callers.get_mut(&token)?;
        match caller.advance(process, welcome) {
            Ok(true) => return self.callers.remove(&token),
            // A greeting can be replayed, so those that have greeted are bounded too.
            Ok(false) => {
                if let peer @ Some(_) = caller.handshake.peer() {
                    self.evict(peer, ADDRESSES);
                }
            }
            Err(_) => drop(self.callers.remove(&token)),
        }
        None
    }

    /// The callers that have greeted as `peer`, or not at all, oldest first.
    pub fn callers(&self, peer: Option<usize>) -> Vec<Token> {
        let matching = self.callers.iter().filter(|(_, caller)| caller.handshake.peer() == peer);
        matching.map(|(&token, _)| token).collect()
    }

    /// Drops the oldest such caller if there are more than `most`, and says whether it did.
    fn evict(&mut self, peer: Option<usize>, most: usize) -> bool {
        self.callers.len() > most && {
            let callers = self.callers(peer);
            callers.len() > most && self.callers.remove(&callers[0]).is_some()
        }
    }

    /// Stops listening, and gives the callers that were still being proved.
    pub fn shut(self) -> impl Iterator<Item = Candidate> {
        self.callers.into_values()
    }
}

fn spare() -> io::Result<Private<Socket>> {
    Private::open(|| Socket::new(Domain::IPV4, Type::STREAM, None))
}
