//! The algorithms: that they are right, and what they cost.

mod catalogue;
mod groups;
mod hosts;
mod links;
