//! The library as its users see it, on threads, processes and hybrid worlds.

mod agreement;
mod algorithms;
mod batches;
mod exact;
mod failure;
mod kinds;
mod layouts;
#[cfg(target_os = "linux")]
mod linux;
mod operators;
mod pieces;
mod routes;
mod shards;
mod short_cuts;
mod signatures;
mod statistics;
mod support;
mod thresholds;
mod trial;
mod values;
