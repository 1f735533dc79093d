//! Untyped arrays and kernels in the typed API, for the calls that compute on elements.

use super::{Kernel, View};
use crate::array::{ElementsMut, sealed};
use crate::{Element, Input, op};
use ndarray::{ArrayD, ArrayViewD};

/// A [`View`] of elements of type `T`, as an [`Input`] or [`Output`](crate::Output).
pub struct Typed<'a, T>(ElementsMut<'a, T>);

impl<'a, T: Element> Typed<'a, T> {
    /// # Safety
    ///
    /// The view describes valid, aligned elements of type `T`, and the unit of its strides is their
    /// size. Nothing else writes them. If this is used as an output, no two of them overlap, and
    /// nothing else reads them.
    pub unsafe fn new(view: View<'a>) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { ElementsMut::from_view(view) })
    }

    /// The same elements, for `ndarray`.
    pub fn view(&self) -> ArrayViewD<'_, T> {
        self.0.read().to_view()
    }
}

impl<T: Element> Input for Typed<'_, T> {
    type Element = T;
    type Owned = ArrayD<T>;
    type Indices = ArrayD<usize>;
}

impl<T: Element> sealed::Input for Typed<'_, T> {
    fn as_raw(&self) -> View<'_> {
        self.0.as_raw()
    }
}

impl<T: Element> sealed::Output for Typed<'_, T> {
    fn as_raw_mut(&mut self) -> View<'_> {
        self.0.as_raw_mut()
    }
}

/// A [`Kernel`] as an [`Operator`](crate::Operator).
#[derive(Clone, Copy)]
pub struct Untyped<'a>(Kernel<'a>);

impl<'a> Untyped<'a> {
    /// # Safety
    ///
    /// It is used only on elements that the kernel was made for.
    pub unsafe fn new(kernel: Kernel<'a>) -> Self {
        Self(kernel)
    }
}

impl<T> op::sealed::Operator<T> for Untyped<'_> {
    fn kernel(&self) -> Kernel<'_> {
        self.0
    }
}
