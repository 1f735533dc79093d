//! Tries to break Rankwise: with random [`program`]s, with a [`soak`] in them, and with [`faults`]
//! at random moments.
//!
//! Each of those runs [`job`]s. The one program is also each job's warden, and each of its ranks.

#![cfg(target_os = "linux")]
#![allow(rustdoc::private_intra_doc_links, reason = "it is read as source")]

mod campaign;
mod faults;
mod job;
mod program;
mod soak;

use anyhow::Result;
use clap::Parser;
use job::{Order, Role};

/// Tries to break Rankwise.
#[derive(Parser)]
enum Task {
    /// Runs random programs, and checks them against the interpreter
    Programs(campaign::Args),
    /// Kills, freezes, panics and times out ranks at random moments
    Faults(campaign::Args),
    /// Runs random programs for a long time, and checks that nothing piles up
    Soak(soak::Args),
    #[command(hide = true)]
    Warden { order: Order },
    #[command(hide = true)]
    Rank { order: Order },
}

/// Does what the command line says.
pub fn main() -> Result<()> {
    match Task::parse() {
        Task::Programs(args) => program::campaign(&args),
        Task::Faults(args) => faults::campaign(&args),
        Task::Soak(args) => soak::run(&args),
        Task::Warden { order } => job::ward(&order),
        Task::Rank { order } => {
            job::open_reports();
            match &order.role {
                Role::Programs { seed } => program::play(&order.setup, *seed),
                Role::Soak(pace) => soak::play(&order.setup, pace),
                Role::Fault(scenario) => faults::play(&order.setup, scenario),
            }
        }
    }
}
