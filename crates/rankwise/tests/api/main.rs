//! The library as its users see it, on threads, processes and hybrid worlds.

mod algorithms;
mod kinds;
mod layouts;
mod operators;
mod routes;
mod support;
mod thresholds;
mod trial;
mod values;
