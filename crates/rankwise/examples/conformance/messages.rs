//! Messages between two ranks, and calls that do not block.

use crate::oracle::{Audit, data, join, sum};
use anyhow::{Result, ensure};
use rankwise::ndarray::Array2;
use rankwise::{Axis, World, op};

/// The next rank round a ring, and the one before.
fn neighbours(world: &World) -> (usize, usize) {
    ((world.rank() + 1) % world.size(), (world.rank() + world.size() - 1) % world.size())
}

pub fn blocking(world: &World, audit: &mut Audit) -> Result<()> {
    const ROWS: [usize; 4] = [90_000, 0, 1, 700];
    let (rank, (next, previous)) = (world.rank(), neighbours(world));

    // All send first, and the last tag is received first.
    for rows in ROWS {
        world.send(&data(rank, rows), next, 1)?;
    }
    world.send_value(&("from", rank), next, 2)?;
    ensure!(world.receive_value::<(String, usize)>(previous, 2)? == ("from".into(), previous));
    for rows in ROWS {
        audit.same(
            "receive",
            &world.receive::<Array2<f64>>(previous, 1)?,
            &data(previous, rows),
        )?;
    }

    let mut out = data(rank, 300);
    world.send_receive(&data(rank, 300), previous, &mut out, next, 3)?;
    audit.same("send_receive", &out, &data(next, 300))?;

    world.send_value(&rank, 0, 4)?;
    if rank == 0 {
        let letters = (0..world.size()).map(|_| world.receive_any_value::<usize>(4));
        let mut letters = letters.collect::<Result<Vec<_>, _>>()?;
        letters.sort_unstable();
        ensure!(letters.into_iter().eq((0..world.size()).map(|from| (from, from))));
    }
    Ok(())
}

pub fn non_blocking(world: &World, audit: &mut Audit) -> Result<()> {
    const ROWS: usize = 20_000;
    let (rank, size, (next, previous)) = (world.rank(), world.size(), neighbours(world));
    let receive = world.start_receive(data(rank, ROWS), previous, 5)?;
    let total = world.start_all_reduce(data(rank, ROWS), op::Sum)?;
    let copy = world.start_broadcast(data(rank, 9), size - 1)?;
    let whole = world.start_all_gather(data(rank, rank), Axis(0))?;
    let send = world.start_send(data(rank, ROWS), next, 5)?;
    let barrier = world.start_barrier()?;

    // A blocking call takes its turn behind them, and they are awaited in another order.
    audit.same(
        "a call among others",
        &world.all_reduce(&data(rank, 2), op::Sum)?,
        &sum(0..size, 2),
    )?;
    barrier.wait()?;
    let pieces = (0..size).map(|peer| data(peer, peer));
    audit.same("start_all_gather", &whole.wait()?, &join(Axis(0), pieces))?;
    audit.same("start_broadcast", &copy.wait()?, &data(size - 1, 9))?;
    audit.same("start_all_reduce", &total.wait()?, &sum(0..size, ROWS))?;
    audit.same("start_receive", &receive.wait()?, &data(previous, ROWS))?;
    audit.same("start_send", &send.wait()?, &data(rank, ROWS))
}
