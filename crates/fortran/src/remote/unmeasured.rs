//! Values whose size only the compiled code knows.

use crate::job::{image, terminate};
use rustix::mm::{self, Advice, MapFlags, MprotectFlags, ProtFlags};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::ptr::null_mut;

/// Copies `bytes` from the address `from`. Unlike a load, this stops where the memory ends.
///
/// # Safety
///
/// `to` has room for them.
pub unsafe fn read(from: usize, to: *mut u8, bytes: usize) {
    // SAFETY: the caller's promise.
    let to = unsafe { std::slice::from_raw_parts_mut(to, bytes) };
    let read = File::open("/proc/self/mem").and_then(|own| own.read_at(to, from as u64));
    read.unwrap_or_else(|cause| terminate(&format!("cannot read through a pointer: {cause}")));
}

/// Gives `reader` a copy of `bytes` that untouched pages of zeros follow, and says whether it left
/// the first of those alone.
///
/// # Safety
///
/// `value` has that many bytes, which are whole pages and fit a block of the heap.
pub unsafe fn suffices(value: *const u8, bytes: usize, reader: impl FnOnce(*mut u8)) -> bool {
    let (room, flags) = (bytes + image().heap.largest(), MapFlags::PRIVATE | MapFlags::NORESERVE);
    // SAFETY: the caller's promise, and the mapping is this function's own.
    let attempt = || unsafe {
        let copy = mm::mmap_anonymous(null_mut(), room, ProtFlags::READ, flags)?;
        // A huge page would bring in more than was touched. A kernel that has none refuses this.
        let _ = mm::madvise(copy, room, Advice::LinuxNoHugepage);
        mm::mprotect(copy, bytes, MprotectFlags::READ | MprotectFlags::WRITE)?;
        copy.cast::<u8>().copy_from_nonoverlapping(value, bytes);
        reader(copy.cast());
        let mut is_resident = 1;
        libc::mincore(copy.byte_add(bytes), 1, &raw mut is_resident);
        mm::munmap(copy, room).map(|()| is_resident & 1 == 0)
    };
    attempt().unwrap_or_else(|cause| terminate(&format!("cannot copy through a pointer: {cause}")))
}
