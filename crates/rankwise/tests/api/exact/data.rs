//! Seeded data that is hard on an accumulator.

use super::oracle::power_of_two;

pub const SPECIALS: [f64; 5] = [0.0, -0.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];

/// A linear congruential generator, of which only the upper bits are used.
pub struct Random(pub u64);

impl Random {
    fn half(&mut self) -> u64 {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        self.0 >> 32
    }

    pub fn bits(&mut self) -> u64 {
        self.half() << 32 | self.half()
    }

    pub fn below(&mut self, bound: usize) -> usize {
        ((self.half() * bound as u64) >> 32) as usize
    }

    pub fn between(&mut self, low: i32, high: i32) -> i32 {
        low + self.below((high - low + 1) as usize) as i32
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        (1..items.len()).for_each(|i| items.swap(i, self.below(i + 1)));
    }

    /// A value of either sign in the binade of 2^`exponent`, often at one of its ends.
    pub fn float(&mut self, exponent: i32) -> f64 {
        let all = (1 << 52) - 1;
        let any = self.bits() & all;
        let fraction = self.pick(&[0, 1, all, any, any, any]);
        let scale = self.pick(&[1.0, -1.0]) * power_of_two(exponent.clamp(-1074, 1023));
        f64::from_bits(1f64.to_bits() | fraction) * scale
    }

    /// Finite values whose exponents lie within `spread` of `centre`.
    pub fn band(&mut self, len: usize, centre: i32, spread: i32) -> Vec<f64> {
        let mut value = || {
            let exponent = self.between(centre - spread, centre + spread);
            self.float(exponent)
        };
        (0..len).map(|_| value()).collect()
    }

    /// Runs of values, each with a scale, a spread and a flaw of its own, so that what suits one
    /// stretch does not suit the next.
    pub fn values(&mut self, len: usize) -> Vec<f64> {
        let mut values = Vec::new();
        while values.len() < len {
            let anywhere = self.between(-1074, 1023);
            let centre = self.pick(&[0, 0, 0, 20, -130, 120, -500, 505, -1060, 1015, anywhere]);
            let spread = self.pick(&[0, 2, 10, 24, 40, 70, 100, 150, 180, 1100]);
            let run = self.pick(&[len, len, len / 2, 2048, 700]).clamp(1, len - values.len());
            let mut run = self.band(run, centre, spread);
            let (at, other) = (self.below(run.len()), self.below(run.len()));
            match self.below(16) {
                0 => run.iter_mut().for_each(|x| *x = x.abs()),
                1 => run.iter_mut().step_by(2).for_each(|x| *x *= 0.0),
                2 => run.fill(self.pick(&[0.0, -0.0])),
                3 => run[at] = self.float(anywhere),
                4 => (run[at], run[other]) = (self.pick(&SPECIALS), self.pick(&SPECIALS)),
                5 => (1..run.len()).step_by(2).for_each(|i| run[i] = -run[i - 1]),
                _ => {}
            }
            values.extend(run);
        }
        values
    }

    /// The same as `f32`, kept from overflowing.
    pub fn singles(&mut self, len: usize) -> Vec<f32> {
        let limit = f64::from(f32::MAX);
        let narrow = |x: f64| if x.is_finite() { x.clamp(-limit, limit) as f32 } else { x as f32 };
        self.values(len).into_iter().map(narrow).collect()
    }
}
