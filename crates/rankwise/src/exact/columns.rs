//! The column sums of a matrix.
//!
//! Where rows are contiguous, a tile of the matrix shares one grid and each column has its own
//! integers, so vectors run along the rows and nothing is transposed.

use multiversion::multiversion;
use ndarray::{ArrayView1, ArrayView2, ArrayViewMut1, Axis, s};

use super::gather::{Gather, distance, runs};
use super::grid::{self, Grid, MAX_TERMS, Spread, pieces, with_levels};
use super::stream::MIN_FOR_GRID;
use super::term::{Seen, Single};
use super::{Accumulator, Float};

/// The widest tile: its integers stay in the first-level cache.
const WIDTH: usize = 512;
/// The height of a tile of full width: it stays in cache for a second attempt.
const HEIGHT: usize = 256;
/// Narrower rows are too short for a vector loop.
const MIN_WIDTH: usize = 16;
const _: () = assert!(HEIGHT <= MAX_TERMS);

/// Sums the columns of matrices, keeping its working memory from one to the next.
pub(super) struct Columns<T: Float> {
    gather: Gather<Single<T>>,
    /// The grid that suited the last tile.
    guess: Option<Grid>,
}

impl<T: Float> Columns<T> {
    #[inline]
    pub fn new() -> Self {
        Self { gather: Gather::new(), guess: None }
    }

    /// Adds each column of `x`, which is not empty, to its total.
    pub fn add(&mut self, mut totals: ArrayViewMut1<Accumulator>, mut x: ArrayView2<T>) {
        if x.stride_of(Axis(0)) < 0 {
            x.invert_axis(Axis(0));
        }
        if x.stride_of(Axis(1)) < 0 {
            x.invert_axis(Axis(1));
            totals.invert_axis(Axis(0));
        }
        let (rows, columns) = x.dim();
        if distance(rows, x.strides()[0]) < distance(columns, x.strides()[1]) {
            return self.add_one_by_one(&mut totals, x);
        }

        // A thin matrix is read as a wider one, with several of its rows side by side.
        let fold = (WIDTH / columns).min(rows / MIN_FOR_GRID);
        let fold = if fold > 8 { fold / 8 * 8 } else { fold };
        if fold > 1 && x.is_standard_layout() {
            let (whole, rest) = x.split_at(Axis(0), rows - rows % fold);
            for band in whole.axis_chunks_iter(Axis(0), HEIGHT * fold) {
                let shape = (band.nrows() / fold, columns * fold);
                let tile = band.into_shape_with_order(shape).expect("the band is contiguous");
                if !self.try_add_tile(&mut totals, tile) {
                    self.add_one_by_one(&mut totals, band);
                }
            }
            return self.add_one_by_one(&mut totals, rest);
        }

        for band in x.axis_chunks_iter(Axis(0), MAX_TERMS) {
            for range in runs(columns, WIDTH) {
                self.add_panel(&mut totals.slice_mut(s![range.clone()]), band.slice(s![.., range]));
            }
        }
    }

    /// Adds tile after tile. Once one suits no grid, the rest goes column by column in one piece,
    /// as long columns repay a table of bins.
    fn add_panel(&mut self, totals: &mut ArrayViewMut1<Accumulator>, mut panel: ArrayView2<T>) {
        let height = HEIGHT * (WIDTH / panel.ncols());
        while !panel.is_empty() {
            let (tile, rest) = panel.split_at(Axis(0), height.min(panel.nrows()));
            if !self.try_add_tile(totals, tile) {
                return self.add_one_by_one(totals, panel);
            }
            panel = rest;
        }
    }

    fn add_one_by_one(&mut self, totals: &mut ArrayViewMut1<Accumulator>, x: ArrayView2<T>) {
        for (total, column) in totals.iter_mut().zip(x.columns()) {
            if column.len() < MIN_FOR_GRID {
                column.for_each(|&x| total.add(x));
            } else {
                self.gather.add_lane(total, column, column, 0..column.len());
                self.gather.finish(total);
            }
        }
    }

    /// Adds column `j` of `tile` to total `j % totals.len()`, if one grid covers the tile.
    fn try_add_tile(
        &mut self,
        totals: &mut ArrayViewMut1<Accumulator>,
        tile: ArrayView2<T>,
    ) -> bool {
        let Some(first) = tile.row(0).to_slice().filter(|row| row.len() >= MIN_WIDTH) else {
            return false;
        };
        let mut guess = self
            .guess
            .or_else(|| Grid::covering::<Single<T>>(grid::measure::<Single<T>>(first, first)));
        // A wrong guess measures the tile, so there is no third round.
        while let Some(grid) = guess {
            let spread =
                with_levels!(grid.levels, |LEVELS| try_add::<T, LEVELS>(totals, grid, tile));
            guess = Grid::covering::<Single<T>>(spread);
            self.guess = guess;
            if grid.covers::<Single<T>>(spread) {
                return true;
            }
        }
        false
    }
}

/// Measures a tile, and in the same pass adds it to `totals` provided that `grid` covers it.
fn try_add<T: Float, const LEVELS: usize>(
    totals: &mut ArrayViewMut1<Accumulator>,
    grid: Grid,
    tile: ArrayView2<T>,
) -> Spread {
    let mut sums = Sums([[0; WIDTH]; LEVELS]);
    let spread = extract(&mut sums, grid, tile);
    if !grid.covers::<Single<T>>(spread) {
        return spread;
    }
    let (rows, width) = tile.dim();
    let step = totals.len();
    // Columns with the same total are joined while their terms fit one integer.
    let joined = MAX_TERMS / rows;
    for (first, total) in totals.iter_mut().enumerate() {
        for start in (first..width).step_by(step * joined) {
            let columns = (start..width.min(start + step * joined)).step_by(step);
            for (level, sums) in sums.0.iter().enumerate() {
                let sum = columns.clone().fold(0u64, |sum, column| sum.wrapping_add(sums[column]));
                if grid.deposit(&mut total.limbs, level, sum, rows * columns.len()) {
                    total.seen.insert(Seen::FINITE);
                }
            }
        }
        if !total.seen.contains(Seen::FINITE) {
            let mut columns = (first..width).step_by(step).map(|column| tile.column(column));
            let all_negative_zero = columns.all(is_all_negative_zero);
            total.seen.insert(if all_negative_zero { Seen::NEGATIVE_ZERO } else { Seen::FINITE });
        }
    }
    spread
}

fn is_all_negative_zero<T: Float>(column: ArrayView1<T>) -> bool {
    column.iter().all(|&x| Seen::of(x.into()) == Seen::NEGATIVE_ZERO)
}

/// The wrapping sum of each column's pieces at each level, aligned for vector stores.
#[repr(align(64))]
struct Sums<const LEVELS: usize>([[u64; WIDTH]; LEVELS]);

#[cfg_attr(target_family = "wasm", target_feature(enable = "simd128"))]
#[multiversion(targets = "simd")]
fn extract<T: Float, const LEVELS: usize>(
    sums: &mut Sums<LEVELS>,
    grid: Grid,
    tile: ArrayView2<T>,
) -> Spread {
    let anchors = grid.anchors::<LEVELS>();
    let mut spread = Spread::EMPTY;
    for row in 0..tile.nrows() {
        let row = tile.row(row).to_slice().expect("a tile's rows are contiguous");
        for (column, &x) in row[..row.len().min(WIDTH)].iter().enumerate() {
            spread.include::<Single<T>>(x, x);
            for (sums, piece) in sums.0.iter_mut().zip(pieces(x.into(), &anchors)) {
                sums[column] = sums[column].wrapping_add(piece);
            }
        }
    }
    spread
}
