//! Three torches spiral out over a plate whose edges are held cold, and their trails spread and fade.
//!
//! A cell's next value depends only on its index, the step and its eight neighbours, through `+`,
//! `-`, `*` and `/` in a fixed order. So it has the same bits on any number of ranks, and on any
//! machine. Nothing here reads, writes or tells the time.

use std::hash::Hasher;
use std::ops::Range;

use rankwise::ndarray::{Array2, ArrayView2, s};
use rankwise::num_complex::Complex64;
use rankwise::{Halo, MeshWorld, Result, World};

/// The diffusion number: diffusivity × time step / cell². The scheme is stable up to 3/8.
const RATE: f64 = 0.3;
/// How far the torches turn in a run, in radians.
const TURN: f64 = 7.5;
/// Takes one torch to the next.
const THIRD_OF_A_TURN: Complex64 = Complex64::new(-0.5, 0.866_025_403_784_438_6);

/// What to simulate.
#[derive(Clone, Copy)]
pub struct Problem {
    /// Rows and columns of cells.
    pub shape: [usize; 2],
    /// The steps that the torches take to go from the middle to near the edge.
    pub steps: usize,
}

/// Where the heat goes in.
pub struct Torches {
    problem: Problem,
    step: usize,
    /// Where the first lies from the middle, as a unit vector.
    bearing: Complex64,
}

impl Torches {
    pub fn new(problem: Problem) -> Self {
        Self { problem, step: 0, bearing: Complex64::ONE }
    }

    /// Moves on a step, and calls `warm` with each cell that is lit and the heat that it gets.
    pub fn burn(&mut self, mut warm: impl FnMut([usize; 2], f64)) {
        let Problem { shape: [rows, columns], steps } = self.problem;
        // A rotation with no sine in it, since libraries differ in their last bits.
        let half = Complex64::new(1.0, 0.5 * TURN / steps as f64);
        (self.step, self.bearing) = (self.step + 1, self.bearing * half / half.conj());

        let (side, progress) = (rows.min(columns) as f64, self.step as f64 / steps as f64);
        let (radius, power) = (1.0 + 0.012 * side, 0.15 + progress);
        let mut arm = self.bearing * (side * (0.05 + 0.35 * progress));
        for _ in 0..3 {
            let (y, x) = (0.5 * rows as f64 - arm.im, 0.5 * columns as f64 + arm.re);
            let near =
                |at: f64, end: usize| (at - radius) as usize..end.min((at + radius) as usize + 1);
            for row in near(y, rows) {
                for column in near(x, columns) {
                    let offset = Complex64::new(column as f64 + 0.5 - x, row as f64 + 0.5 - y);
                    let depth = (1.0 - offset.norm_sqr() / (radius * radius)).max(0.0);
                    warm([row, column], power * depth * depth);
                }
            }
            arm *= THIRD_OF_A_TURN;
        }
    }
}

/// One rank's part of the plate.
pub struct Plate {
    grid: MeshWorld,
    /// Its cells' indices in the whole.
    block: Vec<Range<usize>>,
    /// Its temperatures, with a halo of one cell. Past the plate's edge that stays zero.
    now: Array2<f64>,
    next: Array2<f64>,
    torches: Torches,
}

impl Plate {
    /// A cold plate, shared among the ranks. A collective.
    pub fn new(world: &World, problem: Problem) -> Result<Self> {
        let grid = world.on_balanced_mesh(2)?;
        let block = grid.block(&problem.shape)?;
        let now = Array2::zeros((block[0].len() + 2, block[1].len() + 2));
        Ok(Self { grid, block, next: now.clone(), now, torches: Torches::new(problem) })
    }

    /// Takes one time step. Every rank must.
    pub fn step(&mut self) -> Result<()> {
        self.grid.exchange_halo(&mut self.now, &Halo::width(1).with_corners())?;
        diffuse(&self.now, &mut self.next);
        std::mem::swap(&mut self.now, &mut self.next);

        let (rows, columns) = (&self.block[0], &self.block[1]);
        self.torches.burn(|[row, column], heat| {
            if rows.contains(&row) && columns.contains(&column) {
                self.now[[row - rows.start + 1, column - columns.start + 1]] += heat;
            }
        });
        Ok(())
    }

    /// The temperatures of this rank's cells.
    pub fn cells(&self) -> ArrayView2<'_, f64> {
        self.now.slice(s![1..self.now.nrows() - 1, 1..self.now.ncols() - 1])
    }

    /// The temperatures of the whole plate, on rank 0. A collective.
    pub fn gather(&self) -> Result<Option<Array2<f64>>> {
        self.grid.gather_blocks(&self.cells(), 0)
    }
}

/// FNV-1a, over the cells' little-endian bytes in row-major order.
pub fn hash(temperatures: &Array2<f64>) -> u64 {
    let mut hasher = fnv::FnvHasher::default();
    temperatures.iter().for_each(|cell| hasher.write(&cell.to_le_bytes()));
    hasher.finish()
}

/// An explicit step with the nine-point Laplacian, whose error is the same in every direction.
fn diffuse(now: &Array2<f64>, next: &mut Array2<f64>) {
    let row = |index| now.row(index).to_slice().expect("rows are contiguous");
    for index in 1..now.nrows() - 1 {
        let out = next.row_mut(index).into_slice().expect("rows are contiguous");
        let [up, level, down] = [index - 1, index, index + 1].map(|i| &row(i)[..out.len()]);
        for j in 1..out.len() - 1 {
            let sides = (up[j] + down[j]) + (level[j - 1] + level[j + 1]);
            let corners = (up[j - 1] + up[j + 1]) + (down[j - 1] + down[j + 1]);
            out[j] = level[j] + RATE / 6.0 * (4.0 * sides + corners - 20.0 * level[j]);
        }
    }
}
