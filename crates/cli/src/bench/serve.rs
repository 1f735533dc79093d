//! Ranks that stay up and time cases on request.
//!
//! Speeds on a shared or virtual machine drift within seconds, so contenders can be compared only
//! if they run the same case moments apart. A launch takes too long for that. Instead they all
//! start once, and sleep until it is their turn. Rank 0 speaks in lines on its standard streams:
//!
//! ```text
//! < ready RANKS NAME AND VERSION
//! > COLLECTIVE BYTES SECONDS          as often as wanted; the end of the input ends the job
//! < timed SECONDS CALLS
//! ```
//!
//! `bench/mpi/serve.c` speaks the same lines.

use std::io::{self, Write};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rankwise::World;
use rankwise_timing::{Case, Figure, Mode, find};

/// Requests travel to the other ranks as text, padded with spaces to this length.
const REQUEST_BYTES: usize = 128;

/// Answers requests until the input ends. Every rank must call this.
pub fn serve(world: &World, mode: Mode, figure: Figure) -> Result<()> {
    let speaks = world.rank() == 0;
    world.barrier()?;
    if speaks {
        writeln!(io::stdout(), "ready {} Rankwise {}", world.size(), env!("CARGO_PKG_VERSION"))?;
    }
    while let Some((case, time)) = next_request(world)? {
        let timing = rankwise_timing::measure(world, mode, case, time, figure)?;
        if speaks {
            writeln!(io::stdout(), "timed {:e} {}", timing.seconds, timing.calls)?;
        }
    }
    Ok(())
}

fn next_request(world: &World) -> Result<Option<(Case, Duration)>> {
    let mut request = [b' '; REQUEST_BYTES];
    if world.rank() == 0 {
        let mut line = String::new();
        io::stdin().read_line(&mut line)?;
        let room = request.get_mut(..line.len()).context("the request is too long")?;
        room.copy_from_slice(line.as_bytes());
    }
    world.broadcast_in_place(&mut request, 0)?;

    let request = str::from_utf8(&request)?.trim();
    match request.split_whitespace().collect::<Vec<_>>()[..] {
        [] => Ok(None),
        [name, bytes, seconds] => {
            let case = Case { collective: find(name)?, bytes: bytes.parse()? };
            Ok(Some((case, Duration::try_from_secs_f64(seconds.parse()?)?)))
        }
        _ => bail!("expected COLLECTIVE BYTES SECONDS, not: {request}"),
    }
}
