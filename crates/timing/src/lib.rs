//! The cases that `rankwise bench` times, and its method. It starts no ranks, so a browser's
//! benchmark runs the same code.

mod case;
mod collectives;
mod halo;
mod method;
mod mode;
mod size;

pub use case::Case;
pub use collectives::{Collective, all, find, spelling, usual};
pub use method::{Figure, Timing, measure};
pub use mode::Mode;
pub use size::Size;
