//! A collective at one size.

use std::fmt;

use serde::ser::{Serialize, SerializeStruct, Serializer};

use super::collectives::{Collective, GRID, Pieces};
use crate::size::Size;

/// A collective at one size.
#[derive(Clone, Copy)]
pub struct Case {
    /// What is called.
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
        let len = usize::try_from(self.bytes).unwrap_or(usize::MAX) / size_of::<f64>();
        let [input, output] = self.collective.room(ranks, len).map(|room| room as u64);
        input.saturating_add(output).saturating_mul((ranks * size_of::<f64>()) as u64)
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
        let mut fields = serializer.serialize_struct("Case", 5)?;
        fields.serialize_field("collective", self.collective.name)?;
        fields.serialize_field("bytes", &self.bytes)?;
        fields.serialize_field("size", &self.size())?;
        fields.serialize_field("grid", &(self.collective.set == GRID))?;
        fields.serialize_field("set", self.collective.set)?;
        fields.end()
    }
}
