//! The collectives of the grid, and the cases beside it: how each is called, and what it must give.
//!
//! To add one, add a row here and the same row in `bench/mpi/collectives.c`.

use rankwise::{Axis, World, op};

use self::Kind::{Grid, RoundTrip};
use self::Pieces::{One, OneARank};
use self::Who::{All, Root};
use super::halo::{self, Faces, Ring};

/// One call of a collective, as one rank sees it.
pub struct Call {
    pub rank: usize,
    pub ranks: usize,
    pub root: usize,
    /// Elements in a piece.
    pub len: usize,
    pub number: u64,
    /// Only for a halo case.
    pub ring: Option<Ring>,
}

impl Call {
    /// The first element of `rank`'s input; each later element is one more than the last. These
    /// are small whole numbers, so their sums are exact in any order.
    pub fn first_value(&self, rank: usize) -> f64 {
        ((rank as i64 + 1) * (self.number % 1024 + 1) as i64) as f64
    }

    /// Element `i` of `rank`'s input.
    fn value(&self, rank: usize, i: usize) -> f64 {
        self.first_value(rank) + i as f64
    }

    fn sum(&self, i: usize) -> f64 {
        (0..self.ranks).map(|rank| self.value(rank, i)).sum()
    }

    /// Ranks pair up with a neighbour. One that is left over has itself.
    fn partner(&self) -> usize {
        (self.rank ^ 1).min(self.ranks - 1)
    }

    /// Where element `i` of this rank's piece lies in the whole.
    fn own(&self, i: usize) -> usize {
        self.rank * self.len + i
    }
}

/// The length of a buffer.
#[derive(Clone, Copy, PartialEq)]
pub enum Pieces {
    None,
    One,
    OneARank,
    /// An array with a halo, each of whose layers is a piece.
    Block,
}

impl Pieces {
    pub fn count(self, ranks: usize) -> usize {
        match self {
            Self::None => 0,
            Self::One => 1,
            Self::OneARank => ranks,
            Self::Block => halo::LAYERS,
        }
    }
}

/// The ranks that supply an input, or receive a result.
#[derive(Clone, Copy)]
pub enum Who {
    All,
    Root,
}

impl Who {
    pub fn includes(self, call: &Call) -> bool {
        matches!(self, All) || call.rank == call.root
    }
}

/// How a case is reported.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// As one of the grid, whose mean it counts in.
    Grid,
    /// On its own, and as half of a call's time.
    RoundTrip,
    /// On its own. Only the faces of its input are rewritten.
    Halo(Faces),
}

type Run = fn(&World, &Call, &mut [f64], &mut [f64]) -> rankwise::Result<()>;

pub struct Collective {
    pub name: &'static str,
    pub kind: Kind,
    /// The input and the output. With no output, the result replaces the input.
    pub buffers: (Pieces, Pieces),
    pub senders: Who,
    pub receivers: Who,
    pub run: Run,
    /// The result's element at an index.
    pub expected: fn(&Call, usize) -> f64,
}

pub static COLLECTIVES: &[Collective] = &[
    Collective {
        name: "barrier",
        kind: Grid,
        buffers: (Pieces::None, Pieces::None),
        senders: All,
        receivers: All,
        run: |world, _, _, _| world.barrier(),
        expected: |_, _| unreachable!("a barrier's result has no elements"),
    },
    Collective {
        name: "all-reduce",
        kind: Grid,
        buffers: (One, Pieces::None),
        senders: All,
        receivers: All,
        run: |world, _, data, _| world.all_reduce_in_place(data, op::Sum),
        expected: Call::sum,
    },
    Collective {
        name: "broadcast",
        kind: Grid,
        buffers: (One, Pieces::None),
        senders: Root,
        receivers: All,
        run: |world, call, data, _| world.broadcast_in_place(data, call.root),
        expected: |call, i| call.value(call.root, i),
    },
    Collective {
        name: "reduce",
        kind: Grid,
        buffers: (One, One),
        senders: All,
        receivers: Root,
        run: |world, call, input, out| world.reduce_into(input, out, op::Sum, call.root),
        expected: Call::sum,
    },
    Collective {
        name: "gather",
        kind: Grid,
        buffers: (One, OneARank),
        senders: All,
        receivers: Root,
        run: |world, call, input, out| world.gather_into(input, out, Axis(0), call.root),
        expected: |call, i| call.value(i / call.len, i % call.len),
    },
    Collective {
        name: "scatter",
        kind: Grid,
        buffers: (OneARank, One),
        senders: Root,
        receivers: All,
        run: |world, call, input, out| world.scatter_into(input, out, Axis(0), call.root).map(drop),
        expected: |call, i| call.value(call.root, call.own(i)),
    },
    Collective {
        name: "all-gather",
        kind: Grid,
        buffers: (One, OneARank),
        senders: All,
        receivers: All,
        run: |world, _, input, out| world.all_gather_into(input, out, Axis(0)),
        expected: |call, i| call.value(i / call.len, i % call.len),
    },
    Collective {
        name: "all-to-all",
        kind: Grid,
        buffers: (OneARank, OneARank),
        senders: All,
        receivers: All,
        run: |world, _, input, out| world.all_to_all_into(input, out, Axis(0), Axis(0)),
        expected: |call, i| call.value(i / call.len, call.own(i % call.len)),
    },
    Collective {
        name: "reduce-scatter",
        kind: Grid,
        buffers: (OneARank, One),
        senders: All,
        receivers: All,
        run: |world, _, input, out| world.reduce_scatter_into(input, out, op::Sum, Axis(0)),
        expected: |call, i| call.sum(call.own(i)),
    },
    Collective {
        name: "ping-pong",
        kind: RoundTrip,
        buffers: (One, One),
        senders: All,
        receivers: All,
        run: ping_pong,
        expected: |call, i| call.value(call.partner(), i),
    },
    Collective {
        name: "halo-rows",
        kind: Kind::Halo(Faces::Rows),
        buffers: (Pieces::Block, Pieces::None),
        senders: All,
        receivers: All,
        run: halo::exchange,
        expected: |call, i| Faces::Rows.expected(call, i),
    },
    Collective {
        name: "halo-columns",
        kind: Kind::Halo(Faces::Columns),
        buffers: (Pieces::Block, Pieces::None),
        senders: All,
        receivers: All,
        run: halo::exchange,
        expected: |call, i| Faces::Columns.expected(call, i),
    },
];

fn ping_pong(
    world: &World,
    call: &Call,
    input: &mut [f64],
    out: &mut [f64],
) -> rankwise::Result<()> {
    let partner = call.partner();
    if partner == call.rank {
        world.send_receive(input, partner, out, partner, 0)
    } else if partner > call.rank {
        world.send(input, partner, 0)?;
        world.receive_into(out, partner, 0)
    } else {
        world.receive_into(out, partner, 0)?;
        world.send(input, partner, 0)
    }
}

/// Finds a collective by its name here or in the Rust API: `all-reduce` or `all_reduce`.
pub fn find(name: &str) -> anyhow::Result<&'static Collective> {
    let name = name.trim().replace('_', "-");
    COLLECTIVES.iter().find(|collective| collective.name.eq_ignore_ascii_case(&name)).ok_or_else(
        || {
            let names: Vec<_> = COLLECTIVES.iter().map(|collective| collective.name).collect();
            anyhow::anyhow!("the collectives are {}", names.join(", "))
        },
    )
}
