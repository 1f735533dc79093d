//! `random_init`, as seeds for libgfortran's generator.

use crate::descriptor::{Descriptor, Spare};
use crate::job::image;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

unsafe extern "C" {
    fn _gfortran_random_seed_i4(size: *mut i32, put: Descriptor, get: Descriptor);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn _gfortran_caf_random_init(repeatable: u8, distinct: u8) {
    /// Images that are not distinct must agree at their first call, their second, and so on.
    static CALLS: [AtomicU64; 2] = [const { AtomicU64::new(0) }; 2];
    let (image, distinct) = (image(), distinct != 0);
    let occasion = (repeatable == 0)
        .then(|| (image.nonce, CALLS[usize::from(distinct)].fetch_add(1, Relaxed)));
    let word = |index: i32| {
        let mut hasher = DefaultHasher::new();
        (occasion, distinct.then_some(image.me), index).hash(&mut hasher);
        hasher.finish() as u32
    };
    let (mut size, mut put, absent) = (0, Spare::new(), Descriptor(null_mut()));
    // SAFETY: this is `random_seed(size=size)`.
    unsafe { _gfortran_random_seed_i4(&raw mut size, absent, absent) };
    let mut seed: Vec<_> = (0..size).map(word).collect();
    let put = put.descriptor();
    put.set_list(seed.as_mut_ptr().cast(), seed.len(), size_of::<u32>());
    // SAFETY: the descriptor is ours, and this is `random_seed(put=seed)`.
    unsafe {
        (*put.0).rank = 1;
        _gfortran_random_seed_i4(null_mut(), put, absent);
    }
}
