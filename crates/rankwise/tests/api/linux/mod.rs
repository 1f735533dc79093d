//! What only processes can do, and what only Linux lets a test see.

mod children;
mod deadlock;
mod deaths;
mod held;
mod hosts;
mod launchers;
mod loans;
mod neighbour;
mod no_deadlock;
mod resources;
mod stores;
mod survivors;
pub mod system;
mod unseen;
