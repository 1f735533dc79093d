//! A box of indices within an array of any layout.

use crate::raw::View;
use std::ops::Range;

/// Where the box lies, given where the array starts. It serves every array of the same layout.
#[derive(Clone)]
pub(super) struct Window {
    /// These two are in bytes.
    offset: isize,
    strides: Vec<isize>,
    shape: Vec<usize>,
}

impl Window {
    /// The elements of `array` at `ranges`, one for each axis, which lie within it.
    pub fn of(array: &View, element_size: usize, ranges: &[Range<usize>]) -> Self {
        let mut window = Self { offset: 0, strides: Vec::new(), shape: Vec::new() };
        for (axis, (range, &extent)) in ranges.iter().zip(array.shape()).enumerate().rev() {
            assert!(range.end <= extent);
            let stride = array.stride(axis, element_size);
            window.offset = window.offset.wrapping_add(stride.wrapping_mul(range.start as isize));
            // Such axes say nothing, and a message with few axes is cheaper to describe.
            if range.len() != 1 {
                window.strides.insert(0, stride);
                window.shape.insert(0, range.len());
            }
        }
        window
    }

    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// Its offset, and then its strides.
    pub fn place(&self) -> impl Iterator<Item = isize> {
        [self.offset].into_iter().chain(self.strides.iter().copied())
    }

    #[inline]
    pub fn start(&self, array: *mut u8) -> *mut u8 {
        array.wrapping_offset(self.offset)
    }

    #[inline]
    pub fn view(&self, array: *mut u8) -> View<'_> {
        View::strided(self.start(array), &self.shape, &self.strides, 1)
    }
}
