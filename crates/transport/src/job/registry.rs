//! The blocks of the job's file that hold this process's arrays, and what a fork does to them.

use super::file::{self, Mapping, MemoryFile};
use rustix::mm::{self, MapFlags, ProtFlags};
use std::cell::Cell;
use std::collections::BTreeMap;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

/// Where a block lies in the file, and in this process.
#[derive(Clone, Copy, Default)]
pub(crate) struct Share {
    pub offset: u64,
    pub bytes: usize,
    pub base: usize,
}

struct Registry {
    /// By base address.
    blocks: BTreeMap<usize, Share>,
    file: Option<OwnedFd>,
}

static REGISTRY: Mutex<Registry> = Mutex::new(Registry { blocks: BTreeMap::new(), file: None });
static VERSION: AtomicU64 = AtomicU64::new(0);
static FORKS: AtomicU32 = AtomicU32::new(0);

thread_local! {
    static HELD_OVER_FORK: Cell<Option<MutexGuard<'static, Registry>>> = const { Cell::new(None) };
}

fn registry() -> MutexGuard<'static, Registry> {
    REGISTRY.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Changes whenever a block comes or goes. Zero until there has been one.
#[inline]
pub(crate) fn registry_version() -> u64 {
    VERSION.load(Acquire)
}

/// The block that holds `address`.
pub(crate) fn locate(address: usize) -> Option<Share> {
    let share = *registry().blocks.range(..=address).next_back()?.1;
    (address < share.base + share.bytes).then_some(share)
}

/// Zeroed memory in the job's file, owned by this process.
pub(crate) struct Block(Mapping);

impl Block {
    pub fn new(file: &MemoryFile, bytes: usize) -> io::Result<Self> {
        // The system would take such a request page by page, until it had to kill something.
        let machine = rustix::system::sysinfo();
        let units = u128::from(machine.totalram) + u128::from(machine.totalswap);
        if bytes as u128 > units * u128::from(machine.mem_unit) {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        let offset = file.reserve(bytes)?;
        let block = Self(file.map(offset, bytes)?);
        file::commit(file.descriptor(), offset, bytes as u64)?;
        let (base, mut registry) = (block.base().expose_provenance(), registry());
        if registry.file.is_none() {
            registry.file = Some(file.descriptor().try_clone_to_owned()?);
        }
        registry.blocks.insert(base, Share { offset, bytes, base });
        VERSION.fetch_add(1, Release);
        Ok(block)
    }

    pub fn base(&self) -> *mut u8 {
        self.0.base()
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if !self.0.is_inherited() {
            registry().blocks.remove(&self.base().addr());
            VERSION.fetch_add(1, Release);
            self.0.discard();
        }
    }
}

/// Differs between a process and its forked child.
#[inline]
pub(crate) fn forks() -> u32 {
    FORKS.load(Relaxed)
}

/// From now on a forked child can tell that it is one, and gets copies of its parent's blocks.
pub(crate) fn watch_forks() {
    extern "C" fn before() {
        HELD_OVER_FORK.set(Some(registry()));
    }

    extern "C" fn in_parent() {
        HELD_OVER_FORK.take();
    }

    /// The child has holes where the blocks were. Fills them with mappings whose writes stay its own.
    extern "C" fn in_child() {
        FORKS.fetch_add(1, Relaxed);
        let Some(mut registry) = HELD_OVER_FORK.take() else { return };
        let Some(file) = registry.file.take() else { return };
        // Freeing memory is not allowed here.
        let blocks = std::mem::ManuallyDrop::new(std::mem::take(&mut registry.blocks));
        for &Share { offset, bytes, base } in blocks.values() {
            let base = std::ptr::with_exposed_provenance_mut(base);
            let access = ProtFlags::READ | ProtFlags::WRITE;
            let flags = MapFlags::PRIVATE | MapFlags::FIXED | MapFlags::NORESERVE;
            // SAFETY: the range held this block in the parent, and is free in the child.
            let _ = unsafe { mm::mmap(base, bytes, access, flags, &file, offset) };
        }
    }

    static WATCH: Once = Once::new();
    WATCH.call_once(|| {
        // SAFETY: the handlers are plain functions, and the child's one only makes system calls.
        unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
    });
}
