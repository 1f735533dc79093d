//! Messages between two ranks.

mod arrays;
mod errors;
mod matching;
mod model;
