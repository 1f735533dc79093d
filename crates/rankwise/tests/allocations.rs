//! A warm call allocates nothing. This has a binary of its own, since it replaces the allocator.

use rankwise::ndarray::{Array2, Array3, ArrayRef2, s};
use rankwise::{Axis, Halo, Result, World, op};
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: it passes everything on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(start, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// The allocations in ten turns of a loop, after the first. It is the least of three counts, since
/// on a busy machine a wait can last long enough to look for a deadlock, and that allocates.
fn when_warm(mut turn: impl FnMut() -> Result<()>) -> Result<usize> {
    turn()?;
    (0..3).try_fold(usize::MAX, |least, _| {
        let before = ALLOCATIONS.get();
        (0..10).try_for_each(|_| turn())?;
        Ok(least.min(ALLOCATIONS.get() - before))
    })
}

fn every_collective(world: &World, array: &mut ArrayRef2<f32>) -> Result<usize> {
    let mut outs = [(); 9].map(|()| Array2::zeros((0, 0)));
    let root = world.size() - 1;
    when_warm(|| {
        world.barrier()?;
        world.broadcast_in_place(array, root)?;
        world.scatter_into(array, &mut outs[0], Axis(1), root)?;
        world.gather_into(array, &mut outs[1], Axis(0), root)?;
        world.all_gather_into(array, &mut outs[2], Axis(1))?;
        world.all_to_all_into(array, &mut outs[3], Axis(0), Axis(0))?;
        world.reduce_into(array, &mut outs[4], op::Sum, root)?;
        world.all_reduce_into(array, &mut outs[5], op::Min)?;
        world.reduce_scatter_into(array, &mut outs[6], op::Sum, Axis(0))?;
        world.scan_into(array, &mut outs[7], op::from_fn(f32::max))?;
        world.exclusive_scan_into(array, &mut outs[8], op::Sum)?;
        world.all_reduce_in_place(array, op::Max)?;
        world.all_reduce(&1.0, op::Sum).map(drop)
    })
}

fn halos(world: &World) -> Result<usize> {
    let grid = world.on_balanced_mesh(2)?;
    let (mut small, mut large) = (Array2::<u8>::zeros((5, 6)), Array3::<f64>::zeros((40, 40, 9)));
    when_warm(|| {
        grid.exchange_halo(&mut small, &Halo::widths([1, 0]))?;
        grid.exchange_halo(&mut large, &Halo::width(2).with_corners().periodic())
    })
}

fn assert_none(world: &World) -> Result<()> {
    assert_eq!(halos(world)?, 0);
    for rows in [2, 2000] {
        let mut private = Array2::from_shape_fn((rows, 20), |(i, j)| (i + j + world.rank()) as f32);
        let mut shared = world.alloc(private.dim())?;
        shared.assign(&private);
        assert_eq!(every_collective(world, &mut private)?, 0, "{rows} rows");
        assert_eq!(every_collective(world, &mut private.slice_mut(s![..;-1, ..;2]))?, 0);
        assert_eq!(every_collective(world, &mut shared)?, 0, "{rows} shared rows");
        // The result is all that a call which allocates does allocate.
        assert_eq!(when_warm(|| world.all_reduce(&private, op::Sum).map(drop))?, 10);
    }
    Ok(())
}

#[test]
fn between_threads() {
    for size in [1, 2, 3, 17] {
        rankwise_testkit::in_this_process(|| drop(rankwise::threads(size, assert_none).unwrap()));
    }
}

#[test]
#[cfg(target_os = "linux")]
fn between_processes() {
    for size in [2, 3] {
        rankwise_testkit::processes(size, &[], || {
            let world = rankwise::init().unwrap();
            assert_none(&world).unwrap();
            world.threads(2, assert_none).unwrap();
        });
    }
}
