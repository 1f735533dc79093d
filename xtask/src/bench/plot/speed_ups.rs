//! Each mode's speed-up over the fastest MPI, at each size.

use std::ops::Range;

use anyhow::Result;
use plotters::prelude::*;

use super::super::results::{Entrant, Results, Row, mean_ratio};
use super::{
    Area, COLOURS, Captions, GRID, INK, begin_panel, draw_rule, draw_size, figure, marker, moved,
};

const SLOWER: RGBColor = RGBColor(243, 243, 243);

pub fn speed_ups(results: &Results) -> Result<String> {
    let label = |(mode, entrant): (usize, &Entrant)| match results.grid() {
        [] => entrant.name.to_owned(),
        grid => format!("{} (mean of collectives {:.2}×)", entrant.name, mean_ratio(grid, mode)),
    };
    let captions = Captions {
        title: format!("Rankwise's speed-up over the fastest MPI, {} ranks", results.ranks),
        legend: results.modes.iter().enumerate().map(label).collect(),
        vertical_axis: "speed-up",
        note: format!(
            "Medians and quartiles over rounds (n = {}), each against that round's fastest of {}.",
            results.rounds,
            results.peer_versions()
        ),
    };
    let (modes, doublings) = (results.modes.len(), doublings(results));
    figure(results, &captions, |area, rows| draw_panel(area, rows, modes, doublings.clone()))
}

/// The vertical range of every panel, as powers of two. It always shows parity.
fn doublings(results: &Results) -> Range<f64> {
    let modes = 0..results.modes.len();
    let spreads = results.rows.iter().flat_map(|row| modes.clone().map(|mode| row.quartiles(mode)));
    let (low, high) =
        spreads.flatten().fold((1.0, 2.0), |(low, high), ratio| (ratio.min(low), ratio.max(high)));
    low.log2() - 0.3..high.log2() + 0.3
}

fn draw_panel(area: &Area, rows: &[Row], modes: usize, doublings: Range<f64>) -> Result<()> {
    let (left, right) = (-0.5, rows.len() as f64 - 0.5);
    let at = begin_panel(area, &rows[0].case.collective, left..right, doublings.clone())?;
    area.draw(&Rectangle::new([at(left, 0.0), at(right, doublings.start)], SLOWER.filled()))?;
    for power in doublings.start.ceil() as i32..=doublings.end.floor() as i32 {
        let ends = [at(left, power.into()), at(right, power.into())];
        let label =
            if power < 0 { format!("1/{}", 1 << -power) } else { format!("{}×", 1 << power) };
        draw_rule(area, ends, if power == 0 { INK } else { GRID }, &label)?;
    }
    for (index, row) in rows.iter().enumerate() {
        let label = if row.case.bytes == 0 { "0 B" } else { &row.case.size };
        draw_size(area, at(index as f64, doublings.start), label)?;
    }

    for (mode, colour) in COLOURS.iter().enumerate().take(modes) {
        // Side by side, or one mode's whiskers would hide another's.
        let nudge = 7 * mode as i32 - 7 * (modes as i32 - 1) / 2;
        let point = |index: usize, ratio: f64| moved(at(index as f64, ratio.log2()), nudge, 0);
        let line: Vec<_> = (0..rows.len()).map(|i| point(i, rows[i].ratio(mode))).collect();
        area.draw(&PathElement::new(line.clone(), colour.stroke_width(2)))?;
        for (index, row) in rows.iter().enumerate() {
            let whisker = row.quartiles(mode).map(|ratio| point(index, ratio));
            area.draw(&PathElement::new(whisker, colour))?;
            area.draw(&marker(mode, line[index]))?;
        }
    }
    Ok(())
}
