//! Overrides of the executor's choices, with which tests and benchmarks reach every path.

use rankwise_plan::{Algorithm, RADIX};

/// For [`World::tune`](crate::World::tune). No setting changes a result.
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
