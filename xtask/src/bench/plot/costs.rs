//! The time for each byte against the size, in which a wrong threshold shows as a step up.

use anyhow::Result;
use plotters::prelude::*;

use super::super::results::{Results, Row};
use super::{COLOURS, Captions, GRID, begin_panel, draw_rule, draw_size, figure, marker};

/// The sizes that are labelled, as powers of two.
const SIZES: [(f64, &str); 6] = [
    (5.0, "32 B"),
    (10.0, "1 KiB"),
    (15.0, "32 KiB"),
    (20.0, "1 MiB"),
    (25.0, "32 MiB"),
    (30.0, "1 GiB"),
];

pub fn costs(results: &Results) -> Result<String> {
    // The last colour is for the MPIs.
    let (peers, modes) = (results.peers.len(), results.modes.len().min(COLOURS.len() - 1));
    let names = results.modes[..modes].iter().map(|mode| mode.name);
    let captions = Captions {
        title: format!("Time for each byte of a piece, {} ranks: lower is better", results.ranks),
        legend: names.chain(["the fastest MPI"]).map(str::to_owned).collect(),
        vertical_axis: "nanoseconds a byte",
        note: format!("Medians over the rounds. The MPIs are {}.", results.peer_versions()),
    };
    // For each line, the logarithms of the size and of the cost.
    let points = |row: &Row| -> Vec<(f64, f64)> {
        let (times, bytes) = (row.times(), row.case.bytes.max(1) as f64);
        let fastest = times[..peers].iter().copied().fold(f64::INFINITY, f64::min);
        let times = times[peers..][..modes].iter().copied().chain([fastest]);
        times.map(|time| (bytes.log2(), (time * 1e9 / bytes).log10())).collect()
    };
    let span = |coordinate: fn((f64, f64)) -> f64, margin: f64| {
        let values = results.rows.iter().flat_map(points).map(coordinate);
        values.clone().fold(f64::INFINITY, f64::min) - margin
            ..values.fold(f64::MIN, f64::max) + margin
    };
    let (across, up) = (span(|point| point.0, 1.5), span(|point| point.1, 0.15));

    figure(results, &captions, |area, rows| {
        let at = begin_panel(area, &rows[0].case.collective, across.clone(), up.clone())?;
        for power in up.start.ceil() as i32..=up.end.floor() as i32 {
            let ends = [across.start, across.end].map(|x| at(x, power.into()));
            draw_rule(area, ends, GRID, &10f64.powi(power).to_string())?;
        }
        for (x, label) in SIZES.into_iter().filter(|(x, _)| across.contains(x)) {
            area.draw(&PathElement::new([at(x, up.start), at(x, up.end)], GRID))?;
            draw_size(area, at(x, up.start), label)?;
        }
        for line in (0..=modes).rev() {
            let pixels = rows.iter().map(|row| points(row)[line]).map(|(x, y)| at(x, y));
            area.draw(&PathElement::new(
                Vec::from_iter(pixels.clone()),
                COLOURS[line].stroke_width(2),
            ))?;
            pixels.into_iter().try_for_each(|pixel| area.draw(&marker(line, pixel)))?;
        }
        Ok(())
    })
}
