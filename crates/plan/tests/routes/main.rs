//! Meshes, the trees over them, and the collectives that follow those.

mod interpreter;
mod meshes;
mod schedules;
mod strategies;
mod tilings;
