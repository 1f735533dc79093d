//! Arrays that peers on the same host reach without a copy.

use super::nd::dimension;
use super::{Input, count, resizable, sealed};
use crate::Element;
use crate::raw::{Destination, ElementType, Resize, View};
use ndarray::{Array, ArrayRef, ArrayViewMut, Dimension};
use rankwise_transport::{Buffer, Host};
use std::alloc::Layout;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::{fmt, io};

/// An array from [`World::alloc`](crate::World::alloc). It derefs to `ndarray`'s [`ArrayRef`].
///
/// During a collective, peers on this host read and write it, or any view or slice of it, where it
/// lies. At all other times it is this rank's alone. It may outlive its world.
pub struct SharedArray<T: Element, D: Dimension> {
    /// Leads into `buffer`, and is never handed out with this lifetime.
    view: ArrayViewMut<'static, T, D>,
    buffer: Buffer,
    host: Arc<Host>,
}

impl<T: Element, D: Dimension> SharedArray<T, D> {
    /// Zeros in row-major order, in a buffer of at least `least_bytes`.
    pub(crate) fn zeros(host: &Arc<Host>, shape: D, least_bytes: usize) -> io::Result<Self> {
        let layout = count(shape.slice()).and_then(|len| len.checked_mul(size_of::<T>())).and_then(
            |bytes| Layout::from_size_align(bytes.max(least_bytes), align_of::<T>()).ok(),
        );
        let buffer = Buffer::new(host, layout.ok_or(io::ErrorKind::OutOfMemory)?)?;
        // SAFETY: the buffer is large enough, aligned and ours alone, and zero is a valid `T`.
        let view = unsafe { ArrayViewMut::from_shape_ptr(shape, buffer.start().as_ptr().cast()) };
        Ok(Self { view, buffer, host: Arc::clone(host) })
    }
}

impl<T: Element, D: Dimension> Deref for SharedArray<T, D> {
    type Target = ArrayRef<T, D>;

    #[inline]
    fn deref(&self) -> &Self::Target {
        &self.view
    }
}

impl<T: Element, D: Dimension> DerefMut for SharedArray<T, D> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.view
    }
}

impl<T: Element + fmt::Debug, D: Dimension> fmt::Debug for SharedArray<T, D> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.view.fmt(f)
    }
}

impl<T: Element, D: Dimension> Input for SharedArray<T, D> {
    type Element = T;
    type Owned = Array<T, D>;
    type Indices = Array<usize, D>;
}

impl<T: Element, D: Dimension> sealed::Input for SharedArray<T, D> {
    #[inline]
    fn as_raw(&self) -> View<'_> {
        self.view.as_raw()
    }
}

impl<T: Element, D: Dimension> sealed::Output for SharedArray<T, D> {
    #[inline]
    fn as_raw_mut(&mut self) -> View<'_> {
        self.view.as_raw_mut()
    }

    #[inline]
    fn as_destination(&mut self) -> Destination<'_> {
        resizable(self, D::NDIM)
    }
}

impl<T: Element, D: Dimension> Resize for SharedArray<T, D> {
    fn resize(&mut self, shape: &[usize], _: ElementType) -> Option<View<'_>> {
        let least_bytes = if self.buffer.is_shared() { Buffer::LEAST_SHARED } else { 0 };
        *self = Self::zeros(&self.host, dimension(shape), least_bytes).ok()?;
        Some(sealed::Output::as_raw_mut(self))
    }
}
