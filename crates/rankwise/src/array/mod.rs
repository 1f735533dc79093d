//! The things that collectives take as arrays.

mod elements;
mod list;
mod nd;
mod number;
mod shared;

use crate::Element;
use crate::Result;
use crate::raw::{Destination, ElementType, Resize, View};
pub(crate) use elements::{Elements, ElementsMut};
pub(crate) use nd::dimension;
use ndarray::Dimension;
use rankwise_transport::platform::prefer_huge_pages;
pub use shared::SharedArray;
use smallvec::SmallVec;

/// An array that a call can read: a slice, `Vec`, `[T; N]`, an `ndarray` array or view of any
/// layout, a [`SharedArray`], or a plain number, which has no axes.
pub trait Input: sealed::Input {
    /// What it holds.
    type Element: Element;
    /// What a call that allocates returns for it: `Vec<T>`, `Array<T, D>` or `T`.
    type Owned: Owned<Element = Self::Element, Owned = Self::Owned>;
    /// The same with an index for each element: `Vec<usize>`, `Array<usize, D>` or `usize`.
    type Indices: Output<Element = usize> + sealed::Owned;
}

/// An array that a call can write. One that owns its storage is resized to fit the result, except
/// by a call in place; a slice or view must have the right shape.
pub trait Output: Input + sealed::Output {}

impl<A: Input + sealed::Output + ?Sized> Output for A {}

/// An array that a call can make: `Vec<T>`, `Array<T, D>` or `T`.
pub trait Owned: Output + sealed::Owned {}

impl<A: Output + sealed::Owned> Owned for A {}

/// The executor trusts these views, so only this crate may make them.
pub(crate) mod sealed {
    use super::*;

    pub trait Input {
        fn as_raw(&self) -> View<'_>;
    }

    pub trait Output {
        fn as_raw_mut(&mut self) -> View<'_>;

        #[inline]
        fn as_destination(&mut self) -> Destination<'_> {
            Destination::fixed(self.as_raw_mut())
        }
    }

    pub trait Owned: super::Input + Sized {
        type Dim: Dimension;

        /// As small as it can be. With no axes, that is one element.
        fn empty() -> Self {
            let shape = Self::Dim::zeros(Self::Dim::NDIM.unwrap_or(1));
            Self::from_elements(shape.slice(), bytemuck::zeroed_vec(shape.size()))
        }

        /// `elements` fill `shape` in row-major order, and it has as many axes as this type takes.
        fn from_elements(shape: &[usize], elements: Vec<Self::Element>) -> Self;

        /// Makes the array that `call` writes. `None` if it gives this rank nothing. Room
        /// for its `likely` shape is made beforehand, which lets a small call take the express.
        ///
        /// # Safety
        ///
        /// When `call` gives `Ok(true)`, it has written every element of the destination.
        unsafe fn receive(
            likely: Option<&[usize]>,
            call: impl FnOnce(Destination) -> Result<bool>,
        ) -> Result<Option<Self>>;
    }
}

/// The destination for an array that has a view now, and can be given another.
#[inline]
fn resizable<A: sealed::Output + Resize>(array: &mut A, ndim: Option<usize>) -> Destination<'_> {
    // SAFETY: the executor drops the view before it resizes the array.
    Destination::resizable(unsafe { array.as_raw_mut().unbound() }, ndim, array)
}

/// Zeros for a call to overwrite.
fn zeros<T: Element>(len: usize) -> Option<Vec<T>> {
    let mut zeros = bytemuck::allocation::try_zeroed_vec(len).ok()?;
    prefer_huge_pages(&mut zeros);
    Some(zeros)
}

/// The number of elements, if `ndarray` could index them.
#[inline]
fn count(shape: &[usize]) -> Option<usize> {
    let nonzero = shape.iter().try_fold(1usize, |len, &extent| len.checked_mul(extent.max(1)))?;
    (nonzero <= isize::MAX as usize).then(|| shape.iter().product())
}

/// Room for a result, which is not zeroed first.
struct Fresh<T> {
    elements: Vec<T>,
    shape: SmallVec<[usize; 4]>,
}

impl<T: Element> Fresh<T> {
    /// Has `call` write a result in the room of `elements`.
    ///
    /// # Safety
    ///
    /// As for [`sealed::Owned::receive`].
    #[inline]
    unsafe fn receive(
        mut elements: Vec<T>,
        ndim: Option<usize>,
        likely: Option<&[usize]>,
        call: impl FnOnce(Destination) -> Result<bool>,
    ) -> Result<Option<Self>> {
        elements.clear();
        let mut fresh = Self { elements, shape: SmallVec::new() };
        // SAFETY: the executor drops the view before it resizes the array.
        let destination =
            match likely.and_then(|shape| Some(unsafe { fresh.room(shape)?.unbound() })) {
                Some(view) => Destination::resizable(view, ndim, &mut fresh),
                None => Destination::fresh(ndim, &mut fresh),
            };
        Ok(call(destination)?.then(|| {
            // SAFETY: there is room for this shape, and the call filled it.
            unsafe { fresh.elements.set_len(fresh.shape.iter().product()) };
            fresh
        }))
    }

    #[inline]
    fn room(&mut self, shape: &[usize]) -> Option<View<'_>> {
        let len = count(shape)?;
        if len > self.elements.capacity() {
            // Growing it would copy bytes that mean nothing.
            self.elements = Vec::new();
            self.elements.try_reserve_exact(len).ok()?;
            prefer_huge_pages(&mut self.elements);
        }
        self.shape.clear();
        self.shape.extend(shape.iter().copied());
        Some(View::packed(self.elements.as_mut_ptr().cast(), &self.shape))
    }
}

impl<T: Element> Resize for Fresh<T> {
    fn resize(&mut self, shape: &[usize], _: ElementType) -> Option<View<'_>> {
        self.room(shape)
    }
}

/// Like [`sealed::Owned::receive`], into `list`'s own memory if that is large enough. It is left
/// empty if the call gives this rank nothing.
///
/// # Safety
///
/// As there.
#[inline]
pub(crate) unsafe fn refill<T: Element>(
    list: &mut Vec<T>,
    likely: Option<usize>,
    call: impl FnOnce(Destination) -> Result<bool>,
) -> Result<()> {
    let likely = likely.as_ref().map(std::slice::from_ref);
    // SAFETY: the caller's promise.
    if let Some(fresh) = unsafe { Fresh::receive(std::mem::take(list), Some(1), likely, call) }? {
        *list = fresh.elements;
    }
    Ok(())
}
