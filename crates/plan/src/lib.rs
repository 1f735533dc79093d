//! What moves where in a collective, as data. There is no I/O here, and no clock or thread.
//!
//! An [`Algorithm`] is a pure function from a [`Placement`], a rank and a [`Call`] to a [`Plan`].
//! Rankwise's executor runs a plan on real arrays; [`interpret`] runs the plans of a whole group on
//! values of any kind, and [`verify`] runs them on symbols to prove them right. A
//! [`simulation`] predicts how long they take.
//!
//! ```
//! use rankwise_plan::{Algorithm, Call, Collective, Placement, verify};
//!
//! let placement = Placement { processes: &[0, 1, 2, 3, 4, 5], hosts: &[0, 0, 0, 1, 1, 1] };
//! let call = Call::new(Collective::AllReduce);
//! let plan = |rank| Algorithm::HostOwners.plan(placement, rank, call);
//! assert_eq!(verify(placement, call, &Vec::from_iter((0..6).map(plan))), Ok(()));
//! ```
//!
//! Ranks can be arranged in a [`Mesh`]. A [`Tiling`] turns that into a [`SpanningTree`], whose edges
//! in order are a [`Schedule`]; a user's own tree is one too. An [`Interpreter`] moves values along
//! a schedule, and a [`Route`] gives the plans that do so with real arrays.

#![forbid(unsafe_code)]

mod algorithms;
mod builder;
mod call;
mod interpret;
mod mesh;
mod opening;
mod order;
mod placement;
mod plan;
mod planner;
mod route;
mod schedule;
mod select;
pub mod simulation;
mod tiling;
mod verify;

pub use algorithms::Algorithm;
pub use call::{Call, Collective, Reach};
pub use interpret::{Flaw, Values, interpret};
pub use mesh::{Boundary, Mesh, MeshAxis, MeshError};
pub use opening::{RADIX, Round, opening};
pub use order::{merges, part_of, partition, split, subtrees};
pub use placement::Placement;
pub use plan::{
    Action, Inlet, LANES, Outlet, Plan, Portion, Sink, Source, Step, Term, most_outlets,
};
pub use route::Route;
pub use schedule::{Edge, Interpreter, Order, Schedule, ScheduleError, Traversal};
pub use select::{
    DIRECT_HOSTS, FULL_CACHE, LEAST_ADDRESSED, SHARED_OUT, Workload, carry_limit, chunk_bytes,
    largest_chunk,
};
pub use tiling::{Place, SpanningTree, Tiling};
pub use verify::{verify, verify_opening};
