//! One cell of the grid.

use std::fmt;

use serde::ser::{Serialize, SerializeStruct, Serializer};

use super::collectives::{Collective, Kind, Pieces};
use crate::size::Size;

/// A collective at one size.
#[derive(Clone, Copy)]
pub struct Case {
    pub collective: &'static Collective,
    /// Bytes in a piece; 0 for a collective that moves no data.
    pub bytes: u64,
}

impl Case {
    /// The collective at each of `sizes`, or just once if it moves no data.
    pub fn at_sizes(collective: &'static Collective, sizes: &[Size]) -> Vec<Self> {
        if collective.buffers.0 == Pieces::None {
            return vec![Self { collective, bytes: 0 }];
        }
        sizes.iter().map(|&Size(bytes)| Self { collective, bytes }).collect()
    }

    /// Bytes in the buffers of all the ranks together.
    pub fn memory(&self, ranks: usize) -> u64 {
        let (input, output) = self.collective.buffers;
        let pieces = (input.count(ranks) + output.count(ranks)).saturating_mul(ranks);
        self.bytes.saturating_mul(pieces as u64)
    }

    /// The size of a piece for people to read; empty if there is none.
    pub fn size(&self) -> String {
        if self.bytes == 0 { String::new() } else { Size(self.bytes).to_string() }
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(format!("{} {}", self.collective.name, self.size()).trim_end())
    }
}

impl Serialize for Case {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_struct("Case", 4)?;
        fields.serialize_field("collective", self.collective.name)?;
        fields.serialize_field("bytes", &self.bytes)?;
        fields.serialize_field("size", &self.size())?;
        fields.serialize_field("grid", &(self.collective.kind == Kind::Grid))?;
        fields.end()
    }
}
