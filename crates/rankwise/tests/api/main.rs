//! The library as its users see it, on threads, processes and hybrid worlds.

mod agreement;
mod algorithms;
mod failure;
mod kinds;
mod layouts;
#[cfg(target_os = "linux")]
mod linux;
mod operators;
mod routes;
mod signatures;
mod support;
mod thresholds;
mod trial;
mod values;
