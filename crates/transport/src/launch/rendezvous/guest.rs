//! The side of every rank but 0.

use super::HANDSHAKE;
use super::frame::{self, Hello, Stream};
use crate::launch::{Exchange, Launch};
use std::io::{self, ErrorKind};
use std::net::IpAddr;
use std::time::{Duration, Instant};

pub struct Guest {
    hub: Box<dyn Stream>,
    size: usize,
    /// Longer than rank 0's own limit, for only rank 0 can say who is missing.
    timeout: Duration,
    patience: String,
}

impl Guest {
    /// Waits until all have come. Also gives the address at which other hosts reached rank 0.
    pub fn enter(launch: &Launch, hub: Box<dyn Stream>) -> io::Result<(Self, Option<IpAddr>)> {
        let (&Launch { rank, size, .. }, patience) = (launch, launch.patience());
        let mut guest = Self { hub, size, timeout: launch.timeout + HANDSHAKE, patience };
        guest.send(&Hello { rank, size }.encode());
        let welcome = guest.receive(Instant::now() + guest.timeout)?;
        Ok((guest, String::from_utf8_lossy(&welcome).parse().ok()))
    }

    /// If rank 0 has hung up, the next read finds the reason that it left, or that it left none.
    fn send(&mut self, frame: &[u8]) {
        let _ = self.hub.write_all(frame);
    }

    fn receive(&mut self, deadline: Instant) -> io::Result<Vec<u8>> {
        let frame = frame::read(&mut *self.hub, deadline).map_err(|cause| {
            let text = match cause.kind() {
                ErrorKind::TimedOut => format!("rank 0 did not answer {}", self.patience),
                _ => "rank 0 ended while the job was joining".into(),
            };
            io::Error::new(cause.kind(), text)
        })?;
        frame.map_err(io::Error::other)
    }
}

impl Exchange for Guest {
    fn all_gather(&mut self, mine: &[u8]) -> io::Result<Vec<Vec<u8>>> {
        frame::check_piece(mine)?;
        self.send(&frame::encode(Ok(mine)));
        let deadline = Instant::now() + self.timeout;
        (0..self.size).map(|_| self.receive(deadline)).collect()
    }
}
