//! The grid, and the messages and halos that are timed with it.

use rankwise::{Axis, World, op};

use super::Layout::Packed;
use super::Pieces::{One, OneARank};
use super::Who::{All, Root};
use super::{Call, Collective, GRID, Kind, Numbers, Pieces, SIZES};
use crate::halo::{self, Faces};

/// In place. The other rows say how they differ from this one.
pub const ALL_REDUCE: Collective = Collective {
    name: "all-reduce",
    set: GRID,
    sizes: SIZES,
    kind: Kind::Plain,
    buffers: (One, Pieces::None),
    layouts: (Packed, Packed),
    numbers: Numbers::Counting,
    senders: All,
    receivers: All,
    run: |world, _, data, _| world.all_reduce_in_place(data, op::Sum),
    expected: Call::sum,
};

pub const BARRIER: Collective = Collective {
    name: "barrier",
    buffers: (Pieces::None, Pieces::None),
    run: |world, _, _, _| world.barrier(),
    ..ALL_REDUCE
};

pub const BROADCAST: Collective = Collective {
    name: "broadcast",
    senders: Root,
    run: |world, call, data, _| world.broadcast_in_place(data, call.root),
    expected: |call, i| call.value(call.root, i),
    ..ALL_REDUCE
};

pub const REDUCE: Collective = Collective {
    name: "reduce",
    buffers: (One, One),
    receivers: Root,
    run: |world, call, input, out| world.reduce_into(input, out, op::Sum, call.root),
    ..ALL_REDUCE
};

pub const GATHER: Collective = Collective {
    name: "gather",
    receivers: Root,
    run: |world, call, input, out| world.gather_into(input, out, Axis(0), call.root),
    ..ALL_GATHER
};

pub const SCATTER: Collective = Collective {
    name: "scatter",
    buffers: (OneARank, One),
    senders: Root,
    run: |world, call, input, out| world.scatter_into(input, out, Axis(0), call.root).map(drop),
    expected: |call, i| call.value(call.root, call.own(i)),
    ..ALL_REDUCE
};

pub const ALL_GATHER: Collective = Collective {
    name: "all-gather",
    buffers: (One, OneARank),
    run: |world, _, input, out| world.all_gather_into(input, out, Axis(0)),
    expected: |call, i| call.value(i / call.len, i % call.len),
    ..ALL_REDUCE
};

pub const ALL_TO_ALL: Collective = Collective {
    name: "all-to-all",
    buffers: (OneARank, OneARank),
    run: |world, _, input, out| world.all_to_all_into(input, out, Axis(0), Axis(0)),
    expected: |call, i| call.value(i / call.len, call.own(i % call.len)),
    ..ALL_REDUCE
};

pub const REDUCE_SCATTER: Collective = Collective {
    name: "reduce-scatter",
    buffers: (OneARank, One),
    run: |world, _, input, out| world.reduce_scatter_into(input, out, op::Sum, Axis(0)),
    expected: |call, i| call.sum(call.own(i)),
    ..ALL_REDUCE
};

const HALO_ROWS: Collective = Collective {
    name: "halo-rows",
    set: "halos",
    // The array is many times the size of its face.
    sizes: SIZES.split_at(4).0,
    kind: Kind::Halo(Faces::Rows),
    buffers: (Pieces::Block, Pieces::None),
    run: halo::exchange,
    expected: |call, i| Faces::Rows.expected(call, i),
    ..ALL_REDUCE
};

pub static TABLE: &[Collective] = &[
    BARRIER,
    ALL_REDUCE,
    BROADCAST,
    REDUCE,
    GATHER,
    SCATTER,
    ALL_GATHER,
    ALL_TO_ALL,
    REDUCE_SCATTER,
    Collective {
        name: "ping-pong",
        set: "messages",
        kind: Kind::RoundTrip,
        buffers: (One, One),
        run: ping_pong,
        expected: |call, i| call.value(call.partner(), i),
        ..ALL_REDUCE
    },
    HALO_ROWS,
    Collective {
        name: "halo-columns",
        kind: Kind::Halo(Faces::Columns),
        expected: |call, i| Faces::Columns.expected(call, i),
        ..HALO_ROWS
    },
];

fn ping_pong(
    world: &World,
    call: &mut Call,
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
