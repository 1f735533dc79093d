//! In a browser, where each rank is a Web Worker with a wasm instance and a memory of its own.

mod arena;
mod atomic;
mod clock;
mod imports;
mod mirror;
mod spin;
mod worker;

pub(crate) use arena::Pages;
pub use atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64};
pub(crate) use atomic::{wait, wake_all};
pub use clock::Instant;
pub(crate) use mirror::{has_post, measure_post, publish_post, read, write};
pub(crate) use spin::{begin_spin, is_spin_over};
pub use worker::JoinError;
pub(crate) use worker::Worker;
