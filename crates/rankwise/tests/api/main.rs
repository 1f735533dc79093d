//! The library as its users see it, on threads, processes and hybrid worlds.

mod algorithms;
mod support;
mod values;
