//! Elements match by logical index. For any shape, axes and root, and whatever layout, form and
//! memory each rank picks, a call gives what `ndarray` gives and changes nothing else.

use crate::support::{Dice, Setup, run};
use crate::trial::{Form, Memory, Rgb, Sample, Style, Trial};
use rankwise::half::f16;
use rankwise::raw::Collective;
use std::ops::Range;

/// Extents whose product is near `elements`. Some are 1, and a few are 0.
fn shape(dice: &mut Dice, ndim: usize, elements: usize) -> Vec<usize> {
    let mut shape = Vec::from_iter((0..ndim).map(|_| dice.pick(&[1, 2, 3, 3, 4, 5, 7, 11])));
    if ndim > 0 {
        let long = dice.below(ndim);
        shape[long] = 1;
        shape[long] = elements.div_ceil(shape.iter().product()) + dice.below(3);
        if dice.below(12) == 0 {
            shape[dice.below(ndim)] = 0;
        }
    }
    shape
}

fn trial(seed: usize, size: usize, elements: Range<usize>) -> Trial {
    let dice = &mut Dice::new(seed);
    let collective = Collective::ALL[seed % Collective::ALL.len()];
    let needs_axis = collective.splits() || collective.joins() || elements.start > 0;
    let ndim = if needs_axis { 1 + dice.below(4) } else { dice.below(5) };
    let (split, join) = (dice.below(ndim.max(1)), dice.below(ndim.max(1)));
    let elements = elements.start + dice.below(elements.len());
    let mut shapes = vec![shape(dice, ndim, elements); size];
    if collective.joins() && dice.below(3) > 0 {
        for shape in &mut shapes {
            let even = shape[join];
            shape[join] = dice.pick(&[0, 1, even / 2, even, even, even + 1]);
        }
    }
    let style = [Some(Style::RowMajor), Some(Style::ColumnMajor), None, None, None][dice.below(5)];
    let form = (dice.below(2) == 0).then(|| dice.pick(&Form::ALL));
    let (root, memory) = (dice.below(size), dice.pick(&Memory::ALL));
    Trial { seed, collective, shapes, split, join, root, memory, style, form }
}

/// `RANKWISE_TEST_SEED` moves on to other trials.
fn explore<T: Sample>(setups: &[Setup], trials: usize, bytes: Range<usize>) {
    let first = std::env::var("RANKWISE_TEST_SEED").map_or(0, |seed| seed.parse().unwrap());
    let elements = bytes.start / size_of::<T>()..bytes.end / size_of::<T>();
    for (turn, &setup) in setups.iter().enumerate() {
        let first = (first * setups.len() + turn) * trials;
        run(setup, |world| {
            (first..first + trials)
                .try_for_each(|seed| trial(seed, world.size(), elements.clone()).check::<T>(world))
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
