//! Serde values as bytes.
//!
//! The [`format`] keeps all of serde's data model, and describes itself, as untagged enums and
//! `flatten` need. It is this crate's own because the CBOR, MessagePack, Pot and Brief crates all
//! turn `Some(None)` into `None`, and take nanoseconds over each byte of a `Vec<u8>`. An adapter
//! that mended both would have to wrap every method of a serializer and a deserializer, and would
//! be no shorter.

mod attachment;
mod decoder;
mod encoder;
mod format;
mod number;
mod packed;
#[cfg(test)]
mod tests;

pub(crate) use attachment::{Attachment, marks, with_words};
use decoder::Decoder;
use encoder::Encoder;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::fmt;

type Result<T = (), E = Fault> = std::result::Result<T, E>;

/// Appends `value` to `out`, or says why it cannot and leaves `out` as it was.
#[inline]
pub(crate) fn encode<T: Serialize + ?Sized>(value: &T, out: &mut Vec<u8>) -> Result<(), String> {
    encode_with(value, out, None)
}

/// The same, but long lists of numbers are added to `attachments`, if it is given.
#[inline]
pub(crate) fn encode_with<T: Serialize + ?Sized>(
    value: &T,
    out: &mut Vec<u8>,
    attachments: Option<&mut Vec<Attachment>>,
) -> Result<(), String> {
    write(out, attachments, |encoder| value.serialize(encoder))
}

/// The same, but a value that is itself such a list becomes the attachment, with no copy.
#[inline]
pub(crate) fn encode_owned<T: Serialize>(
    mut value: T,
    out: &mut Vec<u8>,
    attachments: Option<&mut Vec<Attachment>>,
) -> Result<(), String> {
    match attachments.as_ref().and_then(|_| packed::take_attachment(&mut value)) {
        Some((number, taken)) => write(out, attachments, |encoder| encoder.attach(number, taken)),
        None => encode_with(&value, out, attachments),
    }
}

#[inline]
fn write(
    out: &mut Vec<u8>,
    attachments: Option<&mut Vec<Attachment>>,
    content: impl FnOnce(&mut Encoder) -> Result,
) -> Result<(), String> {
    let (start, mut encoder) = (out.len(), Encoder::new(out, attachments.is_some()));
    let (outcome, added) = (content(&mut encoder), encoder.finish());
    if let Err(fault) = outcome {
        out.truncate(start);
        return Err(fault.to_string());
    }
    if let Some(attachments) = attachments.filter(|_| !added.is_empty()) {
        out.splice(start..start, added.iter().map(Attachment::mark));
        attachments.extend(added);
    }
    Ok(())
}

/// The value that takes up all of `bytes`.
#[inline]
pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    decode_with(bytes, &mut std::iter::empty())
}

/// The same for a value whose attachments come next in `attachments`.
#[inline]
pub(crate) fn decode_with<T: DeserializeOwned>(
    bytes: &[u8],
    attachments: &mut dyn Iterator<Item = Attachment>,
) -> Result<T, String> {
    let count = marks(bytes).len();
    let mut own = attachments.take(count);
    let mut decoder = Decoder::new(&bytes[count..], &mut own);
    let value = T::deserialize(&mut decoder).and_then(|value| decoder.finish().map(|()| value));
    value.map_err(|fault| fault.to_string())
}

/// Why a value cannot be encoded or decoded. It is one word, so that results stay in registers.
#[derive(Debug, Default)]
struct Fault(Option<Box<Box<str>>>);

impl Fault {
    #[cold]
    fn new(text: impl fmt::Display) -> Self {
        Self(Some(Box::new(text.to_string().into())))
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.iter().try_for_each(|text| f.write_str(text))
    }
}

impl std::error::Error for Fault {}

impl serde::ser::Error for Fault {
    fn custom<T: fmt::Display>(text: T) -> Self {
        Self::new(text)
    }
}

impl serde::de::Error for Fault {
    fn custom<T: fmt::Display>(text: T) -> Self {
        Self::new(text)
    }
}
