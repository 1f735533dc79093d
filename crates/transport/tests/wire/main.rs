//! The wires between processes. The ignored tests need more than loopback; each file says what.
#![cfg(target_os = "linux")]

mod hosts;
mod mpi;
mod processes;
mod refusals;
mod speed;
mod support;
mod traffic;
