//! Meeting on one host, at an abstract Unix socket. It leaves no file behind, and needs no secret:
//! the kernel says whose process is at the other end.

use super::frame::Stream;
use super::guest::Guest;
use super::hub::Hub;
use super::{VARIABLE, persist};
use crate::launch::{Exchange, Launch, secret};
use rustix::process::geteuid;
use socket2::SockRef;
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};

impl Stream for UnixStream {
    fn socket(&self) -> SockRef<'_> {
        self.into()
    }
}

/// The process at the other end. Its id is 0 if it is outside this one's namespace.
pub fn peer(stream: &UnixStream) -> io::Result<libc::ucred> {
    let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let (start, mut length) = ((&raw mut peer).cast(), size_of_val(&peer) as libc::socklen_t);
    // SAFETY: `start` and `length` describe `peer`, which has the type of this option.
    let status = unsafe {
        libc::getsockopt(
            stream.as_raw_fd(),
            libc::SOL_SOCKET,
            libc::SO_PEERCRED,
            start,
            &mut length,
        )
    };
    if status == 0 { Ok(peer) } else { Err(io::Error::last_os_error()) }
}

fn vet(stream: &mut UnixStream) -> Result<(), String> {
    match peer(stream).map_err(|cause| cause.to_string())?.uid {
        user if user == geteuid().as_raw() => Ok(()),
        user => Err(format!("a process of user {user} is at the other end of this job's socket")),
    }
}

pub fn on_this_host(launch: &Launch) -> io::Result<Box<dyn Exchange>> {
    let job = secret::hex(&secret::digest(&launch.job)[..16]);
    let address = SocketAddr::from_abstract_name(format!("rankwise/{}/{job}", geteuid().as_raw()))?;
    if launch.rank == 0 {
        let listener = UnixListener::bind_addr(&address).map_err(|cause| match cause.kind() {
            ErrorKind::AddrInUse => io::Error::other(
                "another process on this host is rank 0 of a job with the same variables; give \
                 each process its own rank, and each job its own port",
            ),
            _ => cause,
        })?;
        listener.set_nonblocking(true)?;
        return Ok(Box::new(Hub::gather(launch, || Ok(listener.accept()?.0), vet)?.0));
    }
    let connect = || match UnixStream::connect_addr(&address) {
        Err(cause) if cause.kind() == ErrorKind::ConnectionRefused => Ok(None),
        outcome => outcome.map(Some),
    };
    let mut hub = persist(launch.timeout, connect)?.ok_or_else(|| {
        io::Error::other(format!(
            "rank 0 did not come {}; if it is on another host or in another container, set \
             {VARIABLE}=HOST:PORT to an address of it that is not loopback",
            launch.patience()
        ))
    })?;
    vet(&mut hub).map_err(io::Error::other)?;
    Ok(Box::new(Guest::enter(launch, Box::new(hub))?.0))
}
