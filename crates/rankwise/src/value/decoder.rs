//! Reads the [format](super::format), and trusts none of it.

use super::format::{ATTACHED, Depth, HUMAN_READABLE, tag, width};
use super::number::{Number, Numbers};
use super::packed::{self, Run};
use super::{Attachment, Fault, Result};
use serde::de::value::{BorrowedStrDeserializer, MapAccessDeserializer};
use serde::de::{self, DeserializeSeed, Visitor};

pub(super) struct Decoder<'de> {
    rest: &'de [u8],
    depth: Depth,
    attachments: &'de mut dyn Iterator<Item = Attachment>,
}

#[cold]
pub(super) fn cut_short() -> Fault {
    Fault::new("it is cut short")
}

#[cold]
fn too_long() -> Fault {
    Fault::new("a list or map has more entries than its type takes")
}

impl<'de> Decoder<'de> {
    #[inline]
    pub fn new(bytes: &'de [u8], attachments: &'de mut dyn Iterator<Item = Attachment>) -> Self {
        Self { rest: bytes, depth: Depth::default(), attachments }
    }

    #[inline]
    pub fn finish(&self) -> Result<()> {
        match self.rest.len() {
            0 => Ok(()),
            spare => Err(Fault::new(format_args!("{spare} bytes are left over"))),
        }
    }

    #[inline]
    fn take<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (bytes, rest) = self.rest.split_first_chunk().ok_or_else(cut_short)?;
        self.rest = rest;
        Ok(*bytes)
    }

    #[inline]
    fn byte(&mut self) -> Result<u8> {
        self.take().map(|[byte]| byte)
    }

    /// Passes over the next tag if it is `tag`.
    #[inline]
    fn eat(&mut self, tag: u8) -> bool {
        self.rest.strip_prefix(&[tag]).inspect(|rest| self.rest = rest).is_some()
    }

    #[inline]
    fn length(&mut self) -> Result<usize> {
        let mut length = 0;
        for shift in (0..usize::BITS).step_by(7) {
            let byte = self.byte()?;
            length |= usize::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(length);
            }
        }
        Err(Fault::new("a length is too large"))
    }

    #[inline]
    fn bytes(&mut self, length: usize) -> Result<&'de [u8]> {
        self.rest.split_off(..length).ok_or_else(cut_short)
    }

    #[inline]
    fn str(&mut self) -> Result<&'de str> {
        str::from_utf8(self.length().and_then(|length| self.bytes(length))?).map_err(Fault::new)
    }

    #[inline]
    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.depth.enter()?;
        let value = read(self);
        self.depth.leave();
        value
    }

    /// Reads what follows the tag of a list or map. `fields` are the keys to expect, if known.
    #[inline]
    fn entries<T>(
        &mut self,
        fields: &'static [&'static str],
        read: impl FnOnce(Entries<'_, 'de>) -> Result<T>,
    ) -> Result<T> {
        let hint = self.length()?.min(self.rest.len());
        let value = self.nested(|decoder| read(Entries { decoder, hint, fields }))?;
        if self.eat(tag::END) { Ok(value) } else { Err(too_long()) }
    }

    /// Reads what follows the tag of a packed list.
    fn packed<V: Visitor<'de>>(&mut self, visitor: V) -> Result<V::Value> {
        let (number, count) = (self.byte()?, u64::from_ne_bytes(self.take()?));
        if count == ATTACHED {
            return self.attached(number, visitor);
        }
        let length = usize::try_from(count).ok().and_then(|count| count.checked_mul(width(number)));
        let mut bytes = self.bytes(length.ok_or_else(cut_short)?)?;
        packed::vector::<V>(number, &mut bytes).map_or_else(|| each((number, bytes), visitor), Ok)
    }

    #[inline(never)]
    fn attached<V: Visitor<'de>>(&mut self, number: u8, visitor: V) -> Result<V::Value> {
        let mut attachment = self.attachments.next().ok_or_else(cut_short)?;
        let vector = packed::vector::<V>(number, &mut attachment);
        vector.map_or_else(|| each((number, attachment.bytes()), visitor), Ok)
    }

    /// Reads what follows `tag`.
    fn any<V: Visitor<'de>>(&mut self, tag: u8, visitor: V) -> Result<V::Value> {
        match tag {
            tag::UNIT => visitor.visit_unit(),
            tag::NONE => visitor.visit_none(),
            tag::SOME => self.nested(|decoder| visitor.visit_some(decoder)),
            tag::FALSE | tag::TRUE => visitor.visit_bool(tag == tag::TRUE),
            tag::CHAR => {
                let code = u32::from_ne_bytes(self.take()?);
                visitor.visit_char(char::try_from(code).map_err(Fault::new)?)
            }
            tag::STR => visitor.visit_borrowed_str(self.str()?),
            tag::BYTES => {
                visitor.visit_borrowed_bytes(self.length().and_then(|length| self.bytes(length))?)
            }
            tag::LIST => self.entries(&[], |entries| visitor.visit_seq(entries)),
            tag::MAP => self.entries(&[], |entries| visitor.visit_map(entries)),
            tag::PACKED => self.packed(visitor),
            _ => Number { tag, bits: &mut self.rest }.visit(visitor),
        }
    }
}

/// Shows `visitor` the numbers one by one.
fn each<'de, V: Visitor<'de>>(run: Run, visitor: V) -> Result<V::Value> {
    let mut numbers = Numbers(run);
    let value = visitor.visit_seq(&mut numbers)?;
    if numbers.0.1.is_empty() { Ok(value) } else { Err(too_long()) }
}

/// Tells a number which type is wanted.
macro_rules! expecting {
    ($($method:ident)*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
            match self.byte()? {
                tag @ tag::I8.. => Number { tag, bits: &mut self.rest }.$method(visitor),
                tag => self.any(tag, visitor),
            }
        }
    )*};
}

impl<'de> de::Deserializer<'de> for &mut Decoder<'de> {
    type Error = Fault;

    #[inline]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let tag = self.byte()?;
        self.any(tag, visitor)
    }

    expecting! {
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128
        deserialize_f32 deserialize_f64
    }

    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value> {
        self.nested(|decoder| visitor.visit_newtype_struct(decoder))
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.rest.first() {
            Some(&(tag::NONE | tag::SOME)) => self.deserialize_any(visitor),
            // A field's `serialize_with` may leave the `Some` out, as JSON allows.
            _ => self.nested(|decoder| visitor.visit_some(decoder)),
        }
    }

    #[inline]
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        match self.byte()? {
            tag::MAP => self.entries(fields, |entries| visitor.visit_map(entries)),
            tag => self.any(tag, visitor),
        }
    }

    #[inline]
    fn deserialize_enum<V>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value>
    where
        V: Visitor<'de>,
    {
        match self.byte()? {
            tag::STR => visitor.visit_enum(BorrowedStrDeserializer::new(self.str()?)),
            tag::MAP => {
                self.entries(&[], |map| visitor.visit_enum(MapAccessDeserializer::new(map)))
            }
            tag => self.any(tag, visitor),
        }
    }

    #[inline]
    fn is_human_readable(&self) -> bool {
        HUMAN_READABLE
    }

    serde::forward_to_deserialize_any! {
        bool char str string bytes byte_buf unit unit_struct seq tuple tuple_struct map identifier
        ignored_any
    }
}

/// What is left of a list or map.
struct Entries<'d, 'de> {
    decoder: &'d mut Decoder<'de>,
    hint: usize,
    fields: &'static [&'static str],
}

impl<'de> de::SeqAccess<'de> for Entries<'_, 'de> {
    type Error = Fault;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        if self.decoder.rest.first() == Some(&tag::END) {
            return Ok(None);
        }
        self.hint = self.hint.saturating_sub(1);
        seed.deserialize(&mut *self.decoder).map(Some)
    }

    #[inline]
    fn size_hint(&self) -> Option<usize> {
        (self.hint > 0).then_some(self.hint)
    }
}

impl<'de> de::MapAccess<'de> for Entries<'_, 'de> {
    type Error = Fault;

    #[inline]
    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        // Fields nearly always come in order, and a name that is known needs no check as UTF-8.
        if let ([field, later @ ..], [tag::STR, length @ ..0x80, rest @ ..]) =
            (self.fields, self.decoder.rest)
            && field.len() == usize::from(*length)
            && let Some(rest) = rest.strip_prefix(field.as_bytes())
        {
            (self.fields, self.decoder.rest, self.hint) =
                (later, rest, self.hint.saturating_sub(1));
            return seed.deserialize(BorrowedStrDeserializer::new(field)).map(Some);
        }
        de::SeqAccess::next_element_seed(self, seed)
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        seed.deserialize(&mut *self.decoder)
    }

    #[inline]
    fn size_hint(&self) -> Option<usize> {
        de::SeqAccess::size_hint(self)
    }
}
