//! Sizes in bytes, as people write them.

use std::fmt;
use std::str::FromStr;

use anyhow::{anyhow, ensure};

/// A positive number of bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size(pub u64);

impl Size {
    /// Parses the size of a piece, which must hold whole elements.
    pub fn parse_piece(text: &str) -> anyhow::Result<Self> {
        let size: Self = text.parse()?;
        ensure!(size.0.is_multiple_of(8), "a piece holds f64s, so its size is a multiple of 8 B");
        Ok(size)
    }
}

impl FromStr for Size {
    type Err = anyhow::Error;

    /// Every prefix is a power of 1,024, as it is wherever memory is measured.
    fn from_str(text: &str) -> anyhow::Result<Self> {
        // The parser overflows on some numbers of more than 20 digits.
        let is_short = text.bytes().filter(u8::is_ascii_digit).count() <= 20;
        match is_short.then(|| parse_size::Config::new().with_binary().parse_size(text.trim())) {
            Some(Ok(bytes @ 1..)) => Ok(Self(bytes)),
            _ => Err(anyhow!("expected a size above zero, such as 8, 64KiB or 1m")),
        }
    }
}

impl fmt::Display for Size {
    /// Uses the largest unit that loses nothing.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const UNITS: [&str; 5] = ["B", "KiB", "MiB", "GiB", "TiB"];
        let unit = (self.0.trailing_zeros() as usize / 10).min(UNITS.len() - 1);
        write!(f, "{} {}", self.0 >> (10 * unit), UNITS[unit])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_usual_spellings() {
        for text in ["1048576", "1m", "1M", "1MB", "1MiB", " 1 MiB", "1024k", "1_048_576 B"] {
            assert_eq!(Size::parse_piece(text).unwrap(), Size(1 << 20), "{text}");
        }
    }

    #[test]
    fn refuses_what_cannot_be_a_piece() {
        for text in
            ["", "0", "-8", "12", "big", "8 apples", "99999999999 TiB", "184467440737095516156"]
        {
            assert!(Size::parse_piece(text).is_err(), "{text}");
        }
    }

    #[test]
    fn prints_without_rounding() {
        let printed = [8, 1 << 10, 1536, 16 << 20].map(|bytes| Size(bytes).to_string());
        assert_eq!(printed, ["8 B", "1 KiB", "1536 B", "16 MiB"]);
    }
}
