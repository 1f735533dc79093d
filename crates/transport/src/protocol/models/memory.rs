//! Shared memory as loom can watch it.
//!
//! Loom's atomics cannot be made from zeroed bytes, and must be made before the threads that share
//! them. So a run starts with a pool of them, and a word in a region takes one when it is first
//! used. Its own bytes then say which.

#![allow(missing_docs)]

use loom::cell::UnsafeCell;
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::mem::MaybeUninit;
use std::rc::Rc;
use std::sync::atomic::Ordering;

const POOL: usize = 40;

#[derive(Default)]
struct Pools {
    atomics: Vec<loom::sync::atomic::AtomicU64>,
    taken: Cell<u8>,
    /// One for each address of plain bytes that has been touched.
    cells: Vec<UnsafeCell<()>>,
    places: RefCell<BTreeMap<usize, usize>>,
}

// All of a model's threads run on the test's own.
thread_local! {
    static POOLS: RefCell<Rc<Pools>> = RefCell::default();
}

pub(super) fn reset() {
    let atomics = (0..POOL).map(|_| Default::default()).collect();
    let cells = (0..POOL).map(|_| Default::default()).collect();
    POOLS.set(Rc::new(Pools { atomics, cells, ..Pools::default() }));
}

fn pools() -> Rc<Pools> {
    POOLS.with_borrow(Rc::clone)
}

/// Has loom fail the test if this access to the bytes at `place` races with another.
pub(super) fn touch(place: *const u8, writes: bool) {
    let pools = pools();
    let next = pools.places.borrow().len();
    let cell = &pools.cells[*pools.places.borrow_mut().entry(place.addr()).or_insert(next)];
    if writes { cell.with_mut(drop) } else { cell.with(drop) }
}

/// # Safety
///
/// As for [`std::ptr::copy_nonoverlapping`].
pub unsafe fn copy_nonoverlapping(from: *const u8, to: *mut u8, bytes: usize) {
    for index in 0..bytes {
        touch(from.wrapping_add(index), false);
        touch(to.wrapping_add(index), true);
    }
    // SAFETY: the caller's promise.
    unsafe { from.copy_to_nonoverlapping(to, bytes) };
}

pub type AtomicBool = Atomic<bool>;
pub type AtomicU8 = Atomic<u8>;
pub type AtomicU32 = Atomic<u32>;
pub type AtomicU64 = Atomic<u64>;

/// It has the size of a `T`. Its first byte is zero, or one more than its place in the pool.
#[repr(transparent)]
pub struct Atomic<T>(Cell<MaybeUninit<T>>);

impl<T> Default for Atomic<T> {
    fn default() -> Self {
        Self(Cell::new(MaybeUninit::zeroed()))
    }
}

// SAFETY: all of a model's threads run on the test's own.
unsafe impl<T> Sync for Atomic<T> {}

pub trait Word: Copy + Into<u64> {
    fn narrow(word: u64) -> Self;
}

macro_rules! words {
    ($($type:ty),*) => {$(
        impl Word for $type {
            fn narrow(word: u64) -> Self {
                word as Self
            }
        }
    )*};
}

words!(u8, u32, u64);

impl Word for bool {
    fn narrow(word: u64) -> Self {
        word != 0
    }
}

impl<T: Word> Atomic<T> {
    /// # Safety
    ///
    /// The pointer is aligned, and its bytes are used only through this type.
    pub unsafe fn from_ptr<'a>(place: *mut T) -> &'a Self {
        // SAFETY: the caller's promise.
        unsafe { &*place.cast() }
    }

    fn with<R>(&self, access: impl FnOnce(&loom::sync::atomic::AtomicU64) -> R) -> R {
        // SAFETY: every `T` has a first byte, and it started as zero.
        let (pools, place) = (pools(), unsafe { &*self.0.as_ptr().cast::<Cell<u8>>() });
        if place.get() == 0 {
            pools.taken.update(|taken| taken + 1);
            place.set(pools.taken.get());
        }
        access(&pools.atomics[usize::from(place.get()) - 1])
    }

    pub fn load(&self, order: Ordering) -> T {
        T::narrow(self.with(|word| word.load(order)))
    }

    pub fn store(&self, value: T, order: Ordering) {
        self.with(|word| word.store(value.into(), order));
    }

    pub fn swap(&self, value: T, order: Ordering) -> T {
        T::narrow(self.with(|word| word.swap(value.into(), order)))
    }

    pub fn fetch_add(&self, amount: T, order: Ordering) -> T {
        T::narrow(self.with(|word| word.fetch_add(amount.into(), order)))
    }

    pub fn fetch_max(&self, value: T, order: Ordering) -> T {
        T::narrow(self.with(|word| word.fetch_max(value.into(), order)))
    }

    pub fn compare_exchange(&self, old: T, new: T, set: Ordering, get: Ordering) -> Result<T, T> {
        let outcome = self.with(|word| word.compare_exchange(old.into(), new.into(), set, get));
        outcome.map(T::narrow).map_err(T::narrow)
    }

    pub fn fetch_update(
        &self,
        set: Ordering,
        get: Ordering,
        mut change: impl FnMut(T) -> Option<T>,
    ) -> Result<T, T> {
        let change = |word| change(T::narrow(word)).map(T::into);
        self.with(|word| word.fetch_update(set, get, change)).map(T::narrow).map_err(T::narrow)
    }
}
