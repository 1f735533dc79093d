//! Runs a test's body on each kind of world, and makes its data.

use rankwise::{Error, ErrorKind, Result, World};
use rankwise_testkit::{Board, in_this_process, on_hosts, processes};
pub use rankwise_trial::{Dice, entangle, list, noise, tree};
use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Setup {
    Threads(usize),
    Processes(usize),
    /// Processes, and threads in each.
    Hybrid(usize, usize),
    /// The host of each process, and the threads in each.
    Hosts(&'static [u32], usize),
}

/// Runs `body` on every rank. It must succeed on all.
pub fn run(setup: Setup, body: impl Fn(&World) -> Result<()> + Sync) {
    let fail = |error| panic!("{setup:?}: {error:?}");
    match setup {
        Setup::Threads(size) => {
            in_this_process(|| rankwise::threads(size, body).map(drop).unwrap_or_else(fail));
        }
        // Jobs of processes need Linux.
        _ if !cfg!(target_os = "linux") => {}
        Setup::Processes(size) => processes(size, &[], || {
            rankwise::init().and_then(|world| body(&world)).unwrap_or_else(fail);
        }),
        Setup::Hybrid(size, threads) => processes(size, &[], || {
            let world = rankwise::init().unwrap();
            world.threads(threads, body).map(drop).unwrap_or_else(fail);
        }),
        Setup::Hosts(hosts, threads) => on_hosts(hosts, &[], || {
            let world = rankwise::init().unwrap();
            let outcome =
                if threads == 1 { body(&world) } else { world.threads(threads, body).map(drop) };
            outcome.unwrap_or_else(fail);
        }),
    }
}

/// Runs `body` on threads and on processes, for each size.
pub fn on_sizes(sizes: &[usize], body: impl Fn(&World) -> Result<()> + Sync) {
    for &size in sizes {
        run(Setup::Threads(size), &body);
        run(Setup::Processes(size), &body);
    }
}

/// Runs `body` on threads and processes of several sizes, on a hybrid world, and across hosts.
pub fn everywhere(body: impl Fn(&World) -> Result<()> + Sync) {
    on_sizes(&[1, 2, 3, 5], &body);
    run(Setup::Hybrid(3, 2), &body);
    run(Setup::Hosts(&[0, 1, 0, 2, 1], 1), &body);
}

/// Runs `body` on threads and on processes, and gives each run a fresh board.
pub fn with_board(size: usize, body: impl Fn(&World, &Board) -> Result<()> + Sync) {
    for setup in [Setup::Threads(size), Setup::Processes(size)] {
        let board = Board::new();
        run(setup, |world| body(world, &board));
    }
}

/// The ranks after and before this one, in a ring.
pub fn neighbours(world: &World) -> (usize, usize) {
    ((world.rank() + 1) % world.size(), (world.rank() + world.size() - 1) % world.size())
}

pub fn pause(milliseconds: u64) {
    std::thread::sleep(std::time::Duration::from_millis(milliseconds));
}

/// Drops `held` in a panic that says "out of range", and is caught.
pub fn panic_holding<T>(held: T) {
    let attempt = std::panic::AssertUnwindSafe(move || {
        let _held = held;
        panic!("out of range")
    });
    assert!(std::panic::catch_unwind(attempt).is_err());
}

/// Checks that a group still works, for small and large calls and for messages.
pub fn assert_works(world: &World) -> Result<()> {
    let (next, previous) = neighbours(world);
    for length in [1, 20_000] {
        let own = list(world.rank(), length);
        world.send(&own, next, 77)?;
        assert!(world.all_reduce(&own, rankwise::op::Sum)? == summed(world.size(), length));
        assert!(world.receive::<Vec<u64>>(previous, 77)? == list(previous, length));
    }
    Ok(())
}

/// Runs `attempt` on three ranks, and tells rank 1 that it is the odd one out. All must get an error
/// of this `kind` that blames that rank, and has all these `parts` in its message.
pub fn fails(kind: ErrorKind, parts: &[&str], attempt: impl Fn(&World, bool) -> Result<()> + Sync) {
    on_sizes(&[3], |world| {
        assert_error(&attempt(world, world.rank() == 1).unwrap_err(), kind, Some(1), parts);
        Ok(())
    });
}

/// Cuts `0..len` into `count` ranges at places that depend on `seed`. Some are often empty.
pub fn uneven(len: usize, count: usize, seed: usize) -> Vec<Range<usize>> {
    let cut = |index| (noise(seed, index) as usize >> 8) % (len + len / 4 + 1);
    let mut cuts: Vec<_> = (1..count).map(|index| cut(index).min(len)).chain([0, len]).collect();
    cuts.sort_unstable();
    cuts.windows(2).map(|ends| ends[0]..ends[1]).collect()
}

/// The wrapping sum of [`list`] over `ranks` ranks.
pub fn summed(ranks: usize, length: usize) -> Vec<u64> {
    let sum = |index| (0..ranks).fold(0u64, |sum, rank| sum.wrapping_add(noise(rank, index)));
    (0..length).map(sum).collect()
}

#[track_caller]
pub fn assert_error(error: &Error, kind: ErrorKind, rank: Option<usize>, words: &[&str]) {
    assert_eq!((error.kind(), error.rank()), (kind, rank), "{error}");
    for word in words {
        assert!(error.to_string().contains(word), "{word:?} is not in: {error}");
    }
}
