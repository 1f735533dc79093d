//! Joining under mock launchers, on loopback. `cargo xtask test cluster` has the real ones.

#![cfg(target_os = "linux")]

mod children;
mod detection;
mod harness;
mod one_host;
mod pmi;
mod tcp;
