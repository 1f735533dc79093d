//! The untyped core, for front ends in other languages. Rust programs have no need of it.
//!
//! A front end fills in a [`Request`] and passes it to [`World::execute`](crate::World::execute).
//! The typed API is such a front end too.

mod builtin;
mod conditions;
mod element_type;
mod ending;
mod interpreter;
mod kernel;
mod name;
mod request;
mod tuning;
mod typed;
mod view;

pub use builtin::Builtin;
pub use conditions::Condition;
pub use element_type::{ElementType, Kind};
pub use ending::Ending;
pub use interpreter::{Interpreter, install};
pub(crate) use interpreter::{interpreter, release_interpreter};
pub(crate) use kernel::Wide;
pub use kernel::{Combine, Kernel};
pub use name::Name;
pub use rankwise_plan::Collective;
pub use rankwise_transport::platform::prefer_huge_pages;
pub use request::{Destination, Operation, Request, Resize, Site, Subject};
pub use tuning::Tuning;
pub use typed::{Typed, Untyped};
pub use view::{MAX_DIMENSIONS, View};
