//! A Monte Carlo estimate of π that survives the death of any rank but the last one left.
//!
//! ```text
//! cargo run --release --example monte_carlo         # a thread on each core
//! rankwise run -n 4 --keep-going target/release/examples/monte_carlo --kill 2
//! ```
//!
//! Ranks take batches from a shared counter as they become free. A batch's number is its seed, so
//! the answer does not depend on who ran it, or on whether it was lost and run again.

use std::thread::available_parallelism;

use clap::Parser;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rankwise::{ErrorKind, Result, World, op};

/// Estimates π from random points, and runs again what a dead rank had done.
#[derive(Parser)]
struct Options {
    /// Batches of 100,000 points
    #[arg(long, value_name = "N", default_value = "2000")]
    batches: std::num::NonZero<usize>,

    /// Make this rank abort its process just before it would share its results
    #[arg(long, value_name = "RANK")]
    kill: Option<usize>,

    /// Ranks in each process [default: one a core, or 1 in a job of several processes]
    #[arg(long, value_name = "N")]
    threads: Option<usize>,
}

const POINTS_A_BATCH: usize = 100_000;
/// Below any count, so that `Max` prefers a result to it.
const NOT_DONE: i64 = -1;

fn main() -> anyhow::Result<()> {
    let options = Options::parse_from(rankwise::page::args());
    let world = rankwise::init()?;
    let default = if world.size() == 1 { available_parallelism()?.get() } else { 1 };
    world.threads(options.threads.unwrap_or(default), |world| run(world, &options))?;
    Ok(())
}

fn run(first_world: &World, options: &Options) -> Result<()> {
    let doomed = options.kill == Some(first_world.rank());
    let mut hits = vec![NOT_DONE; options.batches.get()];
    let mut survivors = None;
    let world = loop {
        let world = survivors.as_ref().unwrap_or(first_world);
        match complete(world, &mut hits, doomed) {
            Ok(()) => break world,
            Err(error) if error.kind() == ErrorKind::RankFailed => {
                let recovered = world.recover()?;
                if recovered.rank() == 0 {
                    println!("lost: {error}");
                }
                survivors = Some(recovered);
            }
            Err(error) => return Err(error),
        }
    };
    if world.rank() == 0 {
        let share = hits.iter().sum::<i64>() as f64 / (hits.len() * POINTS_A_BATCH) as f64;
        println!("ranks: {}\npi: {}", world.size(), 4.0 * share);
    }
    Ok(())
}

/// Runs the batches whose `hits` no rank has, and gives every rank those of all. A call that fails
/// leaves its input intact, so after an error this rank still has its own results.
fn complete(world: &World, hits: &mut Vec<i64>, doomed: bool) -> Result<()> {
    *hits = world.all_reduce(hits, op::Max)?;
    let missing: Vec<_> = (0..hits.len()).filter(|&batch| hits[batch] == NOT_DONE).collect();
    if world.rank() == 0 {
        println!("running {} batches on ranks {:?}", missing.len(), world.members());
    }

    // Each rank starts with one batch, and the counter deals out the rest.
    let (counter, mut next) = (world.counter()?, world.rank());
    while let Some(&batch) = missing.get(next) {
        hits[batch] = simulate(batch);
        next = world.size() + counter.add(1)? as usize;
    }
    if doomed {
        std::process::abort();
    }
    *hits = world.all_reduce(hits, op::Max)?;
    Ok(())
}

/// How many of a batch's points in the unit square lie within the unit circle.
fn simulate(batch: usize) -> i64 {
    let mut rng = StdRng::seed_from_u64(batch as u64);
    let mut square = || rng.random::<f64>().powi(2);
    (0..POINTS_A_BATCH).map(|_| i64::from(square() + square() < 1.0)).sum()
}
