//! A long list of numbers that travels beside its value's bytes, and not in them.
//!
//! It is sent from a vector of its own and received into one, which the decoded value then takes
//! over. That saves copying it at both ends.

use super::format::{tag, width};
use super::packed::{Run, copy};
use bytemuck::allocation::try_cast_vec;
use bytemuck::{Pod, cast_slice};

/// A shorter list takes less time to copy twice than a collective of its own does.
const LEAST_BYTES: usize = 16 << 10;

/// The numbers, as unsigned ones of the same width.
pub(crate) enum Attachment {
    Of8(Vec<u8>),
    Of16(Vec<u16>),
    Of32(Vec<u32>),
    Of64(Vec<u64>),
}

/// Evaluates `$body` with `$words` bound to an attachment's vector.
macro_rules! with_words {
    ($attachment:expr, |$words:ident| $body:expr) => {
        match $attachment {
            Attachment::Of8($words) => $body,
            Attachment::Of16($words) => $body,
            Attachment::Of32($words) => $body,
            Attachment::Of64($words) => $body,
        }
    };
}
pub(crate) use with_words;

impl Attachment {
    /// Whether these numbers are worth attaching.
    #[inline]
    pub(super) fn suits((number, bytes): Run) -> bool {
        bytes.len() >= LEAST_BYTES && width(number) <= size_of::<u64>()
    }

    /// `bytes` as numbers of this width, which is 8 at most.
    pub(super) fn copy(width: usize, bytes: &[u8]) -> Self {
        match width {
            1 => Self::Of8(copy(bytes)),
            2 => Self::Of16(copy(bytes)),
            4 => Self::Of32(copy(bytes)),
            _ => Self::Of64(copy(bytes)),
        }
    }

    /// Takes over numbers that suit an attachment.
    pub fn adopt<N: Pod>(numbers: Vec<N>) -> Self {
        (try_cast_vec(numbers).map(Self::Of8))
            .or_else(|(_, numbers)| try_cast_vec(numbers).map(Self::Of16))
            .or_else(|(_, numbers)| try_cast_vec(numbers).map(Self::Of32))
            .or_else(|(_, numbers)| try_cast_vec(numbers).map(Self::Of64))
            .unwrap_or_else(|(_, numbers)| Self::copy(size_of::<N>(), cast_slice(&numbers)))
    }

    pub(super) fn into_numbers<N: Pod>(self) -> Vec<N> {
        with_words!(self, |words| {
            try_cast_vec(words).unwrap_or_else(|(_, words)| copy(cast_slice(&words)))
        })
    }

    pub(super) fn bytes(&self) -> &[u8] {
        with_words!(self, |words| cast_slice(words))
    }

    /// The byte that announces it.
    pub(super) fn mark(&self) -> u8 {
        fn mark<W>(_: &[W]) -> u8 {
            tag::MARK + size_of::<W>().ilog2() as u8
        }
        with_words!(self, |words| mark(words))
    }

    /// An empty one of the kind that `mark` announces.
    pub fn announced_by(mark: u8) -> Self {
        Self::copy(width(mark - tag::MARK), &[])
    }
}

/// The marks with which a value's bytes open: one for each of its attachments.
#[inline]
pub(crate) fn marks(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.iter().take_while(|byte| (tag::MARK..tag::I8).contains(byte)).count()]
}
