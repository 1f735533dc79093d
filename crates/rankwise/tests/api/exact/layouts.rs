//! Arrays of every layout, whole and along an axis.

use ndarray::{Array2, ArrayD, ArrayRef, Axis, Ix2, IxDyn, Slice, array};
use num_complex::Complex;
use rankwise::exact::{Accumulator, Float, add_along, complex_sum, sums_along, sums_by_label};

use super::data::Random;
use super::oracle::{Oracle, power_of_two};

const SHAPES: [&[usize]; 16] = [
    &[],
    &[1],
    &[2500],
    &[0, 3],
    &[1, 40],
    &[40, 1],
    &[1500, 3],
    &[70, 17],
    &[300, 70],
    &[5, 530],
    &[4, 0, 2],
    &[6, 7, 20],
    &[300, 2, 2],
    &[20, 1, 33],
    &[3, 4, 5, 6],
    &[2, 3, 1, 2, 18],
];

/// An array whose axes are in any order in memory, and each whole, reversed, stepped or cut short.
fn any_layout<T>(
    random: &mut Random,
    shape: &[usize],
    fill: impl Fn(&mut Random, usize) -> Vec<T>,
) -> ArrayD<T> {
    let mut order: Vec<_> = (0..shape.len()).collect();
    random.shuffle(&mut order);
    let choices = [(1, 0), (1, 0), (1, 0), (1, 0), (-1, 0), (2, 0), (-2, 0), (1, 1)];
    let cuts: Vec<(isize, usize)> = shape.iter().map(|_| random.pick(&choices)).collect();
    let extent = |axis: usize| shape[axis] * cuts[axis].0.unsigned_abs() + cuts[axis].1;
    let stored: Vec<_> = order.iter().map(|&axis| extent(axis)).collect();
    let data = fill(random, stored.iter().product());
    let mut inverse: Vec<_> = (0..shape.len()).collect();
    inverse.sort_by_key(|&place| order[place]);
    let mut array = ArrayD::from_shape_vec(stored, data).unwrap().permuted_axes(inverse);
    for (axis, &(step, skip)) in cuts.iter().enumerate() {
        array.slice_axis_inplace(Axis(axis), Slice::new(skip as isize, None, step));
    }
    assert_eq!(array.shape(), shape);
    array
}

fn describe<T>(x: &ArrayRef<T, IxDyn>) -> String {
    format!("shape {:?}, strides {:?}", x.shape(), x.strides())
}

fn check_whole<T: Float>(x: &ArrayRef<T, IxDyn>, y: &ArrayRef<T, IxDyn>) {
    let (mut sum, mut dot) = (Accumulator::new(), Accumulator::new());
    sum.add_all(x);
    dot.add_products(x, y);
    Oracle::sum(x.iter().copied()).check(&sum, &describe(x));
    let case = format!("{} with {}", describe(x), describe(y));
    Oracle::dot(x.iter().copied().zip(y.iter().copied())).check(&dot, &case);
}

fn check_along<T: Float>(x: &ArrayRef<T, IxDyn>, axis: Axis) {
    let (totals, case) = (sums_along(x, axis), format!("{axis:?} of {}", describe(x)));
    assert_eq!(totals.len(), x.lanes(axis).into_iter().len());
    for (total, lane) in totals.iter().zip(x.lanes(axis)) {
        Oracle::sum(lane.iter().copied()).check(total, &case);
    }
}

#[test]
fn sums_and_dots_match_by_index() {
    let random = &mut Random(8);
    for shape in SHAPES.repeat(10) {
        let [x, y] = [(); 2].map(|()| any_layout(random, shape, Random::values));
        check_whole(&x, &y);
        let [x, y] = [(); 2].map(|()| any_layout(random, shape, Random::singles));
        check_whole(&x, &y);
    }
}

#[test]
fn sums_along_every_axis() {
    let random = &mut Random(9);
    for shape in SHAPES.repeat(3) {
        for axis in (0..shape.len()).map(Axis) {
            check_along(&any_layout(random, shape, Random::values), axis);
            check_along(&any_layout(random, shape, Random::singles), axis);
        }
    }
}

#[test]
fn broadcast_elements_count_each_time() {
    let random = &mut Random(10);
    for shape in [[1, 40], [300, 1], [1, 1]] {
        let small = any_layout(random, &shape, |random, len| random.band(len, 0, 20));
        let x = small.broadcast(IxDyn(&[300, 40])).unwrap();
        let y = any_layout(random, x.shape(), |random, len| random.band(len, 0, 20));
        check_whole(&x, &y);
        check_whole(&y, &x);
        (0..2).for_each(|axis| check_along(&x, Axis(axis)));
    }
}

#[test]
fn columns_of_many_tiles_keep_to_themselves() {
    let random = &mut Random(11);
    for (rows, columns) in [(50_000, 3), (6000, 24), (530, 520)] {
        let data = random.band(rows * columns, 0, 8);
        let mut x = Array2::from_shape_vec((rows, columns), data).unwrap();
        x.column_mut(0).fill(-0.0);
        x.column_mut(1).fill(-0.0);
        x[[rows / 3, 1]] = 0.0;
        for outlier in [1e40, f64::INFINITY] {
            x[[rows * 9 / 10, 2]] = outlier;
            check_along(&x.view().into_dyn(), Axis(0));
        }
    }
}

/// The small column uses up the precision to spare, so that the large one fills partial sums.
#[test]
fn tall_columns_do_not_overflow() {
    for exponent in -53..-47 {
        let row = [2f64.next_down(), power_of_two(exponent)];
        let totals = sums_along(&Array2::from(vec![row; 20_000]), Axis(0));
        for (total, x) in totals.iter().zip(row) {
            Oracle::dot([(x, 20_000.0)]).check(total, &format!("2^{exponent}"));
        }
    }
}

#[test]
fn rows_dealt_out_give_the_sums_of_the_whole() {
    let random = &mut Random(12);
    let x = Array2::from_shape_vec((900, 20), random.band(18_000, 0, 40)).unwrap();
    let mut totals = ndarray::Array1::<Accumulator>::default(20);
    x.axis_chunks_iter(Axis(0), 257).for_each(|rows| add_along(&mut totals, &rows, Axis(0)));
    for (total, column) in totals.iter().zip(x.columns()) {
        Oracle::sum(column.iter().copied()).check(total, "257 rows at a time");
    }
}

fn check_by_label<T: Float>(random: &mut Random, x: ArrayD<T>, count: usize) {
    let (case, x) = (describe(&x), x.into_dimensionality::<Ix2>().unwrap());
    // The last label has no rows, and the first has most.
    let labels =
        Vec::from_iter((0..x.nrows()).map(|_| random.below(2 * count).saturating_sub(count)));
    for ((label, column), total) in sums_by_label(&x, &labels, count + 1).indexed_iter() {
        let terms = x.column(column).into_iter().zip(&labels).filter(|term| *term.1 == label);
        Oracle::sum(terms.map(|term| *term.0)).check(total, &case);
    }
}

#[test]
fn rows_go_to_the_totals_of_their_labels() {
    let random = &mut Random(14);
    for shape in [[0, 2], [9, 0], [3, 3], [70, 17], [700, 1], [4500, 3]].repeat(8) {
        let count = random.pick(&[1, 5, 30]);
        let x = any_layout(random, &shape, Random::values);
        check_by_label(random, x, count);
        let x = any_layout(random, &shape, Random::singles);
        check_by_label(random, x, count);
    }
    // The small column uses up the precision to spare, as above.
    let mut x = Array2::from(vec![[2f64.next_down(), power_of_two(-50), -0.0, -0.0]; 5000]);
    x[[4000, 3]] = 0.0;
    [1, 3].into_iter().for_each(|count| check_by_label(random, x.clone().into_dyn(), count));
}

#[test]
#[should_panic(expected = "row 1 has label 2, which is not below 2")]
fn a_label_must_be_in_range() {
    sums_by_label(&array![[1.0], [2.0]], &[1, 2], 2);
}

#[test]
fn complex_parts_are_summed_apart() {
    let random = &mut Random(13);
    for shape in SHAPES.repeat(4) {
        let x = any_layout(random, shape, |random, len| {
            let parts = random.values(len).into_iter().zip(random.band(len, 0, 30));
            parts.map(|(re, im)| Complex::new(re, im)).collect()
        });
        let total = complex_sum(&x);
        Oracle::sum(x.iter().map(|z| z.re)).check(&total.re, &describe(&x));
        Oracle::sum(x.iter().map(|z| z.im)).check(&total.im, &describe(&x));
    }
}

#[test]
#[should_panic(expected = "the factors differ in shape")]
fn factors_must_agree_in_shape() {
    Accumulator::new().add_products(&array![[1.0, 2.0]], &array![[1.0], [2.0]]);
}

#[test]
#[should_panic(expected = "there is no axis 2 in an array with 2 axes")]
fn the_axis_must_exist() {
    sums_along(&array![[1.0, 2.0]], Axis(2));
}

#[test]
#[should_panic(expected = "the totals and the other axes differ in shape")]
fn totals_must_match_the_other_axes() {
    add_along(&mut array![Accumulator::new()], &array![[1.0, 2.0]], Axis(0));
}
