//! Each algorithm, forced through the real executor, gives what the interpreter gives. So does the
//! opening exchange when it carries the data, in one round or several.

use crate::support::{Setup, entangle, list, noise, run, tree};
use rankwise::half::f16;
use rankwise::raw::{Collective, Tuning};
use rankwise::{Axis, Result, World, op, partition};
use rankwise_plan::{Algorithm, Call, Placement, Portion, Values, interpret};
use std::ops::Range;
use std::rc::Rc;

/// Whole pieces as values: every part of a piece comes out the same.
struct Pieces {
    size: usize,
    length: usize,
    collective: Collective,
}

impl Pieces {
    /// Uneven, and empty on rank 1, where the collective allows that.
    fn length_of(&self, rank: usize) -> usize {
        if self.collective.joins() { self.length * ((rank + 2) % 3) } else { self.length }
    }

    fn whole(&self, rank: usize) -> Vec<u64> {
        list(rank, self.length_of(rank))
    }
}

impl Values for Pieces {
    type Value = Rc<Formula>;

    fn input(&self, rank: usize, portion: Portion) -> Rc<Formula> {
        let length = self.length_of(rank);
        let rows = portion.to.map_or(0..length, |to| partition(length, self.size, to));
        Rc::new(Formula::Input(rank, rows))
    }

    fn combine(&self, left: &Rc<Formula>, right: &Rc<Formula>) -> Rc<Formula> {
        Rc::new(Formula::Combined(Rc::clone(left), Rc::clone(right)))
    }
}

/// The interpreter runs every rank's plan, but a rank works out only the values that it gets.
enum Formula {
    Input(usize, Range<usize>),
    Combined(Rc<Self>, Rc<Self>),
}

impl Formula {
    fn evaluate(&self) -> Vec<u64> {
        match self {
            Self::Input(rank, rows) => rows.clone().map(|index| noise(*rank, index)).collect(),
            Self::Combined(left, right) => {
                let pairs = left.evaluate().into_iter().zip(right.evaluate());
                pairs.map(|(left, right)| entangle(left, right)).collect()
            }
        }
    }
}

fn interpreted(algorithm: Algorithm, pieces: &Pieces, root: usize, rank: usize) -> Vec<u64> {
    let processes: Vec<u32> = (0..pieces.size as u32).collect();
    let placement = Placement { processes: &processes, hosts: &vec![0; pieces.size] };
    let call = Call { root, ..Call::new(pieces.collective) };
    let plans: Vec<_> =
        (0..pieces.size).map(|rank| algorithm.plan(placement, rank, call)).collect();
    let output = interpret(&plans, pieces).unwrap().swap_remove(rank);
    output
        .into_iter()
        .filter(|(portion, _)| portion.part == 0)
        .flat_map(|(_, piece)| piece.evaluate())
        .collect()
}

/// Makes the call, with the input and the output each in shared memory or not.
fn executed(world: &World, pieces: &Pieces, root: usize, shared: (bool, bool)) -> Result<Vec<u64>> {
    let mut private = (pieces.whole(world.rank()), Vec::new());
    let length = private.0.len();
    // A view of a larger array is shared however small it is.
    let mut in_memory = world.alloc::<u64, _>(length + 1000)?;
    let in_memory = &mut in_memory.as_slice_mut().unwrap()[..length];
    in_memory.copy_from_slice(&private.0);
    let input = if shared.0 { &*in_memory } else { &private.0[..] };

    fn call<O>(world: &World, c: Collective, input: &[u64], out: &mut O, root: usize) -> Result<()>
    where
        O: rankwise::Output<Element = u64> + std::ops::DerefMut,
    {
        let (operator, axis) = (op::from_fn(entangle), Axis(0));
        match c {
            Collective::Broadcast => unreachable!("it has no `_into` form"),
            Collective::Scatter => world.scatter_into(input, out, axis, root).map(drop),
            Collective::Gather => world.gather_into(input, out, axis, root),
            Collective::AllGather => world.all_gather_into(input, out, axis),
            Collective::AllToAll => world.all_to_all_into(input, out, axis, axis),
            Collective::Reduce => world.reduce_into(input, out, operator, root),
            Collective::AllReduce => world.all_reduce_into(input, out, operator),
            Collective::ReduceScatter => world.reduce_scatter_into(input, out, operator, axis),
            Collective::Scan => world.scan_into(input, out, operator),
            Collective::ExclusiveScan => world.exclusive_scan_into(input, out, operator),
        }
    }

    let collective = pieces.collective;
    if collective == Collective::Broadcast && shared.1 {
        world.broadcast_in_place(in_memory, root)?;
        Ok(in_memory.to_vec())
    } else if collective == Collective::Broadcast {
        world.broadcast(Some(input), root)
    } else if shared.1 {
        let mut out = world.alloc::<u64, _>(777)?;
        call(world, collective, input, &mut out, root)?;
        Ok(if collective.gives_to(world.rank(), root) { out.to_vec() } else { Vec::new() })
    } else {
        call(world, collective, input, &mut private.1, root).map(|()| private.1)
    }
}

fn compare(world: &World, algorithm: Algorithm, lengths: &[usize]) -> Result<()> {
    let (rank, size) = (world.rank(), world.size());
    for collective in Collective::ALL.into_iter().filter(|&c| algorithm.serves(c, 1)) {
        for (turn, &length) in lengths.iter().enumerate() {
            let pieces = Pieces { size, length, collective };
            let root = if collective.has_root() { (size - 1 + 2 * turn) % size } else { 0 };
            let expected = interpreted(algorithm, &pieces, root, rank);
            for shared in [(false, false), (true, false), (false, true), (true, true)] {
                let found = executed(world, &pieces, root, shared)?;
                assert!(found == expected, "{algorithm:?} {collective:?} {length} {shared:?}");
            }
        }
    }
    Ok(())
}

fn tune(world: &World, tuning: Tuning) {
    // SAFETY: every rank does the same between the same two calls.
    unsafe { world.tune(tuning) };
}

fn force(world: &World, algorithm: Algorithm) {
    tune(world, Tuning { algorithm: Some(algorithm), carry: false, ..Tuning::default() });
}

#[test]
fn every_algorithm_matches_the_interpreter() {
    use Setup::*;
    for setup in [
        Threads(1),
        Threads(2),
        Threads(5),
        Processes(2),
        Processes(3),
        Hybrid(2, 3),
        Hosts(&[0, 1], 1),
        Hosts(&[0, 0, 0, 1, 2], 1),
        Hosts(&[0, 1, 0], 2),
    ] {
        run(setup, |world| {
            Algorithm::ALL.into_iter().try_for_each(|algorithm| {
                force(world, algorithm);
                // Nothing; less than a part each; one chunk; several laps of a ring.
                compare(world, algorithm, &[0, 3, 1500, 70_001])
            })
        });
    }
}

#[test]
fn every_algorithm_matches_the_interpreter_on_trees_of_two_levels() {
    for setup in [Setup::Processes(11), Setup::Hybrid(6, 3)] {
        run(setup, |world| {
            Algorithm::ALL.into_iter().try_for_each(|algorithm| {
                force(world, algorithm);
                compare(world, algorithm, &[5, 2500])
            })
        });
    }
}

#[test]
fn carried_calls_match_the_interpreter() {
    use Setup::*;
    for (setup, radix) in [(Threads(7), 2), (Processes(5), 2), (Hybrid(3, 7), 4), (Threads(35), 16)]
    {
        run(setup, |world| {
            tune(world, Tuning { radix, ..Tuning::default() });
            compare(world, Algorithm::Pull, &[0, 1, 20])?;
            compare(world, Algorithm::Owners, &[0, 1, 20])
        });
    }
}

#[test]
fn every_algorithm_works_in_place_and_rounds_small_floats_once() {
    let value = |rank, index| f16::from_f32((noise(rank, index) >> 52) as f32 / 777.0);
    for setup in [
        Setup::Processes(2),
        Setup::Processes(11),
        Setup::Threads(19),
        Setup::Hosts(&[0, 0, 1, 1, 1, 2, 0], 1),
    ] {
        run(setup, |world| {
            let (rank, size) = (world.rank(), world.size());
            let expected = |ranks: usize, length: usize| {
                let leaves = |index| Vec::from_iter((0..ranks).map(|r| value(r, index).to_f32()));
                Vec::from_iter((0..length).map(|i| f16::from_f32(tree(&leaves(i), &|a, b| a + b))))
            };
            for length in [9, 100_000 / size * 3] {
                let own = Vec::from_iter((0..length).map(|index| value(rank, index)));
                let (total, prefix) = (expected(size, length), expected(rank + 1, length));
                for algorithm in [None].into_iter().chain(Algorithm::ALL.map(Some)) {
                    tune(world, Tuning { algorithm, carry: algorithm.is_none(), radix: 4 });
                    let [mut all, mut rooted, mut scanned] = [(); 3].map(|()| own.clone());
                    world.all_reduce_in_place(&mut all, op::Sum)?;
                    world.reduce_in_place(&mut rooted, op::Sum, 1)?;
                    world.scan_in_place(&mut scanned, op::Sum)?;
                    assert!(all == total, "{algorithm:?} {length}");
                    assert!(
                        rooted == *if rank == 1 { &total } else { &own },
                        "{algorithm:?} {length}"
                    );
                    assert!(scanned == prefix, "{algorithm:?} {length}");
                }
            }
            Ok(())
        });
    }
}

#[test]
fn a_sum_that_cancels_has_the_same_bits_with_every_algorithm() {
    crate::support::on_sizes(&[4], |world| {
        let own = vec![[1e16, 1.0, -1e16, 1.0][world.rank()]; 5000];
        for algorithm in Algorithm::ALL {
            force(world, algorithm);
            assert!(world.all_reduce(&own, op::Sum)? == [(1e16 + 1.0) + (-1e16 + 1.0); 5000]);
        }
        Ok(())
    });
}
