//! Which way a call is carried out. Every threshold is here, and is the same on all ranks.

use crate::algorithms::Algorithm;
use crate::call::Collective::{self, *};
use crate::call::Reach;
use crate::opening::RADIX;

const KIB: usize = 1024;

/// Up to this many ranks, each can talk to all the others.
pub(crate) const FEW_RANKS: usize = 16;
/// A plan costs about as much time as reading this many more bytes from peers.
const PLAN_OVERHEAD: usize = 32 * KIB;
/// Borrowing saves a copy, which pays for the loan from this size up.
const LOAN_OVERHEAD: usize = 16 * KIB;
/// A part smaller than this is not worth a stream or a loan of its own.
const LEAST_PART: usize = 2 * KIB;
/// Ranks that touch shorter runs of one array fight over its cache lines, since a processor fetches
/// ahead as far as the end of a page.
const BORROWED_RUN: usize = 8 * KIB;
/// A core's own cache is of no more use to a stream if it is larger than this.
pub const FULL_CACHE: usize = 1024 * KIB;
/// From this many elements on, ranks share out the work of a slow operator, and carry nothing.
pub const SHARED_OUT: usize = 1024;

/// What a post holds between hosts, where all of it is worth using: a plan costs another hop.
const POST: usize = 160 * KIB;
/// What a group's posts may come to, if they go to hosts that a plan would spare.
const ALL_POSTS: usize = 64 * KIB;
/// The same, if each byte takes the way that a plan would give it.
const ADDRESSED_POSTS: usize = 384 * KIB;
/// Among this many hosts, a post's data goes only to those that need it.
pub const DIRECT_HOSTS: usize = 8;
/// A shorter input shares a packet with the terms, and so goes to every host.
pub const LEAST_ADDRESSED: usize = 512;
/// A few numbers cost nothing beside the terms of the call, which are posted anyway.
const ALWAYS_CARRIED: usize = 64;
/// From this size up a piece takes longer to cross a link than a hop adds.
const RING_PIECE: usize = 64 * KIB;
/// Between hosts each chunk costs system calls at both ends. Kernels work in packets of up to 64 KiB,
/// headers included, and this fills four of them.
const NETWORK_CHUNK: usize = 254 * KIB;

/// The most bytes of input that a rank sends in the opening exchange. If every input is that
/// small, the call needs no plan. `lendable` says whether all peers could borrow this input.
#[inline]
pub fn carry_limit(collective: Collective, size: usize, hosts: usize, lendable: bool) -> usize {
    if hosts > 1 {
        let pairwise = matches!(collective, Scatter | Gather | AllToAll) && hosts <= DIRECT_HOSTS;
        let all = if pairwise || size == 2 { ADDRESSED_POSTS } else { ALL_POSTS };
        return (all / size).clamp(ALWAYS_CARRIED, POST);
    }
    let overhead = match collective {
        _ if lendable && collective.splits() => LOAN_OVERHEAD / 2,
        _ if lendable && !collective.combines() => LOAN_OVERHEAD,
        _ => PLAN_OVERHEAD,
    };
    // Carrying a reduction has every rank combine every input, where a plan would share that out.
    if collective.combines() && size > 2 { 2 * overhead / size.min(RADIX) } else { overhead }
}

/// What the choice of an algorithm depends on. All ranks know it alike once a call has opened.
#[derive(Clone, Copy, Debug)]
pub struct Workload {
    /// What is to be done.
    pub collective: Collective,
    /// The number of ranks.
    pub size: usize,
    /// The number of hosts that they are on.
    pub hosts: usize,
    /// The size of the largest input.
    pub bytes: usize,
    /// What every rank can borrow from every other on its host.
    pub reach: Reach,
    /// How many adjacent bytes of an input are read one after another for one rank, if that is not
    /// all that the rank needs.
    pub input_run: usize,
    /// The same for the bytes of an output that come from one rank.
    pub output_run: usize,
    /// Whether reading an input and combining it takes much longer than sending it: because it has
    /// gaps, or the operator is slow and there are [`SHARED_OUT`] elements.
    pub laborious: bool,
}

impl Workload {
    /// For packed arrays that are cut along their first axis, and a quick operator.
    pub fn new(
        collective: Collective,
        size: usize,
        hosts: usize,
        bytes: usize,
        reach: Reach,
    ) -> Self {
        let (input_run, output_run) = (usize::MAX, usize::MAX);
        Self { collective, size, hosts, bytes, reach, input_run, output_run, laborious: false }
    }

    /// What is worth borrowing. Short runs are quicker to pack or unpack where they lie.
    pub fn borrowed(self) -> Reach {
        // An input that is only moved is borrowed from a root, which would else pack all of it.
        let input_run = if self.collective.combines() { self.input_run } else { usize::MAX };
        Reach {
            inputs: self.reach.inputs && input_run.min(self.output_run) >= BORROWED_RUN,
            outputs: self.reach.outputs && self.output_run >= BORROWED_RUN,
        }
    }

    /// The algorithm for it, if it has only what is [borrowed](Workload::borrowed) within reach.
    pub fn algorithm(self) -> Algorithm {
        let Self { collective, size, hosts, bytes, .. } = self;
        match hosts {
            1 => match on_one_host(collective, size, bytes, self.borrowed()) {
                // Sharing the work out is then worth a second hop.
                Algorithm::Everyone if self.laborious => Algorithm::Owners,
                algorithm => algorithm,
            },
            _ => across_hosts(collective, size, hosts, bytes, self.borrowed()),
        }
    }
}

fn across_hosts(
    collective: Collective,
    size: usize,
    hosts: usize,
    bytes: usize,
    reach: Reach,
) -> Algorithm {
    let large = bytes / hosts.max(FEW_RANKS) >= LEAST_PART;
    match collective {
        // Two ranks have nothing to combine or hand out within a host, and need just one hop.
        _ if size == 2 => on_one_host(collective, size, bytes, Reach::default()),
        // All that crosses a link in these is wanted by just one rank.
        Scatter | Gather | AllToAll => on_one_host(collective, size, bytes, reach),
        Scan | ExclusiveScan => Algorithm::Owners,
        AllGather if hosts > 2 && bytes >= RING_PIECE => Algorithm::HostRing,
        Broadcast | Reduce | AllReduce if !large => Algorithm::HostTree,
        _ => Algorithm::HostOwners,
    }
}

fn on_one_host(collective: Collective, size: usize, bytes: usize, reach: Reach) -> Algorithm {
    let few = size <= FEW_RANKS;
    let large = bytes / size >= LEAST_PART;
    match collective {
        Broadcast if few && large && reach.inputs && reach.outputs => Algorithm::Owners,
        Broadcast if !few && !reach.inputs => Algorithm::Tree,
        Gather if reach.outputs => Algorithm::Push,
        // An input was just written, so it is in its own rank's cache, and is read only there.
        AllGather | AllToAll if reach.outputs && few => Algorithm::Push,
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

/// The size of the chunks in which a portion of `bytes` is streamed in a group on so many `hosts`.
/// Each chunk costs a signal, and the first and last do not overlap with anything.
pub fn chunk_bytes(bytes: usize, hosts: usize) -> usize {
    if hosts > 1 {
        return NETWORK_CHUNK * (bytes / 2 / NETWORK_CHUNK).clamp(1, 2);
    }
    (bytes / 4).clamp(32 * KIB, largest_chunk(FULL_CACHE))
}

/// The most in a chunk on one host, if every core has a `cache` of its own with so many bytes. A
/// ring of four then fits there.
pub const fn largest_chunk(cache: usize) -> usize {
    cache / 4
}
