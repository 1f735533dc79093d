//! Meeting across hosts, at a TCP port of rank 0.
//!
//! Rank 0 speaks first, with a sign that follows from the job's name. So a guest that finds another
//! job or service at a port moves on without having sent a byte, and one that finds the right sign
//! but fails the proof knows that the secrets differ.

use super::frame::{self, Stream, Timed};
use super::guest::Guest;
use super::hub::Hub;
use super::{Address, HANDSHAKE, VARIABLE, persist};
use crate::launch::{Exchange, Launch, secret};
use crate::wire::tcp::{Secret, prove};
use socket2::{Domain, Socket, Type};
use std::collections::BTreeMap;
use std::io::{self, ErrorKind, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};

/// How long a guest waits at one address before it tries the next.
const KNOCK: Duration = Duration::from_secs(2);

type Sign = [u8; 32];

/// Also gives this host's address on the way to the others.
pub fn over_tcp(
    launch: &Launch,
    address: &Address,
    secret: &Secret,
) -> io::Result<(Box<dyn Exchange>, IpAddr)> {
    let (sign, secret) = (secret::digest(format!("rankwise rendezvous {}", launch.job)), *secret);
    let unknown = || io::Error::other("the connection has no local address");
    if launch.rank == 0 {
        let listener = listen(address)?;
        let vet = move |stream: &mut TcpStream| {
            let from = stream.peer_addr().map_err(|cause| cause.to_string())?.ip().to_canonical();
            let signed = stream.set_nodelay(true).and_then(|()| stream.write_all(&sign));
            let proof = signed.and_then(|()| prove(in_time(stream), &secret, &sign, false));
            proof.map_err(|cause| format!("{from} did not prove the secret ({cause})"))
        };
        let (hub, route) = Hub::gather(launch, || Ok(listener.accept()?.0), vet)?;
        return Ok((Box::new(hub), route.ok_or_else(unknown)?));
    }
    let hub = find(launch, address, &sign, &secret)?;
    let own = hub.local_address().ok_or_else(unknown)?;
    let (guest, hubs) = Guest::enter(launch, Box::new(hub))?;
    // A guest that came by loopback is on rank 0's host, and is reached as rank 0 was.
    Ok((Box::new(guest), hubs.filter(|_| own.is_loopback()).unwrap_or(own)))
}

fn in_time(stream: &mut TcpStream) -> Timed<'_> {
    Timed { stream, deadline: Instant::now() + HANDSHAKE }
}

fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    // The last job's connections may linger. On Windows the option would let others steal the port.
    #[cfg(unix)]
    socket.set_reuse_address(true)?;
    socket.bind(&address.into())?;
    socket.listen(i32::MAX)?;
    socket.set_nonblocking(true)?;
    Ok(socket.into())
}

/// Listens on every interface, since this host may know its own name by another address than the
/// others do.
fn listen(address: &Address) -> io::Result<TcpListener> {
    let mut faults = Vec::new();
    for &port in address.ports() {
        let listener = match address.loopback() {
            Some(loopback) => bind((loopback, port).into()),
            None => {
                bind((Ipv6Addr::UNSPECIFIED, port).into()).or_else(|cause| match cause.kind() {
                    ErrorKind::AddrInUse => Err(cause),
                    _ => bind((Ipv4Addr::UNSPECIFIED, port).into()),
                })
            }
        };
        match listener {
            Ok(listener) => return Ok(listener),
            Err(cause) => faults.push(format!("port {port}: {cause}")),
        }
    }
    let faults = faults.join("; ");
    Err(io::Error::other(format!("cannot listen on {faults}; name a free port in {VARIABLE}")))
}

/// Connects to `target`, if rank 0 of this job is there.
fn knock(target: SocketAddr, sign: &Sign) -> io::Result<TcpStream> {
    let mut stream = TcpStream::connect_timeout(&target, KNOCK)?;
    stream.set_nodelay(true)?;
    let mut shown = Sign::default();
    match frame::fill(&mut stream, &mut shown, Instant::now() + KNOCK) {
        Ok(()) if shown == *sign => Ok(stream),
        _ => Err(io::Error::other("something other than this job listens there")),
    }
}

fn find(launch: &Launch, address: &Address, sign: &Sign, secret: &Secret) -> io::Result<TcpStream> {
    let mut tried = BTreeMap::new();
    let attempt = || {
        // A scheduler may publish rank 0's name only once rank 0 runs.
        let resolved = (address.host(), 0).to_socket_addrs();
        let hosts: Vec<_> = resolved.map(Vec::from_iter).unwrap_or_else(|cause| {
            tried.insert(address.host().to_owned(), cause);
            Vec::new()
        });
        for &port in address.ports() {
            for mut target in hosts.iter().copied() {
                target.set_port(port);
                let proven = knock(target, sign)
                    .and_then(|mut hub| prove(in_time(&mut hub), secret, sign, true).map(|()| hub));
                match proven {
                    Ok(hub) => return Ok(Some(hub)),
                    Err(cause) if is_refusal(&cause) => {
                        return Err(io::Error::other(format!(
                            "rank 0 at {target} and this process do not accept each other \
                             ({cause}); every host needs the same secret and the same Rankwise"
                        )));
                    }
                    Err(cause) => drop(tried.insert(target.to_string(), cause)),
                }
            }
        }
        Ok(None)
    };
    persist(launch.timeout, attempt)?.ok_or_else(|| {
        let tried: String = tried.iter().map(|(at, cause)| format!("\n  {at}: {cause}")).collect();
        let (host, patience) = (address.host(), launch.patience());
        io::Error::other(format!("rank 0 was not found at {host} {patience}; tried{tried}"))
    })
}

/// Whether the proof itself failed, so that trying again is no use.
fn is_refusal(cause: &io::Error) -> bool {
    cause.kind() == ErrorKind::PermissionDenied && cause.raw_os_error().is_none()
}
