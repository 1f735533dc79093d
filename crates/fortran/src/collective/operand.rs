//! A collective's argument, as the core takes arrays.

use crate::descriptor::{Descriptor, Head, MAX_RANK, class};
use rankwise::raw::{ElementType, Kind, View};
use std::mem::MaybeUninit;

/// Its axes are in reverse, which makes Fortran's order the core's.
pub struct Operand {
    pub element: ElementType,
    pub len: usize,
    data: *mut u8,
    rank: usize,
    is_packed: bool,
    shape: [MaybeUninit<usize>; MAX_RANK],
    /// In bytes.
    strides: [MaybeUninit<isize>; MAX_RANK],
}

#[inline]
fn element_type(Head { class, element_bytes: size, .. }: Head) -> ElementType {
    let kind = match class {
        class::INTEGER => Kind::Signed,
        class::UNSIGNED => Kind::Unsigned,
        class::REAL => Kind::Float,
        class::COMPLEX => Kind::Complex,
        _ => Kind::Opaque,
    };
    ElementType { kind, size }
}

impl Operand {
    #[inline(always)]
    pub fn new(descriptor: Descriptor) -> Self {
        Self::spanning(descriptor, descriptor.head().span)
    }

    /// With `span` in place of the descriptor's own.
    #[inline(always)]
    pub fn spanning(descriptor: Descriptor, span: isize) -> Self {
        let head = descriptor.head();
        let size = head.element_bytes as isize;
        let mut operand = Self {
            element: element_type(head),
            len: 1,
            data: head.data,
            rank: head.rank.into(),
            is_packed: true,
            shape: [MaybeUninit::uninit(); MAX_RANK],
            strides: [MaybeUninit::uninit(); MAX_RANK],
        };
        let mut packed = size;
        for (axis, at) in descriptor.axes().iter().zip((0..operand.rank).rev()) {
            let (extent, stride) = (axis.extent(), axis.stride.wrapping_mul(span));
            operand.is_packed &= stride == packed || extent <= 1;
            packed = packed.wrapping_mul(extent as isize);
            operand.len = operand.len.wrapping_mul(extent);
            operand.shape[at].write(extent);
            operand.strides[at].write(stride);
        }
        // A component that is not allocated has no bounds either.
        if head.data.is_null() {
            operand.shape[0].write(0);
            (operand.data, operand.rank, operand.is_packed) = (std::ptr::dangling_mut(), 1, true);
        }
        operand
    }

    #[inline(always)]
    pub fn view(&self) -> View<'_> {
        // SAFETY: `new` wrote that many of each, and strides only matter if it is not packed.
        unsafe {
            let shape = std::slice::from_raw_parts(self.shape.as_ptr().cast(), self.rank);
            if self.is_packed {
                return View::packed(self.data, shape);
            }
            let strides = std::slice::from_raw_parts(self.strides.as_ptr().cast(), self.rank);
            View::strided(self.data, shape, strides, 1)
        }
    }
}
