//! The job's memory file, and mappings of parts of it.

use super::registry::{children, forks};
use rustix::fs::{FallocateFlags, MemfdFlags, Mode, fallocate, fchmod, memfd_create};
use rustix::mm::{self, Advice, MapFlags, ProtFlags};
use rustix::process::{Resource, getrlimit};
use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak};

/// Every part starts at a multiple of this, which suits any page size and huge pages too.
pub(super) const GRAIN: u64 = 2 << 20;

/// The file. Its first word counts the grains handed out; none is ever handed out twice, so a
/// stale mapping can never show another's data.
pub(crate) struct MemoryFile {
    descriptor: OwnedFd,
    head: Mapping,
    /// What [`MemoryFile::map_once`] has mapped, by offset.
    shared: Mutex<HashMap<u64, Weak<Mapping>>>,
}

impl MemoryFile {
    /// A new file whose first `head` bytes are set aside and mapped.
    pub(super) fn create(head: usize) -> io::Result<Self> {
        let descriptor = memfd_create("rankwise", MemfdFlags::CLOEXEC)?;
        fchmod(&descriptor, Mode::RUSR | Mode::WUSR)?;
        grow(descriptor.as_fd(), head as u64)?;
        let file = Self::open(descriptor, head)?;
        file.reserve(head)?;
        Ok(file)
    }

    pub(super) fn open(descriptor: OwnedFd, head: usize) -> io::Result<Self> {
        let head = Mapping::new(descriptor.as_fd(), 0, head)?;
        Ok(Self { head, descriptor, shared: Mutex::default() })
    }

    pub(super) fn descriptor(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }

    pub(super) fn is_inherited(&self) -> bool {
        self.head.is_inherited()
    }

    pub(super) fn head(&self) -> *mut u8 {
        self.head.base
    }

    /// Sets aside `bytes` of zeros, which take no memory until they are touched.
    pub fn reserve(&self, bytes: usize) -> io::Result<u64> {
        // SAFETY: the file opens with this word.
        let grains = unsafe { AtomicU64::from_ptr(self.head().cast()) };
        let offset = grains.fetch_add((bytes as u64).div_ceil(GRAIN), Relaxed) * GRAIN;
        grow(self.descriptor(), offset + bytes as u64)?;
        Ok(offset)
    }

    pub fn read(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        File::from(self.descriptor.try_clone()?).read_exact_at(bytes, offset)
    }

    pub fn map(&self, offset: u64, bytes: usize) -> io::Result<Mapping> {
        Mapping::new(self.descriptor(), offset, bytes)
    }

    /// One mapping of a part for all the ranks in this process. Each would otherwise take address
    /// space for the whole of a group's region, and a page table for each of its seats.
    pub fn map_once(&self, offset: u64, bytes: usize) -> io::Result<Arc<Mapping>> {
        let mut shared = self.shared.lock().unwrap_or_else(PoisonError::into_inner);
        let known = shared.get(&offset).and_then(Weak::upgrade);
        if let Some(mapping) = known.filter(|mapping| mapping.bytes == bytes) {
            return Ok(mapping);
        }
        if shared.len() == shared.capacity() {
            shared.retain(|_, mapping| mapping.strong_count() > 0);
            let live = shared.len();
            shared.reserve(live);
        }
        let mapping = Arc::new(self.map(offset, bytes)?);
        shared.insert(offset, Arc::downgrade(&mapping));
        Ok(mapping)
    }
}

/// Makes the file at least `length` long. Unlike truncation, this cannot undo another's growth.
fn grow(file: BorrowedFd, length: u64) -> io::Result<()> {
    // Past this limit the system would not refuse, but kill the process.
    if getrlimit(Resource::Fsize).current.is_some_and(|limit| length > limit) {
        let text = "the job's shared memory would pass the limit on file size (ulimit -f)";
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, text));
    }
    commit(file, length - 1, 1)
}

/// Takes the memory now, so that a shortage is an error here and not a fault at first touch.
pub(super) fn commit(file: BorrowedFd, offset: u64, bytes: u64) -> io::Result<()> {
    let (mut done, mut step) = (0, bytes);
    while done < bytes {
        step = step.min(bytes - done);
        match fallocate(file, FallocateFlags::empty(), offset + done, step) {
            // Older kernels undo the whole call at any signal, so it must fit between two.
            Err(rustix::io::Errno::INTR) => step = step.div_ceil(2),
            outcome => done += outcome.map(|()| step)?,
        }
    }
    Ok(())
}

/// A part of the file in this process's address space. A forked child does not inherit it.
pub(crate) struct Mapping {
    base: *mut u8,
    bytes: usize,
    forks: u32,
    /// The children that the process had forked before it let them inherit this.
    bequeathed: OnceLock<u64>,
}

// SAFETY: a mapping only hands out raw pointers.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Mapping {
    fn new(file: BorrowedFd, offset: u64, bytes: usize) -> io::Result<Self> {
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the system picks a free address.
        let base = unsafe {
            mm::mmap(std::ptr::null_mut(), bytes, access, MapFlags::SHARED, file, offset)
        }?;
        let mapping =
            Self { base: base.cast(), bytes, forks: forks(), bequeathed: OnceLock::new() };
        mapping.advise(Advice::LinuxDontFork)?;
        Ok(mapping)
    }

    #[inline]
    pub fn base(&self) -> *mut u8 {
        self.base
    }

    pub(super) fn is_inherited(&self) -> bool {
        self.forks != forks()
    }

    fn advise(&self, advice: Advice) -> io::Result<()> {
        // SAFETY: the range is this mapping's own, and nothing holds a reference to plain data in it.
        Ok(unsafe { mm::madvise(self.base.cast(), self.bytes, advice) }?)
    }

    /// Lets a forked child inherit the mapping after all.
    pub fn bequeath(&self) -> io::Result<()> {
        self.bequeathed.get_or_init(children);
        self.advise(Advice::LinuxDoFork)
    }

    /// Whether a forked child may have this mapping too.
    pub fn has_heirs(&self) -> bool {
        self.bequeathed.get().is_some_and(|&before| children() != before)
    }

    /// Gives the memory back to the system, whoever else still has it mapped.
    pub fn discard(&self) {
        // On failure the memory is merely kept until the job ends.
        let _ = self.advise(Advice::LinuxRemove);
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // In a forked child the addresses may have been given to something else.
        if !self.is_inherited() {
            // SAFETY: the range is this mapping's own, and nothing uses it any more.
            let _ = unsafe { mm::munmap(self.base.cast(), self.bytes) };
        }
    }
}
