//! gfortran's description of an array, or of a scalar as an array of rank 0.

use std::mem::MaybeUninit;
use std::ptr::null_mut;

pub const MAX_RANK: usize = 15;

/// The codes of [`Head::class`].
pub mod class {
    pub const INTEGER: i8 = 1;
    pub const LOGICAL: i8 = 2;
    pub const REAL: i8 = 3;
    pub const COMPLEX: i8 = 4;
    pub const DERIVED: i8 = 5;
    pub const CHARACTER: i8 = 6;
    /// A bare address, such as a token.
    pub const VOID: i8 = 10;
    /// Of `-funsigned`.
    pub const UNSIGNED: i8 = 13;
}

/// The part before the axes.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Head {
    pub data: *mut u8,
    pub offset: isize,
    pub element_bytes: usize,
    version: i32,
    pub rank: u8,
    pub class: i8,
    attribute: i16,
    /// The bytes in one unit of stride.
    pub span: isize,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Axis {
    pub stride: isize,
    pub lower: isize,
    pub upper: isize,
}

impl Axis {
    #[inline]
    pub fn extent(&self) -> usize {
        self.upper.wrapping_sub(self.lower).wrapping_add(1).max(0) as usize
    }
}

/// The compiler's own descriptor, which has only as many axes as it needs.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Descriptor(pub *mut Head);

impl Descriptor {
    #[inline]
    pub const fn bytes_for(axes: usize) -> usize {
        size_of::<Head>() + axes * size_of::<Axis>()
    }

    #[inline]
    pub fn given(self) -> Option<Self> {
        (!self.0.is_null()).then_some(self)
    }

    #[inline]
    pub fn head(self) -> Head {
        // SAFETY: the compiler passed it.
        unsafe { self.0.read() }
    }

    #[inline]
    pub fn set_data(self, data: *mut u8) {
        // SAFETY: as above.
        unsafe { (*self.0).data = data };
    }

    #[inline]
    pub fn axes<'a>(self) -> &'a [Axis] {
        // SAFETY: as above, and the axes follow the head.
        unsafe { std::slice::from_raw_parts(self.0.add(1).cast(), self.head().rank.into()) }
    }

    /// The bytes of the head and the axes.
    #[inline]
    pub fn bytes(self) -> usize {
        Self::bytes_for(self.head().rank.into())
    }

    /// Copies the head and axes, and as much of the `bytes` in all as can be read. Only a
    /// polymorphic array has that much, and nothing says which arrays those are.
    ///
    /// # Safety
    ///
    /// `to` has room for both.
    #[inline(always)]
    pub unsafe fn copy_to(self, to: *mut u8, bytes: usize) {
        let (from, least) = (self.0.cast::<u8>(), self.bytes());
        // SAFETY: that much is mapped, and the rest is the caller's promise.
        unsafe {
            // A list is the common case, and this spares it a call.
            if self.head().rank == 1 && bytes <= least {
                type List = [MaybeUninit<usize>; Descriptor::bytes_for(1) / size_of::<usize>()];
                return to.cast::<List>().write_unaligned(from.cast::<List>().read());
            }
            self.copy_any(to, bytes.max(least));
        }
    }

    #[inline(never)]
    unsafe fn copy_any(self, to: *mut u8, bytes: usize) {
        // SAFETY: as for `copy_to`.
        unsafe { to.copy_from_nonoverlapping(self.0.cast(), self.readable(bytes)) };
    }

    fn readable(self, bytes: usize) -> usize {
        /// No page is smaller.
        const PAGE: usize = 4096;
        let known = (self.0.addr() + self.bytes()).next_multiple_of(PAGE) - self.0.addr();
        if bytes <= known || is_mapped(self.0.addr() + known) { bytes } else { known }
    }

    /// The bytes of the elements, if they are side by side.
    pub fn data_bytes(self) -> usize {
        self.axes().iter().map(Axis::extent).product::<usize>() * self.head().element_bytes
    }

    /// Counts every axis from 1. A getter takes it that the array which it fills does.
    #[inline]
    pub fn count_from_one(self) {
        let mut offset = 0;
        // SAFETY: the compiler passed it, with that many axes.
        unsafe {
            for axis in std::slice::from_raw_parts_mut(
                self.0.add(1).cast::<Axis>(),
                self.head().rank.into(),
            ) {
                (axis.lower, axis.upper) = (1, axis.extent() as isize);
                offset -= axis.stride;
            }
            (*self.0).offset = offset;
        }
    }

    /// Gives an array that has no memory no elements either.
    #[cold]
    #[inline(never)]
    pub fn empty_if_unallocated(self) {
        let Head { data, rank, .. } = self.head();
        for axis in (0..rank.into()).filter(|_| data.is_null()) {
            let empty = Axis { stride: 1, lower: 1, upper: 0 };
            // SAFETY: the compiler passed it, with that many axes.
            unsafe { self.0.add(1).cast::<Axis>().add(axis).write(empty) };
        }
    }

    /// Makes this a list from `malloc`, counted from 0, as a function's result is.
    pub fn set_list(self, data: *mut u8, len: usize, element_bytes: usize) {
        let (span, upper) = (element_bytes as isize, len as isize - 1);
        // SAFETY: the compiler passed it, with room for one axis.
        unsafe {
            *self.0 = Head { data, offset: 0, element_bytes, span, ..self.head() };
            self.0.add(1).cast::<Axis>().write(Axis { stride: 1, lower: 0, upper });
        }
    }
}

/// Whether this process has memory at `address`.
#[cold]
pub fn is_mapped(address: usize) -> bool {
    let page = std::ptr::without_provenance_mut(address & !(rustix::param::page_size() - 1));
    // SAFETY: this only asks, and one page has one byte of answer.
    unsafe { libc::mincore(page, 1, &mut 0) == 0 }
}

/// A descriptor of the runtime's own. It has room for every axis and co-axis, and for the token
/// and the dynamic type that may follow them.
#[repr(C)]
pub struct Spare {
    head: Head,
    axes: [Axis; MAX_RANK + 1],
}

impl Spare {
    /// Describes an array that is not allocated.
    pub fn new() -> Self {
        let (data, axes) = (null_mut(), Default::default());
        let (offset, element_bytes, version, rank, class, attribute, span) = Default::default();
        Self {
            head: Head { data, offset, element_bytes, version, rank, class, attribute, span },
            axes,
        }
    }

    pub fn descriptor(&mut self) -> Descriptor {
        Descriptor(std::ptr::from_mut(self).cast())
    }
}
