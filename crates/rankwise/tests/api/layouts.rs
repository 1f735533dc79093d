//! Elements match by logical index. For any shape, axes and root, and whatever layout, form and
//! memory each rank picks, a call gives what `ndarray` gives and changes nothing else.

use crate::support::{Setup, run};
use crate::trial::{Rgb, Sample, Trial};
use rankwise::half::f16;
use std::ops::Range;

/// `RANKWISE_TEST_SEED` moves on to other trials.
fn explore<T: Sample>(setups: &[Setup], trials: usize, bytes: Range<usize>) {
    let first = std::env::var("RANKWISE_TEST_SEED").map_or(0, |seed| seed.parse().unwrap());
    let elements = bytes.start / size_of::<T>()..bytes.end / size_of::<T>();
    for (turn, &setup) in setups.iter().enumerate() {
        let first = (first * setups.len() + turn) * trials;
        run(setup, |world| {
            (first..first + trials).try_for_each(|seed| {
                Trial::random(seed, world.size(), elements.clone()).check::<T>(world)
            })
        });
    }
}

const FEW: [Setup; 7] = {
    use Setup::*;
    [Threads(1), Threads(2), Threads(5), Processes(2), Processes(3), Processes(5), Hybrid(3, 2)]
};
const MANY: [Setup; 3] = [Setup::Threads(17), Setup::Processes(19), Setup::Hybrid(3, 7)];

#[test]
fn arrays_that_ride_in_the_opening_exchange() {
    explore::<u64>(&FEW, 400, 0..300);
    explore::<Rgb>(&FEW, 100, 0..300);
    explore::<f16>(&FEW, 100, 0..300);
}

#[test]
fn arrays_on_both_sides_of_the_carry_limit() {
    explore::<u64>(&FEW, 200, 1000..24_000);
    explore::<Rgb>(&FEW, 50, 1000..24_000);
    explore::<f16>(&FEW, 50, 1000..24_000);
}

#[test]
fn arrays_of_several_chunks() {
    explore::<u64>(&FEW[1..], 30, 100_000..900_000);
    explore::<Rgb>(&FEW[3..5], 20, 100_000..400_000);
    explore::<f16>(&FEW[3..5], 20, 100_000..300_000);
}

#[test]
fn more_ranks_than_one_round_can_reach() {
    explore::<u64>(&MANY, 60, 0..3000);
    explore::<f16>(&MANY, 30, 0..1500);
    explore::<u64>(&MANY, 20, 3000..80_000);
}
