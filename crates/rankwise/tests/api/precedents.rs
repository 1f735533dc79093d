//! A call that is made again gives what a first one would, whatever has changed since.

use crate::support::{Setup, assert_error, list, on_sizes, run, summed};
use crate::trial::{Memory, Trial};
use rankwise::raw::{Collective, Tuning};
use rankwise::{ErrorKind, Result, World, op};
use std::ops::Range;

/// A call whose pieces are all alike, as the express needs them.
fn even(seed: usize, size: usize, elements: Range<usize>) -> Trial {
    let trial = Trial::random(seed, size, elements);
    let mut shape = trial.shapes.iter().max().unwrap().clone();
    if trial.collective.splits() {
        shape[trial.split] = shape[trial.split].next_multiple_of(size);
    }
    Trial { shapes: vec![shape; size], ..trial }
}

/// Makes two calls in turn, with new values in new arrays, while one rank strays now and then.
fn repeat(world: &World, trials: [Trial; 2]) -> Result<()> {
    for turn in 0..8 {
        for trial in &trials {
            let (mut trial, odd) = (Trial { turn, ..trial.clone() }, trial.seed % world.size());
            let next = (odd + 1) % world.size();
            match turn {
                2 => trial.deviant = Some(odd),
                4 | 5 if trial.collective.joins() => trial.shapes[odd][trial.join] /= 2,
                // The pieces come to the same length in all, and so does the longest.
                6 if trial.collective.joins() => trial.shapes[next][trial.join] /= 2,
                4 => trial.memory = Memory::Mixed,
                _ => {}
            }
            trial.check::<u64>(world)?;
        }
    }
    Ok(())
}

#[test]
fn a_loop_of_large_calls_in_which_one_rank_changes_its_arrays() {
    use Setup::*;
    let setups = [Threads(2), Threads(3), Processes(2), Processes(3), Hosts(&[0, 1, 0], 1)];
    for (index, setup) in setups.into_iter().enumerate() {
        run(setup, |world| {
            (20 * index..20 * (index + 1)).try_for_each(|seed| {
                repeat(world, [seed, 1003 + seed].map(|seed| even(seed, world.size(), 4200..9000)))
            })
        });
    }
}

#[test]
fn small_even_calls_in_any_layout_and_along_any_axis() {
    on_sizes(&[1, 2, 3], |world| {
        (0..600).try_for_each(|seed| even(seed, world.size(), 0..400).check::<u64>(world))
    });
}

#[test]
fn more_different_calls_than_precedents_are_kept() {
    on_sizes(&[2], |world| {
        for length in (0..120).map(|turn| 5000 + turn % 40) {
            assert!(world.all_reduce(&list(world.rank(), length), op::Sum)? == summed(2, length));
        }
        Ok(())
    });
}

#[test]
fn a_rank_that_departs_from_a_loop_is_caught() {
    for other_length in [false, true] {
        on_sizes(&[3], |world| {
            let mut data = list(world.rank(), 20_000);
            (0..3).try_for_each(|_| world.all_reduce_in_place(&mut data[..], op::Sum))?;
            let before = data.clone();
            let result = match (world.rank(), other_length) {
                (1, true) => world.all_reduce_in_place(&mut data[1..], op::Sum),
                (1, false) => world.all_reduce_in_place(&mut data[..], op::Max),
                _ => world.all_reduce_in_place(&mut data[..], op::Sum),
            };
            assert_error(&result.unwrap_err(), ErrorKind::Mismatch, Some(1), &["call 4"]);
            assert!(data == before);
            Ok(())
        });
    }
}

#[test]
fn a_rank_with_a_precedent_follows_a_new_tuning_as_one_without_does() {
    on_sizes(&[3], |world| {
        let trial = Trial::of_lists(Collective::AllReduce, 3, 20_000, Memory::Private);
        let trial = Trial { style: None, ..trial };
        trial.check::<u64>(world)?;
        let algorithm = Some(rankwise::plan::Algorithm::Tree);
        // SAFETY: every rank passes the same.
        unsafe { world.tune(Tuning { algorithm, ..Tuning::default() }) };
        Trial { deviant: Some(1), ..trial }.check::<u64>(world)
    });
}
