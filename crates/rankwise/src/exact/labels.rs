//! The sums of a matrix's rows, with a total for each label that a row may have.
//!
//! A band of rows shares one grid, and each total has its own integers on it.

use multiversion::multiversion;
use ndarray::{Array2, ArrayRef2, ArrayView2, ArrayViewMut2, Axis, Zip};

use super::grid::{self, Grid, MAX_TERMS, pieces, with_levels};
use super::term::{Seen, Single};
use super::{Accumulator, Float};

/// With fewer rows than this for each label, a band is quicker to add term by term.
const MIN_ROWS_A_LABEL: usize = 4;

/// The exact sums of the rows of `x` that have each label below `count`: row `i` is added to row
/// `labels[i]` of the result.
///
/// ```
/// use ndarray::array;
/// use rankwise::exact::sums_by_label;
///
/// let points = array![[1e100, 1.0], [5.0, 6.0], [1.0, 2.0], [-1e100, 3.0]];
/// let sums = sums_by_label(&points, &[2, 0, 2, 2], 3);
/// assert_eq!(sums.map(|sum| sum.round::<f64>()), array![[5.0, 6.0], [0.0, 0.0], [1.0, 6.0]]);
/// ```
///
/// # Panics
///
/// If there is not one label for each row, or if a label is not below `count`.
#[track_caller]
pub fn sums_by_label<T: Float>(
    x: &ArrayRef2<T>,
    labels: &[usize],
    count: usize,
) -> Array2<Accumulator> {
    assert_eq!(labels.len(), x.nrows(), "the labels and the rows differ in number");
    if let Some(row) = labels.iter().position(|&label| label >= count) {
        panic!("row {row} has label {}, which is not below {count}", labels[row]);
    }
    let mut totals = Array2::from_elem((count, x.ncols()), Accumulator::new());
    T::add_by_label(totals.view_mut(), x.view(), labels);
    totals
}

pub(super) fn add<T: Float>(
    mut totals: ArrayViewMut2<Accumulator>,
    x: ArrayView2<T>,
    labels: &[usize],
) {
    if x.is_empty() {
        return;
    }
    for (band, labels) in x.axis_chunks_iter(Axis(0), MAX_TERMS).zip(labels.chunks(MAX_TERMS)) {
        let band = band.as_standard_layout();
        let terms = band.as_slice().expect("it has that layout");
        let grid = (labels.len() / MIN_ROWS_A_LABEL >= totals.nrows())
            .then(|| Grid::covering::<Single<T>>(grid::measure::<Single<T>>(terms, terms)));
        match grid.flatten() {
            Some(grid) => with_levels!(grid.levels, |LEVELS| {
                add_on_grid::<T, LEVELS>(&mut totals, grid, terms, labels)
            }),
            None => Zip::from(band.rows()).and(labels).for_each(|row, &label| {
                totals.row_mut(label).zip_mut_with(&row, |total, &x| total.add(x));
            }),
        }
    }
}

fn add_on_grid<T: Float, const LEVELS: usize>(
    totals: &mut ArrayViewMut2<Accumulator>,
    grid: Grid,
    terms: &[T],
    labels: &[usize],
) {
    let (count, width) = totals.dim();
    let (mut sums, mut rows) = (vec![[0; LEVELS]; count * width], vec![0; count]);
    extract(&mut sums, &mut rows, grid, terms, labels);
    for (((label, column), total), sums) in totals.indexed_iter_mut().zip(sums) {
        for (level, sum) in sums.into_iter().enumerate() {
            if grid.deposit(&mut total.limbs, level, sum, rows[label]) {
                total.seen.insert(Seen::FINITE);
            }
        }
        if rows[label] > 0 && !total.seen.contains(Seen::FINITE) {
            let column = terms[column..].iter().step_by(width).zip(labels);
            let mut own = column.filter(|term| *term.1 == label).map(|term| (*term.0).into());
            let all_negative_zero = own.all(|x| Seen::of(x) == Seen::NEGATIVE_ZERO);
            total.seen.insert(if all_negative_zero { Seen::NEGATIVE_ZERO } else { Seen::FINITE });
        }
    }
}

/// Adds each term's pieces to the sums for its label and column, and counts the rows of each label.
#[cfg_attr(target_family = "wasm", target_feature(enable = "simd128"))]
#[multiversion(targets = "simd")]
fn extract<T: Float, const LEVELS: usize>(
    sums: &mut [[u64; LEVELS]],
    rows: &mut [usize],
    grid: Grid,
    terms: &[T],
    labels: &[usize],
) {
    let (anchors, width) = (grid.anchors::<LEVELS>(), terms.len() / labels.len());
    for (row, &label) in terms.chunks_exact(width).zip(labels) {
        rows[label] += 1;
        for (sums, &x) in sums[label * width..][..width].iter_mut().zip(row) {
            grid::add_pieces(sums, pieces(x.into(), &anchors));
        }
    }
}
