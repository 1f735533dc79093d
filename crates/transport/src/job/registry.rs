//! The blocks of the job's file that hold this process's arrays, and what a fork does to them.

use super::cgroup;
use super::file::{self, Mapping, MemoryFile};
use rustix::mm::{self, MapFlags, MremapFlags, ProtFlags};
use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::c_void;
use std::io;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

/// Where a block lies in the file, and in this process.
#[derive(Clone, Copy, Default)]
pub(crate) struct Share {
    pub offset: u64,
    pub bytes: usize,
    pub base: usize,
    /// The token of the job whose file it is. A process may be in several.
    job: u64,
}

/// The blocks, by base address.
type Registry = BTreeMap<usize, Share>;
type Held = (MutexGuard<'static, Registry>, Vec<Snapshot>);

static REGISTRY: Mutex<Registry> = Mutex::new(BTreeMap::new());
static VERSION: AtomicU64 = AtomicU64::new(0);
static FORKS: AtomicU32 = AtomicU32::new(0);
static CHILDREN: AtomicU64 = AtomicU64::new(0);

thread_local! {
    static HELD_OVER_FORK: Cell<Option<Held>> = const { Cell::new(None) };
}

fn registry() -> MutexGuard<'static, Registry> {
    REGISTRY.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Changes whenever a block comes or goes. Zero until there has been one.
#[inline]
pub(crate) fn registry_version() -> u64 {
    VERSION.load(Acquire)
}

/// The block of `file` that holds `address`.
pub(crate) fn locate(file: &MemoryFile, address: usize) -> Option<Share> {
    let share = *registry().range(..=address).next_back()?.1;
    (address < share.base + share.bytes && share.job == file.control().token.load(Relaxed))
        .then_some(share)
}

/// Zeroed memory in the job's file, owned by this process.
pub(crate) struct Block(Mapping);

impl Block {
    pub fn new(file: &MemoryFile, bytes: usize) -> io::Result<Self> {
        check_room(bytes as u64)?;
        let offset = file.reserve(bytes)?;
        let block = Self(file.map(offset, bytes)?);
        file::commit(file.descriptor(), offset, bytes as u64)?;
        let base = block.base().expose_provenance();
        let job = file.control().token.load(Relaxed);
        registry().insert(base, Share { offset, bytes, base, job });
        VERSION.fetch_add(1, Release);
        Ok(block)
    }

    pub fn base(&self) -> *mut u8 {
        self.0.base()
    }
}

/// The system would take a request that can never be met page by page, until it had to kill something.
fn check_room(bytes: u64) -> io::Result<()> {
    /// No cgroup that holds a job is smaller, and to take less is quicker than to ask.
    const SMALL: u64 = 4 << 20;
    if bytes < SMALL {
        return Ok(());
    }
    let machine = rustix::system::sysinfo();
    let in_bytes = |units| u128::from(units) * u128::from(machine.mem_unit);
    let memory = in_bytes(machine.totalram).min(cgroup::memory_limit().unwrap_or(u64::MAX).into());
    if u128::from(bytes) > memory + in_bytes(machine.totalswap) {
        let text = format!("out of memory{}", cgroup::note());
        return Err(io::Error::new(io::ErrorKind::OutOfMemory, text));
    }
    Ok(())
}

impl Drop for Block {
    fn drop(&mut self) {
        if !self.0.is_inherited() {
            registry().remove(&self.base().addr());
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

/// How often this process has forked.
pub(super) fn children() -> u64 {
    CHILDREN.load(Relaxed)
}

/// A block's contents at the moment of a fork, in private memory.
struct Snapshot {
    copy: *mut c_void,
    of: Share,
}

impl Snapshot {
    fn take(of: Share) -> Option<Self> {
        let (access, flags) = (ProtFlags::READ | ProtFlags::WRITE, MapFlags::PRIVATE);
        // SAFETY: the system picks a free address, and the registry's lock keeps the block mapped.
        unsafe {
            let copy = mm::mmap_anonymous(std::ptr::null_mut(), of.bytes, access, flags).ok()?;
            copy.copy_from_nonoverlapping(std::ptr::with_exposed_provenance(of.base), of.bytes);
            Some(Self { copy, of })
        }
    }
}

/// From now on a forked child can tell that it is one, and gets copies of its parent's blocks.
///
/// Shared memory cannot be copied lazily: a private mapping of it would show the parent's later
/// writes. If there is no memory for a copy, the child has a hole there, and faults on it.
pub(crate) fn watch_forks() {
    extern "C" fn before() {
        CHILDREN.fetch_add(1, Relaxed);
        let registry = registry();
        let snapshots = registry.values().copied().filter_map(Snapshot::take).collect();
        HELD_OVER_FORK.set(Some((registry, snapshots)));
    }

    extern "C" fn in_parent() {
        for Snapshot { copy, of } in HELD_OVER_FORK.take().into_iter().flat_map(|held| held.1) {
            // SAFETY: nothing else knows of the copy.
            let _ = unsafe { mm::munmap(copy, of.bytes) };
        }
    }

    extern "C" fn in_child() {
        FORKS.fetch_add(1, Relaxed);
        let Some((mut registry, snapshots)) = HELD_OVER_FORK.take() else { return };
        for &Snapshot { copy, of } in &snapshots {
            let place = std::ptr::with_exposed_provenance_mut(of.base);
            // SAFETY: the range held this block in the parent, and is free in the child.
            let _ =
                unsafe { mm::mremap_fixed(copy, of.bytes, of.bytes, MremapFlags::MAYMOVE, place) };
        }
        // Freeing memory is not allowed here.
        std::mem::forget((std::mem::take(&mut *registry), snapshots));
    }

    static WATCH: Once = Once::new();
    WATCH.call_once(|| {
        // SAFETY: the handlers are plain functions, and the child's one only makes system calls.
        unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
    });
}
