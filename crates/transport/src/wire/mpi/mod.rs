//! Frames over the site's MPI, which is loaded at run time, so that its fast network is used.
//!
//! MPI only moves bytes between the wire's own buffers, on a duplicate of `MPI_COMM_WORLD`. A
//! program may use MPI beside it. If that program chose a thread level below `MULTIPLE`, it must
//! keep to that level in its calls to Rankwise too, and [`Wire::allows_background`] is false.

mod abi;
mod exchange;
mod library;
mod parcel;
mod session;

pub(crate) use library::loaded;
#[cfg(all(fuzzing, target_os = "linux"))]
pub(crate) use parcel::fuzz as fuzz_parcel;

use super::{Body, Discard, FRAME_BYTES, Head, Loss, Readiness, Sink, Wire, length_of};
use exchange::Exchange;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How long `close` waits for peers that take nothing. MPI's finalisation waits for the rest.
const PATIENCE: Duration = Duration::from_secs(1);

/// A communicator of all the job's processes.
pub struct Mpi {
    /// Its exchange's place in the session.
    index: usize,
    allows_background: bool,
    /// A forked child must leave MPI alone.
    owner: u32,
}

impl Mpi {
    /// Joins the job in which the launcher made this process `rank` of `size`. All must call it.
    ///
    /// The library is the one already loaded, else `RANKWISE_MPI_LIBRARY`, else the launcher's own.
    /// Unless the program has initialised MPI, this does, and finalises it at a successful exit.
    pub fn start(rank: usize, size: usize) -> Result<Self, String> {
        let (index, allows_background) = session::join(rank, size)?;
        Ok(Self { index, allows_background, owner: std::process::id() })
    }

    /// Gives every process's bytes in order. All must call it.
    pub fn all_gather(&mut self, mine: &[u8]) -> io::Result<Vec<Vec<u8>>> {
        self.with(|exchange| exchange.all_gather(mine)).map_err(io::Error::other)
    }

    /// The wire on this communicator.
    pub fn into_wire(self) -> Box<dyn Wire> {
        Box::new(self)
    }

    fn with<T>(&self, action: impl FnOnce(&mut Exchange) -> T) -> T {
        action(&mut session::exchanges()[self.index])
    }

    fn leave(&self, loss: Loss) -> bool {
        self.owner == std::process::id() && self.with(|exchange| exchange.leave(loss))
    }
}

impl Wire for Mpi {
    fn send(&mut self, to: usize, head: &Head, body: Body) {
        assert!(length_of(body) <= FRAME_BYTES, "no such frame can be sent");
        self.with(|exchange| exchange.send(to, head, body));
    }

    fn watch(&mut self, process: usize) {
        self.with(|exchange| exchange.peers[process].known = true);
    }

    fn knows(&self, process: usize) -> bool {
        self.with(|exchange| exchange.peers[process].known)
    }

    fn backlog(&self, process: usize) -> usize {
        self.with(|exchange| exchange.peers[process].backlog())
    }

    fn shun(&mut self, process: usize) {
        self.with(|exchange| exchange.shun(process));
    }

    fn explain(&self, process: usize) -> Option<String> {
        self.with(|exchange| exchange.peers[process].lost.clone())
    }

    fn poll(&mut self, _: Option<usize>, sink: &mut dyn Sink) -> bool {
        self.with(|exchange| exchange.poll(sink))
    }

    fn readiness(&self) -> Option<Arc<dyn Readiness>> {
        None
    }

    fn allows_background(&self) -> bool {
        self.allows_background
    }

    fn survives_loss(&self) -> bool {
        false
    }

    fn close(&mut self) {
        if !self.leave(Loss::Closed) {
            return;
        }
        let mut moved = Instant::now();
        while self.with(|exchange| exchange.is_sending()) && moved.elapsed() < PATIENCE {
            if self.poll(None, &mut Discard) {
                moved = Instant::now();
            } else {
                std::thread::yield_now();
            }
        }
    }
}

impl Drop for Mpi {
    fn drop(&mut self) {
        self.leave(Loss::Broken);
    }
}
