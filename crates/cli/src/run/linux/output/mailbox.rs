//! A channel between threads that `poll` can wait on.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, mpsc};

use nix::sys::eventfd::{EfdFlags, EventFd};

pub struct Sender<T> {
    queue: mpsc::Sender<T>,
    bell: Arc<EventFd>,
}

/// Its descriptor is readable whenever a message waits.
pub struct Receiver<T> {
    queue: mpsc::Receiver<T>,
    bell: Arc<EventFd>,
}

pub fn new<T>() -> io::Result<(Sender<T>, Receiver<T>)> {
    let bell = Arc::new(EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?);
    let (sender, receiver) = mpsc::channel();
    Ok((Sender { queue: sender, bell: Arc::clone(&bell) }, Receiver { queue: receiver, bell }))
}

impl<T> Sender<T> {
    /// Never blocks. A message to a receiver that has gone is dropped.
    pub fn send(&self, message: T) {
        if self.queue.send(message).is_ok() {
            // This fails only when the counter is full, and then the bell is ringing already.
            let _ = self.bell.write(1);
        }
    }
}

impl<T> Clone for Sender<T> {
    fn clone(&self) -> Self {
        Self { queue: self.queue.clone(), bell: Arc::clone(&self.bell) }
    }
}

impl<T> Receiver<T> {
    /// The messages that wait. Never blocks.
    pub fn take_all(&self) -> Vec<T> {
        // Silence the bell first, so that a message which misses this batch rings it again.
        let _ = self.bell.read();
        self.queue.try_iter().collect()
    }
}

impl<T> AsFd for Receiver<T> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.bell.as_fd()
    }
}
