//! Descriptors that a forked child does not keep, since they would hide its parent's death.

use std::io;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use system::Descriptor;

/// How many forks lie between the first process and this one.
static GENERATION: AtomicUsize = AtomicUsize::new(0);

/// Owns a descriptor that is closed in a forked child, where its number may come to mean another.
pub struct Private<T: Descriptor> {
    inner: ManuallyDrop<T>,
    generation: usize,
}

impl<T: Descriptor> Private<T> {
    /// No fork can fall between `open` and the listing of what it opened.
    pub fn open(open: impl FnOnce() -> io::Result<T>) -> io::Result<Self> {
        let inner = ManuallyDrop::new(system::enlist(open)?);
        Ok(Self { inner, generation: GENERATION.load(Relaxed) })
    }

    /// Whether this is a child's copy, which must not be used.
    pub fn is_inherited(&self) -> bool {
        self.generation != GENERATION.load(Relaxed)
    }
}

impl<T: Descriptor> Deref for Private<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.inner
    }
}

impl<T: Descriptor> DerefMut for Private<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.inner
    }
}

impl<T: Descriptor> Drop for Private<T> {
    fn drop(&mut self) {
        if !self.is_inherited() {
            // SAFETY: `inner` is not used again.
            system::release(unsafe { ManuallyDrop::take(&mut self.inner) });
        }
    }
}

#[cfg(unix)]
mod system {
    use super::{GENERATION, ManuallyDrop, Relaxed, io};
    use std::cell::Cell;
    use std::collections::BTreeSet;
    pub use std::os::fd::AsRawFd as Descriptor;
    use std::os::fd::RawFd;
    use std::sync::{Mutex, MutexGuard, Once, PoisonError};

    type Listing = MutexGuard<'static, BTreeSet<RawFd>>;

    thread_local! {
        /// Held across a fork, so that the child finds the list whole.
        static FORKING: Cell<Option<ManuallyDrop<Listing>>> = const { Cell::new(None) };
    }

    fn listing() -> Listing {
        static OPEN: Mutex<BTreeSet<RawFd>> = Mutex::new(BTreeSet::new());
        OPEN.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn enlist<T: Descriptor>(open: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        static HANDLERS: Once = Once::new();
        HANDLERS.call_once(|| {
            // SAFETY: the handlers do not unwind, and the child's takes no lock of Rust's.
            unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
        });
        let mut listing = listing();
        let opened = open()?;
        listing.insert(opened.as_raw_fd());
        Ok(opened)
    }

    pub fn release(opened: impl Descriptor) {
        let mut listing = listing();
        listing.remove(&opened.as_raw_fd());
        drop(opened);
    }

    extern "C" fn before() {
        FORKING.set(Some(ManuallyDrop::new(listing())));
    }

    extern "C" fn in_parent() {
        drop(FORKING.take().map(ManuallyDrop::into_inner));
    }

    extern "C" fn in_child() {
        GENERATION.fetch_add(1, Relaxed);
        if let Some(mut listing) = FORKING.take().map(ManuallyDrop::into_inner) {
            // Leaked, as the allocator may not be usable yet.
            for &descriptor in ManuallyDrop::new(std::mem::take(&mut *listing)).iter() {
                // SAFETY: its owner is of the last generation, so will neither use nor close it.
                unsafe { libc::close(descriptor) };
            }
        }
    }
}

/// There is no fork here, and sockets are not inherited.
#[cfg(not(unix))]
mod system {
    pub trait Descriptor {}

    impl<T> Descriptor for T {}

    pub fn enlist<T>(open: impl FnOnce() -> std::io::Result<T>) -> std::io::Result<T> {
        open()
    }

    pub fn release<T>(_opened: T) {}
}
