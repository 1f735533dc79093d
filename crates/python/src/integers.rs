//! Sums and products of Python's own integers. They travel in 64 bits, but must not wrap.

use crate::errors::Raised;
use pyo3::exceptions::PyOverflowError;
use rankwise::raw::{Builtin, Combine, Kernel};

/// A kernel for `i64` that raises where `builtin` would wrap. `None` if that never does.
#[inline]
pub fn checked(builtin: Builtin, raised: &Raised) -> Option<Kernel<'_>> {
    let combine: Combine = match builtin {
        Builtin::Sum => combine::<false>,
        Builtin::Product => combine::<true>,
        _ => return None,
    };
    Some(Kernel::custom(std::ptr::from_ref(raised).cast(), combine).standing_for(builtin))
}

unsafe fn combine<const MULTIPLIES: bool>(
    context: *const (),
    out: *mut u8,
    copy: *mut u8,
    left: *const u8,
    right: *const u8,
    count: usize,
) {
    let apply = if MULTIPLIES { i64::checked_mul } else { i64::checked_add };
    for at in 0..count {
        // SAFETY: the contract of `Combine`, and the kernel borrows its context.
        unsafe {
            let [left, right] = [left, right].map(|run| run.cast::<i64>().add(at).read_unaligned());
            let result = apply(left, right).unwrap_or_else(|| overflow(&*context.cast()));
            for sink in [out, copy].into_iter().filter(|sink| !sink.is_null()) {
                sink.cast::<i64>().add(at).write_unaligned(result);
            }
        }
    }
}

#[cold]
fn overflow(raised: &Raised) -> i64 {
    let text = "the result does not fit in 64 bits; all_reduce_object takes integers of any size";
    raised.attempt(|_| Err(PyOverflowError::new_err(text)))
}
