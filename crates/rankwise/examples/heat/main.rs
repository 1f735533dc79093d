//! Heat diffusion on a 2-d mesh of ranks. The result has the same bits on any number of them.
//!
//! ```text
//! cargo run --release --example heat                  # a thread on each core
//! rankwise run -n 6 target/release/examples/heat      # the same program, as six processes
//! ```
//!
//! This file starts the ranks; `solver.rs` is the simulation, and `picture.rs` draws it.

mod picture;
mod solver;

use std::fs::File;
use std::io::BufWriter;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::thread;

use anyhow::{Context, Result};
use clap::Parser;
use rankwise::World;
use rankwise::ndarray::Array2;

use crate::solver::{Plate, Problem, hash};

/// Heats a plate with three torches, draws it, and prints a hash of its temperatures.
#[derive(Parser)]
struct Options {
    /// The picture to write
    #[arg(default_value = "heat.png")]
    picture: PathBuf,

    /// Cells along each side of the plate
    #[arg(long, value_name = "N", default_value = "480")]
    size: NonZero<usize>,

    /// Time steps. The more there are, the slower the torches move
    #[arg(long, value_name = "N", default_value = "900")]
    steps: usize,

    /// Ranks in each process [default: one a core, or 1 in a job of several processes]
    #[arg(long, value_name = "N")]
    threads: Option<NonZero<usize>>,
}

fn main() -> Result<()> {
    let Options { picture, size, steps, threads } = Options::parse();
    let world = rankwise::init()?;
    let cores = || thread::available_parallelism().ok().filter(|_| world.size() == 1);
    let threads = threads.or_else(cores).map_or(1, NonZero::get);

    let problem = Problem { shape: [size.get(); 2], steps };
    let results = world.threads(threads, |world| simulate(world, problem))?;
    if let Some(temperatures) = &results[0] {
        write_png(&picture, temperatures)
            .with_context(|| format!("cannot write {}", picture.display()))?;
        let (ranks, hash) = (threads * world.size(), hash(temperatures));
        println!("cells: {size} × {size}, steps: {steps}, ranks: {ranks}, hash: {hash:016x}");
    }
    Ok(())
}

/// One rank's part. Only rank 0 gets the temperatures.
fn simulate(world: &World, problem: Problem) -> rankwise::Result<Option<Array2<f64>>> {
    let mut plate = Plate::new(world, problem)?;
    for _ in 0..problem.steps {
        plate.step()?;
    }
    plate.gather()
}

fn write_png(path: &Path, temperatures: &Array2<f64>) -> Result<()> {
    let (file, (rows, columns)) = (BufWriter::new(File::create(path)?), temperatures.dim());
    let mut encoder = png::Encoder::new(file, columns.try_into()?, rows.try_into()?);
    encoder.set_color(png::ColorType::Rgb);
    encoder.set_compression(png::Compression::High);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(&picture::pixels(temperatures))?;
    Ok(writer.finish()?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::solver::Torches;

    const PROBLEM: Problem = Problem { shape: [41, 53], steps: 60 };

    /// The same plate by a plain loop over one array.
    fn serial() -> Array2<f64> {
        let [rows, columns] = PROBLEM.shape;
        let (mut plate, mut torches) = (Array2::zeros(PROBLEM.shape), Torches::new(PROBLEM));
        for _ in 0..PROBLEM.steps {
            let old = plate.clone();
            for (i, j) in (0..rows).flat_map(|i| (0..columns).map(move |j| (i, j))) {
                let at = |down, across| -> f64 {
                    let cell = [i.wrapping_add_signed(down), j.wrapping_add_signed(across)];
                    old.get(cell).copied().unwrap_or(0.0)
                };
                let sides = (at(-1, 0) + at(1, 0)) + (at(0, -1) + at(0, 1));
                let corners = (at(-1, -1) + at(-1, 1)) + (at(1, -1) + at(1, 1));
                plate[[i, j]] = at(0, 0) + 0.3 / 6.0 * (4.0 * sides + corners - 20.0 * at(0, 0));
            }
            torches.burn(|cell, heat| plate[cell] += heat);
        }
        plate
    }

    fn check(world: &World) -> rankwise::Result<()> {
        let found = simulate(world, PROBLEM)?;
        assert_eq!(found.as_ref().map(hash), (world.rank() == 0).then(|| hash(&serial())));
        assert!(found.iter().flatten().all(|&cell| cell > 0.0), "heat has reached every block");
        Ok(())
    }

    #[test]
    fn any_number_of_ranks_gives_the_serial_loops_bits() {
        for ranks in [1, 2, 3, 4, 6, 7] {
            rankwise_testkit::in_this_process(|| drop(rankwise::threads(ranks, check).unwrap()));
            if cfg!(target_os = "linux") {
                rankwise_testkit::processes(ranks, &[], || {
                    check(&rankwise::init().unwrap()).unwrap()
                });
            }
        }
    }
}
