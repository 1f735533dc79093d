//! Data and choices that every rank can work out for every other.

/// Well-mixed bits that any rank can work out for any other.
pub fn noise(rank: usize, index: usize) -> u64 {
    let bits = (index as u64 ^ (rank as u64 + 1) << 40).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (bits ^ bits >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9)
}

/// Neither commutes nor associates, so its result shows the whole order of combination.
pub fn entangle(left: u64, right: u64) -> u64 {
    (left.rotate_left(7) ^ 0x5555).wrapping_mul(0x2545_f491_4f6c_dd1d).wrapping_add(right)
}

/// The promised order, written out with no help from the library.
pub fn tree<T: Clone>(leaves: &[T], combine: &impl Fn(T, T) -> T) -> T {
    let mut middle = 1;
    while 2 * middle < leaves.len() {
        middle *= 2;
    }
    match leaves {
        [leaf] => leaf.clone(),
        _ => combine(tree(&leaves[..middle], combine), tree(&leaves[middle..], combine)),
    }
}

/// A seeded source of choices. Every rank that starts from the same seed makes the same ones.
pub struct Dice {
    seed: usize,
    throws: usize,
}

impl Dice {
    pub fn new(seed: usize) -> Self {
        Self { seed, throws: 0 }
    }

    pub fn below(&mut self, limit: usize) -> usize {
        self.throws += 1;
        (noise(self.seed, self.throws) >> 32) as usize % limit
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }
}

/// `length` numbers that differ from rank to rank.
pub fn list(rank: usize, length: usize) -> Vec<u64> {
    (0..length).map(|index| noise(rank, index)).collect()
}
