//! `ndarray`'s arrays and views.

use super::{Fresh, Input, count, resizable, sealed, zeros};
use crate::raw::{Destination, ElementType, Resize, View};
use crate::{Element, Result};
use ndarray::{ArcArray, Array, ArrayBase, ArrayRef, ArrayViewMut, CowArray, Data, Dimension};

#[inline]
fn view<T, D: Dimension>(start: *const T, array: &ArrayRef<T, D>) -> View<'_> {
    if array.is_standard_layout() {
        View::packed(start.cast(), array.shape())
    } else {
        View::strided(start.cast(), array.shape(), array.strides(), size_of::<T>())
    }
}

/// The executor has checked that the number of axes is `D`'s.
pub(crate) fn dimension<D: Dimension>(shape: &[usize]) -> D {
    let mut dimension = D::zeros(shape.len());
    dimension.slice_mut().copy_from_slice(shape);
    dimension
}

impl<T: Element, D: Dimension> Input for ArrayRef<T, D> {
    type Element = T;
    type Owned = Array<T, D>;
    type Indices = Array<usize, D>;
}

impl<T: Element, D: Dimension> sealed::Input for ArrayRef<T, D> {
    #[inline]
    fn as_raw(&self) -> View<'_> {
        view(self.as_ptr(), self)
    }
}

impl<T: Element, D: Dimension> sealed::Output for ArrayRef<T, D> {
    #[inline]
    fn as_raw_mut(&mut self) -> View<'_> {
        view(self.as_mut_ptr(), self)
    }
}

impl<T: Element, S: Data<Elem = T>, D: Dimension> Input for ArrayBase<S, D, T> {
    type Element = T;
    type Owned = Array<T, D>;
    type Indices = Array<usize, D>;
}

impl<T: Element, S: Data<Elem = T>, D: Dimension> sealed::Input for ArrayBase<S, D, T> {
    #[inline]
    fn as_raw(&self) -> View<'_> {
        (**self).as_raw()
    }
}

impl<T: Element, D: Dimension> sealed::Output for ArrayViewMut<'_, T, D> {
    #[inline]
    fn as_raw_mut(&mut self) -> View<'_> {
        (**self).as_raw_mut()
    }
}

macro_rules! owners {
    ($($type:ty),*) => {$(
        impl<T: Element, D: Dimension> sealed::Output for $type {
            #[inline]
            fn as_raw_mut(&mut self) -> View<'_> {
                (**self).as_raw_mut()
            }

            #[inline]
            fn as_destination(&mut self) -> Destination<'_> {
                resizable(self, D::NDIM)
            }
        }

        impl<T: Element, D: Dimension> Resize for $type {
            fn resize(&mut self, shape: &[usize], _: ElementType) -> Option<View<'_>> {
                let zeros = zeros(count(shape)?)?;
                *self = Array::from_shape_vec(dimension::<D>(shape), zeros).ok()?.into();
                Some(sealed::Output::as_raw_mut(self))
            }
        }
    )*};
}

owners!(Array<T, D>, ArcArray<T, D>, CowArray<'_, T, D>);

impl<T: Element, D: Dimension> sealed::Owned for Array<T, D> {
    type Dim = D;

    #[inline]
    fn from_elements(shape: &[usize], elements: Vec<T>) -> Self {
        Self::from_shape_vec(dimension::<D>(shape), elements).expect("the shape was counted")
    }

    #[inline]
    unsafe fn receive(
        likely: Option<&[usize]>,
        call: impl FnOnce(Destination) -> Result<bool>,
    ) -> Result<Option<Self>> {
        // SAFETY: the caller's promise.
        Ok(unsafe { Fresh::receive(Vec::new(), D::NDIM, likely, call) }?
            .map(|Fresh { elements, shape }| Self::from_elements(&shape, elements)))
    }
}
