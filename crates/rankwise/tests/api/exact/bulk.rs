//! Long slices, by every way of adding them.

use rankwise::exact::{Accumulator, Float};

use super::data::{Random, SPECIALS};
use super::oracle::{Oracle, power_of_two};

/// Adds `0..len` in pieces, and merges those in any order.
fn in_pieces(
    random: &mut Random,
    len: usize,
    add: impl Fn(&mut Accumulator, std::ops::Range<usize>),
) -> Accumulator {
    let mut cuts: Vec<_> = (0..random.below(8)).map(|_| random.below(len + 1)).collect();
    cuts.extend([0, len]);
    cuts.sort();
    let mut pieces = vec![Accumulator::new(); cuts.len() - 1];
    pieces.iter_mut().zip(cuts.windows(2)).for_each(|(total, cut)| add(total, cut[0]..cut[1]));
    random.shuffle(&mut pieces);
    pieces.iter().sum()
}

/// Law: in bulk, one at a time or in pieces, the total is the true one.
fn check_sum<T: Float>(random: &mut Random, x: &[T], case: &str) {
    let oracle = Oracle::sum(x.iter().copied());
    let mut bulk = Accumulator::new();
    bulk.add_all(x);
    oracle.check_all(&bulk, x.len() as u64, &format!("sum, {case}"));
    oracle.check(&x.iter().copied().sum(), &format!("sum one by one, {case}"));
    let pieces = in_pieces(random, x.len(), |total, range| total.add_all(&x[range]));
    oracle.check(&pieces, &format!("sum in pieces, {case}"));
}

/// The same law for products.
fn check_dot<T: Float>(random: &mut Random, x: &[T], y: &[T], case: &str) {
    let pairs = x.iter().copied().zip(y.iter().copied());
    let oracle = Oracle::dot(pairs.clone());
    let (mut bulk, mut single) = (Accumulator::new(), Accumulator::new());
    bulk.add_products(x, y);
    oracle.check_all(&bulk, x.len() as u64, &format!("dot, {case}"));
    pairs.for_each(|(x, y)| single.add_product(x, y));
    oracle.check(&single, &format!("dot one by one, {case}"));
    let add = |total: &mut Accumulator, range: std::ops::Range<usize>| {
        total.add_products(&x[range.clone()], &y[range]);
    };
    oracle.check(&in_pieces(random, x.len(), add), &format!("dot in pieces, {case}"));
}

#[test]
fn mixed_data_of_many_lengths() {
    let lengths = [0, 1, 15, 16, 17, 63, 191, 192, 1000, 2047, 2048, 2049, 4100, 12_000];
    for (seed, len) in lengths.repeat(12).into_iter().enumerate() {
        let (random, case) = (&mut Random(seed as u64), format!("seed {seed}"));
        let (x, y) = (random.values(len), random.values(len));
        check_sum(random, &x, &case);
        check_dot(random, &x, &y, &case);
        let (x, y) = (random.singles(len), random.singles(len));
        check_sum(random, &x, &case);
        check_dot(random, &x, &y, &case);
    }
}

/// Every distance between the largest and smallest term, in the middle and at both ends of the
/// range, so that each bound of each grid is met exactly and missed by one.
#[test]
fn every_spread_of_exponents() {
    let random = &mut Random(4);
    for spread in 0..380 {
        let edge = random.between(0, 3);
        for low in [-spread / 2, -1024 + edge, -970 + edge, 1022 - edge - spread] {
            let mut x = random.band(24, low, 0);
            x.extend(random.band(24, low + spread, 0));
            let (y, case) = (random.band(48, 0, 0), format!("2^{low}, spread {spread}"));
            let (mut sum, mut dot) = (Accumulator::new(), Accumulator::new());
            sum.add_all(&x);
            dot.add_products(&x, &y);
            Oracle::sum(x.clone()).check(&sum, &case);
            Oracle::dot(x.into_iter().zip(y)).check(&dot, &case);
        }
    }
}

/// A second block at every distance from a first, which is all that was known in choosing for it.
#[test]
fn a_full_block_unlike_the_one_before() {
    let largest = 2f64.next_down();
    for exponent in -60..=60 {
        let x = [[1.0; 2048], [largest * power_of_two(exponent); 2048]].concat();
        let (mut sum, mut dot) = (Accumulator::new(), Accumulator::new());
        sum.add_all(&x);
        dot.add_products(&x, &[-largest; 4096]);
        let case = format!("2^{exponent}");
        Oracle::dot([(1.0, 2048.0), (x[2048], 2048.0)]).check(&sum, &case);
        Oracle::dot([1.0, x[2048]].map(|x| (x, -2048.0 * largest))).check(&dot, &case);
    }
}

/// Full mantissas of one sign and size, which fill partial sums fastest.
#[test]
fn partial_sums_do_not_overflow() {
    let random = &mut Random(5);
    for exponent in 0..44 {
        let x = 2f64.next_down() * power_of_two(exponent) * random.pick(&[1.0, -1.0]);
        let total = std::iter::repeat_n(x, 5000).sum();
        Oracle::dot([(x, 5000.0)]).check(&total, &format!("2^{exponent}"));
    }
    for exponent in 0..8 {
        let (x, y) = (f64::MAX / power_of_two(exponent), random.pick(&[f64::MAX, f64::MIN]));
        let mut total = Accumulator::new();
        total.add_products(&vec![x; 40_000], &vec![y; 40_000]);
        (0..40_000).for_each(|_| total.add_product(-x, y));
        assert_eq!(total.sqrt::<f64>(), 0.0, "2^-{exponent}");
    }
}

#[test]
fn special_values_anywhere_in_a_long_slice() {
    let random = &mut Random(6);
    let len = 6200;
    let backgrounds = [vec![-0.0; len], random.band(len, 0, 5), random.band(len, 0, 1000)];
    for (background, x) in backgrounds.iter().enumerate() {
        for (first, second) in SPECIALS.into_iter().flat_map(|x| SPECIALS.map(|y| (x, y))) {
            let (i, j) = (random.below(len), random.below(len));
            let case = format!("{first} at {i}, {second} at {j}, background {background}");
            let (mut x, mut y) = (x.clone(), vec![1.5; len]);
            (x[i], x[j]) = (first, second);
            y[j] = random.pick(&[1.0, 0.0, -1.0, f64::INFINITY]);
            check_sum(random, &x, &case);
            check_dot(random, &x, &y, &case);
        }
    }
}

#[test]
fn norms_outside_the_range_of_their_squares() {
    let random = &mut Random(7);
    for centre in [-1060, -540, -511, 0, 511, 1010] {
        let x = random.band(3000, centre, 4);
        let mut total = Accumulator::new();
        total.add_squares(&x);
        Oracle::dot(x.iter().map(|&x| (x, x))).check_all(&total, 3000, &format!("2^{centre}"));
        assert!(total.sqrt::<f64>() > 0.0 && total.sqrt::<f64>().is_finite());
    }
}
