//! What a message says of itself.
//!
//! It lies in the label of the message's first record, with up to 32 bytes of data. The shape of
//! an array with two or more axes goes at the start of that record's body, and then the name of
//! its element type, if that has one.

use crate::raw::{ElementType, Kind, Name, View};
use rankwise_transport::{LABEL_BYTES, Offer, Record};
use smallvec::SmallVec;
use std::fmt;

#[derive(Clone, Copy, PartialEq)]
#[repr(C)]
struct Label {
    tag: u32,
    size: u32,
    /// Zero for a value.
    kind: u8,
    ndim: u8,
    /// Not zero if the data follows in the label.
    inline: u8,
    /// Not zero if an [`Offer`] of the data does.
    offered: u8,
    name_bytes: u32,
    len: u64,
}

impl Label {
    #[inline(always)]
    fn new(tag: u32, element: Option<ElementType>, shape: &[usize], inline: bool) -> Self {
        let (size, kind) =
            element.map_or((1, 0), |element| (element.size as u32, element.kind.code()));
        let (ndim, len) = (shape.len() as u8, shape.first().map_or(0, |&len| len as u64));
        let (inline, name_bytes) = (inline.into(), name_of(element).len() as u32);
        Self { tag, size, kind, ndim, inline, offered: 0, name_bytes, len }
    }
}

/// The one record of a message that a label describes in full, and that fills a packed output.
#[derive(Clone, Copy)]
pub(super) struct Expected {
    label: Label,
    pub output: *mut u8,
    pub bytes: usize,
}

impl Expected {
    #[inline(always)]
    pub fn of(tag: u32, element: Option<ElementType>, output: &View) -> Option<Self> {
        let (shape, size) = (output.shape(), u32::try_from(element?.size).ok()?);
        let bytes = output.len.checked_mul(size as usize)?;
        (output.strides().is_none() && Envelope::preamble(shape.len(), element) == 0).then(|| {
            let label = Label::new(tag, element, shape, Envelope::is_inline(0, bytes));
            Self { label, output: output.start, bytes }
        })
    }

    /// Where the data lies, if this is that record.
    ///
    /// # Safety
    ///
    /// The record can be read.
    #[inline(always)]
    pub unsafe fn data(&self, record: Record) -> Option<*const u8> {
        let inline = self.label.inline != 0;
        // SAFETY: the caller's promise, and any bits are a label.
        let is_alike = unsafe { record.label.cast::<Label>().read() } == self.label;
        (is_alike && (inline || record.length == self.bytes))
            .then(|| Envelope::data(record, 0, inline).cast_const())
    }
}

const INLINE: usize = LABEL_BYTES - size_of::<Label>();
const LINE: usize = 64;
const WORD: usize = size_of::<u64>();
const _: () = assert!(size_of::<Offer>() <= INLINE);

#[inline]
fn name_of(element: Option<ElementType>) -> &'static str {
    element.and_then(|element| element.kind.name()).map_or("", Name::text)
}

#[inline]
fn preamble(ndim: usize, name_bytes: usize) -> usize {
    if ndim > 1 || name_bytes > 0 { (ndim * WORD + name_bytes).next_multiple_of(LINE) } else { 0 }
}

/// What [`World::probe`](crate::World::probe) tells of a message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Envelope {
    pub(crate) from: usize,
    pub(crate) tag: u32,
    /// `None` for a value, which is a list of bytes.
    pub(crate) element: Option<ElementType>,
    pub(crate) shape: SmallVec<[usize; 4]>,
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

    /// The type of the array's elements, or `None` if the message is a value.
    pub fn element(&self) -> Option<ElementType> {
        self.element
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
    pub(super) fn preamble(ndim: usize, element: Option<ElementType>) -> usize {
        preamble(ndim, name_of(element).len())
    }

    /// Whether all of a message's data goes in its label.
    #[inline]
    pub(super) fn is_inline(preamble: usize, bytes: usize) -> bool {
        preamble == 0 && bytes <= INLINE
    }

    /// Writes an envelope, and gives the place for the record's data.
    ///
    /// # Safety
    ///
    /// The record has been reserved, with room for the [`Envelope::preamble`].
    #[inline(always)]
    pub(super) unsafe fn seal(
        record: Record,
        tag: u32,
        element: Option<ElementType>,
        shape: &[usize],
        inline: bool,
    ) -> *mut u8 {
        let name = name_of(element);
        // SAFETY: the caller's promise; labels and bodies are aligned.
        unsafe {
            record.label.cast::<Label>().write(Label::new(tag, element, shape, inline));
            for (axis, &extent) in shape.iter().enumerate().skip(1) {
                record.body.cast::<u64>().add(axis).write(extent as u64);
            }
            if !name.is_empty() {
                record
                    .body
                    .add(shape.len() * WORD)
                    .copy_from_nonoverlapping(name.as_ptr(), name.len());
            }
        }
        Self::data(record, preamble(shape.len(), name.len()), inline)
    }

    /// Adds an offer to a record that has been sealed, with no data.
    ///
    /// # Safety
    ///
    /// The record has yet to be sent, and the offer is dropped before the next is reserved.
    pub(super) unsafe fn add_offer<'a>(record: Record, offer: Offer) -> &'a Offer {
        let place = Self::data(record, 0, true).cast::<Offer>();
        // SAFETY: the caller's promise; the label has room, and is aligned.
        unsafe {
            (*record.label.cast::<Label>()).offered = 1;
            place.write(offer);
            &*place
        }
    }

    /// # Safety
    ///
    /// [`Envelope::seal`] wrote the record, which outlives the offer.
    pub(super) unsafe fn offer<'a>(record: Record) -> Option<&'a Offer> {
        let offer = Self::data(record, 0, true).cast::<Offer>();
        // SAFETY: the caller's promise.
        unsafe { ((*record.label.cast::<Label>()).offered != 0).then(|| &*offer) }
    }

    #[inline]
    pub(super) fn data(record: Record, preamble: usize, inline: bool) -> *mut u8 {
        match inline {
            true => record.label.wrapping_add(size_of::<Label>()),
            false => record.body.wrapping_add(preamble),
        }
    }

    /// Reads an envelope, and gives the place and length of the record's data. `None` if it does
    /// not fit its record, which may have crossed a network.
    ///
    /// # Safety
    ///
    /// The record can be read.
    #[inline(always)]
    pub(super) unsafe fn open(from: usize, record: Record) -> Option<(Self, (*const u8, usize))> {
        // SAFETY: the caller's promise, and any bits are a label.
        let Label { tag, size, kind, ndim, inline, offered, name_bytes, len } =
            unsafe { record.label.cast::<Label>().read() };
        let (ndim, name_bytes, inline) = (usize::from(ndim), name_bytes as usize, inline != 0);
        let preamble = preamble(ndim, name_bytes);
        // What follows the preamble of an offer is not data.
        let rest =
            record.length.checked_sub(preamble).map(|rest| if offered != 0 { 0 } else { rest })?;
        let shape = match ndim {
            0..=1 => SmallVec::from_buf_and_len([len as usize, 0, 0, 0], ndim),
            _ => {
                // SAFETY: the extents lie in the preamble.
                let later = |axis| unsafe { record.body.cast::<u64>().add(axis).read() };
                [len].into_iter().chain((1..ndim).map(later)).map(|n| n as usize).collect()
            }
        };
        let kind = match kind {
            // SAFETY: so does the name.
            Kind::NAMED if name_bytes > 0 => Some(Kind::Named(Name::received(unsafe {
                std::slice::from_raw_parts(record.body.add(ndim * WORD), name_bytes)
            })?)),
            0 => None,
            code => Some(Kind::from_code(code)?),
        };
        let element = kind.map(|kind| ElementType { kind, size: size as usize });
        let envelope = Self { from, tag, element, shape };
        let (length, most) =
            if inline { (envelope.bytes(), INLINE) } else { (rest, envelope.bytes()) };
        (length <= most).then_some((envelope, (Self::data(record, preamble, inline), length)))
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

#[cfg(test)]
mod tests {
    use super::*;
    use rankwise_transport::{Link, Outbox, Trays};

    /// Whether the envelope of a matrix with 16 bytes still opens after `damage`.
    fn opens(damage: fn(&mut Label)) -> bool {
        let link = Link::threads(1).unwrap().remove(0);
        // SAFETY: there is one box, and its record has room for the preamble.
        unsafe {
            let mut outbox = Outbox::open(&link, 0).unwrap();
            let record =
                outbox.reserve(&link, &Trays::default(), LINE + 16, false).unwrap().unwrap();
            Envelope::seal(record, 0, Some(ElementType::of::<f32>()), &[2, 2], false);
            damage(&mut *record.label.cast());
            Envelope::open(0, record).is_some()
        }
    }

    #[test]
    fn an_envelope_that_does_not_fit_its_record_stays_shut() {
        assert!(opens(|_| ()));
        assert!(!opens(|label| label.len = 1));
        assert!(!opens(|label| label.ndim = 200));
        assert!(!opens(|label| label.kind = 99));
        assert!(!opens(|label| (label.inline, label.len) = (1, 1000)));
        assert!(!opens(|label| (label.kind, label.name_bytes) = (Kind::NAMED, u32::MAX)));
    }
}
