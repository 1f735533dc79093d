//! Few terms, chosen for where their total lands.

use rankwise::exact::Accumulator;

use super::data::{Random, SPECIALS};
use super::oracle::{Oracle, power_of_two};

fn dot(pairs: &[(f64, f64)]) -> Accumulator {
    let mut total = Accumulator::new();
    pairs.iter().for_each(|&(x, y)| total.add_product(x, y));
    total
}

fn check(pairs: &[(f64, f64)], n: u64) {
    Oracle::dot(pairs.iter().copied()).check_all(&dot(pairs), n, &format!("{pairs:?}"));
}

/// A product equal to `x` × 2^`exponent`, for any exponent that a total can have.
fn scaled(x: f64, exponent: i32) -> (f64, f64) {
    (x * power_of_two(exponent / 2), power_of_two(exponent - exponent / 2))
}

#[test]
fn known_answers() {
    let sum = |terms: &[f64]| terms.iter().sum::<Accumulator>();
    let bits = |terms: &[f64]| sum(terms).round::<f64>().to_bits();
    let (max, tiny) = (f64::MAX, power_of_two(-1074));
    assert_eq!(bits(&[]), 0f64.to_bits());
    assert_eq!(bits(&[-0.0, -0.0]), (-0f64).to_bits());
    assert_eq!(bits(&[-0.0, 1.0, -1.0]), 0f64.to_bits());
    assert_eq!(bits(&[max, max, tiny, -max, -max]), 1);
    assert_eq!(bits(&[max, power_of_two(970)]), f64::INFINITY.to_bits());
    assert_eq!(bits(&[max, power_of_two(970), -tiny]), max.to_bits());
    assert_eq!(bits(&[f64::from_bits(u64::MAX)]), 0x7ff8 << 48);
    assert_eq!(dot(&[(-tiny, tiny)]).round::<f64>().to_bits(), (-0f64).to_bits());
    assert_eq!(dot(&[(tiny, tiny)]).sqrt::<f64>(), tiny);
    assert_eq!(dot(&[(max, max)]).sqrt::<f64>(), max);
    assert_eq!(sum(&[max, max, max]).divided::<f64>(3), max);
    assert!(sum(&[]).divided::<f64>(0).is_nan());

    // By way of `f64` this would become a tie, and go down to 1.
    let above_tie = sum(&[1.0, power_of_two(-24), power_of_two(-100)]);
    assert_eq!(above_tie.round::<f32>(), 1f32.next_up());
}

/// Law: for one operation on two floats, the result is the hardware's.
#[test]
fn agrees_with_the_hardware() {
    let mut random = Random(1);
    for _ in 0..20_000 {
        let exponent = random.between(-1074, 1023);
        let [x, y] = random.band(2, exponent, 30)[..] else { unreachable!() };
        let z = random.band(1, 0, 1100)[0];
        let n = 1 + (random.bits() >> random.between(12, 63));
        let alone = dot(&[(x.abs(), 1.0)]);
        assert_eq!(Accumulator::from_iter([x, y]).round::<f64>().to_bits(), (x + y).to_bits());
        assert_eq!(dot(&[(x, z)]).round::<f64>().to_bits(), (x * z).to_bits());
        assert_eq!(alone.round::<f32>(), x.abs() as f32);
        assert_eq!(alone.sqrt::<f64>(), x.abs().sqrt());
        assert_eq!(alone.divided::<f64>(n), x.abs() / n as f64);
    }
}

#[test]
fn every_pair_of_special_terms() {
    let factors = [&SPECIALS[..], &[-1.0, f64::MAX, 5e-324]].concat();
    let terms: Vec<_> =
        factors.iter().flat_map(|&x| factors.iter().map(move |&y| (x, y))).collect();
    for &first in &terms {
        check(&[first], 0);
        terms.iter().for_each(|&second| check(&[first, second], 3));
    }
}

#[test]
fn ties_and_their_neighbours_at_every_exponent() {
    let mut random = Random(2);
    for (precision, lowest, highest) in [(53, -1074, 1023), (24, -149, 127)] {
        for exponent in lowest - 2..=highest {
            let unit = (exponent - precision + 1).max(lowest);
            let ones = (1u64 << (exponent - unit + 1).max(0)) - 1;
            let any = random.bits() & ones | ones.div_ceil(2);
            let sign = random.pick(&[1.0, -1.0]);
            let value = scaled(sign * random.pick(&[ones, any, any]) as f64, unit);
            let half = scaled(sign, unit - 1);
            check(&[value, half], 2);
            let near = unit - random.between(2, 140);
            for nudge in [near, random.between(-2148, near)] {
                check(&[value, half, scaled(random.pick(&[1.0, -1.0]), nudge)], 1);
            }
        }
    }
}

#[test]
fn roots_and_quotients_at_and_beside_ties() {
    let mut random = Random(3);
    for _ in 0..500 {
        // The tie is a + h.
        let (precision, range) = random.pick(&[(53, 900), (24, 100)]);
        let unit = random.between(-range, range);
        let mantissa = random.bits() >> (64 - precision) | 1 << (precision - 1);
        let (a, h) = (mantissa as f64 * power_of_two(unit), power_of_two(unit - 1));
        let n = (random.bits() >> random.below(64)).max(1);
        let (upper, lower) = ((n >> 32 << 32) as f64, f64::from(n as u32));
        for nudge in [0.0, 1.0, -1.0] {
            let nudge = scaled(nudge, random.between(-2148, -2 * range - 10));
            check(&[(a, a), (2.0 * a, h), (h, h), nudge], u64::MAX);
            check(&[(a, upper), (a, lower), (h, upper), (h, lower), nudge], n);
        }
    }
}

#[test]
fn holds_more_than_two_to_the_63_of_the_largest_terms() {
    for sign in [1.0, -1.0] {
        let mut total = dot(&[(sign * f64::MAX, f64::MAX)]);
        let mut opposite = dot(&[(-sign * f64::MAX, f64::MAX)]);
        for _ in 0..70 {
            total += total.clone();
            opposite += opposite.clone();
        }
        assert_eq!(total.round::<f64>(), sign * f64::INFINITY);
        total.add(1.5);
        total.merge(&opposite);
        assert_eq!(total.round::<f64>(), 1.5);
    }
}

#[test]
fn operators_and_iterators() {
    let mut total: Accumulator = [1.0f32, 2.0].iter().collect();
    total += 4.0;
    total -= 0.5f32;
    total.extend([8.0, 16.0]);
    let twice: Accumulator = [&total, &total].into_iter().sum();
    assert_eq!(format!("{twice:?}"), "Accumulator { rounded: 61.0, .. }");
}
