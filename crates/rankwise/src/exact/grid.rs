//! Summing a block exactly by vector arithmetic, when its exponents lie close together.
//!
//! # Why it is exact
//!
//! Take a unit u = 2^k, the anchor a = 1.5 × 2^52 u, and any `f64` x with |x| ≤ 2^51 u.
//!
//! 1. x + a lies in [2^52 u, 2^53 u], where the floats are exactly the multiples of u. So the
//!    rounded sum is t = a + n u, with n the integer nearest to x / u.
//! 2. Neighbouring floats have consecutive bit patterns, so n = bits(t) - bits(a). The n of a block
//!    can therefore be summed as integers, in any order, which lets the compiler vectorize the
//!    loop. As |n| ≤ 2^51, the sum of [`MAX_TERMS`] of them fits an `i64`.
//! 3. t - a = n u is a float, and so is the rest, r = x - n u: it is a multiple of x's last bit and
//!    no larger than x. Neither subtraction rounds.
//! 4. |r| ≤ u / 2 = 2^51 (u / 2^52), so the same can be done to r with a unit 2^52 times smaller.
//!
//! A *grid* is such a ladder of units, its *levels*. It *covers* a block if every term is small
//! enough for the coarsest level and a multiple of the finest unit. The last rest is then zero, and
//! the levels' integers hold the whole sum. Anchors must be normal and t finite, which confines
//! units to 2^-1074..=2^970.
//!
//! A product of `f64` is the sum of two floats: its nearest, p, and the error e = xy - p, which a
//! fused multiply-add gives. If |p| < 2^h then |e| ≤ 2^(h - 54). And xy has at most 106 bits, so
//! its last is at most 54 places below the last of p. So when a grid covers the p, the same grid
//! 54 places lower covers the e. That this one too must stay above 2^-1074 rules out underflow.

use multiversion::multiversion;
use multiversion::target::{match_target, target_cfg_f};

use super::limbs::Limbs;
use super::term::Term;

/// The most terms that one level's integer can take.
pub(super) const MAX_TERMS: usize = 2048;
pub(super) const MAX_LEVELS: usize = 8;

const LEVEL_BITS: i32 = 52;
/// How far the grid for products' errors lies below the grid for the products.
const ERROR_OFFSET: i32 = 54;
const MIN_UNIT: i32 = -1074;
const MAX_UNIT: i32 = 970;

/// The magnitudes in a block, as the bits of the terms' nearest `f64`.
#[derive(Clone, Copy)]
pub(super) struct Spread {
    largest: i64,
    /// Leaves out terms that are zero, but not products that underflow to it.
    smallest: i64,
}

impl Spread {
    pub const EMPTY: Self = Self { largest: 0, smallest: i64::MAX };

    #[inline(always)]
    pub fn include<K: Term>(&mut self, x: K::Float, y: K::Float) {
        let magnitude = K::nearest(x, y).to_bits() as i64 & i64::MAX;
        let zero = if K::IS_LONG { (x.into() == 0.0) | (y.into() == 0.0) } else { magnitude == 0 };
        self.largest = self.largest.max(magnitude);
        self.smallest = self.smallest.min(if zero { i64::MAX } else { magnitude });
    }

    pub fn is_all_zero(self) -> bool {
        self.largest == 0 && self.smallest == i64::MAX
    }

    /// Exponents `(low, high)` such that each `f64` is a multiple of 2^`low` and below 2^`high`.
    /// An infinity or a NaN puts `high` out of the reach of any grid.
    fn bounds<K: Term>(self) -> (i32, i32) {
        let above = |bits: i64| (bits >> 52) as i32 - 1022;
        ((above(self.smallest) - K::BITS.min(53)).max(MIN_UNIT), above(self.largest))
    }
}

/// The units 2^(`low` + 52 i), for i in `0..levels`.
#[derive(Clone, Copy)]
pub(super) struct Grid {
    low: i32,
    pub levels: usize,
}

impl Grid {
    /// The grid of fewest levels that covers `spread`, if there is one worth using.
    pub fn covering<K: Term>(spread: Spread) -> Option<Self> {
        let (low, high) = spread.bounds::<K>();
        let levels = ((high - low).max(0) / LEVEL_BITS + 1) as usize;
        if levels > useful_levels(K::IS_LONG) {
            return None;
        }
        // The next block will try this grid too, and is likelier to stray downwards than upwards.
        let height = Self { low: 0, levels }.high();
        let slack = height - (high - low);
        let floor = if K::IS_LONG { MIN_UNIT + ERROR_OFFSET } else { MIN_UNIT };
        let ceiling = MAX_UNIT - LEVEL_BITS * (levels as i32 - 1);
        let grid = Self { low: (low - slack * 3 / 4).clamp(floor, ceiling), levels };
        grid.covers::<K>(spread).then_some(grid)
    }

    pub fn covers<K: Term>(self, spread: Spread) -> bool {
        let (low, high) = spread.bounds::<K>();
        self.low <= low && high <= self.high()
    }

    /// The coarsest level takes terms up to 2^`high`.
    fn high(self) -> i32 {
        self.low + LEVEL_BITS * self.levels as i32 - 1
    }

    #[inline(always)]
    fn unit(self, level: usize) -> i32 {
        self.low + LEVEL_BITS * level as i32
    }

    #[inline(always)]
    fn for_errors(self) -> Self {
        Self { low: self.low - ERROR_OFFSET, ..self }
    }

    #[inline(always)]
    fn anchor(self, level: usize) -> f64 {
        f64::from_bits(((self.unit(level) + 1075) as u64) << 52 | 1 << 51)
    }

    #[inline(always)]
    pub fn anchors<const LEVELS: usize>(self) -> [f64; LEVELS] {
        std::array::from_fn(|level| self.anchor(level))
    }

    /// Adds to `limbs` what `terms` terms left at `level`, given the wrapping sum of their
    /// [`pieces`]. Tells whether that was anything.
    #[inline]
    pub fn deposit(self, limbs: &mut Limbs, level: usize, sum: u64, terms: usize) -> bool {
        let units = sum.wrapping_sub(self.anchor(level).to_bits().wrapping_mul(terms as u64));
        if units != 0 {
            limbs.add_wide(i128::from(units as i64), self.unit(level));
        }
        units != 0
    }
}

/// Cuts `x` along a grid: bits(t) at each level.
#[inline(always)]
pub(super) fn pieces<const LEVELS: usize>(mut x: f64, anchors: &[f64; LEVELS]) -> [u64; LEVELS] {
    let mut pieces = [0; LEVELS];
    for level in (0..LEVELS).rev() {
        let t = x + anchors[level];
        pieces[level] = t.to_bits();
        x -= t - anchors[level];
    }
    pieces
}

/// The most levels that still beat bins on this processor.
#[multiversion(targets = "simd")]
fn useful_levels(needs_fma: bool) -> usize {
    let has_fma = target_cfg_f!(any(target_feature = "fma", target_arch = "aarch64"));
    let levels = match_target! {
        "x86_64+avx512f" => MAX_LEVELS,
        "x86_64+avx2" => 6,
        _ => 4,
    };
    if needs_fma && !has_fma { 0 } else { levels }
}

/// Evaluates `$body` with the constant `$name` equal to `$levels`, so that levels are unrolled.
macro_rules! with_levels {
    ($levels:expr, |$name:ident| $body:expr) => {
        with_levels!($levels, $name, $body, 1 2 3 4 5 6 7 8)
    };
    ($levels:expr, $name:ident, $body:expr, $($count:literal)*) => {
        match $levels {
            $($count => {
                const $name: usize = $count;
                $body
            })*
            _ => unreachable!("a grid has 1 to MAX_LEVELS levels"),
        }
    };
}
pub(super) use with_levels;

/// Measures a block.
#[cfg_attr(target_family = "wasm", target_feature(enable = "simd128"))]
#[multiversion(targets = "simd")]
pub(super) fn measure<K: Term>(x: &[K::Float], y: &[K::Float]) -> Spread {
    let mut spread = Spread::EMPTY;
    for (&x, &y) in x.iter().zip(y) {
        spread.include::<K>(x, y);
    }
    spread
}

/// Measures a block, and in the same pass adds it to `limbs` provided that `grid` covers it.
pub(super) fn try_add<K: Term>(
    limbs: &mut Limbs,
    grid: Grid,
    x: &[K::Float],
    y: &[K::Float],
) -> Spread {
    debug_assert!(x.len() <= MAX_TERMS);
    let mut sums = [[0; MAX_LEVELS]; 2];
    let spread = with_levels!(grid.levels, |LEVELS| extract::<K, LEVELS>(&mut sums, grid, x, y));
    if grid.covers::<K>(spread) {
        let grids = [grid, grid.for_errors()];
        for (grid, sums) in grids.iter().zip(&sums).take(1 + usize::from(K::IS_LONG)) {
            for (level, &sum) in sums[..grid.levels].iter().enumerate() {
                grid.deposit(limbs, level, sum, x.len());
            }
        }
    }
    spread
}

/// Sums the pieces of the terms' nearest `f64` into `out[0]`, and of their errors into `out[1]`.
#[cfg_attr(target_family = "wasm", target_feature(enable = "simd128"))]
#[multiversion(targets = "simd")]
fn extract<K: Term, const LEVELS: usize>(
    out: &mut [[u64; MAX_LEVELS]; 2],
    grid: Grid,
    x: &[K::Float],
    y: &[K::Float],
) -> Spread {
    let (anchors, error_anchors) = (grid.anchors::<LEVELS>(), grid.for_errors().anchors());
    let (mut sums, mut error_sums) = ([0; LEVELS], [0; LEVELS]);
    let mut spread = Spread::EMPTY;
    for (&x, &y) in x.iter().zip(y) {
        spread.include::<K>(x, y);
        let nearest = K::nearest(x, y);
        add_pieces(&mut sums, pieces(nearest, &anchors));
        if K::IS_LONG {
            let error = x.into().mul_add(y.into(), -nearest);
            add_pieces(&mut error_sums, pieces(error, &error_anchors));
        }
    }
    out[0][..LEVELS].copy_from_slice(&sums);
    out[1][..LEVELS].copy_from_slice(&error_sums);
    spread
}

#[inline(always)]
pub(super) fn add_pieces<const LEVELS: usize>(sums: &mut [u64; LEVELS], pieces: [u64; LEVELS]) {
    for level in 0..LEVELS {
        sums[level] = sums[level].wrapping_add(pieces[level]);
    }
}
