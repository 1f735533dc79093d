//! Slices, vectors and fixed-size arrays.

use super::{Fresh, Input, resizable, sealed, zeros};
use crate::raw::{Destination, ElementType, Resize, View};
use crate::{Element, Result};

macro_rules! inputs {
    ($([$($extra:tt)*] $type:ty),*) => {$(
        impl<T: Element, $($extra)*> Input for $type {
            type Element = T;
            type Owned = Vec<T>;
            type Indices = Vec<usize>;
        }

        impl<T: Element, $($extra)*> sealed::Input for $type {
            #[inline]
            fn as_raw(&self) -> View<'_> {
                View::list(self.as_ptr().cast(), self.len())
            }
        }
    )*};
}

macro_rules! fixed_outputs {
    ($([$($extra:tt)*] $type:ty),*) => {$(
        impl<T: Element, $($extra)*> sealed::Output for $type {
            #[inline]
            fn as_raw_mut(&mut self) -> View<'_> {
                View::list(self.as_mut_ptr().cast(), self.len())
            }
        }
    )*};
}

inputs!([] [T], [] &[T], [] &mut [T], [] Box<[T]>, [] Vec<T>, [const N: usize] [T; N]);
fixed_outputs!([] [T], [] &mut [T], [] Box<[T]>, [const N: usize] [T; N]);

impl<T: Element> sealed::Output for Vec<T> {
    #[inline]
    fn as_raw_mut(&mut self) -> View<'_> {
        View::list(self.as_mut_ptr().cast(), self.len())
    }

    #[inline]
    fn as_destination(&mut self) -> Destination<'_> {
        resizable(self, Some(1))
    }
}

impl<T: Element> Resize for Vec<T> {
    fn resize(&mut self, shape: &[usize], _: ElementType) -> Option<View<'_>> {
        if shape[0] > self.capacity() {
            // Nothing in it is worth copying, and fresh pages are zero already.
            *self = zeros(shape[0])?;
        }
        Vec::resize(self, shape[0], T::zeroed());
        Some(sealed::Output::as_raw_mut(self))
    }
}

impl<T: Element> sealed::Owned for Vec<T> {
    type Dim = ndarray::Ix1;

    #[inline]
    fn from_elements(_: &[usize], elements: Vec<T>) -> Self {
        elements
    }

    #[inline]
    unsafe fn receive(
        likely: Option<&[usize]>,
        call: impl FnOnce(Destination) -> Result<bool>,
    ) -> Result<Option<Self>> {
        // SAFETY: the caller's promise.
        Ok(unsafe { Fresh::receive(Vec::new(), Some(1), likely, call) }?
            .map(|fresh| fresh.elements))
    }
}
