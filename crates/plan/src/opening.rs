//! The exchange that opens every collective. Its pattern depends on the group alone.
//!
//! In round `k` a rank posts what it knows of its aligned block of `radix^k` ranks, and reads one
//! post from each of the other blocks that make up the next larger one. A group of up to `radix`
//! ranks needs one round, in which everyone reads everyone. The blocks are subtrees of the
//! promised order, so a small reduction rides along.

/// The most posts that a rank reads in a round. Reads of different posts overlap, and with more
/// ranks than cores each round costs every rank a turn on a core, so few wide rounds are best.
pub const RADIX: usize = 16;

/// One rank's part in one round.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Round {
    /// The rank whose post speaks for each block, in order.
    pub speakers: Vec<usize>,
    /// The index of this rank among the speakers.
    pub own: usize,
    /// The other ranks that read this rank's post.
    pub readers: Vec<usize>,
}

/// The rounds of `rank` in a group of `size`: at least one. `radix` is a power of two above 1.
pub fn opening(size: usize, rank: usize, radix: usize) -> Vec<Round> {
    assert!(radix.is_power_of_two() && radix > 1 && rank < size);
    let widths = std::iter::successors(Some(1), |width| Some(width * radix).filter(|&w| w < size));
    let round = |width: usize| {
        let first = rank / (width * radix) * (width * radix);
        let end = size.min(first + width * radix);
        // A reader turns to the member at its own offset, which spreads the readers evenly.
        let speaker = |block: usize, reader: usize| block + reader % width % width.min(end - block);
        let block = rank / width * width;
        let reads_us = |&peer: &usize| peer != rank && speaker(block, peer) == rank;
        Round {
            speakers: (first..end).step_by(width).map(|block| speaker(block, rank)).collect(),
            own: (block - first) / width,
            readers: (first..end).filter(reads_us).collect(),
        }
    };
    widths.map(round).collect()
}
