//! What a message says of itself.
//!
//! It lies in the label of the message's first record, with up to 32 bytes of data. The shape of
//! an array with two or more axes goes at the start of that record's body.

use crate::raw::{ElementType, Kind};
use rankwise_transport::{LABEL_BYTES, Record};
use smallvec::SmallVec;
use std::fmt;

#[derive(Clone, Copy)]
#[repr(C)]
struct Label {
    tag: u32,
    size: u32,
    /// Zero for a value.
    kind: u8,
    ndim: u8,
    /// Whether the data follows in the label.
    inline: bool,
    len: u64,
}

const INLINE: usize = LABEL_BYTES - size_of::<Label>();
const LINE: usize = 64;

/// What [`World::probe`](crate::World::probe) tells of a message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Envelope {
    pub(crate) from: usize,
    pub(crate) tag: u32,
    /// `None` for a value, which is a list of bytes.
    pub(crate) element: Option<ElementType>,
    pub(crate) shape: SmallVec<[usize; 2]>,
}

impl Envelope {
    /// The rank that sent it.
    pub fn sender(&self) -> usize {
        self.from
    }

    /// The array's shape, or `None` if the message is a value.
    pub fn shape(&self) -> Option<&[usize]> {
        self.element.map(|_| &self.shape[..])
    }

    /// The size of its data.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.shape.iter().fold(self.element.map_or(1, |element| element.size), |bytes, &n| {
            bytes.saturating_mul(n)
        })
    }

    /// The bytes at the start of the first body that are not data.
    #[inline]
    pub(super) fn preamble(ndim: usize) -> usize {
        if ndim > 1 { (ndim * size_of::<u64>()).next_multiple_of(LINE) } else { 0 }
    }

    /// Whether all of a message's data goes in its label.
    #[inline]
    pub(super) fn is_inline(ndim: usize, bytes: usize) -> bool {
        ndim <= 1 && bytes <= INLINE
    }

    /// Writes an envelope, and gives the place for the record's data.
    ///
    /// # Safety
    ///
    /// The record has been reserved, with room for the [`Envelope::preamble`].
    #[inline]
    pub(super) unsafe fn seal(
        record: Record,
        tag: u32,
        element: Option<ElementType>,
        shape: &[usize],
        inline: bool,
    ) -> *mut u8 {
        let (size, kind) =
            element.map_or((1, 0), |element| (element.size as u32, element.kind as u8));
        let (ndim, len) = (shape.len() as u8, shape.first().map_or(0, |&len| len as u64));
        // SAFETY: the caller's promise; labels and bodies are aligned.
        unsafe {
            record.label.cast::<Label>().write(Label { tag, size, kind, ndim, inline, len });
            for (axis, &extent) in shape.iter().enumerate().skip(1) {
                record.body.cast::<u64>().add(axis).write(extent as u64);
            }
        }
        Self::data(record, shape.len(), inline)
    }

    #[inline]
    pub(super) fn data(record: Record, ndim: usize, inline: bool) -> *mut u8 {
        match inline {
            true => record.label.wrapping_add(size_of::<Label>()),
            false => record.body.wrapping_add(Self::preamble(ndim)),
        }
    }

    /// Reads an envelope, and gives the place and length of the record's data.
    ///
    /// # Safety
    ///
    /// [`Envelope::seal`] wrote the record.
    #[inline]
    pub(super) unsafe fn open(from: usize, record: Record) -> (Self, (*const u8, usize)) {
        // SAFETY: the caller's promise.
        let Label { tag, size, kind, ndim, inline, len } =
            unsafe { record.label.cast::<Label>().read() };
        let mut shape = SmallVec::new();
        for axis in 0..usize::from(ndim) {
            // SAFETY: as above.
            let later = || unsafe { record.body.cast::<u64>().add(axis).read() };
            shape.push(if axis == 0 { len } else { later() } as usize);
        }
        let element = Kind::from_code(kind).map(|kind| ElementType { kind, size: size as usize });
        let envelope = Self { from, tag, element, shape };
        let length =
            if inline { envelope.bytes() } else { record.length - Self::preamble(ndim.into()) };
        (envelope, (Self::data(record, ndim.into(), inline), length))
    }
}

/// As `f64[3, 4]`, or "a value".
impl fmt::Display for Envelope {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.element {
            Some(element) => write!(f, "{element}{:?}", &self.shape[..]),
            None => f.write_str("a value"),
        }
    }
}
