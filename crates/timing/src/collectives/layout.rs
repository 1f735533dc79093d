//! How an array lies in its buffer. Each piece is a matrix, as nearly square as powers of two allow.
//!
//! `bench/mpi/layout.c` does the same.

use rankwise::Axis;
use rankwise::ndarray::{ArrayViewMut2, ShapeBuilder};

/// The elements between one row of a [`Layout::Window`] and the next.
const BORDER: usize = 2;

/// In all but the last, the pieces lie one below another.
#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    /// In row-major order.
    Packed,
    /// In every other place.
    Strided,
    /// From the last place to the first.
    Reversed,
    /// In column-major order.
    Transposed,
    /// Within a wider matrix, as an array with a halo is.
    Window,
    /// In row-major order, with the pieces side by side.
    Inner,
}

impl Layout {
    /// The places that `pieces` of `len` elements take up.
    pub fn room(self, pieces: usize, len: usize) -> usize {
        let each = match self {
            Self::Strided => len.saturating_mul(2),
            Self::Window => len.saturating_add(BORDER.saturating_mul(shape(len)[0])),
            _ => len,
        };
        each.saturating_mul(pieces)
    }
}

/// The rows and columns of a piece.
fn shape(len: usize) -> [usize; 2] {
    let columns = 1 << len.trailing_zeros().min(len.max(1).ilog2() / 2);
    [len / columns, columns]
}

/// Some pieces in a layout.
#[derive(Clone, Copy)]
pub struct Matrix {
    layout: Layout,
    pieces: usize,
    /// Of one piece.
    shape: [usize; 2],
}

impl Matrix {
    pub fn new(layout: Layout, pieces: usize, len: usize) -> Self {
        Self { layout, pieces, shape: shape(len) }
    }

    pub fn elements(&self) -> usize {
        self.pieces * self.shape[0] * self.shape[1]
    }

    /// The axis along which the pieces are joined.
    pub fn axis(&self) -> Axis {
        Axis(usize::from(self.layout == Layout::Inner))
    }

    /// Where element `i` lies, counting piece by piece and in each row by row.
    pub fn place(&self, i: usize) -> usize {
        let Self { layout, pieces, shape: [rows, columns] } = *self;
        let (row, column) = (i >> columns.ilog2(), i & (columns - 1));
        match layout {
            Layout::Packed => i,
            Layout::Strided => 2 * i,
            Layout::Reversed => pieces * rows * columns - 1 - i,
            Layout::Transposed => column * pieces * rows + row,
            Layout::Window => row * (columns + BORDER) + BORDER / 2 + column,
            Layout::Inner => (row % rows * pieces + row / rows) * columns + column,
        }
    }

    #[inline]
    pub fn view<'a>(&self, buffer: &'a mut [f64]) -> ArrayViewMut2<'a, f64> {
        let Self { layout, pieces, shape: [rows, columns] } = *self;
        let stacked = (pieces * rows, columns);
        let view = match layout {
            Layout::Packed | Layout::Reversed => ArrayViewMut2::from_shape(stacked, buffer),
            Layout::Strided => ArrayViewMut2::from_shape(stacked.strides((2 * columns, 2)), buffer),
            Layout::Transposed => ArrayViewMut2::from_shape(stacked.f(), buffer),
            Layout::Window => {
                let shape = stacked.strides((columns + BORDER, 1));
                ArrayViewMut2::from_shape(shape, &mut buffer[BORDER / 2..])
            }
            Layout::Inner => ArrayViewMut2::from_shape((rows, pieces * columns), buffer),
        };
        let mut view = view.expect("the buffer has the layout's room");
        if layout == Layout::Reversed {
            view.invert_axis(Axis(0));
            view.invert_axis(Axis(1));
        }
        view
    }
}
