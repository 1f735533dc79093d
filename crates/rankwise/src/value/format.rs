//! The bytes of a value: a tag, then what the tag calls for.
//!
//! ```text
//! UNIT | NONE | FALSE | TRUE
//! SOME value
//! I8 .. F64, CHAR   the bits, in the machine's byte order as arrays are
//! STR | BYTES       length, bytes
//! LIST              length hint, values, END
//! MAP               length hint, keys and values in turn, END
//! PACKED            a number's tag, count as 8 bytes, that many numbers with no tags
//! PACKED            a number's tag, ATTACHED: the numbers are in the next attachment
//! ```
//!
//! A value that has [attachments](super::attachment) opens with a `MARK` for each.
//!
//! Lengths are LEB128. As in JSON, a tuple is a list, a struct is a map, a newtype is its content, a
//! unit variant is its name, and any other variant is a map from its name to its content. Those are
//! the forms that serde looks for once it has buffered a value.

use super::Fault;

pub(super) mod tag {
    pub const END: u8 = 0;
    pub const UNIT: u8 = 1;
    pub const NONE: u8 = 2;
    pub const SOME: u8 = 3;
    pub const FALSE: u8 = 4;
    pub const TRUE: u8 = 5;
    pub const CHAR: u8 = 6;
    pub const STR: u8 = 7;
    pub const BYTES: u8 = 8;
    pub const LIST: u8 = 9;
    pub const MAP: u8 = 10;
    pub const PACKED: u8 = 11;
    /// Plus the logarithm of the width of the attachment's numbers.
    pub const MARK: u8 = 12;
    // A number's low four bits are the logarithm of its width.
    pub const I8: u8 = 0x10;
    pub const I16: u8 = 0x11;
    pub const I32: u8 = 0x12;
    pub const I64: u8 = 0x13;
    pub const I128: u8 = 0x14;
    pub const U8: u8 = 0x20;
    pub const U16: u8 = 0x21;
    pub const U32: u8 = 0x22;
    pub const U64: u8 = 0x23;
    pub const U128: u8 = 0x24;
    pub const F32: u8 = 0x32;
    pub const F64: u8 = 0x33;
    pub const ISIZE: u8 = I8 + size_of::<isize>().ilog2() as u8;
    pub const USIZE: u8 = U8 + size_of::<usize>().ilog2() as u8;
}

/// In place of a count.
pub(super) const ATTACHED: u64 = u64::MAX;

/// The bytes in a number with this tag.
#[inline]
pub(super) fn width(number: u8) -> usize {
    1 << (number & 0xf)
}

/// Serde recurses, and this many levels fit a small thread's stack even in a debug build.
pub(super) const MAX_DEPTH: usize = 512;

/// Whether types with a textual and a compact form use the first. They must: serde claims to be
/// such a format while it replays a buffered value, whatever wrote that value.
pub(super) const HUMAN_READABLE: bool = true;

/// How many options, newtypes, lists and maps are open.
#[derive(Default)]
pub(super) struct Depth(usize);

impl Depth {
    #[inline]
    pub fn enter(&mut self) -> Result<(), Fault> {
        if self.0 == MAX_DEPTH {
            return Err(Fault::new(format_args!("it is nested more than {MAX_DEPTH} levels deep")));
        }
        self.0 += 1;
        Ok(())
    }

    #[inline]
    pub fn leave(&mut self) {
        self.0 -= 1;
    }
}
