//! Seeded collective calls for tests, with the results that they should give.

#![allow(missing_docs, reason = "only this workspace's tests use it")]

mod call;
mod data;
mod layout;
mod oracle;
mod random;
mod sample;
mod started;

pub use call::{Form, Memory, Trial};
pub use data::{Dice, entangle, list, noise, tree};
pub use layout::{Laid, Layout, Style};
pub use sample::{Rgb, Sample};
pub use started::Started;
