//! A plain number, as an array with no axes.

use super::{Input, sealed};
use crate::raw::{Destination, View};
use crate::{Element, Result};
use std::ptr::{from_mut, from_ref};

impl<T: Element> Input for T {
    type Element = T;
    type Owned = T;
    type Indices = usize;
}

impl<T: Element> sealed::Input for T {
    #[inline]
    fn as_raw(&self) -> View<'_> {
        View::packed(from_ref(self).cast(), &[])
    }
}

impl<T: Element> sealed::Output for T {
    #[inline]
    fn as_raw_mut(&mut self) -> View<'_> {
        View::packed(from_mut(self).cast(), &[])
    }
}

impl<T: Element> sealed::Owned for T {
    type Dim = ndarray::Ix0;

    #[inline]
    fn from_elements(_: &[usize], elements: Vec<T>) -> Self {
        elements[0]
    }

    #[inline]
    unsafe fn receive(
        _: Option<&[usize]>,
        call: impl FnOnce(Destination) -> Result<bool>,
    ) -> Result<Option<Self>> {
        let mut number = T::zeroed();
        Ok(call(sealed::Output::as_destination(&mut number))?.then_some(number))
    }
}
