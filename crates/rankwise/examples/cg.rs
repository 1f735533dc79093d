//! Conjugate gradients for Poisson's equation on the unit square, with the grid dealt out by rows.
//!
//! ```text
//! cargo run --release --example cg                  # a thread on each core
//! rankwise run -n 4 target/release/examples/cg      # the same program, as four processes
//! ```
//!
//! Neighbours swap rows by messages. The dot products are exact, so the solution has the same bits
//! on any number of ranks.

use std::hash::{DefaultHasher, Hasher};
use std::thread::available_parallelism;

use anyhow::{Result, ensure};
use clap::Parser;
use rankwise::ndarray::{Array2, azip, s};
use rankwise::{Axis, World, op, partition};

/// Solves Poisson's equation by conjugate gradients.
#[derive(Parser)]
struct Options {
    /// Unknowns along each side of the square
    #[arg(long, value_name = "N", default_value_t = 400)]
    side: usize,

    /// Ranks in each process [default: one a core, or 1 in a job of several processes]
    #[arg(long, value_name = "N")]
    threads: Option<usize>,
}

/// The solver stops when the residual has shrunk by this factor.
const TOLERANCE: f64 = 1e-10;

fn main() -> Result<()> {
    let options = Options::parse_from(rankwise::page::args());
    let world = rankwise::init()?;
    let default = if world.size() == 1 { available_parallelism()?.get() } else { 1 };
    world.threads(options.threads.unwrap_or(default), |world| run(world, options.side))?;
    Ok(())
}

fn run(world: &World, side: usize) -> Result<()> {
    ensure!(side >= world.size(), "--side must give each of the {} ranks a row", world.size());
    let rows = partition(side, world.size(), world.rank());
    let h = 1.0 / (side + 1) as f64;
    let sample = |f: &dyn Fn(f64, f64) -> f64| {
        Array2::from_shape_fn((rows.len(), side), |(i, j)| {
            f((rows.start + i + 1) as f64 * h, (j + 1) as f64 * h)
        })
    };
    // -∇²u = f. The stencil is exact for a cubic, so any error that remains is the solver's.
    let exact = sample(&|x, y| (x - x * x) * (y - y * y * y));
    let f = sample(&|x, y| 2.0 * (y - y * y * y) + 6.0 * y * (x - x * x));

    let (u, iterations) = solve(world, f * (h * h))?;

    let error = (&u - &exact).fold(0.0, |worst, error| error.abs().max(worst));
    let error = world.all_reduce(&error, op::Max)?;
    if let Some(whole) = world.gather(&u, Axis(0), 0)? {
        let mut hasher = DefaultHasher::new();
        whole.iter().for_each(|value| hasher.write_u64(value.to_bits()));
        println!("ranks: {}\niterations: {iterations}", world.size());
        println!("error: {error:.3e}\nhash: {:016x}", hasher.finish());
    }
    Ok(())
}

/// Gives this rank's rows of the `u` for which `A u = b`, and the number of iterations.
fn solve(world: &World, b: Array2<f64>) -> rankwise::Result<(Array2<f64>, usize)> {
    let (mut u, mut product) = (Array2::zeros(b.dim()), Array2::zeros(b.dim()));
    // The search direction has a border: the neighbours' rows, or the boundary's zeros.
    let mut bordered = Array2::zeros((b.nrows() + 2, b.ncols() + 2));
    let inside = s![1..=b.nrows(), 1..=b.ncols()];
    bordered.slice_mut(inside).assign(&b);

    let mut residual = b;
    let mut square: f64 = world.exact_dot(&residual, &residual)?;
    let (enough, mut iterations) = (square * TOLERANCE * TOLERANCE, 0);
    while square > enough {
        swap_borders(world, &mut bordered)?;
        apply_stencil(&bordered, &mut product);
        let mut direction = bordered.slice_mut(inside);
        let alpha = square / world.exact_dot(&direction, &product)?;
        residual.scaled_add(-alpha, &product);

        let next = world.exact_dot(&residual, &residual)?;
        let beta = next / square;
        azip!((u in &mut u, p in &mut direction, r in &residual) {
            *u += alpha * *p;
            *p = r + beta * *p;
        });
        (square, iterations) = (next, iterations + 1);
    }
    Ok((u, iterations))
}

/// Sets `product` to `A p`, given `p` within its border.
fn apply_stencil(bordered: &Array2<f64>, product: &mut Array2<f64>) {
    let (rows, columns) = product.dim();
    let shifted = |i: usize, j: usize| bordered.slice(s![i..i + rows, j..j + columns]);
    azip!((
        product in product,
        p in shifted(1, 1),
        above in shifted(0, 1),
        below in shifted(2, 1),
        left in shifted(1, 0),
        right in shifted(1, 2),
    ) *product = 4.0 * p - above - below - left - right);
}

/// Fills the first and last rows from the neighbours. A send does not wait for its receive, so every
/// rank can send first.
fn swap_borders(world: &World, bordered: &mut Array2<f64>) -> rankwise::Result<()> {
    const TAG: u32 = 0;
    let (rank, last) = (world.rank(), bordered.nrows() - 1);
    let above = (rank > 0).then(|| (rank - 1, 1, 0));
    let below = (rank + 1 < world.size()).then(|| (rank + 1, last - 1, last));
    for (neighbour, edge, _) in above.into_iter().chain(below) {
        world.send(&bordered.row(edge), neighbour, TAG)?;
    }
    for (neighbour, _, border) in above.into_iter().chain(below) {
        world.receive_into(&mut bordered.row_mut(border), neighbour, TAG)?;
    }
    Ok(())
}
