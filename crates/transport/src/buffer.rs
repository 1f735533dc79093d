//! Memory for users' arrays that every rank on the host can borrow.

use crate::host::Host;
use crate::job::Block;
use crate::platform::MIRRORED;
use memmap2::MmapMut;
use std::alloc::{self, Layout};
use std::io;
use std::ptr::NonNull;

const PAGE: usize = 4096;

enum Backing {
    Heap(Layout),
    Private { _map: MmapMut },
    Shared { _block: Block },
}

/// Zeroed memory that every rank on the host can borrow.
pub struct Buffer {
    start: NonNull<u8>,
    backing: Backing,
}

// SAFETY: a buffer owns its memory, as a `Box<[u8]>` does.
unsafe impl Send for Buffer {}
// SAFETY: as above.
unsafe impl Sync for Buffer {}

impl Buffer {
    /// A smaller buffer is not worth a mapping, and is copied like any other memory.
    pub const LEAST_SHARED: usize = PAGE;

    /// Memory of the given size and alignment.
    pub fn new(host: &Host, layout: Layout) -> io::Result<Self> {
        let is_plain = MIRRORED || layout.size() < Self::LEAST_SHARED || layout.align() > PAGE;
        let (start, backing) = if is_plain {
            let layout = Layout::from_size_align(layout.size().max(1), layout.align())
                .map_err(io::Error::other)?;
            // SAFETY: the size is not zero.
            (unsafe { alloc::alloc_zeroed(layout) }, Backing::Heap(layout))
        } else if let Some(job) = host.job().filter(|_| !host.is_inherited()) {
            let block = Block::new(job.file(), layout.size())?;
            (block.base(), Backing::Shared { _block: block })
        } else {
            let mut map = MmapMut::map_anon(layout.size())?;
            (map.as_mut_ptr(), Backing::Private { _map: map })
        };
        Ok(Self { start: NonNull::new(start).ok_or(io::ErrorKind::OutOfMemory)?, backing })
    }

    /// Whether other processes can borrow it.
    pub fn is_shared(&self) -> bool {
        matches!(self.backing, Backing::Shared { .. })
    }

    /// The first byte.
    pub fn start(&self) -> NonNull<u8> {
        self.start
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Backing::Heap(layout) = self.backing {
            // SAFETY: `new` allocated it with this layout.
            unsafe { alloc::dealloc(self.start.as_ptr(), layout) };
        }
    }
}
