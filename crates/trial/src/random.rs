//! Trials in which the seed makes every choice.

use crate::{Dice, Form, Memory, Style, Trial};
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

impl Trial {
    /// Any call among `size` ranks, on inputs of about so many `elements`.
    pub fn random(seed: usize, size: usize, elements: Range<usize>) -> Self {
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
        let style =
            [Some(Style::RowMajor), Some(Style::ColumnMajor), None, None, None][dice.below(5)];
        let form = (dice.below(2) == 0).then(|| dice.pick(&Form::ALL));
        let (root, memory) = (dice.below(size), dice.pick(&Memory::ALL));
        let (turn, deviant) = (0, None);
        Self { seed, collective, shapes, split, join, root, memory, style, form, turn, deviant }
    }
}
