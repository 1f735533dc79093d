//! A set of ranks in shared memory.

use crate::MAX_RANKS;
use crate::platform::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

/// Each word that loom watches makes its models slower.
const WORDS: usize = if cfg!(all(test, loom)) { 1 } else { MAX_RANKS / 64 };

#[repr(C)]
pub(crate) struct RankSet([AtomicU64; WORDS]);

impl RankSet {
    pub fn write(&self, ranks: &[usize]) {
        let mut words = [0; WORDS];
        ranks.iter().for_each(|rank| words[rank / 64] |= 1 << (rank % 64));
        self.0.iter().zip(words).for_each(|(cell, word)| cell.store(word, SeqCst));
    }

    /// Its ranks below `size`, in order.
    pub fn read(&self, size: usize) -> Vec<usize> {
        (0..size).filter(|rank| self.0[rank / 64].load(SeqCst) >> (rank % 64) & 1 == 1).collect()
    }
}
