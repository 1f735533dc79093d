//! Reads numbers, whether each has its own tag or a packed list has one for all.

use super::decoder::cut_short;
use super::format::{tag, width};
use super::packed::Run;
use super::{Fault, Result};
use serde::de::{self, DeserializeSeed, Visitor};

/// What is left of a packed list.
pub(super) struct Numbers<'a>(pub Run<'a>);

impl<'de> de::SeqAccess<'de> for Numbers<'_> {
    type Error = Fault;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        let (tag, bits) = &mut self.0;
        (!bits.is_empty()).then(|| seed.deserialize(Number { tag: *tag, bits })).transpose()
    }

    #[inline]
    fn size_hint(&self) -> Option<usize> {
        Some(self.0.1.len() / width(self.0.0))
    }
}

/// The number at the start of `bits`.
pub(super) struct Number<'n, 'a> {
    pub tag: u8,
    pub bits: &'n mut &'a [u8],
}

impl Number<'_, '_> {
    #[inline]
    fn take<N: bytemuck::Pod>(self) -> Result<N> {
        self.bits
            .split_off(..size_of::<N>())
            .map(bytemuck::pod_read_unaligned)
            .ok_or_else(cut_short)
    }

    /// Serde checks the range of an integer, but would round any number into a float.
    #[cold]
    fn refuse_rounding(&self, float: u8) -> Result<()> {
        let (tag, bits) = (self.tag, &mut &**self.bits);
        let narrow = |wide: f64| if float == tag::F32 { f64::from(wide as f32) } else { wide };
        let kept = match tag {
            tag::F32 => true,
            tag::F64 => Number { tag, bits }.take().map(|x: f64| x.is_nan() || narrow(x) == x)?,
            _ => de::Deserialize::deserialize(Number { tag, bits })
                .map(|n: i128| narrow(n as f64) as i128 == n)?,
        };
        let bits = 8 * width(float);
        if kept { Ok(()) } else { Err(Fault::new(format_args!("f{bits} would round a number"))) }
    }
}

macro_rules! numbers {
    ($($tag:ident $method:ident $visit:ident,)*) => {
        impl Number<'_, '_> {
            pub fn visit<'de, V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
                match self.tag {
                    $(tag::$tag => visitor.$visit(self.take()?),)*
                    tag => Err(Fault::new(format_args!("no value starts with byte {tag}"))),
                }
            }
        }

        impl<'de> de::Deserializer<'de> for Number<'_, '_> {
            type Error = Fault;

            fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
                self.visit(visitor)
            }

            $(#[inline]
            fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
                if self.tag == tag::$tag {
                    return visitor.$visit(self.take()?);
                }
                if matches!(tag::$tag, tag::F32 | tag::F64) {
                    self.refuse_rounding(tag::$tag)?;
                }
                self.visit(visitor)
            })*

            fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
                visitor.visit_some(self)
            }

            fn deserialize_newtype_struct<V>(self, _: &str, visitor: V) -> Result<V::Value>
            where
                V: Visitor<'de>,
            {
                visitor.visit_newtype_struct(self)
            }

            serde::forward_to_deserialize_any! {
                bool char str string bytes byte_buf unit unit_struct seq tuple tuple_struct map
                struct enum identifier ignored_any
            }
        }
    };
}

numbers! {
    I8 deserialize_i8 visit_i8, I16 deserialize_i16 visit_i16, I32 deserialize_i32 visit_i32,
    I64 deserialize_i64 visit_i64, I128 deserialize_i128 visit_i128,
    U8 deserialize_u8 visit_u8, U16 deserialize_u16 visit_u16, U32 deserialize_u32 visit_u32,
    U64 deserialize_u64 visit_u64, U128 deserialize_u128 visit_u128,
    F32 deserialize_f32 visit_f32, F64 deserialize_f64 visit_f64,
}
