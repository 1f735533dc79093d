//! Atomics that lie in a mirror and act on the shared memory behind it.
//!
//! They have the standard ones' methods. Every access is sequentially consistent, as wasm has no
//! other kind, so the protocols' fences have nothing left to do.

#![allow(missing_docs)]

use super::imports;
use super::mirror::offset_of;
use std::cell::UnsafeCell;
use std::ops::Add;
use std::sync::atomic::Ordering;
use std::time::Duration;

/// A value that can be shared, and the instructions for its width.
pub trait Word: Copy + Ord {
    fn load(offset: usize) -> Self;
    fn store(offset: usize, value: Self);
    fn exchange(offset: usize, expected: Self, value: Self) -> Self;
}

macro_rules! words {
    ($($name:ident $type:ty: $load:ident $store:ident $exchange:ident, $narrow:expr;)*) => {$(
        #[doc = concat!("A `", stringify!($type), "` in shared memory.")]
        pub type $name = Atomic<$type>;

        impl Word for $type {
            #[inline]
            fn load(offset: usize) -> Self {
                $narrow(imports::$load(offset))
            }

            #[inline]
            fn store(offset: usize, value: Self) {
                imports::$store(offset, value.into());
            }

            #[inline]
            fn exchange(offset: usize, expected: Self, value: Self) -> Self {
                $narrow(imports::$exchange(offset, expected.into(), value.into()))
            }
        }
    )*};
}

words! {
    AtomicBool bool: load8 store8 exchange8, |word| word != 0;
    AtomicU8 u8: load8 store8 exchange8, |word| word as u8;
    AtomicU32 u32: load32 store32 exchange32, u32::from;
    AtomicU64 u64: load64 store64 exchange64, u64::from;
}

/// Only its address matters. Its own bytes are free for the mirror's use.
#[derive(Default)]
#[repr(transparent)]
pub struct Atomic<T>(UnsafeCell<T>);

// SAFETY: a worker has one thread.
unsafe impl<T> Sync for Atomic<T> {}
impl<T> std::panic::RefUnwindSafe for Atomic<T> {}

impl<T: Word> Atomic<T> {
    /// # Safety
    ///
    /// The pointer is aligned, and leads into a mirror that outlives the reference.
    #[inline]
    pub unsafe fn from_ptr<'a>(place: *mut T) -> &'a Self {
        // SAFETY: the caller's promise.
        unsafe { &*place.cast() }
    }

    #[inline]
    pub fn as_ptr(&self) -> *mut T {
        self.0.get()
    }

    #[inline]
    fn offset(&self) -> usize {
        offset_of(self.as_ptr().cast())
    }

    #[inline]
    pub fn load(&self, _: Ordering) -> T {
        T::load(self.offset())
    }

    #[inline]
    pub fn store(&self, value: T, _: Ordering) {
        T::store(self.offset(), value);
    }

    pub fn compare_exchange(&self, old: T, new: T, _: Ordering, _: Ordering) -> Result<T, T> {
        let found = T::exchange(self.offset(), old, new);
        if found == old { Ok(found) } else { Err(found) }
    }

    pub fn fetch_update(
        &self,
        set: Ordering,
        fetch: Ordering,
        mut change: impl FnMut(T) -> Option<T>,
    ) -> Result<T, T> {
        let mut old = self.load(fetch);
        while let Err(found) = self.compare_exchange(old, change(old).ok_or(old)?, set, fetch) {
            old = found;
        }
        Ok(old)
    }

    fn replace_with(&self, order: Ordering, change: impl Fn(T) -> T) -> T {
        let (Ok(old) | Err(old)) = self.fetch_update(order, order, |old| Some(change(old)));
        old
    }

    pub fn swap(&self, value: T, order: Ordering) -> T {
        self.replace_with(order, |_| value)
    }

    pub fn fetch_max(&self, value: T, order: Ordering) -> T {
        self.replace_with(order, |old| old.max(value))
    }

    pub fn fetch_add(&self, amount: T, order: Ordering) -> T
    where
        std::num::Wrapping<T>: Add<Output = std::num::Wrapping<T>>,
    {
        self.replace_with(order, |old| (std::num::Wrapping(old) + std::num::Wrapping(amount)).0)
    }
}

pub(crate) fn wait(word: &AtomicU32, expected: u32, limit: Duration) {
    imports::wait(word.offset(), expected, limit.as_nanos() as u64);
}

pub(crate) fn wake_all(word: &AtomicU32) {
    imports::notify(word.offset(), u32::MAX);
}
