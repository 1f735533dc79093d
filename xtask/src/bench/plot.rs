//! The ratios as a figure: a panel for each collective, and in it a line for each mode.

use std::ops::Range;

use anyhow::Result;
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::results::{Results, Row, mean_ratio};

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Pixel = (i32, i32);

const COLUMNS: usize = 3;
const PANEL: (u32, u32) = (330, 215);
const HEADER_HEIGHT: u32 = 76;
const FOOTER_HEIGHT: u32 = 56;
const AXIS_TITLE_WIDTH: u32 = 28;

/// Okabe and Ito's colours, which colour-blind readers can tell apart. For print in grey, each
/// mode has a marker of its own too.
const COLOURS: [RGBColor; 3] = [RGBColor(0, 114, 178), RGBColor(213, 94, 0), RGBColor(0, 158, 115)];
const MARKERS: [&[Pixel]; 3] = [
    &[(-4, -4), (4, -4), (4, 4), (-4, 4)],
    &[(0, -5), (5, 4), (-5, 4)],
    &[(0, -5), (5, 0), (0, 5), (-5, 0)],
];
const INK: RGBColor = RGBColor(34, 34, 34);
const FAINT_INK: RGBColor = RGBColor(90, 90, 90);
const GRID: RGBColor = RGBColor(224, 224, 224);
const SLOWER: RGBColor = RGBColor(243, 243, 243);

pub fn svg(results: &Results) -> Result<String> {
    let collectives: Vec<_> = results.collectives().collect();
    let grid = (collectives.len().div_ceil(COLUMNS), collectives.len().min(COLUMNS));
    let width = AXIS_TITLE_WIDTH + COLUMNS as u32 * PANEL.0;
    let panels_height = grid.0 as u32 * PANEL.1;
    let mut text = String::new();
    {
        let size = (width, HEADER_HEIGHT + panels_height + FOOTER_HEIGHT);
        let figure = SVGBackend::with_string(&mut text, size).into_drawing_area();
        figure.fill(&WHITE)?;
        let (header, rest) = figure.split_vertically(HEADER_HEIGHT);
        let (body, footer) = rest.split_vertically(panels_height);
        let (axis_title, panels) = body.split_horizontally(AXIS_TITLE_WIDTH);

        draw_header(&header, results)?;
        let upright = font(16, &INK, HPos::Center).transform(FontTransform::Rotate270);
        axis_title.draw_text("speed-up", &upright, (16, panels_height as i32 / 2))?;
        let doublings = doublings(results);
        for (panel, rows) in panels.split_evenly(grid).iter().zip(collectives) {
            draw_panel(panel, rows, results.modes.len(), doublings.clone())?;
        }
        draw_footer(&footer, results)?;
        figure.present()?;
    }
    Ok(text)
}

fn font(size: u32, colour: &'static RGBColor, anchor: HPos) -> TextStyle<'static> {
    let family = "Helvetica, Arial, Liberation Sans, sans-serif";
    (family, size).into_font().color(colour).pos(Pos::new(anchor, VPos::Center))
}

fn marker(mode: usize, (x, y): Pixel) -> Polygon<Pixel> {
    let corners: Vec<_> = MARKERS[mode].iter().map(|(dx, dy)| (x + dx, y + dy)).collect();
    Polygon::new(corners, COLOURS[mode])
}

/// The title, and a legend that gives each mode's overall figure.
fn draw_header(area: &Area, results: &Results) -> Result<()> {
    let left = AXIS_TITLE_WIDTH as i32 + 40;
    let title = format!("Rankwise's speed-up over the fastest MPI, {} ranks", results.ranks);
    area.draw_text(&title, &font(22, &INK, HPos::Left), (left, 22))?;
    for (mode, entrant) in results.modes.iter().enumerate() {
        let (x, y) = (left + mode as i32 * PANEL.0 as i32, 56);
        area.draw(&PathElement::new([(x, y), (x + 30, y)], COLOURS[mode].stroke_width(2)))?;
        area.draw(&marker(mode, (x + 15, y)))?;
        let label = match results.grid() {
            [] => entrant.name.to_owned(),
            grid => {
                format!("{} (mean of collectives {:.2}×)", entrant.name, mean_ratio(grid, mode))
            }
        };
        area.draw_text(&label, &font(16, &INK, HPos::Left), (x + 38, y))?;
    }
    Ok(())
}

fn draw_footer(area: &Area, results: &Results) -> Result<()> {
    let centre = (area.dim_in_pixel().0 + AXIS_TITLE_WIDTH) as i32 / 2 + 14;
    area.draw_text("size of one rank's piece", &font(16, &INK, HPos::Center), (centre, 12))?;
    let note = format!(
        "Medians and quartiles over rounds (n = {}), each against that round's fastest of {}.",
        results.rounds,
        results.peer_versions()
    );
    Ok(area.draw_text(&note, &font(14, &FAINT_INK, HPos::Center), (centre, 40))?)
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
    let chart = ChartBuilder::on(area)
        .margin_top(28)
        .margin_bottom(30)
        .margin_left(40)
        .margin_right(12)
        .build_cartesian_2d(left..right, doublings.clone())?;
    let origin = area.get_base_pixel();
    let at = |x: f64, y: f64| {
        let (x, y) = chart.backend_coord(&(x, y));
        (x - origin.0, y - origin.1)
    };
    let moved = |(x, y): Pixel, dx, dy| (x + dx, y + dy);

    let title = moved(at(left, doublings.end), 0, -11);
    area.draw_text(&rows[0].case.collective, &font(17, &INK, HPos::Left), title)?;
    area.draw(&Rectangle::new([at(left, 0.0), at(right, doublings.start)], SLOWER.filled()))?;
    for power in doublings.start.ceil() as i32..=doublings.end.floor() as i32 {
        let ends = [at(left, power.into()), at(right, power.into())];
        area.draw(&PathElement::new(ends, if power == 0 { INK } else { GRID }))?;
        let label = format!("{}×", 2f64.powi(power));
        area.draw_text(&label, &font(14, &FAINT_INK, HPos::Right), moved(ends[0], -6, 0))?;
    }
    for (index, row) in rows.iter().enumerate() {
        let label = if row.case.bytes == 0 { "0 B" } else { &row.case.size };
        let below = moved(at(index as f64, doublings.start), 0, 13);
        area.draw_text(label, &font(14, &FAINT_INK, HPos::Center), below)?;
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
