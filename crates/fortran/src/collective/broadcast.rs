//! `co_broadcast`, which has an entry point for each thing that its descriptor may be.
//!
//! The compiler broadcasts a type that has allocatable components one component at a time. It
//! describes each as a list from 1 with a stride of 1, and leaves `offset` and `span` as the stack
//! had them. A pointer such as `p => x%r` looks the same but for those two, and there the span is
//! the size of `x`. An earlier descriptor in the same place leaves just such values behind.
//!
//! So `rankwise fc` adds a suffix to each call, which says what it is. A call that has none is
//! refused unless only one reading is possible.

use super::Call;
use super::operand::Operand;
use crate::descriptor::{Descriptor, class, is_mapped};
use crate::fault::Status;
use crate::job::image;
use rankwise::raw::Operation;

const AMBIGUOUS: &str = "gfortran does not say whether this is a pointer such as p => x%r, or a \
    component of a type that has allocatable ones; compile with `rankwise fc`, or with the options \
    that `rankwise fc --flags` prints";
const LOST: &str = "gfortran does not pass the data of a component that is polymorphic or has a \
    deferred length; broadcast the components one by one, and a string through one of fixed length";

/// `span` is the bytes in one unit of stride, or the reason to refuse.
#[inline(always)]
fn broadcast(array: Descriptor, span: Result<isize, &str>, root: i32, stat: *mut i32) {
    // The compiler broadcasts a type's tokens with its components, and passes each in place of its
    // address. They mean nothing on another image.
    if array.head().class == class::VOID {
        return pass(stat);
    }
    let operand = Operand::spanning(array, span.unwrap_or_default());
    let kernel = span.map(|_| None).map_err(Into::into);
    Call { operation: Operation::CoBroadcast, operand: &operand, kernel, root }.make(stat);
}

/// Moves nothing, but checks that all the images are at such a call.
fn pass(stat: *mut i32) {
    let (operation, status) = (Operation::CoBroadcast, Status::only(stat));
    status.report(operation, image().team().synchronise(operation, status));
}

/// The span of a descriptor that may be a component's.
#[inline(always)]
fn guarded_span(array: Descriptor) -> Result<isize, &'static str> {
    let head = array.head();
    let size = head.element_bytes as isize;
    let [axis] = array.axes() else { return Ok(head.span) };
    // A component's is in the caller's frame. Static data and the heap lie below the stack.
    let is_in_a_frame = array.0.addr() > (&raw const head).addr();
    if head.span == size || axis.lower != 1 || axis.stride != 1 || !is_in_a_frame {
        return Ok(head.span);
    }
    let last = axis.extent().saturating_sub(1).saturating_mul(head.span.cast_unsigned());
    let could_be_set = head.offset == -1 && head.span > size && last > 0 && !head.data.is_null();
    match could_be_set && is_mapped(head.data.addr().saturating_add(last)) {
        true => Err(AMBIGUOUS),
        false => Ok(size),
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn _gfortran_caf_co_broadcast(array: Descriptor, root: i32, stat: *mut i32) {
    // The compiler passes no `stat=` for a component.
    let span = if stat.is_null() { guarded_span(array) } else { Ok(array.head().span) };
    broadcast(array, span, root, stat);
}

/// The program's own argument.
#[unsafe(no_mangle)]
unsafe extern "C" fn _gfortran_caf_co_broadcast_whole(
    array: Descriptor,
    root: i32,
    stat: *mut i32,
) {
    broadcast(array, Ok(array.head().span), root, stat);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn _gfortran_caf_co_broadcast_component(
    array: Descriptor,
    root: i32,
    stat: *mut i32,
) {
    broadcast(array, Ok(array.head().element_bytes as isize), root, stat);
}

/// A component whose own components have just gone. It holds this image's addresses of them.
#[unsafe(no_mangle)]
unsafe extern "C" fn _gfortran_caf_co_broadcast_again(_: Descriptor, _: i32, stat: *mut i32) {
    pass(stat);
}

/// An array of deferred length, which is given as 0.
#[unsafe(no_mangle)]
unsafe extern "C" fn _gfortran_caf_co_broadcast_unmeasured(
    array: Descriptor,
    root: i32,
    stat: *mut i32,
) {
    refuse_if_allocated(array.head().data, array, root, stat);
}

/// A polymorphic component, or a string of deferred length. The one element opens with its address.
#[unsafe(no_mangle)]
unsafe extern "C" fn _gfortran_caf_co_broadcast_boxed(
    array: Descriptor,
    root: i32,
    stat: *mut i32,
) {
    // SAFETY: that element is the compiler's container for the one, or its descriptor of the other.
    refuse_if_allocated(unsafe { *array.head().data.cast() }, array, root, stat);
}

fn refuse_if_allocated(data: *mut u8, array: Descriptor, root: i32, stat: *mut i32) {
    if data.is_null() { pass(stat) } else { broadcast(array, Err(LOST), root, stat) }
}
