//! What every kind of link must do. The same code runs on threads and on processes.

#![cfg(not(loom))]

mod departures;
mod duplexes;
mod loans;
mod mail;
mod member;
mod posts;
mod streams;
mod waking;
