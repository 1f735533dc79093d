//! Meshes, the trees over them, and the collectives that follow those.

mod interpreter;
mod meshes;
mod plans;
mod schedules;
mod strategies;
mod tilings;
