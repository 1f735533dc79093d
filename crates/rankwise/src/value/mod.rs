//! Serde values as bytes.
//!
//! The [`format`] keeps all of serde's data model, and describes itself, as untagged enums and
//! `flatten` need. It is this crate's own because the CBOR, MessagePack, Pot and Brief crates all
//! turn `Some(None)` into `None`, and take nanoseconds over each byte of a `Vec<u8>`. An adapter
//! that mended both would have to wrap every method of a serializer and a deserializer, and would
//! be no shorter.

mod decoder;
mod encoder;
mod format;
mod number;
mod packed;
#[cfg(test)]
mod tests;

use serde::Serialize;
use serde::de::DeserializeOwned;
use std::fmt;

type Result<T = (), E = Fault> = std::result::Result<T, E>;

/// Appends `value` to `out`, or says why it cannot and leaves `out` as it was.
pub(crate) fn encode<T: Serialize + ?Sized>(value: &T, out: &mut Vec<u8>) -> Result<(), String> {
    let start = out.len();
    value.serialize(&mut encoder::Encoder::new(out)).map_err(|fault| {
        out.truncate(start);
        fault.to_string()
    })
}

/// The value that takes up all of `bytes`.
pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    let mut decoder = decoder::Decoder::new(bytes);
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
