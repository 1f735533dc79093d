//! Frames over TCP: non-blocking, with no thread of its own, and connected as needed.
//!
//! Each process binds a [`Listener`], the launcher hands round their cards, and each opens its wire.
//!
//! # One connection a pair
//!
//! Either process may dial, or both at once, and on several addresses. No frame moves during a
//! handshake. The lower-numbered process takes the first connection that is proven at its end and
//! says so with one byte; the higher takes the one on which that byte comes. Both drop the rest.
//!
//! # Losses
//!
//! | What happened | [`Loss`](super::Loss) |
//! |---|---|
//! | Its goodbye arrived | `Closed` |
//! | There never was a connection, and its host refuses one | `Refused` |
//! | The connection ended with no goodbye, and it no longer listens | `Broken` |
//! | Its host sent nothing for `RANKWISE_SILENCE` seconds (10 by default) | `Silent` |
//! | It cannot be reached, has cut this process off, or sent nonsense | `Silent` |
//!
//! Only the first three say that the process has ended. A stopped process is never lost, since its
//! host still answers for it.

mod candidate;
mod card;
mod connection;
mod dial;
mod door;
mod fork;
#[cfg(all(fuzzing, target_os = "linux"))]
pub(crate) mod fuzz;
mod interfaces;
mod mesh;
mod peer;
mod proof;
mod pulse;
mod sleep;

use super::Wire;
use card::Card;
use fork::Private;
use pulse::Silence;
use socket2::{Domain, Socket, Type};
use std::io;
use std::net::{IpAddr, SocketAddr};

pub use proof::prove;

/// What the processes of a job know, and nobody else.
pub type Secret = [u8; 32];

/// A process's port, before it knows the others'.
pub struct Listener {
    socket: Private<mio::net::TcpListener>,
    card: Card,
    silence: Silence,
}

impl Listener {
    /// Binds an ephemeral port.
    ///
    /// `route` is the local address by which this process reached the job's rendezvous, if known.
    /// `local` says that the whole job is on this machine, so that loopback is enough.
    /// `RANKWISE_INTERFACE` (a name, an address or a subnet such as `10.1.0.0/16`) overrides both.
    pub fn bind(route: Option<IpAddr>, local: bool) -> io::Result<Self> {
        let silence = Silence::from_environment()?;
        let (bound, addresses) = interfaces::choose(route, local)?;
        let socket = Private::open(|| listen(SocketAddr::new(bound, 0))).map_err(|error| {
            io::Error::new(error.kind(), format!("cannot listen on {bound}: {error}"))
        })?;
        let card = Card::new(socket.local_addr()?.port(), addresses)?;
        Ok(Self { socket, card, silence })
    }

    /// How to reach this process, in under 300 bytes.
    pub fn card(&self) -> Vec<u8> {
        self.card.encode()
    }

    /// Becomes the end of `process`, given every process's card in order. Nothing connects yet.
    pub fn open(
        self,
        process: usize,
        cards: Vec<Vec<u8>>,
        secret: Secret,
    ) -> io::Result<Box<dyn Wire>> {
        let invalid = |text| io::Error::new(io::ErrorKind::InvalidInput, text);
        let decode = |(owner, card): (usize, &Vec<u8>)| {
            Card::decode(card).ok_or_else(|| {
                invalid(format!(
                    "the card of process {owner} cannot be read: is it another version of Rankwise?"
                ))
            })
        };
        let cards = cards.iter().enumerate().map(decode).collect::<io::Result<Vec<_>>>()?;
        if cards.get(process).is_none_or(|card| card.name != self.card.name) {
            return Err(invalid(format!(
                "card {process} of {} is not this process's",
                cards.len()
            )));
        }
        // Two processes that dial each other at once have two sockets for a moment.
        crate::platform::allow_descriptors(2 * cards.len());
        Ok(Box::new(mesh::Mesh::new(self.socket, process, cards, secret, self.silence)?))
    }
}

fn listen(address: SocketAddr) -> io::Result<mio::net::TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    // A host whose queue is full ignores callers, and so looks silent: take the most it allows.
    socket.listen(i32::MAX)?;
    Ok(mio::net::TcpListener::from_std(socket.into()))
}
