//! Exact sums, on one rank and on many, against big-integer arithmetic.

mod across_ranks;
mod bulk;
mod data;
mod layouts;
mod oracle;
mod rounding;
