//! Lloyd's k-means, with the points spread over the ranks.
//!
//! ```text
//! cargo run --release --example kmeans                  # a thread on each core
//! rankwise run -n 4 target/release/examples/kmeans      # the same program, as four processes
//! cargo run --release --example kmeans -- points.npy -k 10 --labels labels.npy
//! ```
//!
//! This file starts the ranks and deals out the points; `lloyd.rs` is the algorithm.

mod input;
mod lloyd;
mod npy;

use std::num::NonZero;
use std::path::PathBuf;
use std::process::ExitCode;
use std::thread;

use anyhow::Result;
use clap::Parser;
use rankwise::ndarray::Array2;
use rankwise::{Axis, ErrorKind, World};

use crate::input::Input;

/// Clusters points by Lloyd's k-means, on all cores or on the ranks of `rankwise run`.
#[derive(Parser)]
struct Options {
    /// A .npy file with a point in each row [default: random points]
    points: Option<PathBuf>,

    /// Number of clusters [default: as many as --centres holds, or else 8]
    #[arg(short)]
    k: Option<usize>,

    /// A .npy file with a starting centre in each row [default: k of the points]
    #[arg(long, alias = "centers", value_name = "FILE")]
    centres: Option<PathBuf>,

    /// Write each point's cluster to this .npy file
    #[arg(long, value_name = "FILE")]
    labels: Option<PathBuf>,

    /// Write the centres that were found to this .npy file
    #[arg(long, value_name = "FILE")]
    final_centres: Option<PathBuf>,

    /// Move the centres at most this many times
    #[arg(long, value_name = "N", default_value_t = 300)]
    max_iterations: usize,

    /// Ranks in each process [default: one a core, or 1 in a job of several processes]
    #[arg(long, value_name = "N")]
    threads: Option<NonZero<usize>>,

    /// Seed of the random points
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
}

fn main() -> Result<ExitCode> {
    let options = Options::parse();
    let world = rankwise::init()?;
    let Err(error) = run(&world, &options) else { return Ok(ExitCode::SUCCESS) };

    // When one process fails, the rest get `RankFailed` from their next call instead of hanging.
    // They need not repeat what that process, or the launcher, has said already.
    let kind = error.downcast_ref().map(rankwise::Error::kind);
    if world.rank() == 0 || kind != Some(ErrorKind::RankFailed) {
        eprintln!("kmeans: {error:#}");
    }
    Ok(ExitCode::FAILURE)
}

/// One process's part. The first does all the reading and writing.
fn run(world: &World, options: &Options) -> Result<()> {
    let input = (world.rank() == 0).then(|| Input::load(options)).transpose()?;
    let threads = match options.threads {
        Some(threads) => threads.get(),
        None if world.size() > 1 => 1,
        None => thread::available_parallelism().map_or(1, NonZero::get),
    };
    let results = world.threads(threads, |world| {
        let input = input.as_ref().filter(|_| world.rank() == 0);
        cluster(world, input, options.max_iterations)
    })?;
    let Some((labels, centres)) = &results[0] else { return Ok(()) };
    options.labels.iter().try_for_each(|path| npy::write_labels(path, labels))?;
    options.final_centres.iter().try_for_each(|path| npy::write_matrix(path, centres))
}

/// One rank's part. Only rank 0 has the `input`, and only it gets the labels and centres.
fn cluster(
    world: &World,
    input: Option<&Input>,
    max_iterations: usize,
) -> rankwise::Result<Option<(Vec<usize>, Array2<f64>)>> {
    if let Some(Input { points, centres }) = input {
        let ((count, dimensions), k, ranks) = (points.dim(), centres.nrows(), world.size());
        println!("points: {count} × {dimensions}, clusters: {k}, ranks: {ranks}\n");
        println!("iteration  points moved       inertia");
    }
    // The shapes travel with the data, so the other ranks need not know them.
    let (points, _) = world.scatter(input.map(|input| &input.points), Axis(0), 0)?;
    let centres = world.broadcast(input.map(|input| &input.centres), 0)?;

    let fit = lloyd::fit(world, points.view(), centres, max_iterations, |step| {
        if world.rank() == 0 {
            println!("{:>9}  {:>12}  {:>12.6e}", step.iteration, step.moved, step.inertia);
        }
    })?;
    if world.rank() == 0 {
        print_result(&fit);
    }
    Ok(world.gather(&fit.labels, Axis(0), 0)?.map(|labels| (labels, fit.centres)))
}

fn print_result(fit: &lloyd::Fit) {
    const COORDINATES_SHOWN: usize = 6;
    let lloyd::Step { iteration, moved, inertia } = fit.last_step;
    let outcome = if moved == 0 { "converged" } else { "stopped" };
    println!("\n{outcome} at iteration {iteration} with inertia {inertia:.9e}\n");
    println!("cluster     points  centre");
    for (cluster, (size, centre)) in fit.sizes.iter().zip(fit.centres.rows()).enumerate() {
        let shown: String =
            centre.iter().take(COORDINATES_SHOWN).map(|x| format!(" {x:7.2}")).collect();
        let rest = if centre.len() > COORDINATES_SHOWN { " …" } else { "" };
        println!("{cluster:>7}  {size:>9}{shown}{rest}");
    }
}
