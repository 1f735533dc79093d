//! A socket that may become its pair's connection. The lower-numbered process chooses.

use super::connection::GOODBYE;
use super::fork::Private;
use super::proof::{Failure, Handshake, hung_up};
use mio::net::TcpStream;
use std::io::{ErrorKind, Read, Write};

const CHOSEN: u8 = 1;

pub type Stream = Private<TcpStream>;

pub struct Candidate {
    pub stream: Stream,
    pub handshake: Handshake,
}

impl Candidate {
    /// Says whether `process` may take it: it is proven, and chosen if the choice is the peer's.
    pub fn advance(
        &mut self,
        process: usize,
        welcome: impl Fn(usize) -> bool,
    ) -> Result<bool, Failure> {
        if !self.handshake.advance(&*self.stream, welcome)? {
            return Ok(false);
        }
        if self.is_chosen_by(process) {
            return Ok(true);
        }
        let mut verdict = [0];
        match (&*self.stream).read(&mut verdict) {
            Ok(0) => Err(hung_up().into()),
            Ok(_) if verdict == [CHOSEN] => Ok(true),
            Ok(_) => Err(Failure::Stranger),
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(false),
            Err(error) => Err(error.into()),
        }
    }

    fn is_chosen_by(&self, process: usize) -> bool {
        self.handshake.peer().is_some_and(|peer| process < peer)
    }

    /// Makes it the pair's connection.
    pub fn choose(self, process: usize) -> Stream {
        if self.is_chosen_by(process) {
            // If the socket has failed, the first read says so.
            let _ = (&*self.stream).write_all(&[CHOSEN]);
        }
        self.stream
    }

    /// Leaves a goodbye for a peer that may yet take this as the connection, without waiting.
    pub fn abandon(self, process: usize) {
        if self.handshake.peer().is_some() {
            // Without it the peer finds the port closed, which also says that this process ended.
            let _ = (&*self.choose(process)).write_all(&GOODBYE);
        }
    }
}
