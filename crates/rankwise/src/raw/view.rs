//! An array with its type forgotten.

use std::marker::PhantomData;
use std::ptr::null;
use std::slice::{from_raw_parts, from_ref};

/// The most axes that an array can have.
pub const MAX_DIMENSIONS: usize = 64;

/// Where an array's elements lie.
#[derive(Clone, Copy)]
pub struct View<'a> {
    /// The element whose indices are all zero.
    pub(crate) start: *mut u8,
    /// The number of elements.
    pub(crate) len: usize,
    ndim: usize,
    /// Null for a plain list, whose shape is its `len`.
    shape: *const usize,
    /// Null if the elements are in row-major order with no gaps.
    strides: *const isize,
    /// The bytes in one unit of stride.
    pub(crate) unit: usize,
    borrow: PhantomData<&'a ()>,
}

impl<'a> View<'a> {
    /// `len` elements side by side, with one axis.
    #[inline]
    pub fn list(start: *const u8, len: usize) -> Self {
        let (start, borrow) = (start.cast_mut(), PhantomData);
        Self { start, len, ndim: 1, shape: null(), strides: null(), unit: 0, borrow }
    }

    /// Elements in row-major order with no gaps. An empty `shape` is one element.
    #[inline]
    pub fn packed(start: *const u8, shape: &'a [usize]) -> Self {
        let len = shape.iter().fold(1usize, |len, &extent| len.saturating_mul(extent));
        Self { ndim: shape.len(), shape: shape.as_ptr(), ..Self::list(start, len) }
    }

    /// Elements that are `strides[axis] * unit` bytes apart along each axis.
    #[inline]
    pub fn strided(
        start: *const u8,
        shape: &'a [usize],
        strides: &'a [isize],
        unit: usize,
    ) -> Self {
        assert_eq!(shape.len(), strides.len());
        Self { strides: strides.as_ptr(), unit, ..Self::packed(start, shape) }
    }

    /// The extent along each axis.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        if self.shape.is_null() {
            from_ref(&self.len)
        } else {
            // SAFETY: it came from a slice of this length, which `'a` keeps alive.
            unsafe { from_raw_parts(self.shape, self.ndim) }
        }
    }

    /// `None` for a packed view.
    #[inline]
    pub(crate) fn strides(&self) -> Option<&[isize]> {
        // SAFETY: it came from a slice of this length, which `'a` keeps alive.
        (!self.strides.is_null()).then(|| unsafe { from_raw_parts(self.strides, self.ndim) })
    }

    /// The bytes from one index to the next along `axis`.
    #[inline]
    pub(crate) fn stride(&self, axis: usize, element_size: usize) -> isize {
        match self.strides() {
            Some(strides) => strides[axis].wrapping_mul(self.unit as isize),
            None => {
                let inner = self.shape()[axis + 1..].iter();
                inner.fold(element_size, |bytes, &extent| bytes.wrapping_mul(extent)) as isize
            }
        }
    }

    /// Gives `note` the words that say how the elements lie: the number of axes, the unit of
    /// stride, the extents, and the strides if it has any.
    #[inline]
    pub(crate) fn describe(&self, mut note: impl FnMut(u64)) {
        note(self.ndim as u64);
        note(self.unit as u64);
        self.shape().iter().for_each(|&extent| note(extent as u64));
        self.strides().unwrap_or_default().iter().for_each(|&stride| note(stride as u64));
    }

    /// Whether it is quicker to walk with the last index changing fastest, as in C order, than with
    /// the first. `None` where it makes no difference.
    pub(crate) fn favours_rows(&self) -> Option<bool> {
        let mut long = (0..self.ndim).filter(|&axis| self.shape()[axis] > 1);
        let (first, last) = long.next().zip(long.next_back()).filter(|_| self.len > 0)?;
        Some(self.strides().is_none_or(|strides| strides[first].abs() >= strides[last].abs()))
    }

    /// Frees the view from the borrow that it was made under.
    ///
    /// # Safety
    ///
    /// The array's shape and strides stay where they are for as long as the view is used.
    #[inline]
    pub(crate) unsafe fn unbound<'b>(self) -> View<'b> {
        let Self { start, len, ndim, shape, strides, unit, .. } = self;
        View { start, len, ndim, shape, strides, unit, borrow: PhantomData }
    }
}
