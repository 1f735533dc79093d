//! Overrides of the executor's choices and state, with which tests and benchmarks reach every path.

use crate::World;
use rankwise_plan::{Algorithm, RADIX};

/// For [`World::tune`]. No setting changes a result.
#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    /// Used for every collective that it serves.
    pub algorithm: Option<Algorithm>,
    /// Whether small inputs ride in the opening exchange.
    pub carry: bool,
    /// The radix of that exchange: a power of two that reaches all ranks in three rounds.
    pub radix: usize,
}

impl Default for Tuning {
    fn default() -> Self {
        Self { algorithm: None, carry: true, radix: RADIX }
    }
}

impl World {
    /// Counts about so many `calls` as made, for tests of a group that has run for years.
    ///
    /// # Safety
    ///
    /// As for [`World::tune`]. The count stays below 2⁶⁴.
    #[doc(hidden)]
    pub unsafe fn skip_calls(&self, calls: u64) {
        self.group.skip_calls(calls);
    }

    /// A word for where this rank stands in its call, for tests that interrupt it with a signal.
    #[doc(hidden)]
    pub fn phase(&self) -> &'static str {
        self.group.link.phase()
    }
}
