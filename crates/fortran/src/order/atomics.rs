//! The atomic subroutines. gfortran's atomic integers and logicals both have four bytes.

use crate::fault::Status;
use crate::job::image;
use crate::memory::Coarray;
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};

/// Applies `operation` to the atom, and keeps what it gives in `old` unless that is null.
#[inline]
fn apply(
    (token, offset, index): (*const Coarray, usize, i32),
    old: *mut i32,
    stat: *mut i32,
    operation: impl FnOnce(&AtomicI32) -> i32,
) {
    let status = Status::only(stat);
    let outcome = super::variable(token, offset, index, status).map(|(atom, _)| {
        let value = operation(atom);
        // SAFETY: the compiler passed it.
        unsafe { old.as_mut() }.into_iter().for_each(|old| *old = value);
    });
    status.report("an atomic subroutine", outcome);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn _gfortran_caf_atomic_define(
    token: *const Coarray,
    offset: usize,
    index: i32,
    value: *const i32,
    stat: *mut i32,
    _class: i32,
    _kind: i32,
) {
    // SAFETY: the compiler passed it.
    let value = unsafe { *value };
    apply((token, offset, index), std::ptr::null_mut(), stat, |atom| atom.swap(value, SeqCst));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn _gfortran_caf_atomic_ref(
    token: *const Coarray,
    offset: usize,
    index: i32,
    value: *mut i32,
    stat: *mut i32,
    _class: i32,
    _kind: i32,
) {
    super::poll(image());
    apply((token, offset, index), value, stat, |atom| atom.load(SeqCst));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn _gfortran_caf_atomic_cas(
    token: *const Coarray,
    offset: usize,
    index: i32,
    old: *mut i32,
    expected: *const i32,
    new: *const i32,
    stat: *mut i32,
    _class: i32,
    _kind: i32,
) {
    // SAFETY: the compiler passed them.
    let (expected, new) = unsafe { (*expected, *new) };
    apply((token, offset, index), old, stat, |atom| {
        atom.compare_exchange(expected, new, SeqCst, SeqCst).unwrap_or_else(|found| {
            super::poll(image());
            found
        })
    });
}

#[unsafe(no_mangle)]
unsafe extern "C" fn _gfortran_caf_atomic_op(
    operator: i32,
    token: *const Coarray,
    offset: usize,
    index: i32,
    value: *const i32,
    old: *mut i32,
    stat: *mut i32,
    _class: i32,
    _kind: i32,
) {
    // SAFETY: the compiler passed it.
    let value = unsafe { *value };
    apply((token, offset, index), old, stat, |atom| match operator {
        1 => atom.fetch_add(value, SeqCst),
        2 => atom.fetch_and(value, SeqCst),
        3 => atom.fetch_or(value, SeqCst),
        4 => atom.fetch_xor(value, SeqCst),
        _ => unreachable!("the compiler has four atomic operators"),
    });
}
