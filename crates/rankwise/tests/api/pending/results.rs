//! A non-blocking call gives what its blocking form does.

use super::block_on;
use crate::support::{entangle, everywhere, list, neighbours, noise, on_sizes, summed, tree};
use rankwise::ndarray::{Array2, ShapeBuilder};
use rankwise::{Axis, Result, World, op};

/// Makes each call twice: blocking on all ranks, and then started on those that `starts`.
fn compare(world: &World, rows: usize, root: usize, starts: bool) -> Result<()> {
    let (rank, tangle) = (world.rank(), || op::from_fn(entangle));
    let shape = (rows, 7).set_f(rank % 2 == 1);
    let a = || Array2::from_shape_fn(shape, |(i, j)| noise(rank, 7 * i + j));
    let (across, down) = (Axis(1), Axis(0));
    macro_rules! same {
        ($blocking:expr, $started:expr) => {
            let expected = $blocking?;
            let found = if starts { $started?.wait()? } else { $blocking? };
            assert!(found == expected, "{}", stringify!($started));
        };
    }
    same!(world.barrier(), world.start_barrier());
    same!(world.all_reduce(&a(), tangle()), world.start_all_reduce(a(), tangle()));
    same!(
        world.reduce(&a(), tangle(), root).map(|total| total.unwrap_or_else(a)),
        world.start_reduce(a(), tangle(), root)
    );
    same!(world.scan(&a(), tangle()), world.start_scan(a(), tangle()));
    same!(world.exclusive_scan(&a(), tangle()), world.start_exclusive_scan(a(), tangle()));
    same!(
        world.reduce_scatter(&a(), tangle(), across),
        world.start_reduce_scatter(a(), tangle(), across)
    );
    same!(
        world.broadcast(Some(&a()), root),
        world.start_broadcast(if rank == root { a() } else { Array2::zeros((2, 1)) }, root)
    );
    same!(
        world.scatter(Some(&a()), down, root),
        world.start_scatter((rank == root).then(a), down, root)
    );
    same!(world.gather(&a(), across, root), world.start_gather(a(), across, root));
    same!(world.all_gather(&a(), down), world.start_all_gather(a(), down));
    same!(world.all_to_all(&a(), down, across), world.start_all_to_all(a(), down, across));
    Ok(())
}

#[test]
fn every_collective_gives_the_blocking_bits_and_ranks_may_mix_the_forms() {
    everywhere(|world| {
        for (turn, rows) in [0, 1, 4, 3001].into_iter().enumerate() {
            compare(world, rows, turn % world.size(), true)?;
            compare(world, rows, (turn + 1) % world.size(), (world.rank() + turn) % 2 == 0)?;
        }
        Ok(())
    });
}

#[test]
fn plain_numbers_and_fixed_arrays() {
    on_sizes(&[3], |world| {
        let own = noise(world.rank(), 0);
        let number = world.start_all_reduce(own, op::from_fn(entangle))?;
        let before = world.start_exclusive_scan(world.rank() + 1, op::Sum)?;
        let pair = world.start_broadcast([own, !own], 1)?;
        assert_eq!(pair.wait()?, [noise(1, 0), !noise(1, 0)]);
        assert_eq!(before.wait()?, [None, Some(1), Some(3)][world.rank()]);
        assert_eq!(number.wait()?, tree(&[0, 1, 2].map(|rank| noise(rank, 0)), &entangle));
        Ok(())
    });
}

#[test]
fn collectives_run_in_the_order_of_their_starts_whatever_the_order_of_the_waits() {
    everywhere(|world| {
        let (mut calls, length) = (Vec::new(), |turn: usize| turn + turn % 3 * 9000);
        for turn in 0..20 {
            calls.push((turn, world.start_all_reduce(list(world.rank(), length(turn)), op::Sum)?));
            if turn % 7 == 6 {
                assert_eq!(world.all_gather_value(&turn)?, vec![turn; world.size()]);
                assert!(calls.iter().all(|call| call.1.is_done()));
            }
        }
        calls.sort_by_key(|call| noise(world.rank(), call.0));
        for (turn, call) in calls {
            assert!(call.wait()? == summed(world.size(), length(turn)));
        }
        Ok(())
    });
}

#[test]
fn receives_are_served_in_the_order_of_their_starts() {
    everywhere(|world| {
        let (rank, (next, previous)) = (world.rank(), neighbours(world));
        let first = world.start_receive(Vec::<u64>::new(), previous, 0)?;
        let second = world.start_receive_any(Vec::<u64>::new(), 0)?;
        let value = world.start_receive_value::<(usize, String)>(previous, 0)?;
        world.barrier()?;
        let sent = world.start_send(list(rank, 100_000), next, 0)?;
        world.send(&list(rank, 2), next, 0)?;
        let word = world.start_send_value(&(rank, "third"), next, 0)?;
        world.send(&rank, next, 0)?;
        assert_eq!(world.receive::<usize>(previous, 0)?, previous);
        assert_eq!(value.wait()?, (previous, "third".into()));
        assert_eq!(second.wait()?, (list(previous, 2), previous));
        assert!(first.wait()? == list(previous, 100_000) && sent.wait()? == list(rank, 100_000));
        word.wait()
    });
}

#[test]
fn calls_can_be_awaited() {
    everywhere(|world| {
        let (next, previous) = neighbours(world);
        block_on(async {
            for length in [1, 50_000].repeat(5) {
                let incoming = world.start_receive(Vec::<u64>::new(), previous, 0)?;
                let total = world.start_all_reduce(list(world.rank(), length), op::Sum)?.await?;
                assert!(total == summed(world.size(), length));
                world.start_send(list(world.rank(), length), next, 0)?.await?;
                assert!(incoming.await? == list(previous, length));
            }
            Ok(())
        })
    });
}
