//! The parts that go one way between two neighbours, as one series of bytes.
//!
//! The two sides of a block along its last axis share cache lines, and so does each with its halo.
//! Parts like that are therefore woven together, a tile of each in turn, and fetched once for all.

use crate::executor::Layout;
use crate::world::mesh::window::Window;

/// The most bytes in a tile. If each element has a cache line to itself, they still fit in the
/// nearest cache.
const TILE: usize = 2048;
/// Runs at least this long share few cache lines.
const LONG_RUN: usize = 128;

/// How a sender lays its parts out. It suits itself, and tells the receiver in one byte.
#[derive(Clone, Copy, Default)]
pub(super) struct Order {
    /// Whether each part's first index changes fastest.
    pub by_columns: bool,
    pub woven: bool,
    /// Whether its first chunk has an [offer](super::lending), and no data.
    pub offers: bool,
}

impl Order {
    pub fn new(parts: &[Part], by_columns: bool) -> Self {
        let short = |part: &&Part| part.layout(by_columns).run() < LONG_RUN.min(part.bytes);
        Self { by_columns, woven: parts.iter().filter(short).count() > 1, offers: false }
    }

    #[inline]
    pub fn to_byte(self) -> u8 {
        u8::from(self.by_columns) | u8::from(self.woven) << 1 | u8::from(self.offers) << 2
    }

    #[inline]
    pub fn from_byte(byte: u8) -> Self {
        Self { by_columns: byte & 1 != 0, woven: byte & 2 != 0, offers: byte & 4 != 0 }
    }
}

/// A box of an array's elements.
pub(super) struct Part {
    pub window: Window,
    /// By rows, and by columns.
    layouts: [Layout; 2],
    pub element_size: usize,
    pub bytes: usize,
}

impl Part {
    pub fn new(window: Window, element_size: usize) -> Self {
        let layouts = [false, true].map(|by_columns| {
            let mut layout = Layout::default();
            layout.set(&window.view(std::ptr::null_mut()), element_size, None, by_columns);
            layout
        });
        Self { bytes: window.len() * element_size, window, layouts, element_size }
    }

    #[inline]
    pub fn layout(&self, by_columns: bool) -> &Layout {
        &self.layouts[usize::from(by_columns)]
    }
}

/// A place in the series.
#[derive(Clone, Copy, Default)]
pub(super) struct Cursor {
    pub order: Order,
    part: usize,
    /// Where the current tile starts in each part, and how much of this part's has been copied.
    tile: usize,
    copied: usize,
}

impl Cursor {
    #[inline]
    pub fn new(order: Order) -> Self {
        Self { order, ..Self::default() }
    }

    /// Copies the next `bytes` between the parts of `array` and `packed`: out of the array if
    /// `PACK`, and else into it.
    ///
    /// # Safety
    ///
    /// The parts lie in the array and have that many bytes left, and `packed` has room for them.
    #[inline]
    pub unsafe fn copy<const PACK: bool>(
        &mut self,
        parts: &[Part],
        array: *mut u8,
        mut packed: *mut u8,
        mut bytes: usize,
    ) {
        let most = if self.order.woven { TILE } else { usize::MAX };
        while bytes > 0 {
            let part = &parts[self.part];
            let left = part.bytes.saturating_sub(self.tile).min(most) - self.copied;
            let (start, length) = (part.window.start(array), left.min(bytes));
            let layout = part.layout(self.order.by_columns);
            // SAFETY: the caller's promise, and the range lies within the part.
            unsafe { layout.copy_any::<PACK>(start, self.tile + self.copied, packed, length) };
            (packed, bytes) = (packed.wrapping_add(length), bytes - length);
            self.copied += length;
            if length == left {
                (self.part, self.copied) = (self.part + 1, 0);
                if self.part == parts.len() {
                    (self.part, self.tile) = (0, self.tile + TILE);
                }
            }
        }
    }
}
