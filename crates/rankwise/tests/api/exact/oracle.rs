//! The expected results, by big integers. Nothing here works as the accumulator does: a result is
//! rounded by searching the floats for its neighbours.

use std::cmp::Ordering;

use num_bigint::{BigInt, BigUint, Sign};
use rankwise::exact::Accumulator;

/// Totals count units of 2^-`SCALE`.
const SCALE: usize = 2148;

#[derive(Clone, Copy)]
pub struct Format {
    fraction_bits: u32,
    exponent_bits: u32,
}

pub const DOUBLE: Format = Format { fraction_bits: 52, exponent_bits: 11 };
pub const SINGLE: Format = Format { fraction_bits: 23, exponent_bits: 8 };

impl Format {
    fn infinity(self) -> u64 {
        ((1 << self.exponent_bits) - 1) << self.fraction_bits
    }

    /// A bit pattern as `(m, s)`, worth m × 2^(s - 1074). Infinity is the next power of two.
    fn parts(self, bits: u64) -> (u64, usize) {
        let (field, fraction) = (bits >> self.fraction_bits, bits % (1 << self.fraction_bits));
        let lowest = 1076 - (1 << (self.exponent_bits - 1)) - self.fraction_bits as usize;
        match field {
            0 => (fraction, lowest),
            _ => (fraction + (1 << self.fraction_bits), lowest + field as usize - 1),
        }
    }

    /// The pattern nearest to a number, given how m × 2^(s - 1075) compares with that number.
    fn nearest(self, negative: bool, compare: impl Fn(u64, usize) -> Ordering) -> u64 {
        let (mut below, mut above) = (0, self.infinity());
        while above - below > 1 {
            let middle = below.midpoint(above);
            let (m, s) = self.parts(middle);
            *if compare(2 * m, s).is_le() { &mut below } else { &mut above } = middle;
        }
        let (m, s) = self.parts(below);
        let magnitude = match compare(2 * m + 1, s) {
            Ordering::Less => above,
            Ordering::Equal => below + below % 2,
            Ordering::Greater => below,
        };
        magnitude | u64::from(negative) << (self.fraction_bits + self.exponent_bits)
    }

    fn bits_of_special(self, x: f64) -> u64 {
        if x.is_nan() {
            self.infinity() | 1 << (self.fraction_bits - 1)
        } else if self.fraction_bits == DOUBLE.fraction_bits {
            x.to_bits()
        } else {
            (x as f32).to_bits().into()
        }
    }
}

#[derive(Clone, Default)]
pub struct Oracle {
    total: BigInt,
    /// The hardware's sum of the terms, with +0 standing in for those that are finite and not zero.
    special: Option<f64>,
}

impl Oracle {
    pub fn sum<T: Into<f64>>(terms: impl IntoIterator<Item = T>) -> Self {
        Self::dot(terms.into_iter().map(|x| (x.into(), 1.0)))
    }

    pub fn dot<T: Into<f64>>(pairs: impl IntoIterator<Item = (T, T)>) -> Self {
        let mut oracle = Self::default();
        pairs.into_iter().for_each(|(x, y)| oracle.add(x.into(), y.into()));
        oracle
    }

    fn add(&mut self, x: f64, y: f64) {
        let ordinary = [x, y].iter().all(|x| x.is_finite() && *x != 0.0);
        if ordinary {
            let [(m, s), (n, t)] = [x, y].map(|x| DOUBLE.parts(x.abs().to_bits()));
            let sign = if (x < 0.0) == (y < 0.0) { 1 } else { -1 };
            self.total += BigInt::from(sign * i128::from(m) * i128::from(n)) << (s + t);
        }
        self.special = Some(self.special.unwrap_or(-0.0) + if ordinary { 0.0 } else { x * y });
    }

    /// The total, if it is zero, infinite or NaN.
    fn as_special(&self) -> Option<f64> {
        let special = self.special.unwrap_or(0.0);
        (!special.is_finite() || self.total.sign() == Sign::NoSign).then_some(special)
    }

    pub fn divided(&self, format: Format, n: u64) -> u64 {
        if let Some(special) = self.as_special() {
            return format.bits_of_special(special / n as f64);
        }
        format.nearest(self.total.sign() == Sign::Minus, |m, s| {
            (BigUint::from(u128::from(m) * u128::from(n)) << (s + SCALE - 1075))
                .cmp(self.total.magnitude())
        })
    }

    pub fn sqrt(&self, format: Format) -> u64 {
        let negative = (self.total.sign() == Sign::Minus).then_some(-1.0);
        if let Some(special) = self.as_special().or(negative) {
            return format.bits_of_special(special.sqrt());
        }
        let scaled = self.total.magnitude() << (2 * 1075 - SCALE);
        format.nearest(false, |m, s| (BigUint::from(u128::from(m).pow(2)) << (2 * s)).cmp(&scaled))
    }

    /// Asserts that `actual` rounds as it should, and is right in the bits that rounding hides too.
    #[track_caller]
    pub fn check(&self, actual: &Accumulator, case: &str) {
        assert_eq!(actual.round::<f64>().to_bits(), self.divided(DOUBLE, 1), "f64: {case}");
        let single = u64::from(actual.round::<f32>().to_bits());
        assert_eq!(single, self.divided(SINGLE, 1), "f32: {case}");
        if self.special.is_none_or(f64::is_finite) {
            // A root is zero only if the total is: the root of 2^-2148 is still an `f64`.
            assert_eq!(self.subtract_from(actual.clone()).sqrt::<f64>(), 0.0, "low bits: {case}");
        }
    }

    /// Asserts the same, and that the square root and the quotient by `n` round as they should.
    #[track_caller]
    pub fn check_all(&self, actual: &Accumulator, n: u64, case: &str) {
        self.check(actual, case);
        let doubles = [actual.sqrt(), actual.divided(n)].map(f64::to_bits);
        assert_eq!(doubles, [self.sqrt(DOUBLE), self.divided(DOUBLE, n)], "f64, / {n}: {case}");
        let singles = [actual.sqrt(), actual.divided(n)].map(|x: f32| u64::from(x.to_bits()));
        assert_eq!(singles, [self.sqrt(SINGLE), self.divided(SINGLE, n)], "f32, / {n}: {case}");
    }

    fn subtract_from(&self, mut actual: Accumulator) -> Accumulator {
        let mut rest = self.clone();
        let opposite = |rest: &Self| if rest.total.sign() == Sign::Minus { 1.0 } else { -1.0 };
        while rest.total.bits() > SCALE as u64 + 2047 {
            let x = opposite(&rest) * f64::MAX;
            rest.add(x, power_of_two(1023));
            actual.add_product(x, power_of_two(1023));
        }
        for (index, piece) in rest.total.magnitude().iter_u32_digits().enumerate() {
            let exponent = 32 * index as i32 - SCALE as i32;
            let second = (exponent / 2 + 15).min(exponent + 1074).min(1023);
            let first = opposite(&rest) * f64::from(piece) * power_of_two(exponent - second);
            actual.add_product(first, power_of_two(second));
        }
        actual
    }
}

/// 2^`exponent`, subnormals included.
pub fn power_of_two(exponent: i32) -> f64 {
    assert!((-1074..=1023).contains(&exponent));
    f64::from_bits(match exponent {
        ..-1022 => 1 << (exponent + 1074),
        _ => ((exponent + 1023) as u64) << 52,
    })
}
