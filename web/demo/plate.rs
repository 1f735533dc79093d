//! The heat example's solver and picture, with frames for a page in place of a file.

#[path = "../../crates/rankwise/examples/heat/picture.rs"]
mod picture;
#[path = "../../crates/rankwise/examples/heat/solver.rs"]
mod solver;

use std::num::NonZero;
use std::ops::Range;
use std::time::{Duration, Instant};

use clap::Parser;
use rankwise::{op, page};
use serde::Serialize;

use crate::solver::{Plate, Problem, hash};

/// The pictures in a run. The page shows each as it comes.
const FRAMES: usize = 90;

#[derive(Parser)]
struct Options {
    /// Cells along each side of the plate
    #[arg(long)]
    size: NonZero<usize>,

    /// Time steps
    #[arg(long)]
    steps: usize,
}

/// What `demo.ts` gets as progress.
#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
enum News<'a> {
    /// The rows and the columns that the sender has.
    Block { ranges: &'a [Range<usize>] },
    /// `seconds` is the slowest rank's mean for a step, which leaves out the drawing.
    Frame { step: usize, seconds: f64, pixels: Vec<u8> },
}

fn main() -> rankwise::Result<()> {
    let Options { size, steps } = Options::parse_from(page::args());
    let world = rankwise::init()?;
    let problem = Problem { shape: [size.get(); 2], steps };
    let mut plate = Plate::new(&world, problem)?;

    let ranges = world.on_balanced_mesh(2)?.block(&problem.shape)?;
    println!("rows {:?}, columns {:?}", ranges[0], ranges[1]);
    page::progress(&News::Block { ranges: &ranges })?;

    let (mut step, mut spent) = (0, Duration::ZERO);
    while step < steps {
        let count = steps.div_ceil(FRAMES).min(steps - step);
        // Or the wait for the last frame to be drawn would count.
        world.barrier()?;
        let start = Instant::now();
        (0..count).try_for_each(|_| plate.step())?;
        (step, spent) = (step + count, spent + start.elapsed());

        let seconds = world.all_reduce(&spent.as_secs_f64(), op::Max)? / step as f64;
        if let Some(temperatures) = plate.gather()? {
            page::progress(&News::Frame { step, seconds, pixels: picture::pixels(&temperatures) })?;
        }
    }
    if let Some(temperatures) = plate.gather()? {
        let hash = format!("{:016x}", hash(&temperatures));
        println!("cells: {size} × {size}, steps: {steps}, ranks: {}, hash: {hash}", world.size());
        page::result(&hash)?;
    }
    Ok(())
}
