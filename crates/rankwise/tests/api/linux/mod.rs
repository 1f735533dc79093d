//! What only processes can do, and what only Linux lets a test see.

mod children;
mod deaths;
mod hosts;
mod launchers;
mod loans;
mod neighbour;
mod system;
