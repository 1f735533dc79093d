//! Accumulators as integers that an ordinary all-reduce can merge.
//!
//! The element-wise sum of the words of up to 2^20 accumulators reads back as their merged total.
//! The words are [`FLAG_WORDS`] of counts, then the total's digits, lowest first. Digits are signed
//! and at most 2^43 in size, so their sums do not overflow and need no carries.
//!
//! An ordinary total has three or four non-zero digits, so ranks may send only a *window* of them.
//! They need not know beforehand that it is wide enough: one of the counts is of the totals that did
//! not fit, and so every rank learns alike whether to try again with more.

use std::ops::Range;

use super::Accumulator;
use super::limbs::{self, DIGIT_BITS, Limbs, MIN_EXPONENT};
use super::term::Seen;

/// The number of digits in a total. Windows lie within `0..LIMBS`.
pub(crate) const LIMBS: usize = limbs::LIMBS;
/// The words that come before the digits.
pub(crate) const FLAG_WORDS: usize = 2;
/// The words of a whole accumulator.
pub(crate) const WORDS: usize = FLAG_WORDS + LIMBS;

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

    /// Writes all [`WORDS`] words.
    pub(crate) fn to_words(&self, words: &mut [i64]) {
        self.to_window(0..LIMBS, words);
    }

    /// Reads what [`to_words`](Self::to_words) wrote, or a sum of such.
    pub(crate) fn from_words(words: &[i64]) -> Self {
        Self::read(0..LIMBS, words)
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

    /// Reads what [`to_window`](Self::to_window) wrote, or a sum of such. `None` if the result
    /// depends on a total that did not fit.
    pub(crate) fn from_window(window: Range<usize>, words: &[i64]) -> Option<Self> {
        let total = Self::read(window, words);
        (!any(words, CLIPPED) || !total.seen.is_finite()).then_some(total)
    }

    fn read(window: Range<usize>, words: &[i64]) -> Self {
        check(&window, words);
        let mut seen = Seen::NOTHING;
        for (count, kind) in KINDS.into_iter().enumerate() {
            seen.insert(kind.when(any(words, count)));
        }
        Self { limbs: Limbs::from_window(window.start, &words[FLAG_WORDS..]), seen }
    }

    fn for_each_digit(&self, visit: impl FnMut(usize, i64)) {
        if self.seen.is_finite() {
            self.limbs.for_each_digit(visit);
        }
    }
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
