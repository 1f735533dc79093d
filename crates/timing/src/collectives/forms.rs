//! The calls that the grid leaves out.

use std::mem::take;

use rankwise::bytemuck::cast_slice_mut;
use rankwise::half::bf16;
use rankwise::num_complex::Complex32;
use rankwise::{Axis, Element, Operator, World, op};

use super::Pieces::{One, OneARank};
use super::grid::{
    ALL_GATHER, ALL_REDUCE, ALL_TO_ALL, BARRIER, BROADCAST, GATHER, REDUCE, SCATTER,
};
use super::{Call, Collective, Kind, Numbers, Run, SIZES, Who};
use crate::method::UNWRITTEN;
use crate::size::Size;

/// From 8 B to 1 MiB.
const TO_A_MEBIBYTE: &[Size] = SIZES.split_at(4).0;
const OUT_OF_PLACE: Collective = Collective { buffers: (One, One), ..ALL_REDUCE };

pub static TABLE: &[Collective] = &[
    allocating("all-reduce-allocating", OUT_OF_PLACE, |world, call, input, _| {
        world.all_reduce(input, op::Sum).map(|sum| call.owned = sum)
    }),
    allocating(
        "broadcast-allocating",
        Collective { buffers: (One, One), ..BROADCAST },
        |world, call, input, _| {
            let input = (call.rank == call.root).then_some(&*input);
            world.broadcast(input, call.root).map(|copy| call.owned = copy)
        },
    ),
    allocating("all-gather-allocating", ALL_GATHER, |world, call, input, _| {
        world.all_gather(input, Axis(0)).map(|whole| call.owned = whole)
    }),
    allocating("all-to-all-allocating", ALL_TO_ALL, |world, call, input, _| {
        world.all_to_all(input, Axis(0), Axis(0)).map(|joined| call.owned = joined)
    }),
    elements("all-reduce-f32", Numbers::F32, |world, _, data, _| {
        all_reduce_as::<f32>(world, data, op::Sum)
    }),
    elements("all-reduce-bf16", Numbers::Bf16, |world, _, data, _| {
        all_reduce_as::<bf16>(world, data, op::Sum)
    }),
    elements("all-reduce-i32", Numbers::I32, |world, _, data, _| {
        all_reduce_as::<i32>(world, data, op::Sum)
    }),
    elements("all-reduce-complex", Numbers::F32, |world, _, data, _| {
        all_reduce_as::<Complex32>(world, data, op::Sum)
    }),
    Collective {
        expected: |call, i| call.values(0..call.ranks, i).fold(f64::INFINITY, f64::min),
        ..elements("all-reduce-min-f32", Numbers::F32, |world, _, data, _| {
            all_reduce_as::<f32>(world, data, op::Min)
        })
    },
    Collective {
        expected: |call, i| call.values(0..call.ranks, i).fold(0.0, f64::max),
        ..elements("all-reduce-max", Numbers::F64, |world, _, data, _| {
            world.all_reduce_in_place(data, op::Max)
        })
    },
    elements("all-reduce-closure", Numbers::Counting, |world, _, data, _| {
        world.all_reduce_in_place(data, op::from_fn(|left: f64, right: f64| left + right))
    }),
    Collective {
        expected: |call, i| call.values(0..call.rank + 1, i).sum(),
        ..row("scan", "scans", OUT_OF_PLACE, |world, _, input, out| {
            world.scan_into(input, out, op::Sum)
        })
    },
    Collective {
        receivers: Who::AllButFirst,
        expected: |call, i| call.values(0..call.rank, i).sum(),
        ..row("exclusive-scan", "scans", OUT_OF_PLACE, |world, _, input, out| {
            world.exclusive_scan_into(input, out, op::Sum)
        })
    },
    uneven("gather-uneven", GATHER, joined_unevenly, |world, call, input, out| {
        world.gather_into(&input[call.uneven(call.rank)], out, Axis(0), call.root)
    }),
    uneven("scatter-uneven", SCATTER, dealt_unevenly, |world, call, input, out| {
        let (piece, lengths) = (&mut out[call.uneven(call.rank)], &call.lengths[..call.ranks]);
        world.scatter_pieces_into(input, piece, lengths, Axis(0), call.root).map(drop)
    }),
    uneven("all-gather-uneven", ALL_GATHER, joined_unevenly, |world, call, input, out| {
        world.all_gather_into(&input[call.uneven(call.rank)], out, Axis(0))
    }),
    uneven("all-to-all-uneven", ALL_TO_ALL, traded_unevenly, |world, call, input, out| {
        let lengths = &call.lengths[call.rank..][..call.ranks];
        world.all_to_all_pieces_into(input, out, lengths, Axis(0)).map(drop)
    }),
    owning("broadcast-value", "values", BROADCAST, |world, call, _, _| {
        let value = (call.rank == call.root).then(|| take(&mut call.owned));
        world.broadcast_value(value, call.root).map(|value| call.owned = value)
    }),
    owning("all-gather-value", "values", ALL_GATHER, |world, call, _, _| {
        world.all_gather_value(&call.owned).map(|values| call.list = values)
    }),
    owning("all-reduce-value", "values", ALL_REDUCE, |world, call, _, _| {
        let add = |mut left: Vec<f64>, right: Vec<f64>| {
            left.iter_mut().zip(right).for_each(|(left, right)| *left += right);
            left
        };
        world.all_reduce_value(take(&mut call.owned), add).map(|sum| call.owned = sum)
    }),
    row("start-barrier", "non-blocking", BARRIER, |world, _, _, _| world.start_barrier()?.wait()),
    owning("start-all-reduce", "non-blocking", ALL_REDUCE, |world, call, _, _| {
        world.start_all_reduce(take(&mut call.owned), op::Sum)?.wait().map(|sum| call.owned = sum)
    }),
    owning("start-broadcast", "non-blocking", BROADCAST, |world, call, _, _| {
        let pending = world.start_broadcast(take(&mut call.owned), call.root)?;
        pending.wait().map(|copy| call.owned = copy)
    }),
    // Ranks pair up, use the new group once, and drop it.
    Collective {
        sizes: SIZES.split_at(1).0,
        expected: |call, i| call.values(call.rank & !1..call.ranks, i).take(2).sum(),
        ..row("split", "groups", OUT_OF_PLACE, |world, call, input, out| {
            world.split(call.rank / 2, call.ranks - call.rank)?.all_reduce_into(input, out, op::Sum)
        })
    },
    fixed_root("broadcast-fixed-root", BROADCAST),
    fixed_root("gather-fixed-root", GATHER),
    fixed_root("reduce-fixed-root", REDUCE),
];

const fn row(name: &'static str, set: &'static str, like: Collective, run: Run) -> Collective {
    Collective { name, set, sizes: TO_A_MEBIBYTE, run, ..like }
}

const fn allocating(name: &'static str, like: Collective, run: Run) -> Collective {
    Collective { kind: Kind::Allocating, sizes: SIZES, ..row(name, "allocating", like, run) }
}

const fn elements(name: &'static str, numbers: Numbers, run: Run) -> Collective {
    Collective { numbers, ..row(name, "elements", ALL_REDUCE, run) }
}

/// Each rank's piece lies where it would in the whole.
const fn uneven(
    name: &'static str,
    like: Collective,
    expected: fn(&Call, usize) -> f64,
    run: Run,
) -> Collective {
    // A piece of one element has no half.
    let sizes = TO_A_MEBIBYTE.split_at(1).1;
    Collective { sizes, buffers: (OneARank, OneARank), expected, ..row(name, "uneven", like, run) }
}

const fn owning(name: &'static str, set: &'static str, like: Collective, run: Run) -> Collective {
    Collective { kind: Kind::Owning, ..row(name, set, like, run) }
}

/// Only at the sizes that are timed as a loop, in which a rank that only sends may run ahead.
const fn fixed_root(name: &'static str, like: Collective) -> Collective {
    let sizes = SIZES.split_at(2).0;
    Collective { name, set: "fixed-root", sizes, kind: Kind::FixedRoot, ..like }
}

fn all_reduce_as<T: Element + rankwise::bytemuck::Pod>(
    world: &World,
    data: &mut [f64],
    operator: impl Operator<T>,
) -> rankwise::Result<()> {
    world.all_reduce_in_place(cast_slice_mut::<_, T>(data), operator)
}

fn joined_unevenly(call: &Call, i: usize) -> f64 {
    let even = i / call.len;
    call.value(if call.uneven(even).contains(&i) { even } else { even + 1 }, i)
}

fn dealt_unevenly(call: &Call, i: usize) -> f64 {
    if call.uneven(call.rank).contains(&i) { call.value(call.root, i) } else { UNWRITTEN }
}

/// What rank `a` sends to rank `b` is as long as the uneven piece of rank `a + b`.
fn traded_unevenly(call: &Call, mut i: usize) -> f64 {
    let mut sender = 0;
    while i >= call.lengths[sender + call.rank] {
        i -= call.lengths[sender + call.rank];
        sender += 1;
    }
    call.value(sender, call.lengths[sender..][..call.rank].iter().sum::<usize>() + i)
}
