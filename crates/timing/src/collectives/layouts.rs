//! The grid's calls on arrays that are not packed.

use rankwise::op;

use super::Layout::{self, Inner, Packed, Reversed, Strided, Transposed, Window};
use super::Pieces::One;
use super::{Collective, Run, grid};
use crate::size::Size;

const SIZES: &[Size] = &[Size(1 << 10), Size(64 << 10), Size(1 << 20), Size(8 << 20)];

pub static TABLE: &[Collective] = &[
    row("all-reduce-strided", ALL_REDUCE_IN_PLACE, Strided, Packed),
    row("broadcast-strided", BROADCAST, Strided, Packed),
    row("all-gather-strided", ALL_GATHER, Strided, Packed),
    row("all-reduce-window", ALL_REDUCE_IN_PLACE, Window, Packed),
    row("broadcast-window", BROADCAST, Window, Packed),
    // Between two arrays that are both reversed or both transposed, MPI could ignore the layout.
    row("all-reduce-reversed", ALL_REDUCE, Reversed, Packed),
    row("gather-reversed", GATHER, Reversed, Packed),
    row("all-reduce-transposed", ALL_REDUCE, Transposed, Packed),
    row("all-gather-transposed", ALL_GATHER, Transposed, Packed),
    row("all-to-all-transposed", ALL_TO_ALL, Packed, Transposed),
    row("gather-inner", GATHER, Packed, Inner),
    row("scatter-inner", SCATTER, Inner, Packed),
    row("all-gather-inner", ALL_GATHER, Packed, Inner),
    row("all-to-all-inner", ALL_TO_ALL, Inner, Packed),
    row("reduce-scatter-inner", REDUCE_SCATTER, Inner, Packed),
];

/// A row of the grid, and the same call on views.
type OnViews = (Collective, Run);

const fn row(name: &'static str, (like, run): OnViews, input: Layout, out: Layout) -> Collective {
    Collective { name, set: "layouts", sizes: SIZES, layouts: (input, out), run, ..like }
}

const ALL_REDUCE_IN_PLACE: OnViews = (grid::ALL_REDUCE, |world, call, data, _| {
    world.all_reduce_in_place(&mut call.matrices[0].view(data), op::Sum)
});

const ALL_REDUCE: OnViews =
    (Collective { buffers: (One, One), ..grid::ALL_REDUCE }, |world, call, input, out| {
        let [from, to] = &call.matrices;
        world.all_reduce_into(&from.view(input), &mut to.view(out), op::Sum)
    });

const BROADCAST: OnViews = (grid::BROADCAST, |world, call, data, _| {
    world.broadcast_in_place(&mut call.matrices[0].view(data), call.root)
});

const GATHER: OnViews = (grid::GATHER, |world, call, input, out| {
    let [from, to] = &call.matrices;
    world.gather_into(&from.view(input), &mut to.view(out), to.axis(), call.root)
});

const SCATTER: OnViews = (grid::SCATTER, |world, call, input, out| {
    let [from, to] = &call.matrices;
    world.scatter_into(&from.view(input), &mut to.view(out), from.axis(), call.root).map(drop)
});

const ALL_GATHER: OnViews = (grid::ALL_GATHER, |world, call, input, out| {
    let [from, to] = &call.matrices;
    world.all_gather_into(&from.view(input), &mut to.view(out), to.axis())
});

const ALL_TO_ALL: OnViews = (grid::ALL_TO_ALL, |world, call, input, out| {
    let [from, to] = &call.matrices;
    world.all_to_all_into(&from.view(input), &mut to.view(out), from.axis(), to.axis())
});

const REDUCE_SCATTER: OnViews = (grid::REDUCE_SCATTER, |world, call, input, out| {
    let [from, to] = &call.matrices;
    world.reduce_scatter_into(&from.view(input), &mut to.view(out), op::Sum, from.axis())
});
