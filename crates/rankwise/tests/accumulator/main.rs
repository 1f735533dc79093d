//! The exact accumulator against big-integer arithmetic.

mod bulk;
mod data;
mod layouts;
mod oracle;
mod rounding;
