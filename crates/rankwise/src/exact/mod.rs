//! Sums and dot products with no rounding error until the end.
//!
//! An [`Accumulator`] holds the true total of its terms, so the result has the same bits however
//! the terms are ordered, split or merged, and on every processor. [`sums_along`],
//! [`sums_by_label`] and [`complex_sum`] fill several accumulators in one pass over an array.
//! [`World::exact_merge`](crate::World::exact_merge) merges accumulators across ranks, and
//! [`World::exact_sum`](crate::World::exact_sum) and its kin do all the steps in one call.
//!
//! Like all Rust code, this module assumes the default floating-point environment: rounding to
//! nearest, with subnormals not flushed to zero.

// A total is one long fixed-point number (`limbs`), which is rounded (`round`) or sent to other
// ranks (`wire`). Adding to it costs nanoseconds, so arrays are condensed first: `stream` cuts them
// into blocks, and sums each by vector arithmetic (`grid`) or, when its exponents lie too far apart
// for that, in a table (`bins`). `gather` and `axis` bring every layout to those loops.
mod accumulator;
mod axis;
mod bins;
mod columns;
mod float;
mod gather;
mod grid;
mod labels;
mod limbs;
mod number;
mod round;
mod stream;
mod term;
pub(crate) mod wire;

pub use accumulator::Accumulator;
pub use axis::{add_along, complex_sum, sums_along};
pub use float::Float;
pub use labels::sums_by_label;
pub use number::Number;
pub(crate) use number::Parts;
