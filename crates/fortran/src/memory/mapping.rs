//! Puts the heap at one address in every image, since accessors follow the pointers in it.
//!
//! It is a part of the job's memory file, of which only the pages that are touched take memory:
//! first the board, and then two arenas for each image.

use super::Heap;
use rankwise::{World, op};
use rankwise_transport::{Commons, Ticket};
use rustix::mm::{self, Advice, MapFlags, MremapFlags, ProtFlags};
use rustix::process::{Resource, getrlimit};
use std::error::Error;
use std::ffi::c_void;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Far from where Linux puts programs, libraries and stacks, and from a sanitizer's shadow.
const ADDRESSES: [usize; 3] = [0x3000_0000_0000, 0x4000_0000_0000, 0x1800_0000_0000];
const MOST_BYTES: u64 = 1 << 44;
/// Suits any page size.
const LEAST_ARENA: usize = 1 << 20;

static START: AtomicUsize = AtomicUsize::new(0);
static BYTES: AtomicUsize = AtomicUsize::new(0);

/// Whether every image finds the same at `address`.
#[inline]
pub fn is_shared(address: usize) -> bool {
    address.wrapping_sub(START.load(Relaxed)) < BYTES.load(Relaxed)
}

/// The machine's memory and swap.
pub(super) fn machine_bytes() -> usize {
    let machine = rustix::system::sysinfo();
    (machine.totalram + machine.totalswap) as usize * machine.mem_unit as usize
}

/// A power of two that holds all the machine's memory, if the limits of `ulimit -v` and `-f` allow.
fn arena_bytes(images: usize) -> usize {
    let limits = [Resource::As, Resource::Fsize].map(|resource| getrlimit(resource).current);
    // The heap is mapped twice over while it moves, and the program needs room too.
    let room = limits.into_iter().flatten().map(|limit| limit / 3).fold(MOST_BYTES, u64::min);
    let share = (room as usize / (2 * images + 1)).max(LEAST_ARENA);
    machine_bytes().next_power_of_two().min(1 << share.ilog2())
}

/// Gives `board_bytes` of zeros that all images share, and this image's heap.
pub fn map(world: &World, board_bytes: usize) -> Result<(*mut u8, Heap), Box<dyn Error>> {
    let (link, images) = (world.link(), world.size());
    let arena = world.all_reduce(&arena_bytes(images), op::Min)?;
    let board_bytes = board_bytes.next_multiple_of(arena);
    let bytes = board_bytes + 2 * images * arena;
    let no_room = |cause| format!("cannot map {} MiB for coarrays: {cause}", bytes >> 20);

    let ticket = (world.rank() == 0).then(|| Commons::reserve(link, bytes + page())).transpose();
    let mut ticket = ticket.map_err(no_room)?.map_or(0, |ticket| ticket.0);
    world.broadcast_in_place(&mut ticket, 0)?;
    // SAFETY: the first image reserved it for that size, and each comes here once.
    let commons =
        unsafe { Commons::attach(link, Ticket(ticket), bytes + page()) }.map_err(no_room)?;
    let from = commons.start().map_addr(|start| start.next_multiple_of(page())).cast();
    std::mem::forget(commons);

    let start = find_address(world, bytes)?;
    // SAFETY: nothing refers to the old place, and the new one was set aside for this.
    unsafe { mm::mremap_fixed(from, bytes, bytes, MremapFlags::MAYMOVE, start) }
        // SAFETY: as above. A core dump would read every page, and so make them all real.
        .and_then(|_| unsafe { mm::madvise(start, bytes, Advice::LinuxDontDump) })
        .map_err(|cause| no_room(cause.into()))?;
    START.store(start.expose_provenance(), Relaxed);
    BYTES.store(bytes, Relaxed);
    Ok((start.cast(), Heap::new(start.addr() + board_bytes, arena, world.rank())))
}

pub(super) fn page() -> usize {
    rustix::param::page_size()
}

/// Sets aside `bytes` at an address where every image has room.
fn find_address(world: &World, bytes: usize) -> Result<*mut c_void, Box<dyn Error>> {
    let flags = MapFlags::PRIVATE | MapFlags::NORESERVE;
    for address in ADDRESSES {
        let hint = std::ptr::without_provenance_mut(address);
        // SAFETY: a hint replaces no other mapping.
        let found = unsafe { mm::mmap_anonymous(hint, bytes, ProtFlags::empty(), flags) }?;
        if world.all_reduce(&(found == hint), op::And)? {
            return Ok(found);
        }
        // SAFETY: it was just mapped.
        unsafe { mm::munmap(found, bytes) }?;
    }
    Err("the images have no range of addresses free in common".into())
}
