//! `rankwise run`, driven as a user drives it. Most ranks are shell scripts.
#![cfg(target_os = "linux")]

mod collectives;
mod failure;
mod growth;
mod harness;
mod limits;
mod output;
mod placement;
mod program;
mod report;
mod signals;
mod starting;
mod terminal;
mod trace;
