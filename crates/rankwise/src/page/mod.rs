//! What a rank in a browser exchanges with the page that started it.
//!
//! Each function also works natively, so that one source serves both.
//!
//! ```
//! use rankwise::{op, page};
//!
//! let world = rankwise::init()?;
//! let steps = page::args().nth(1).and_then(|word| word.parse().ok()).unwrap_or(3);
//! for step in 0..steps {
//!     page::progress(&step)?;
//! }
//! page::result(&world.all_reduce(&1.5, op::Sum)?)?;
//! # Ok::<(), rankwise::Error>(())
//! ```

#[cfg(target_family = "wasm")]
mod redirects;
#[cfg(target_family = "wasm")]
mod worker;

use crate::Result;
pub use rankwise_transport::platform::Instant;
use serde::Serialize;
use std::fmt::Display;
#[cfg(target_family = "wasm")]
use worker as system;

/// What a rank tells the page. `web/src/rank.ts` has the same numbers.
#[derive(Clone, Copy)]
enum Channel {
    Progress,
    Result,
}

/// The program's name and then its arguments: the page's `args`, or [`std::env::args`] natively.
pub fn args() -> impl Iterator<Item = String> {
    system::args()
}

/// Gives a line to the page's `onLog`, or prints it natively. Unlike `println!`, it reaches the
/// page from a module that has been stripped of its names.
pub fn log(line: impl Display) {
    system::print(format_args!("{line}\n"));
}

/// Gives `value` to the page's `onProgress`. Natively it does nothing.
///
/// It waits only if the page has fallen far behind, and fails only if serde does.
pub fn progress<T: Serialize + ?Sized>(value: &T) -> Result<()> {
    system::send_value(Channel::Progress, value)
}

/// Makes `value` this rank's result, which the page gets when the job ends. Natively it does
/// nothing.
pub fn result<T: Serialize + ?Sized>(value: &T) -> Result<()> {
    system::send_value(Channel::Result, value)
}

#[cfg(not(target_family = "wasm"))]
mod system {
    pub use std::env::args;

    pub fn print(text: std::fmt::Arguments) {
        print!("{text}");
    }

    pub(super) fn send_value<T: ?Sized>(_: super::Channel, _: &T) -> crate::Result<()> {
        Ok(())
    }
}
