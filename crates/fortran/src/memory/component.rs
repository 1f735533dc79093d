//! Allocatable and pointer components of coarrays, which each image allocates by itself.
//!
//! The compiler calls the runtime only where it knows that it has a coarray. Elsewhere it uses
//! `malloc` and `free` on the same components, and leaves their tokens as they were. So the memory
//! of either may reach the other, and both kinds of free take both kinds of memory.

use super::{Contents, Owner, is_shared};
use crate::descriptor::{Axis, Descriptor, MAX_RANK};
use crate::fault::Outcome;
use crate::job::image;
use std::ffi::c_void;

/// An array's token ends its descriptor, and is this plus its distance from the start.
const ARRAY: usize = 0xcafa_77a7_0000_0000;
/// A scalar's token lies apart from it, and is this plus the address of its memory.
const SCALAR: usize = 0xcaf5 << 48;
const ADDRESS_BITS: usize = (1 << 48) - 1;

/// If `word` is an array's token, how many bytes of descriptor come before it.
#[inline]
pub(super) fn descriptor_bytes(word: usize) -> Option<usize> {
    let bytes = word ^ ARRAY;
    (bytes <= Descriptor::bytes_for(MAX_RANK + 1)).then_some(bytes)
}

/// Whether the token is a component's. A coarray's follows at least one co-axis.
pub(super) fn is_one(token: *mut usize, descriptor: Descriptor) -> bool {
    is_shared(token.addr())
        || (descriptor.head().rank > 0 && token.addr() == descriptor.0.addr() + descriptor.bytes())
}

/// Gives a component its token.
pub(super) fn label(token: *mut usize, descriptor: Descriptor) {
    let distance = token.addr().wrapping_sub(descriptor.0.addr());
    let follows = [0, size_of::<Axis>()].contains(&distance.wrapping_sub(descriptor.bytes()));
    // SAFETY: the compiler passed it.
    unsafe {
        *token = if follows && descriptor.head().rank > 0 { ARRAY | distance } else { SCALAR }
    };
}

pub(super) fn allocate(bytes: usize, token: *mut usize, descriptor: Descriptor) -> Outcome {
    let owner = Owner::Component(token.addr());
    let data = image().heap.allocate(bytes, Contents::of(descriptor), owner)?;
    descriptor.set_data(data);
    label(token, descriptor);
    // SAFETY: the compiler passed it.
    unsafe {
        if *token == SCALAR {
            *token |= data.addr();
        }
    }
    Ok(())
}

/// A token that the compiler has overwritten says nothing, and its memory is then lost.
pub(super) fn deallocate(token: *mut usize) {
    // SAFETY: the compiler passed it, and an array's token follows its descriptor.
    unsafe {
        if let Some(bytes) = descriptor_bytes(*token) {
            __wrap_free(Descriptor(token.byte_sub(bytes).cast()).head().data.cast());
        } else if *token & !ADDRESS_BITS == SCALAR {
            let (heap, address) = (&image().heap, token.replace(SCALAR) & ADDRESS_BITS);
            if heap.block(address).is_some_and(|block| block.1 == Owner::Component(token.addr())) {
                heap.free(address);
            }
        }
    }
}

unsafe extern "C" {
    fn __real_free(memory: *mut c_void);
    fn __real_realloc(memory: *mut c_void, bytes: usize) -> *mut c_void;
}

/// The length of the block at `memory`, if it is one of this image's components.
fn component_bytes(memory: *mut c_void) -> Option<usize> {
    image().heap.block(memory.addr()).filter(|block| block.1 != Owner::Runtime).map(|block| block.0)
}

/// The program's `free`, by the linker's `--wrap`.
#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_free(memory: *mut c_void) {
    if !is_shared(memory.addr()) {
        // SAFETY: it came from `malloc`.
        unsafe { __real_free(memory) };
    } else if component_bytes(memory).is_some() {
        image().heap.free(memory.addr());
    }
}

/// The program's `realloc`, likewise. A component stays where other images reach it.
#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_realloc(memory: *mut c_void, bytes: usize) -> *mut c_void {
    if !is_shared(memory.addr()) {
        // SAFETY: it came from `malloc`.
        return unsafe { __real_realloc(memory, bytes) };
    }
    let heap = &image().heap;
    let contents = heap.contents(memory.addr()).expect("it is in the heap");
    let Ok(moved) = heap.allocate(bytes, contents, Owner::Component(0)) else {
        return std::ptr::null_mut();
    };
    // SAFETY: both blocks are that long.
    unsafe {
        moved.copy_from(memory.cast(), component_bytes(memory).unwrap_or(0).min(bytes));
        __wrap_free(memory);
    }
    moved.cast()
}
