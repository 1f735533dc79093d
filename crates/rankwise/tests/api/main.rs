//! The library as its users see it, on threads, processes and hybrid worlds.

mod algorithms;
mod routes;
mod support;
mod values;
