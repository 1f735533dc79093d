//! How bytes move between Rankwise's ranks. This crate knows nothing of collectives.
//!
//! A rank is an [`Endpoint`] on a [`Host`], and its place in a group is a [`Link`]. The members of
//! a group share one region of memory, in which each has a seat. Threads keep that region in their
//! own address space and processes in their [`Job`]'s memory file; nothing else differs. A group that
//! spans hosts has a region on each, and a [`wire`] keeps up the seats of the members elsewhere.
//! Web Workers reach their region through mirrors, which the [`platform`] keeps.
//!
//! A link moves bytes in five ways:
//!
//! - a *post* is a short record that one member writes and any member reads ([`Link::draft`]);
//! - a *stream* carries any amount, a chunk at a time, through a small ring ([`Streams`]);
//! - a *loan* lets a peer read or write a member's own buffer ([`Loans`]);
//! - *mail* goes from one member to another outside any call ([`Outbox`], [`Inbox`]);
//! - a *duplex* lets two members trade chunks one for one, also outside any call ([`Duplex`]).
//!
//! None of them blocks. A member that cannot go on waits with a [`Waiter`], and learns from
//! [`Link::departure`] when it never will.

// A browser has no use for jobs of processes, or for the network.
#![cfg_attr(target_family = "wasm", allow(dead_code))]

mod buffer;
mod cache;
mod commons;
mod departure;
mod duplex;
mod endpoint;
#[cfg(all(fuzzing, target_os = "linux"))]
pub mod fuzz;
mod host;
#[cfg(target_os = "linux")]
mod job;
#[cfg(not(target_os = "linux"))]
#[path = "job/unsupported.rs"]
mod job;
#[cfg(not(target_family = "wasm"))]
mod joining;
pub mod journal;
#[cfg(not(target_family = "wasm"))]
pub mod launch;
mod link;
mod loan;
mod mail;
mod network;
mod note;
pub mod platform;
mod protocol;
mod rank_set;
mod region;
mod segment;
mod spares;
mod spread;
mod stall;
mod stream;
mod succession;
mod threads;
mod wait;
pub mod wire;

pub use buffer::Buffer;
pub use cache::{
    FETCHED_AHEAD, copy_past_cache, exceeds_cache, largest_cache, outgrows_cache, own_cache,
    prefetch, prefetch_all, prefetch_to_write,
};
pub use commons::Commons;
pub use departure::{Departure, Report};
pub use duplex::Duplex;
pub use endpoint::Endpoint;
pub use host::Host;
pub use job::Job;
#[cfg(target_os = "linux")]
pub use job::signal_name;
#[cfg(not(target_family = "wasm"))]
pub use joining::{JoinError, TRANSPORT_VARIABLE};
pub use link::Link;
pub use loan::{LOAN_WORDS, Lent, Loans, Touch};
pub use mail::{
    BODY_BYTES, FAR_BODY_BYTES, HELD_BYTES, Inbox, LABEL_BYTES, Offer, Outbox, Partner, Record,
    TRAY_BYTES, Trays,
};
pub use network::{DIRECT_HOSTS, FarCounter, PREFACE_BYTES};
#[cfg(target_family = "wasm")]
pub use platform::JoinError;
pub use region::{LANES, POST_BYTES, ROUNDS};
pub use segment::Ticket;
pub use spread::spread;
pub use stall::{Needs, Stall};
pub use stream::{Rings, Streams, Trades};
pub use succession::Recovery;
pub use threads::{Holders, Quiet, ThreadId, mark_thread, own_stack, quiet, thread_id};
pub use wait::{Alarm, Waiter};

/// The most ranks that a world can have.
pub const MAX_RANKS: usize = 4096;
