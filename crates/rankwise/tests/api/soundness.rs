//! Safe code that misuses the library gets errors, and never undefined behaviour.

use crate::support::{Setup, assert_error, assert_works, list, on_sizes, run};
use rankwise::ErrorKind::{InvalidArgument, RankFailed};
use rankwise::bytemuck::{Pod, Zeroable};
use rankwise::ndarray::Array2;
use rankwise::{Axis, Batch, Element, Result, World, op};

/// What two threads of this rank get from `call` at once.
fn twice<R: Send>(call: impl Fn(usize) -> R + Sync) -> [R; 2] {
    let (start, call) = (&std::sync::Barrier::new(2), &call);
    std::thread::scope(|scope| {
        let threads = [0, 1].map(|thread| scope.spawn(move || (start.wait(), call(thread)).1));
        threads.map(|thread| thread.join().unwrap())
    })
}

/// Rank 0's two threads fall into the gaps between each other's exchanges. A colour or a length
/// must never pass for a ticket to memory.
#[test]
fn threads_that_hand_out_memory_at_once_are_refused() {
    let calls: [fn(&World, usize) -> Result<()>; 3] = [
        |world, thread| world.split(8 << thread, 0)?.barrier(),
        |world, thread| world.share(Some(&list(0, 1 << (10 * thread))), 0).map(drop),
        |world, thread| world.threads(1 + thread, World::barrier).map(drop),
    ];
    run(Setup::Threads(2), |world| {
        for call in calls.into_iter().cycle().take(60) {
            let group = world.duplicate()?;
            let until_refused = |thread| (0..).find_map(|_| call(&group, thread).err()).unwrap();
            if world.rank() == 0 {
                twice(until_refused);
            } else {
                until_refused(0);
            }
        }
        assert_works(world)
    });
}

#[test]
fn only_one_of_two_threads_recovers_a_group() {
    run(Setup::Threads(2), |world| {
        for _ in 0..50 {
            let group = world.duplicate()?;
            let ([Ok(heir), Err(error)] | [Err(error), Ok(heir)]) = twice(|_| group.recover())
            else {
                panic!("both or neither have the new group");
            };
            assert_error(&error, InvalidArgument, Some(world.rank()), &["recovered already"]);
            heir.barrier()?;
        }
        Ok(())
    });
}

/// The array is dropped as soon as its call returns, so ThreadSanitizer would see a late borrower.
#[test]
fn a_world_that_another_thread_closes_revokes_its_loans_first() {
    run(Setup::Threads(2), |world| {
        for _ in 0..30 {
            let group = world.duplicate()?;
            let reduce = || group.all_reduce_in_place(&mut vec![1u64; 1 << 17], op::Max).err();
            let until_refused = || std::iter::repeat_with(reduce).flatten().next();
            if world.rank() == 0 {
                twice(|thread| match thread {
                    0 => drop(until_refused()),
                    _ => group.close(None),
                });
            } else {
                assert_eq!(until_refused().unwrap().kind(), RankFailed);
            }
        }
        Ok(())
    });
}

#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[bytemuck(crate = "rankwise::bytemuck")]
#[repr(C)]
struct Nothing;

impl Element for Nothing {}

#[test]
fn elements_of_no_size_are_counted_and_never_touched() {
    on_sizes(&[3], |world| {
        let (own, either) = (Array2::from_elem((70_000, 3), Nothing), op::from_fn(|left, _| left));
        assert_eq!(world.all_reduce(&own.t(), either)?.dim(), (3, 70_000));
        assert_eq!(world.reduce_scatter(&own, either, Axis(1))?.dim(), (70_000, 1));
        assert_eq!(world.all_gather(&own.t(), Axis(0))?.dim(), (9, 70_000));
        assert_eq!(world.reduce_shards(&own, either)?, Some(Nothing));
        assert_eq!(world.share(Some(&own), 0)?.dim(), own.dim());
        world.all_reduce_batch(Batch::new().with(&mut world.alloc(5)?), either)?;
        world.send(&own, world.rank(), 0)?;
        assert_eq!(world.receive::<Array2<Nothing>>(world.rank(), 0)?.dim(), own.dim());
        Ok(())
    });
}
