//! The containers whose elements can be added in bulk.

use ndarray::{ArrayBase, ArrayRef, ArrayView, ArrayView1, Data, Dimension, Ix1};

/// A slice, a `Vec`, a fixed-size array, or an `ndarray` array or view of any layout.
pub trait Values {
    /// The type of the elements.
    type Element;
    /// The number of axes.
    type Dim: Dimension;

    /// A view of all the elements.
    fn values(&self) -> ArrayView<'_, Self::Element, Self::Dim>;
}

impl<T> Values for [T] {
    type Element = T;
    type Dim = Ix1;

    fn values(&self) -> ArrayView1<'_, T> {
        self.into()
    }
}

impl<T, const N: usize> Values for [T; N] {
    type Element = T;
    type Dim = Ix1;

    fn values(&self) -> ArrayView1<'_, T> {
        self.as_slice().into()
    }
}

impl<T> Values for Vec<T> {
    type Element = T;
    type Dim = Ix1;

    fn values(&self) -> ArrayView1<'_, T> {
        self.as_slice().into()
    }
}

impl<T, D: Dimension> Values for ArrayRef<T, D> {
    type Element = T;
    type Dim = D;

    fn values(&self) -> ArrayView<'_, T, D> {
        self.view()
    }
}

impl<S: Data, D: Dimension> Values for ArrayBase<S, D> {
    type Element = S::Elem;
    type Dim = D;

    fn values(&self) -> ArrayView<'_, S::Elem, D> {
        self.view()
    }
}
