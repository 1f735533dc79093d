//! Collective communication for SPMD programs: N ranks run one program, and broadcast, scatter,
//! gather and reduce arrays.
//!
//! ```
//! use rankwise::op;
//!
//! let totals = rankwise::threads(3, |world| {
//!     let mine = vec![world.rank() as f64, 1.0];
//!     world.all_reduce(&mine, op::Sum)
//! })?;
//! assert_eq!(totals, [[3.0, 3.0]; 3]);
//! # Ok::<(), rankwise::Error>(())
//! ```
//!
//! Start with [`init`] for a job of processes or [`threads`] for one of threads. Either gives a
//! [`World`], whose methods are the collectives.

mod array;
mod element;
mod error;
pub mod exact;
mod executor;
#[cfg(all(fuzzing, target_os = "linux"))]
pub mod fuzz;
mod group;
mod mail;
mod observe;
pub mod op;
pub mod page;
pub mod raw;
mod tree;
mod value;
mod waiting;
mod world;

pub use array::{Input, Output, Owned, SharedArray};
pub use element::Element;
pub use error::{Error, ErrorKind, Result};
pub use mail::Envelope;
pub use ndarray::Axis;
pub use op::Operator;
#[doc(inline)]
pub use rankwise_plan as plan;
pub use rankwise_plan::{Boundary, Mesh, Route, Schedule, Tiling, partition};
pub use rankwise_transport::HELD_BYTES;
pub use world::{
    Batch, Counter, Halo, HostArray, MeshWorld, Pending, Subgroups, World, init, threads,
};
pub use {bytemuck, half, ndarray, num_complex};
#[cfg(not(target_family = "wasm"))]
pub use {rankwise_transport::launch::Store, world::join};
