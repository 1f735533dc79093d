//! The library as its users see it, on threads, processes and hybrid worlds.

mod agreement;
mod algorithms;
mod batches;
mod exact;
mod failure;
mod groups;
mod kinds;
mod layouts;
#[cfg(target_os = "linux")]
mod linux;
mod meshes;
mod messages;
mod operators;
mod pending;
mod pieces;
mod precedents;
mod recovery;
mod routes;
mod shards;
mod short_cuts;
mod signatures;
mod soundness;
mod statistics;
mod support;
mod thresholds;
mod timeouts;
mod values;

use rankwise_trial as trial;
