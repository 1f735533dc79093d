//! Any array's elements, for the calls that compute on them outside the executor.

use super::{Input, Output, sealed};
use crate::Element;
use crate::executor::{Layout, Port};
use crate::raw::View;
use ndarray::{ArrayBase, ArrayD, ArrayViewD, ArrayViewMutD, Axis, IxDyn, RawData};
use ndarray::{ShapeBuilder, StrideShape};
use std::marker::PhantomData;
use std::ops::Range;
use std::slice::{from_raw_parts, from_raw_parts_mut};

/// A borrowed array. Ranges and indices count its elements in row-major order.
#[derive(Clone, Copy)]
pub(crate) struct Elements<'a, T> {
    view: View<'a>,
    borrow: PhantomData<&'a [T]>,
}

impl<'a, T: Element> Elements<'a, T> {
    #[inline]
    pub fn of(array: &'a (impl Input<Element = T> + ?Sized)) -> Self {
        Self { view: array.as_raw(), borrow: PhantomData }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.view.len
    }

    #[inline]
    pub fn shape(&self) -> &[usize] {
        self.view.shape()
    }

    /// `None` unless they lie in row-major order with no gaps.
    #[inline]
    pub fn as_slice(&self) -> Option<&'a [T]> {
        // SAFETY: a packed view of an `Input` is that many of its elements, side by side.
        (self.view.strides().is_none())
            .then(|| unsafe { from_raw_parts(self.view.start.cast(), self.len()) })
    }

    /// The elements at `range`: where they lie if they are adjacent, and else copied to `scratch`.
    #[inline]
    pub fn run<'s>(&'s self, range: Range<usize>, scratch: &'s mut Vec<T>) -> &'s [T] {
        if let Some(all) = self.as_slice() {
            return &all[range];
        }
        scratch.clear();
        self.append(range, scratch);
        scratch
    }

    /// Copies the elements at `range` to the end of `out`.
    #[inline]
    pub fn append(&self, range: Range<usize>, out: &mut Vec<T>) {
        out.reserve(range.len());
        // SAFETY: both sides have that many bytes, and the read fills the room.
        self.with_port(&range, |port, bytes| unsafe {
            port.read(out.spare_capacity_mut().as_mut_ptr().cast(), bytes);
            out.set_len(out.len() + range.len());
        });
    }

    /// # Safety
    ///
    /// There is room for all the elements at `to`.
    pub unsafe fn copy_to(&self, to: *mut T) {
        // SAFETY: the caller's promise.
        self.with_port(&(0..self.len()), |port, bytes| unsafe { port.read(to.cast(), bytes) });
    }

    pub fn to_view(self) -> ArrayViewD<'a, T> {
        // SAFETY: these are the array's elements, and it is borrowed for `'a`.
        self.describe(|shape, lowest| unsafe { ArrayViewD::from_shape_ptr(shape, lowest) })
    }

    /// Calls `copy` with the place and the size in bytes of a range, unless that is empty.
    #[inline]
    fn with_port(&self, range: &Range<usize>, copy: impl FnOnce(Port, usize)) {
        assert!(range.end <= self.len());
        if !range.is_empty() {
            let (size, mut layout) = (size_of::<T>(), Layout::default());
            let (port, _) = Port::of(&self.view, size, None, false, &mut layout);
            copy(port.after(range.start * size), range.len() * size);
        }
    }

    /// The `ndarray` view that `make` builds from the elements' layout and lowest address.
    fn describe<S: RawData>(
        self,
        make: impl FnOnce(StrideShape<IxDyn>, *mut T) -> ArrayBase<S, IxDyn>,
    ) -> ArrayBase<S, IxDyn> {
        let (shape, start) = (self.shape(), self.view.start.cast::<T>());
        let Some(strides) = self.view.strides().filter(|_| self.len() > 0) else {
            return make(shape.into(), start);
        };
        // `ndarray` takes only strides that are not negative, so such axes are turned twice.
        let reversed = || (0..shape.len()).filter(|&axis| strides[axis] < 0);
        let lowest: isize = reversed().map(|axis| (shape[axis] - 1) as isize * strides[axis]).sum();
        let mut steps = IxDyn::zeros(shape.len());
        (0..shape.len()).for_each(|axis| steps[axis] = strides[axis].unsigned_abs());
        // The strides of a typed input count elements.
        let mut view = make(IxDyn(shape).strides(steps), start.wrapping_offset(lowest));
        reversed().for_each(|axis| view.invert_axis(Axis(axis)));
        view
    }
}

/// An array that is borrowed for writing.
pub(crate) struct ElementsMut<'a, T> {
    /// Never handed out with this lifetime.
    elements: Elements<'a, T>,
    borrow: PhantomData<&'a mut [T]>,
}

impl<'a, T: Element> ElementsMut<'a, T> {
    #[inline]
    pub fn of(array: &'a mut (impl Output<Element = T> + ?Sized)) -> Self {
        let elements = Elements { view: array.as_raw_mut(), borrow: PhantomData };
        Self { elements, borrow: PhantomData }
    }

    /// # Safety
    ///
    /// As for [`Typed::new`](crate::raw::Typed::new).
    pub unsafe fn from_view(view: View<'a>) -> Self {
        Self { elements: Elements { view, borrow: PhantomData }, borrow: PhantomData }
    }

    #[inline]
    pub fn read(&self) -> Elements<'_, T> {
        self.elements
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.elements.len()
    }

    #[inline]
    pub fn shape(&self) -> &[usize] {
        self.elements.shape()
    }

    /// Overwrites the elements from `start` on.
    #[inline]
    pub fn write(&mut self, start: usize, run: &[T]) {
        // SAFETY: both sides have that many bytes, and nothing else refers to the array.
        let write = |port: Port, bytes| unsafe { port.write(run.as_ptr().cast(), bytes) };
        self.elements.with_port(&(start..start + run.len()), write);
    }

    /// `None` unless they lie in row-major order with no gaps.
    #[inline]
    pub fn as_slice_mut(&mut self) -> Option<&mut [T]> {
        let view = &self.elements.view;
        // SAFETY: as in `as_slice`, and nothing else refers to the array.
        view.strides().is_none().then(|| unsafe { from_raw_parts_mut(view.start.cast(), view.len) })
    }

    pub fn view_mut(&mut self) -> ArrayViewMutD<'_, T> {
        // SAFETY: nothing else refers to the array, and no two elements of an `Output` overlap.
        self.elements
            .describe(|shape, lowest| unsafe { ArrayViewMutD::from_shape_ptr(shape, lowest) })
    }
}

impl<T: Element> Input for ElementsMut<'_, T> {
    type Element = T;
    type Owned = ArrayD<T>;
    type Indices = ArrayD<usize>;
}

impl<T: Element> sealed::Input for ElementsMut<'_, T> {
    #[inline]
    fn as_raw(&self) -> View<'_> {
        self.elements.view
    }
}

impl<T: Element> sealed::Output for ElementsMut<'_, T> {
    #[inline]
    fn as_raw_mut(&mut self) -> View<'_> {
        self.elements.view
    }
}
