//! This image's part of the heap. Only it allocates there, and any image reads and writes.

use super::mapping::{is_shared, machine_bytes, page};
use super::ranges::Ranges;
use crate::descriptor::{Descriptor, class};
use crate::fault::{Fault, Outcome, stat};
use crate::lock;
use rustix::mm::{self, Advice};
use std::collections::BTreeMap;
use std::ops::Range;
use std::ptr::with_exposed_provenance_mut;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Blocks share no cache line.
const GRAIN: usize = 64;
/// A freed block of this size goes back to the system. A smaller one is kept for the next.
const RETURNED: usize = 32 << 20;

/// What a block holds. Each has an arena of its own, so an address tells them apart.
#[derive(Clone, Copy, PartialEq)]
pub enum Contents {
    /// No pointers.
    Plain,
    /// Objects of derived type. A [`Label`] comes before them.
    Records,
}

impl Contents {
    pub fn of(descriptor: Descriptor) -> Self {
        match descriptor.head().class {
            class::INTEGER | class::LOGICAL | class::REAL | class::COMPLEX => Self::Plain,
            class::CHARACTER | class::UNSIGNED => Self::Plain,
            _ => Self::Records,
        }
    }

    fn label_bytes(self) -> usize {
        if self == Self::Records { GRAIN } else { 0 }
    }
}

/// Tells other images how long a block is.
#[repr(C)]
struct Label {
    /// The complement of the block's address, while it is in use.
    seal: AtomicUsize,
    bytes: AtomicUsize,
}

/// Who may free a block.
#[derive(Clone, Copy, PartialEq)]
pub enum Owner {
    Runtime,
    /// The component whose token has this address.
    Component(usize),
}

#[derive(Default)]
struct Books {
    free: [Ranges; 2],
    /// The length and owner of each block, by the address of its contents.
    used: BTreeMap<usize, (usize, Owner)>,
}

pub struct Heap {
    /// Where the first image's arenas begin.
    first: usize,
    /// A power of two.
    arena: usize,
    largest: usize,
    books: Mutex<Books>,
}

impl Heap {
    pub(super) fn new(first: usize, arena: usize, me: usize) -> Self {
        let mut books = Books::default();
        for (free, index) in books.free.iter_mut().zip(2 * me..) {
            free.give(first + index * arena..first + (index + 1) * arena);
        }
        Self { first, arena, largest: arena.min(machine_bytes()), books: books.into() }
    }

    /// What kind of block `address` lies in, on whichever image. `None` outside the heap.
    #[inline]
    pub(super) fn contents(&self, address: usize) -> Option<Contents> {
        let is_second = address.wrapping_sub(self.first) & self.arena != 0;
        is_shared(address).then_some(if is_second { Contents::Records } else { Contents::Plain })
    }

    /// `address` is a multiple of the grain, in an arena of records.
    fn label(address: usize) -> &'static Label {
        // SAFETY: the heap stays mapped, and something comes before every such arena.
        unsafe { &*with_exposed_provenance_mut(address - GRAIN) }
    }

    /// The block of records that starts at `address`, on whichever image.
    pub(super) fn records_at(&self, address: usize) -> Option<Range<usize>> {
        let label = address.is_multiple_of(GRAIN).then(|| Self::label(address))?;
        (label.seal.load(Relaxed) == !address).then(|| address..address + label.bytes.load(Relaxed))
    }

    /// The length of the block that holds so many.
    pub fn block_bytes(bytes: usize) -> usize {
        bytes.max(1).next_multiple_of(GRAIN)
    }

    /// No block is longer.
    pub fn largest(&self) -> usize {
        self.largest
    }

    pub fn allocate(&self, bytes: usize, contents: Contents, owner: Owner) -> Outcome<*mut u8> {
        let no_room = || Fault::new(stat::NO_MEMORY, format!("no memory for {bytes} bytes"));
        if bytes > self.largest {
            return Err(no_room());
        }
        let len = Self::block_bytes(bytes);
        let mut books = lock(&self.books);
        let start = books.free[contents as usize].take(contents.label_bytes() + len);
        let address = start.ok_or_else(no_room)? + contents.label_bytes();
        books.used.insert(address, (len, owner));
        if contents == Contents::Records {
            Self::label(address).bytes.store(bytes, Relaxed);
            Self::label(address).seal.store(!address, Relaxed);
        }
        Ok(with_exposed_provenance_mut(address))
    }

    /// The length and owner of this image's block at `address`.
    pub fn block(&self, address: usize) -> Option<(usize, Owner)> {
        lock(&self.books).used.get(&address).copied()
    }

    /// Frees this image's block at `address`, if there is one.
    pub fn free(&self, address: usize) {
        let mut books = lock(&self.books);
        let Some(((len, _), contents)) = books.used.remove(&address).zip(self.contents(address))
        else {
            return;
        };
        if contents == Contents::Records {
            Self::label(address).seal.store(0, Relaxed);
        }
        if len >= RETURNED {
            let start = address.next_multiple_of(page());
            let (pages, bytes) =
                (with_exposed_provenance_mut(start), (address + len - start) / page() * page());
            // SAFETY: nothing uses the block now. The heap of an image that is alone is not a file.
            let _ = unsafe {
                mm::madvise(pages, bytes, Advice::LinuxRemove)
                    .or_else(|_| mm::madvise(pages, bytes, Advice::LinuxDontNeed))
            };
        }
        books.free[contents as usize].give(address - contents.label_bytes()..address + len);
    }
}
