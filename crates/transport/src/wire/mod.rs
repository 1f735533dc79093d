//! Wires carry frames between the processes of a job: reliably, and in order for each pair.
//!
//! A wire knows nothing of groups or ranks. Processes are numbered as their launcher numbers them.

#[cfg(unix)]
pub mod mpi;
#[cfg(any(unix, windows))]
pub mod tcp;

use std::sync::Arc;
use std::time::Duration;

/// The part of a frame that says what it is. A wire does not look into it.
pub type Head = [u8; 32];

/// The body of a frame on its way out, in two parts that arrive as one. So a few bytes can be put
/// before a user's array without copying it.
pub type Body<'a> = [&'a [u8]; 2];

#[cfg(any(unix, windows))]
fn length_of([front, back]: Body) -> usize {
    front.len() + back.len()
}

/// The most that a frame's body holds.
pub const FRAME_BYTES: usize = 512 << 10;

/// Why nothing more will come from a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    /// It closed its wire in good order.
    Closed,
    /// Its host says that it is not there any more, so it has ended, one way or another.
    Refused,
    /// It ended without closing its wire.
    Broken,
    /// Its host does not answer. It may still be running.
    Silent,
}

/// Where a wire hands what arrives.
pub trait Sink {
    /// A whole frame.
    fn deliver(&mut self, from: usize, head: &Head, body: &[u8]);

    /// Said once, after the last of that process's frames. Frames for it are dropped from then on.
    fn lose(&mut self, process: usize, loss: Loss);
}

/// Lets a thread sleep until a wire may have work, without holding the wire.
pub trait Readiness: Send + Sync {
    /// Returns when [`Wire::poll`] may have something to do, or after `limit`.
    fn wait(&self, limit: Duration);
}

/// One process's end. Only [`Wire::close`] may block.
pub trait Wire: Send {
    /// Sends a frame, and connects first if need be. What cannot go at once is copied and queued.
    fn send(&mut self, to: usize, head: &Head, body: Body);

    /// Makes sure that the loss of `process` will be noticed, though nothing is sent to it.
    fn watch(&mut self, process: usize);

    /// Whether a frame has been sent to or received from `process`, or it is watched.
    fn knows(&self, process: usize) -> bool;

    /// The bytes that are queued for `process`.
    fn backlog(&self, process: usize) -> usize;

    /// Cuts `process` off for good, as another has found it lost. The sink is not told.
    fn shun(&mut self, process: usize);

    /// What is known of how `process` was lost, such as the addresses that were tried.
    fn explain(&self, process: usize) -> Option<String>;

    /// Sends what is queued and hands over what has arrived. Says whether anything moved.
    ///
    /// Ranks spin on this. `expected` names the process that the caller most likely waits for; a
    /// wire may then look at the others only now and then.
    fn poll(&mut self, expected: Option<usize>, sink: &mut dyn Sink) -> bool;

    /// `None` if there is no way to sleep on this wire, so that it must be polled.
    fn readiness(&self) -> Option<Arc<dyn Readiness>>;

    /// Whether a thread of Rankwise's own may use it while the program runs other code.
    fn allows_background(&self) -> bool;

    /// Whether a job can go on after it has lost a process.
    fn survives_loss(&self) -> bool;

    /// Has [`Wire::close`] wait no longer than this, whatever is lost.
    fn limit_close(&mut self, _patience: Duration) {}

    /// Waits until all that was sent is safe from this process's exit, and says goodbye.
    fn close(&mut self);
}

/// Takes what arrives while a wire closes.
#[cfg(any(unix, windows))]
struct Discard;

#[cfg(any(unix, windows))]
impl Sink for Discard {
    fn deliver(&mut self, _: usize, _: &Head, _: &[u8]) {}

    fn lose(&mut self, _: usize, _: Loss) {}
}
