//! The memory of coarrays and their components.

mod coarray;
mod component;
mod heap;
mod mapping;
mod ranges;
mod reach;

pub use coarray::{Coarray, deallocate_all, finish_allocating};
pub use heap::{Contents, Heap, Owner};
pub use mapping::{is_shared, map};

use crate::descriptor::Descriptor;
use crate::fault::Status;

/// The compiler's `type` argument to `register`. 0 is a static coarray; 2 and 3 are locks, and 5
/// and 6 events.
mod sort {
    pub const ALLOCATABLE: i32 = 1;
    pub const CRITICAL: i32 = 4;
    pub const COMPONENT_TOKEN: i32 = 7;
    pub const COMPONENT_MEMORY: i32 = 8;
    pub const ASSOCIATE: i32 = 9;
}

/// The compiler's `type` argument to `deregister`, for a component whose coarray is next.
const WITH_ITS_COARRAY: i32 = 0;

#[unsafe(no_mangle)]
unsafe extern "C" fn _gfortran_caf_register(
    size: usize,
    sort: i32,
    token: *mut usize,
    descriptor: Descriptor,
    stat: *mut i32,
    message: *mut u8,
    room: usize,
) {
    let status = Status::new(stat, message, room);
    let outcome = match sort {
        sort::COMPONENT_TOKEN => {
            component::label(token, descriptor);
            Ok(())
        }
        sort::ASSOCIATE => coarray::associate(token, descriptor),
        sort::COMPONENT_MEMORY => component::allocate(size, token, descriptor),
        // An assignment allocates a component as though it were a coarray, on one image alone.
        sort::ALLOCATABLE if component::is_one(token, descriptor) => {
            component::allocate(size, token, descriptor)
        }
        _ => coarray::allocate(size, sort, token, descriptor, status),
    };
    status.report("allocate", outcome);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn _gfortran_caf_deregister(
    token: *mut usize,
    extent: i32,
    stat: *mut i32,
    message: *mut u8,
    room: usize,
) {
    let status = Status::new(stat, message, room);
    let outcome = coarray::deallocate(token, status).unwrap_or_else(|| {
        if extent == WITH_ITS_COARRAY {
            coarray::begin_deallocating();
        }
        component::deallocate(token);
        Ok(())
    });
    status.report("deallocate", outcome);
}
