//! Writes the [format](super::format).

use super::format::{ATTACHED, Depth, HUMAN_READABLE, tag, width};
use super::packed::{self, Run};
use super::{Attachment, Fault, Result};
use rankwise_transport::platform::prefer_huge_pages;
use serde::ser::{self, Serialize, SerializeSeq};

/// The two tags and the count that open a packed list.
const PACKED_HEAD: usize = 2 + size_of::<u64>();

pub(super) struct Encoder<'a> {
    out: &'a mut Vec<u8>,
    depth: Depth,
    attaches: bool,
    attachments: Vec<Attachment>,
}

impl<'a> Encoder<'a> {
    #[inline]
    pub fn new(out: &'a mut Vec<u8>, attaches: bool) -> Self {
        Self { out, depth: Depth::default(), attaches, attachments: Vec::new() }
    }

    #[inline]
    pub fn finish(self) -> Vec<Attachment> {
        self.attachments
    }

    /// Writes a list of numbers with this tag.
    pub fn attach(&mut self, number: u8, attachment: Attachment) -> Result {
        self.out.push(tag::PACKED);
        self.attachments.push(attachment);
        self.number(number, ATTACHED.to_ne_bytes())
    }

    #[inline]
    fn tag(&mut self, tag: u8) -> Result {
        self.out.push(tag);
        Ok(())
    }

    #[inline]
    fn number<const N: usize>(&mut self, tag: u8, bits: [u8; N]) -> Result {
        // One append checks for room once.
        let mut bytes = [tag; 1 + size_of::<u128>()];
        bytes[1..=N].copy_from_slice(&bits);
        self.out.extend_from_slice(&bytes[..=N]);
        Ok(())
    }

    #[inline]
    fn head(&mut self, tag: u8, mut length: usize) {
        if length < 0x80 {
            return self.out.extend_from_slice(&[tag, length as u8]);
        }
        self.out.push(tag);
        while length >= 0x80 {
            self.out.push(length as u8 | 0x80);
            length >>= 7;
        }
        self.out.push(length as u8);
    }

    #[inline]
    fn bytes(&mut self, tag: u8, bytes: &[u8]) -> Result {
        self.head(tag, bytes.len());
        self.out.extend_from_slice(bytes);
        Ok(())
    }

    #[inline]
    fn nested<T: Serialize + ?Sized>(&mut self, value: &T) -> Result {
        self.depth.enter()?;
        value.serialize(&mut *self).map(|()| self.depth.leave())
    }

    #[inline]
    fn open(&mut self, tag: u8, hint: usize) -> Result<&mut Self> {
        self.depth.enter()?;
        self.head(tag, hint);
        Ok(self)
    }

    #[inline]
    fn open_variant(&mut self, name: &str) -> Result<&mut Self> {
        self.open(tag::MAP, 1)?.bytes(tag::STR, name.as_bytes())?;
        Ok(self)
    }

    #[inline]
    fn close(&mut self, levels: usize) -> Result {
        for _ in 0..levels {
            self.depth.leave();
            self.out.push(tag::END);
        }
        Ok(())
    }
}

macro_rules! numbers {
    ($($method:ident $type:ty: $tag:ident,)*) => {$(
        #[inline]
        fn $method(self, number: $type) -> Result {
            self.number(tag::$tag, number.to_ne_bytes())
        }
    )*};
}

impl<'e, 'a> ser::Serializer for &'e mut Encoder<'a> {
    type Ok = ();
    type Error = Fault;
    type SerializeSeq = List<'e, 'a>;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    numbers! {
        serialize_i8 i8: I8, serialize_i16 i16: I16, serialize_i32 i32: I32,
        serialize_i64 i64: I64, serialize_i128 i128: I128,
        serialize_u8 u8: U8, serialize_u16 u16: U16, serialize_u32 u32: U32,
        serialize_u64 u64: U64, serialize_u128 u128: U128,
        serialize_f32 f32: F32, serialize_f64 f64: F64,
    }

    #[inline]
    fn serialize_bool(self, value: bool) -> Result {
        self.tag(if value { tag::TRUE } else { tag::FALSE })
    }

    #[inline]
    fn serialize_char(self, value: char) -> Result {
        self.number(tag::CHAR, u32::from(value).to_ne_bytes())
    }

    #[inline]
    fn serialize_str(self, value: &str) -> Result {
        self.bytes(tag::STR, value.as_bytes())
    }

    #[inline]
    fn serialize_bytes(self, value: &[u8]) -> Result {
        self.bytes(tag::BYTES, value)
    }

    #[inline]
    fn serialize_none(self) -> Result {
        self.tag(tag::NONE)
    }

    #[inline]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result {
        self.tag(tag::SOME)?;
        self.nested(value)
    }

    #[inline]
    fn serialize_unit(self) -> Result {
        self.tag(tag::UNIT)
    }

    #[inline]
    fn serialize_unit_struct(self, _: &str) -> Result {
        self.tag(tag::UNIT)
    }

    #[inline]
    fn serialize_unit_variant(self, _: &str, _: u32, variant: &str) -> Result {
        self.serialize_str(variant)
    }

    #[inline]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &str, value: &T) -> Result {
        self.nested(value)
    }

    #[inline]
    fn serialize_newtype_variant<T>(self, _: &str, _: u32, variant: &str, value: &T) -> Result
    where
        T: Serialize + ?Sized,
    {
        value.serialize(self.open_variant(variant)?)?;
        self.close(1)
    }

    #[inline]
    fn serialize_seq(self, hint: Option<usize>) -> Result<List<'e, 'a>> {
        let (start, hint) = (self.out.len(), hint.unwrap_or(0));
        Ok(List { encoder: self.open(tag::LIST, hint)?, start, hint, form: Form::Empty })
    }

    #[inline]
    fn collect_seq<I: IntoIterator<Item: Serialize>>(self, items: I) -> Result {
        if let Some(run) = packed::slice(&items).filter(|(_, bytes)| !bytes.is_empty()) {
            if self.attaches && Attachment::suits(run) {
                return self.attach(run.0, Attachment::copy(width(run.0), run.1));
            }
            let mut list = self.serialize_seq(Some(run.1.len() / width(run.0)))?;
            list.pack(run);
            return list.end();
        }
        let mut items = items.into_iter();
        let mut list = self.serialize_seq(Some(items.size_hint().0))?;
        items.try_for_each(|item| list.serialize_element(&item))?;
        list.end()
    }

    #[inline]
    fn serialize_tuple(self, len: usize) -> Result<Self> {
        self.open(tag::LIST, len)
    }

    #[inline]
    fn serialize_tuple_struct(self, _: &str, len: usize) -> Result<Self> {
        self.open(tag::LIST, len)
    }

    #[inline]
    fn serialize_tuple_variant(self, _: &str, _: u32, variant: &str, len: usize) -> Result<Self> {
        self.open_variant(variant)?.open(tag::LIST, len)
    }

    #[inline]
    fn serialize_map(self, hint: Option<usize>) -> Result<Self> {
        self.open(tag::MAP, hint.unwrap_or(0))
    }

    #[inline]
    fn serialize_struct(self, _: &str, len: usize) -> Result<Self> {
        self.open(tag::MAP, len)
    }

    #[inline]
    fn serialize_struct_variant(self, _: &str, _: u32, variant: &str, len: usize) -> Result<Self> {
        self.open_variant(variant)?.open(tag::MAP, len)
    }

    #[inline]
    fn is_human_readable(&self) -> bool {
        HUMAN_READABLE
    }
}

/// Implements a trait whose methods append a value, after its name if it has one.
macro_rules! compounds {
    ($($trait:ident closes $levels:literal: $($method:ident($($name:ident)?)),*;)*) => {$(
        impl ser::$trait for &mut Encoder<'_> {
            type Ok = ();
            type Error = Fault;

            $(#[inline]
            fn $method<T: Serialize + ?Sized>(&mut self, $($name: &str,)? value: &T) -> Result {
                $(self.bytes(tag::STR, $name.as_bytes())?;)?
                value.serialize(&mut **self)
            })*

            #[inline]
            fn end(self) -> Result {
                self.close($levels)
            }
        }
    )*};
}

compounds! {
    SerializeTuple closes 1: serialize_element();
    SerializeTupleStruct closes 1: serialize_field();
    SerializeTupleVariant closes 2: serialize_field();
    SerializeMap closes 1: serialize_key(), serialize_value();
    SerializeStruct closes 1: serialize_field(name);
    SerializeStructVariant closes 2: serialize_field(name);
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Empty,
    /// All numbers so far, with this tag.
    Packed(u8),
    Tagged,
}

/// A sequence, which is packed for as long as its elements are numbers of one type.
pub(super) struct List<'e, 'a> {
    encoder: &'e mut Encoder<'a>,
    /// Where its tag is.
    start: usize,
    hint: usize,
    form: Form,
}

impl List<'_, '_> {
    /// Turns an empty list into a packed one that starts with these numbers.
    fn pack(&mut self, (number, bytes): Run) {
        let out = &mut *self.encoder.out;
        out.truncate(self.start);
        let room = out.capacity();
        // The hint is only a hint, so to fail here is no error.
        let _ = out.try_reserve(self.hint.saturating_mul(width(number)).saturating_add(64));
        if out.capacity() > room {
            prefer_huge_pages(out);
        }
        out.extend_from_slice(&[tag::PACKED, number, 0, 0, 0, 0, 0, 0, 0, 0]);
        out.extend_from_slice(bytes);
        self.form = Form::Packed(number);
    }

    /// Gives each number so far its tag, since something else is to follow.
    #[cold]
    fn unpack(&mut self, number: u8) {
        let packed = self.encoder.out.split_off(self.start);
        self.encoder.head(tag::LIST, self.hint);
        for bits in packed[PACKED_HEAD..].chunks(width(number)) {
            self.encoder.out.push(number);
            self.encoder.out.extend_from_slice(bits);
        }
    }
}

impl SerializeSeq for List<'_, '_> {
    type Ok = ();
    type Error = Fault;

    #[inline]
    fn serialize_element<T: Serialize + ?Sized>(&mut self, value: &T) -> Result {
        if self.form != Form::Tagged {
            match (self.form, packed::number(value)) {
                (Form::Packed(number), Some((tag, bits))) if tag == number => {
                    self.encoder.out.extend_from_slice(bits);
                    return Ok(());
                }
                (Form::Packed(number), _) => self.unpack(number),
                (_, Some(run)) => {
                    self.pack(run);
                    return Ok(());
                }
                (_, None) => {}
            }
            self.form = Form::Tagged;
        }
        value.serialize(&mut *self.encoder)
    }

    #[inline]
    fn end(self) -> Result {
        let Form::Packed(number) = self.form else { return self.encoder.close(1) };
        self.encoder.depth.leave();
        let (head, numbers) = self.encoder.out[self.start..].split_at_mut(PACKED_HEAD);
        if self.encoder.attaches && Attachment::suits((number, numbers)) {
            let attachment = Attachment::copy(width(number), numbers);
            self.encoder.out.truncate(self.start);
            return self.encoder.attach(number, attachment);
        }
        head[2..].copy_from_slice(&((numbers.len() / width(number)) as u64).to_ne_bytes());
        Ok(())
    }
}
