//! The collectives. Every rank makes all the data, and takes its own piece.

use super::data::Random;
use super::oracle::{DOUBLE, Oracle, SINGLE};
use crate::support::{Setup, everywhere, fails, on_sizes, run, uneven};
use rankwise::exact::Accumulator;
use rankwise::ndarray::{Array2, Array3, ArrayView1, s};
use rankwise::num_complex::Complex;
use rankwise::{Axis, ErrorKind, partition};

#[test]
fn a_global_sum_has_the_same_bits_on_2_3_and_7_ranks() {
    let field = Random(1).band(5000, 0, 40);
    let expected = Oracle::sum(field.iter().copied()).divided(DOUBLE, 1);
    on_sizes(&[2, 3, 7], |world| {
        let piece = &field[partition(field.len(), world.size(), world.rank())];
        assert_eq!(world.exact_sum(piece)?.to_bits(), expected);
        Ok(())
    });
}

#[test]
fn results_are_the_true_ones_rounded_once() {
    everywhere(|world| {
        let mut random = Random(2);
        for (case, len) in [0, 1, 2, 9, 100, 700].repeat(6).into_iter().enumerate() {
            let own = uneven(len, world.size(), case)[world.rank()].clone();
            macro_rules! check {
                ($draw:ident, $format:expr) => {
                    let (x, y) = (random.$draw(len), random.$draw(len));
                    let dot = |y: &Vec<_>| Oracle::dot(x.iter().copied().zip(y.iter().copied()));
                    let (sum, piece) = (Oracle::sum(x.iter().copied()), &x[own.clone()]);
                    let actual = [
                        world.exact_sum(piece)?,
                        world.exact_mean(piece)?,
                        world.exact_dot(piece, &y[own.clone()])?,
                        world.exact_norm(piece)?,
                    ];
                    let expected = [
                        sum.divided($format, 1),
                        sum.divided($format, len as u64),
                        dot(&y).divided($format, 1),
                        dot(&x).sqrt($format),
                    ];
                    assert_eq!(
                        actual.map(|x| u128::from(x.to_bits())),
                        expected.map(u128::from),
                        "{case}"
                    );
                };
            }
            check!(values, DOUBLE);
            check!(singles, SINGLE);
        }
        Ok(())
    });
}

#[test]
fn any_input_will_do() {
    on_sizes(&[3], |world| {
        let data = Random(3).band(3 * 600, 0, 30);
        let own = &data[600 * world.rank()..][..600];
        let sum = Oracle::sum(data.iter().copied()).divided(DOUBLE, 1);
        let squares = Oracle::dot(data.iter().map(|&x| (x, x))).divided(DOUBLE, 1);
        let matrix = ArrayView1::from(own).into_shape_with_order((20, 30)).unwrap();
        let mut shared = world.alloc::<f64, _>((60, 20))?;
        shared.slice_mut(s![..;-2, ..]).assign(&matrix.t());
        assert_eq!(world.exact_sum(&shared)?.to_bits(), sum);
        let turned = shared.slice(s![..;-2, ..]).reversed_axes();
        assert_eq!(world.exact_sum(&turned)?.to_bits(), sum);
        assert_eq!(world.exact_dot(&matrix, &turned)?.to_bits(), squares);
        let repeated = ArrayView1::from(&[0.1, 0.2]);
        assert_eq!(world.exact_mean(&repeated.broadcast((50, 2)).unwrap())?, (0.1 + 0.2) / 2.0);
        assert_eq!(world.exact_dot(&2.0, &3.0)?, 18.0);
        Ok(())
    });
}

#[test]
fn complex_numbers_are_summed_part_by_part() {
    on_sizes(&[3], |world| {
        let parts = Random(4).band(2 * 900, 0, 60);
        let all: &[Complex<f64>] = bytemuck::cast_slice(&parts);
        let part = |first| Oracle::sum(parts.iter().copied().skip(first).step_by(2));
        let norm = Oracle::dot(parts.iter().map(|&x| (x, x))).sqrt(DOUBLE);
        let all = ArrayView1::from(all);
        for own in [all.slice(s![world.rank()..;3]), all.slice(s![partition(900, 3, world.rank())])]
        {
            for (actual, n) in [(world.exact_sum(&own)?, 1), (world.exact_mean(&own)?, 900)] {
                let expected = [0, 1].map(|first| part(first).divided(DOUBLE, n));
                assert_eq!([actual.re, actual.im].map(f64::to_bits), expected);
            }
            assert_eq!(world.exact_norm(&own)?.to_bits(), norm);
        }
        Ok(())
    });
}

#[test]
fn sums_along_the_split_axis() {
    on_sizes(&[1, 3], |world| {
        let mut random = Random(5);
        let shapes =
            [([40, 3, 2], 0), ([0, 2, 2], 0), ([5, 0, 2], 0), ([3, 4, 800], 1), ([1, 1100, 3], 2)];
        for (case, (shape, axis)) in shapes.into_iter().enumerate() {
            let whole =
                Array3::from_shape_vec(shape, random.values(shape.iter().product())).unwrap();
            let (len, axis) = (shape[axis], Axis(axis));
            let own = uneven(len, world.size(), case)[world.rank()].clone();
            let piece = whole.slice_axis(axis, own.into());
            let oracles = whole.map_axis(axis, |lane| Oracle::sum(lane.iter().copied()));
            let (sums, means) =
                (world.exact_sum_along(&piece, axis)?, world.exact_mean_along(&piece, axis)?);
            assert_eq!(sums.mapv(f64::to_bits), oracles.map(|sum| sum.divided(DOUBLE, 1)));
            assert_eq!(
                means.mapv(f64::to_bits),
                oracles.map(|sum| sum.divided(DOUBLE, len as u64))
            );
        }
        Ok(())
    });
}

#[test]
fn many_totals_merge_in_one_call() {
    everywhere(|world| {
        let (mut random, size) = (Random(6), world.size());
        for count in [0, 1, 5, 16, 17, 60] {
            let terms: Vec<_> = (0..count).map(|_| random.values(3 * size)).collect();
            let own = |terms: &Vec<f64>| terms.iter().skip(world.rank()).step_by(size).sum();
            let mut totals: Vec<Accumulator> = terms.iter().map(own).collect();
            world.exact_merge(&mut totals)?;
            for (terms, total) in terms.into_iter().zip(&totals) {
                Oracle::sum(terms).check(total, "merged");
            }
        }
        Ok(())
    });
}

#[test]
fn hundreds_of_ranks_merge_their_totals() {
    let terms = Random(7).band(300, 0, 1000);
    let expected = Oracle::sum(terms.iter().copied()).divided(DOUBLE, 1);
    run(Setup::Threads(300), |world| {
        assert_eq!(world.exact_sum(&terms[world.rank()])?.to_bits(), expected);
        Ok(())
    });
}

#[test]
fn one_ranks_mistake_is_an_error_on_all() {
    use ErrorKind::{InvalidArgument, Mismatch};
    fails(Mismatch, &["exact_sum: input", "f32", "f64", file!()], |world, odd| match odd {
        true => world.exact_sum(&[1f32]).map(drop),
        false => world.exact_sum(&[1f64]).map(drop),
    });
    fails(Mismatch, &["exact_sum", "exact_norm"], |world, odd| match odd {
        true => world.exact_sum(&[1.0]).map(drop),
        false => world.exact_norm(&[1.0]).map(drop),
    });
    fails(InvalidArgument, &["exact_dot", "shapes [2, 3] and [3, 2]", file!()], |world, odd| {
        let x = Array2::<f64>::ones((2, 3));
        world.exact_dot(&x, &if odd { x.t() } else { x.view() }).map(drop)
    });
    fails(Mismatch, &["exact_sum_along", "f32[_, 2, 3]", "f32[_, 3, 2]"], |world, odd| {
        let piece = Array3::<f32>::ones(if odd { (1, 2, 3) } else { (1, 3, 2) });
        world.exact_sum_along(&piece, Axis(0)).map(drop)
    });
    fails(InvalidArgument, &["exact_mean_along", "no axis 2", file!()], |world, odd| {
        world.exact_mean_along(&Array2::<f64>::ones((2, 2)), Axis(1 + odd as usize)).map(drop)
    });
    fails(Mismatch, &["exact_merge", "17 totals", "16 totals"], |world, odd| {
        world.exact_merge(&mut vec![Accumulator::new(); 16 + odd as usize])
    });
}
