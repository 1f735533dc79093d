//! Accumulators as integers that an ordinary all-reduce can merge.
//!
//! The element-wise sum of the words of up to 2^20 accumulators reads back as their merged total.
//! The words are [`FLAG_WORDS`] of counts, then the total's digits, lowest first. Digits are signed
//! and at most 2^43 in size, so their sums do not overflow and need no carries.
//!
//! An ordinary total has three or four non-zero digits, so ranks may send only a *window* of them.
//! They need not know beforehand that it is wide enough: one of the counts is of the totals that
//! did not fit, and so every rank learns alike whether to try again with more.

use std::ops::Range;

use super::Accumulator;
use super::limbs::{self, DIGIT_BITS, MIN_EXPONENT};
use super::term::Seen;

/// The number of digits in a total. Windows lie within `0..LIMBS`.
pub(crate) const LIMBS: usize = limbs::LIMBS;
/// The words that come before the digits.
pub(crate) const FLAG_WORDS: usize = 2;

/// A count runs from 0 to 2^20 inclusive.
const COUNT_BITS: usize = 21;
const COUNTS_PER_WORD: usize = 3;
/// The first counts are of the accumulators that have seen each of these.
const KINDS: [Seen; 4] =
    [Seen::NEGATIVE_ZERO, Seen::FINITE, Seen::PLUS_INFINITY, Seen::MINUS_INFINITY];
/// The last is of those with digits outside the window.
const CLIPPED: usize = KINDS.len();

/// The smallest window sure to fit a total that is a multiple of 2^`low` and less than 2^`high` in
/// size, or as much of that window as there is.
pub(crate) const fn window_for(low: i32, high: i32) -> Range<usize> {
    const fn limb(exponent: i32) -> usize {
        let index = (exponent - MIN_EXPONENT) / DIGIT_BITS as i32;
        if index < 0 {
            0
        } else if index >= LIMBS as i32 {
            LIMBS - 1
        } else {
            index as usize
        }
    }
    // A digit's top bit is its sign, and a carry from below may need one more.
    limb(low)..limb(high + 1) + 1
}

impl Accumulator {
    /// The smallest window that fits the total: `0..0` if it is zero, infinite or NaN, as those fit
    /// any window.
    pub(crate) fn span(&self) -> Range<usize> {
        let (mut start, mut end) = (LIMBS, 0);
        self.for_each_digit(|index, _| (start, end) = (start.min(index), index + 1));
        start.min(end)..end
    }

    /// Writes `FLAG_WORDS + window.len()` words, whether or not the total fits the window.
    pub(crate) fn to_window(&self, window: Range<usize>, words: &mut [i64]) {
        check(&window, words);
        words.fill(0);
        let mut clipped = false;
        self.for_each_digit(|index, digit| {
            if window.contains(&index) {
                words[FLAG_WORDS + index - window.start] = digit;
            } else {
                clipped = true;
            }
        });
        let flags = KINDS.map(|kind| self.seen.contains(kind)).into_iter().chain([clipped]);
        for (count, flag) in flags.enumerate() {
            let (word, shift) = place(count);
            words[word] |= i64::from(flag) << shift;
        }
    }

    /// Becomes what [`to_window`](Self::to_window) wrote, or a sum of such, if the words [`suffice`].
    pub(crate) fn set_window(&mut self, window: Range<usize>, words: &[i64]) {
        check(&window, words);
        self.limbs.set_window(window.start, &words[FLAG_WORDS..]);
        self.seen = seen(words);
    }

    fn for_each_digit(&self, visit: impl FnMut(usize, i64)) {
        if self.seen.is_finite() {
            self.limbs.for_each_digit(visit);
        }
    }
}

/// Whether the merged total depends on no digit that was outside the window.
pub(crate) fn suffice(words: &[i64]) -> bool {
    !any(words, CLIPPED) || !seen(words).is_finite()
}

fn seen(words: &[i64]) -> Seen {
    let mut seen = Seen::NOTHING;
    for (count, kind) in KINDS.into_iter().enumerate() {
        seen.insert(kind.when(any(words, count)));
    }
    seen
}

fn check(window: &Range<usize>, words: &[i64]) {
    assert!(window.start <= window.end && window.end <= LIMBS, "no such window: {window:?}");
    assert_eq!(words.len(), FLAG_WORDS + window.len(), "words for the window {window:?}");
}

/// The word that holds a count, and the count's lowest bit in it.
fn place(count: usize) -> (usize, usize) {
    (count / COUNTS_PER_WORD, count % COUNTS_PER_WORD * COUNT_BITS)
}

fn any(words: &[i64], count: usize) -> bool {
    let (word, shift) = place(count);
    (words[word] >> shift) & ((1 << COUNT_BITS) - 1) != 0
}

#[cfg(test)]
mod tests {
    use num_bigint::BigInt;
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const MAX_RANKS: i64 = 1 << 20;
    const WORDS: usize = FLAG_WORDS + LIMBS;

    fn read(window: Range<usize>, words: &[i64]) -> Option<Accumulator> {
        // What was there before must leave no trace.
        let mut merged = total(&[1e-300, -1e300, f64::NAN]);
        merged.set_window(window, words);
        suffice(words).then_some(merged)
    }

    fn total(terms: &[f64]) -> Accumulator {
        terms.iter().sum()
    }

    /// What an all-reduce of the ranks' windows gives.
    fn reduced(ranks: &[Accumulator], window: Range<usize>) -> Vec<i64> {
        let mut sum = vec![0i64; FLAG_WORDS + window.len()];
        for rank in ranks {
            let mut words = vec![-1; sum.len()];
            rank.to_window(window.clone(), &mut words);
            sum.iter_mut().zip(words).for_each(|(sum, word)| *sum = sum.wrapping_add(word));
        }
        sum
    }

    fn words(total: &Accumulator) -> [i64; WORDS] {
        let mut words = [-1; WORDS];
        total.to_window(0..LIMBS, &mut words);
        words
    }

    /// The total in units of its lowest bit.
    fn value(total: &Accumulator) -> BigInt {
        let digits = words(total).into_iter().skip(FLAG_WORDS);
        digits.rev().fold(BigInt::ZERO, |value, digit| (value << DIGIT_BITS) + digit)
    }

    /// A rank's terms (m, s, t), each worth m × 2^s × 2^t.
    fn terms() -> impl Strategy<Value = Vec<(i64, i32, i32)>> {
        vec((-1i64 << 53..1 << 53, -1022..970, -1022..1024), 0..6)
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        /// Law: the sum of the words is the true total, whole or in any window that fits every
        /// rank, and no narrower window passes for one.
        #[test]
        fn summed_words_are_the_merged_total(ranks in vec(terms(), 1..6)) {
            let power = |exponent: i32| f64::from_bits(((exponent + 1023) as u64) << 52);
            let mut expected = BigInt::ZERO;
            let mut totals = vec![Accumulator::new(); ranks.len()];
            for (total, terms) in totals.iter_mut().zip(ranks) {
                for (m, s, t) in terms {
                    total.add_product(m as f64 * power(s), power(t));
                    expected += BigInt::from(m) << (s + t - MIN_EXPONENT);
                }
            }
            let whole = read(0..LIMBS, &reduced(&totals, 0..LIMBS)).unwrap();
            prop_assert_eq!(value(&whole), expected);
            prop_assert_eq!(words(&whole), words(&totals.iter().sum()));

            let through = |window: Range<usize>| {
                read(window.clone(), &reduced(&totals, window))
            };
            let spans = totals.iter().map(Accumulator::span).filter(|span| !span.is_empty());
            let hull = spans.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or(0..0);
            prop_assert_eq!(words(&through(hull.clone()).unwrap()), words(&whole));
            if !hull.is_empty() {
                prop_assert!(through(hull.start + 1..hull.end).is_none());
                prop_assert!(through(hull.start..hull.end - 1).is_none());
            }
        }
    }

    #[test]
    fn the_most_ranks_with_the_largest_digits() {
        for digit in [-1 << 43, (1 << 43) - 1] {
            let mut one = total(&[1.0]);
            one.limbs.set_window(40, &[digit; 5]);
            assert_eq!(words(&one)[FLAG_WORDS + 40..][..5], [digit; 5]);
            let all = read(0..LIMBS, &words(&one).map(|word| word * MAX_RANKS)).unwrap();
            assert_eq!(value(&all), value(&one) * MAX_RANKS);
        }
    }

    #[test]
    fn special_values_survive_any_number_of_ranks() {
        let infinity = f64::INFINITY;
        let kinds: [&[f64]; 7] =
            [&[], &[-0.0], &[0.0], &[-0.0, 1.0, -1.0], &[infinity], &[-infinity], &[f64::NAN]];
        for (a, b) in kinds.into_iter().flat_map(|a| kinds.map(|b| (total(a), total(b)))) {
            for others in [0, 1, MAX_RANKS / 2] {
                let (x, y) = (words(&a), words(&b));
                let sum: [_; WORDS] =
                    std::array::from_fn(|i| x[i] * (MAX_RANKS - others) + y[i] * others);
                let merged: Accumulator = [&a, if others > 0 { &b } else { &a }].into_iter().sum();
                let actual = read(0..LIMBS, &sum).unwrap();
                assert_eq!(actual.round::<f64>().to_bits(), merged.round::<f64>().to_bits());
            }
        }
    }

    #[test]
    fn an_infinity_needs_no_digits() {
        let ranks = [total(&[1e300]), total(&[1.0, f64::NEG_INFINITY])];
        assert_eq!(ranks[1].span(), 0..0);
        let merged = read(0..0, &reduced(&ranks, 0..0)).unwrap();
        assert_eq!(merged.round::<f64>(), f64::NEG_INFINITY);
    }

    #[test]
    fn totals_of_either_sign_fit_the_window_for_their_size() {
        for high in -100..100 {
            let (window, power) = (window_for(high - 53, high), 2f64.powi(high));
            assert!(window.len() <= 3);
            for x in [power.next_down(), -power.next_down()] {
                let span = total(&[x]).span();
                assert!(window.start <= span.start && span.end <= window.end, "{x:e}");
            }
        }
        assert_eq!(window_for(-9999, 9999), 0..LIMBS);
    }
}
