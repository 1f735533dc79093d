//! Meeting without the launcher's help. Rank 0 listens, the others connect and say who they are,
//! and from then on rank 0 collects their pieces and hands them round.

mod address;
mod frame;
#[cfg(all(fuzzing, target_os = "linux"))]
pub(super) mod fuzz;
mod guest;
mod hub;
#[cfg(target_os = "linux")]
mod local;
mod tcp;

pub(super) use address::{Address, VARIABLE, host, port};
pub(super) use hub::name;
#[cfg(target_os = "linux")]
pub(super) use local::{on_this_host, peer};
pub(super) use tcp::over_tcp;

use crate::platform::pause;
use std::time::{Duration, Instant};

/// How long a new connection has to show that it belongs to the job.
const HANDSHAKE: Duration = Duration::from_secs(5);

/// Calls `attempt`, less and less often, until it gives something or `limit` has passed.
pub(super) fn persist<T, E>(
    limit: Duration,
    mut attempt: impl FnMut() -> Result<Option<T>, E>,
) -> Result<Option<T>, E> {
    let start = Instant::now();
    loop {
        let outcome = attempt()?;
        if outcome.is_some() || start.elapsed() >= limit {
            return Ok(outcome);
        }
        pause((start.elapsed() / 8).clamp(Duration::from_millis(1), Duration::from_millis(500)));
    }
}
