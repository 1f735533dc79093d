//! Which way a call is carried out. Every threshold is here, and is the same on all ranks.

use crate::algorithms::Algorithm;
use crate::call::Collective::{self, *};
use crate::call::Reach;
use crate::opening::RADIX;

const KIB: usize = 1024;

/// Up to this many ranks, each can talk to all the others.
const FEW_RANKS: usize = 16;
/// A plan costs about as much time as reading this many more bytes from peers.
const PLAN_OVERHEAD: usize = 32 * KIB;
/// Borrowing saves a copy, which pays for the loan from this size up.
const LOAN_OVERHEAD: usize = 8 * KIB;
/// A part smaller than this is not worth a stream or a loan of its own.
const LEAST_PART: usize = 2 * KIB;

/// The most bytes of input that a rank sends in the opening exchange. If every input is that
/// small, the call needs no plan. `lendable` says whether all peers could borrow this input.
#[inline]
pub fn carry_limit(collective: Collective, size: usize, lendable: bool) -> usize {
    let overhead = if lendable { LOAN_OVERHEAD } else { PLAN_OVERHEAD };
    // Carrying a reduction has every rank combine every input, where a plan would share that out.
    if collective.combines() && size > 2 { 2 * overhead / size.min(RADIX) } else { overhead }
}

/// The algorithm for a call whose largest array has `bytes` bytes. `reach` says what every rank can
/// borrow from every other.
pub fn select(collective: Collective, size: usize, bytes: usize, reach: Reach) -> Algorithm {
    let few = size <= FEW_RANKS;
    let large = bytes / size >= LEAST_PART;
    match collective {
        Broadcast if few && large && reach.inputs && reach.outputs => Algorithm::Owners,
        Broadcast if !few && !reach.inputs => Algorithm::Tree,
        Gather if reach.outputs => Algorithm::Push,
        Broadcast | Scatter | AllGather if reach.outputs && !reach.inputs => Algorithm::Push,
        Broadcast | Scatter | Gather | AllGather | AllToAll => Algorithm::Pull,
        ReduceScatter => Algorithm::Owners,
        _ if reach.inputs && (few || large) => Algorithm::Owners,
        // Two ranks exchange as much either way, and this way in one hop.
        _ if size <= 2 => Algorithm::Everyone,
        Scan | ExclusiveScan => Algorithm::Owners,
        _ if few => Algorithm::Owners,
        _ if bytes < 64 * KIB => Algorithm::Tree,
        _ => Algorithm::Forest,
    }
}

/// The size of the chunks in which a portion of `bytes` is streamed. Each chunk costs a signal
/// between cores, and the first and last do not overlap with anything.
pub fn chunk_bytes(bytes: usize) -> usize {
    (bytes / 2).clamp(32 * KIB, 64 * KIB)
}
