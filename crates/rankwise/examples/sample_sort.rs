//! A sample sort: keys that are spread over the ranks end up in order, the lowest on rank 0.
//!
//! ```text
//! cargo run --release --example sample_sort                  # a thread on each core
//! rankwise run -n 4 target/release/examples/sample_sort      # the same program, as four processes
//! ```
//!
//! No rank knows beforehand how many keys it will get: the lengths travel with the data.

use std::thread::available_parallelism;

use anyhow::Result;
use clap::Parser;
use rankwise::{Axis, World, op, partition};

/// Sorts random keys across the ranks.
#[derive(Parser)]
struct Options {
    /// Keys on all the ranks together
    #[arg(long, value_name = "N", default_value_t = 20_000_000)]
    keys: usize,

    /// Ranks in each process [default: one a core, or 1 in a job of several processes]
    #[arg(long, value_name = "N")]
    threads: Option<usize>,
}

/// How many keys each rank shows the others. More of them make the pieces more even.
const SAMPLES: usize = 256;

fn main() -> Result<()> {
    let options = Options::parse_from(rankwise::page::args());
    let world = rankwise::init()?;
    let default = if world.size() == 1 { available_parallelism()?.get() } else { 1 };
    world.threads(options.threads.unwrap_or(default), |world| run(world, options.keys))?;
    Ok(())
}

fn run(world: &World, count: usize) -> rankwise::Result<()> {
    let keys = sort(world, partition(count, world.size(), world.rank()).map(key).collect())?;

    // Each key times its place in the whole, counting from 1. Any other order gives another sum.
    let before = world.exclusive_scan(&(keys.len() as u64), op::Sum)?.unwrap_or(0);
    let terms = keys.iter().zip(before + 1..).map(|(key, place)| key.wrapping_mul(place));
    let checksum = world.all_reduce(&terms.fold(0, u64::wrapping_add), op::Sum)?;
    if let Some(pieces) = world.gather(&[keys.len()], Axis(0), 0)? {
        println!("ranks: {}\npieces: {pieces:?}\nchecksum: {checksum:016x}", world.size());
    }
    Ok(())
}

/// Gives this rank's piece of all the ranks' keys in order.
fn sort(world: &World, mut keys: Vec<u64>) -> rankwise::Result<Vec<u64>> {
    keys.sort_unstable();
    let step = keys.len().div_ceil(SAMPLES).max(1);
    let samples: Vec<_> = keys.iter().copied().step_by(step).collect();
    let mut samples = world.all_gather(&samples, Axis(0))?;
    samples.sort_unstable();

    // Every rank has the same samples, so all choose the same first key for each rank.
    let start = |rank| match samples.get(rank * samples.len() / world.size()) {
        Some(first) => keys.partition_point(|key| key < first),
        None => keys.len(),
    };
    let lengths: Vec<_> = (0..world.size()).map(|rank| start(rank + 1) - start(rank)).collect();
    let (mut piece, _) = world.all_to_all_pieces(&keys, &lengths, Axis(0))?;
    // The stable sort finds the runs that are in order already, and merges them.
    piece.sort();
    Ok(piece)
}

/// A key that looks random but depends on its index alone, so that any ranks sort the same keys.
fn key(index: usize) -> u64 {
    let bits = (index as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (bits ^ bits >> 32).wrapping_pow(3)
}
