//! Tilings, which turn a mesh into a spanning tree.

mod tiles;
mod tree;

use crate::mesh::MeshError;
use std::fmt;
use std::num::NonZeroUsize;
use std::str::FromStr;
pub use tree::{Place, SpanningTree};

/// A way to cut a mesh into tiles. A tile's first member sends to the first members of the smaller
/// tiles that it is cut into, and each of them does the same in turn.
///
/// ```
/// # use rankwise_plan::Tiling;
/// assert_eq!("bisection".parse(), Ok(Tiling::Bisection));
/// assert_eq!("Fanout: 3".parse(), Ok(Tiling::fanout(3)));
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Tiling {
    /// Cuts the first axis longer than 1 into single indices. The tree has a level for each axis.
    #[default]
    Block,
    /// Halves the first axis longer than 1, keeping the lower `n / 2` indices. On a power of two
    /// that is the binomial tree.
    Bisection,
    /// Caps a member's children at this, or at the number of its tile's axes longer than 1 if that
    /// is more. Each such axis gets one child, and spare children fill the earliest axis before the
    /// next. An axis's indices from 1 up are cut into that many intervals, larger first, with
    /// earlier axes fixed at 0.
    Fanout(NonZeroUsize),
}

impl Tiling {
    /// [`Tiling::Fanout`] from a plain number.
    ///
    /// # Panics
    ///
    /// If `cap` is zero.
    pub const fn fanout(cap: usize) -> Self {
        Self::Fanout(NonZeroUsize::new(cap).expect("a fan-out is at least 1"))
    }
}

impl FromStr for Tiling {
    type Err = MeshError;

    fn from_str(text: &str) -> Result<Self, MeshError> {
        let word = text.trim().to_lowercase().replacen("fan-out", "fanout", 1);
        let cap = || word.strip_prefix("fanout")?.trim_start().strip_prefix([':', '=']);
        let tiling = match word.as_str() {
            "block" => Some(Self::Block),
            "bisection" => Some(Self::Bisection),
            _ => cap().and_then(|cap| cap.trim_start().parse().ok()).map(Self::Fanout),
        };
        let expected = "a tiling: block, bisection, or fanout:K with K at least 1";
        tiling.ok_or_else(|| MeshError::Syntax { text: text.into(), expected })
    }
}

impl fmt::Display for Tiling {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Block => f.write_str("block"),
            Self::Bisection => f.write_str("bisection"),
            Self::Fanout(cap) => write!(f, "fanout:{cap}"),
        }
    }
}
