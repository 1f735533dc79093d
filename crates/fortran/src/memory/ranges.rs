//! Which parts of an arena are free.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// Best fit, with neighbours merged. Each call takes logarithmic time.
#[derive(Default)]
pub struct Ranges {
    /// The length of each free range, by its start.
    by_start: BTreeMap<usize, usize>,
    by_length: BTreeSet<(usize, usize)>,
}

impl Ranges {
    pub fn take(&mut self, len: usize) -> Option<usize> {
        let &(found, start) = self.by_length.range((len, 0)..).next()?;
        self.remove(start, found);
        if found > len {
            self.insert(start + len, found - len);
        }
        Some(start)
    }

    pub fn give(&mut self, Range { mut start, mut end }: Range<usize>) {
        if let Some((&before, &len)) = self.by_start.range(..start).next_back()
            && before + len == start
        {
            self.remove(before, len);
            start = before;
        }
        if let Some(&len) = self.by_start.get(&end) {
            self.remove(end, len);
            end += len;
        }
        self.insert(start, end - start);
    }

    fn insert(&mut self, start: usize, len: usize) {
        self.by_start.insert(start, len);
        self.by_length.insert((len, start));
    }

    fn remove(&mut self, start: usize, len: usize) {
        self.by_start.remove(&start);
        self.by_length.remove(&(len, start));
    }
}

#[cfg(test)]
mod tests {
    use super::Ranges;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), ..Default::default() })]

        /// A range is given out once at most, and refused only if no gap holds it.
        #[test]
        fn it_agrees_with_a_map_of_every_byte(steps in prop::collection::vec((1..40usize, any::<bool>()), 0..200)) {
            let (mut ranges, mut used, mut taken) = (Ranges::default(), [false; 300], Vec::new());
            ranges.give(0..used.len());
            for (number, takes) in steps {
                if !takes && !taken.is_empty() {
                    let range: std::ops::Range<usize> = taken.swap_remove(number % taken.len());
                    used[range.clone()].fill(false);
                    ranges.give(range);
                } else if let Some(start) = ranges.take(number) {
                    prop_assert!(!used[start..start + number].contains(&true));
                    used[start..start + number].fill(true);
                    taken.push(start..start + number);
                } else {
                    prop_assert!(used.windows(number).all(|gap| gap.contains(&true)));
                }
            }
        }
    }
}
