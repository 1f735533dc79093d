//! The loop that applies an operator to runs of elements.

use super::Builtin;
use multiversion::multiversion;
use std::marker::PhantomData;
use std::mem::MaybeUninit;

/// Sets `out[i]` to `left[i]` combined with `right[i]`, and `copy[i]` too unless it is null.
///
/// Nothing need be aligned. An output may be the same run as an input, but must not overlap it
/// otherwise.
pub type Combine = unsafe fn(
    context: *const (),
    out: *mut u8,
    copy: *mut u8,
    left: *const u8,
    right: *const u8,
    count: usize,
);

/// Converts `count` elements.
pub(crate) type Convert = unsafe fn(to: *mut u8, from: *const u8, count: usize);

/// The wider type in which small floats are combined.
pub(crate) struct Wide {
    pub size: usize,
    pub widen: Convert,
    pub narrow: Convert,
    /// Widens two runs, adds them and narrows the sum, all in one pass.
    pub sum: Option<Combine>,
}

impl Wide {
    /// Widens `from` into `to`.
    ///
    /// # Safety
    ///
    /// `T` is the small type, and `W` the wide one.
    pub unsafe fn widen_all<'w, T, W>(&self, from: &[T], to: &'w mut Vec<W>) -> &'w mut [W]
    where
        W: bytemuck::Zeroable,
    {
        to.resize_with(from.len(), W::zeroed);
        // SAFETY: the caller's promise, and the two are equally long.
        unsafe { (self.widen)(to.as_mut_ptr().cast(), from.as_ptr().cast(), from.len()) };
        to
    }
}

/// An operator for one element type.
#[derive(Clone, Copy)]
pub struct Kernel<'a> {
    pub(crate) builtin: Option<Builtin>,
    pub(crate) context: *const (),
    /// Works in the wide type, if there is one.
    pub(crate) combine: Combine,
    pub(crate) wide: Option<&'static Wide>,
    pub(crate) slow: bool,
    pub(crate) borrow: PhantomData<&'a ()>,
}

impl<'a> Kernel<'a> {
    /// A user's operator: `combine` is called with `context`.
    #[inline]
    pub fn custom(context: *const (), combine: Combine) -> Self {
        Self { builtin: None, context, combine, wide: None, slow: false, borrow: PhantomData }
    }

    /// Says that this makes a call for each element, so that ranks had better share its work out.
    #[must_use]
    pub fn slow(self) -> Self {
        Self { slow: true, ..self }
    }

    /// Says that this does the work of `operator`, for a type that has no built-in kernel. Ranks
    /// then compare it as they would that.
    #[must_use]
    pub fn standing_for(self, operator: Builtin) -> Self {
        Self { builtin: Some(operator), ..self }
    }

    /// Leaves a [`Combine`] that cannot go on, by unwinding with no panic message. Peers are told
    /// `how`, which completes the sentence "rank 2 …".
    pub fn unwind(how: String) -> ! {
        crate::World::unwind(how)
    }

    /// What combines two runs of elements and gives elements, if that needs no conversion apart.
    #[inline]
    pub(crate) fn direct(&self) -> Option<Combine> {
        let is_sum = self.builtin == Some(Builtin::Sum);
        self.wide.map_or(Some(self.combine), |wide| wide.sum.filter(|_| is_sum))
    }

    #[inline]
    pub(crate) fn closure<T: Copy, F: Fn(T, T) -> T>(closure: &'a F) -> Self {
        Self::custom(
            std::ptr::from_ref(closure).cast(),
            |context, out, copy, left, right, count| {
                // SAFETY: the context is the closure, and the rest is the contract of `Combine`.
                unsafe { zip(&*context.cast::<F>(), out, copy, left, right, count) }
            },
        )
    }
}

/// A [`Combine`] for `operator`.
///
/// # Safety
///
/// Each pointer but a null `copy` leads to `count` valid elements of type `T`.
#[inline]
pub(super) unsafe fn zip<T: Copy, F: Fn(T, T) -> T>(
    operator: &F,
    out: *mut u8,
    copy: *mut u8,
    left: *const u8,
    right: *const u8,
    count: usize,
) {
    // SAFETY: the caller's promise.
    unsafe {
        // One number is not worth the choice of instructions.
        if const { size_of::<T>() <= 16 } && count == 1 && copy.is_null() {
            let (left, right) =
                (left.cast::<T>().read_unaligned(), right.cast::<T>().read_unaligned());
            return out.cast::<T>().write_unaligned(operator(left, right));
        }
        zip_vectors(operator, out, copy, left, right, count)
    }
}

/// [`zip`] in the widest vector instructions that the processor has.
#[cfg_attr(target_family = "wasm", target_feature(enable = "simd128"))]
#[multiversion(targets("x86_64+avx512f+avx512bw+avx512dq+avx512vl", "x86_64+avx2",))]
unsafe fn zip_vectors<T: Copy, F: Fn(T, T) -> T>(
    operator: &F,
    out: *mut u8,
    copy: *mut u8,
    left: *const u8,
    right: *const u8,
    count: usize,
) {
    let runs =
        Runs::<T> { out: out.cast(), copy: copy.cast(), left: left.cast(), right: right.cast() };
    // SAFETY: the caller's promise.
    unsafe {
        if copy.is_null() {
            runs.all::<false>(operator, count)
        } else {
            runs.all::<true>(operator, count)
        }
    }
}

/// Smaller blocks get unrolled before they can be vectorised. In wasm a larger one would not stay in
/// registers, and would leave through a call.
const BLOCK: usize = if cfg!(target_family = "wasm") { 16 } else { 64 };

struct Runs<T> {
    out: *mut T,
    copy: *mut T,
    left: *const T,
    right: *const T,
}

impl<T: Copy> Runs<T> {
    #[inline(always)]
    unsafe fn all<const COPY: bool>(&self, operator: &impl Fn(T, T) -> T, count: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            // The condition is a constant, or an unoptimised build would keep stack for a block of
            // a large struct.
            let done = if const { size_of::<T>() <= 16 } {
                self.blocks::<BLOCK, COPY>(operator, 0, count)
            } else {
                0
            };
            self.blocks::<1, COPY>(operator, done, count);
        }
    }

    /// Combines whole blocks from `at` on, and gives where it stopped. A block is read in full
    /// before it is written, which lets the compiler use vectors though the runs may coincide.
    #[inline(always)]
    unsafe fn blocks<const N: usize, const COPY: bool>(
        &self,
        operator: &impl Fn(T, T) -> T,
        mut at: usize,
        count: usize,
    ) -> usize {
        while count - at >= N {
            // SAFETY: the block lies within `count`.
            unsafe {
                let (left, right) = (self.left.add(at), self.right.add(at));
                let mut block = MaybeUninit::<[T; N]>::uninit();
                for index in 0..N {
                    let (left, right) =
                        (left.add(index).read_unaligned(), right.add(index).read_unaligned());
                    block.as_mut_ptr().cast::<T>().add(index).write(operator(left, right));
                }
                let block = block.assume_init();
                self.out.add(at).cast::<[T; N]>().write_unaligned(block);
                if COPY {
                    self.copy.add(at).cast::<[T; N]>().write_unaligned(block);
                }
            }
            at += N;
        }
        at
    }
}
