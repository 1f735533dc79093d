//! Figures with a panel for each collective, and in it a line for each contender.

mod costs;
mod speed_ups;

use std::ops::Range;

use anyhow::Result;
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

pub use self::costs::costs;
pub use self::speed_ups::speed_ups;
use super::results::{Results, Row};

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Pixel = (i32, i32);

const COLUMNS: usize = 3;
const PANEL: (u32, u32) = (330, 215);
const HEADER_HEIGHT: u32 = 76;
const FOOTER_HEIGHT: u32 = 56;
const AXIS_TITLE_WIDTH: u32 = 28;

/// Okabe and Ito's colours, which colour-blind readers can tell apart. For print in grey, each
/// line has a marker of its own too.
const COLOURS: [RGBColor; 3] = [RGBColor(0, 114, 178), RGBColor(213, 94, 0), RGBColor(0, 158, 115)];
const MARKERS: [&[Pixel]; 3] = [
    &[(-4, -4), (4, -4), (4, 4), (-4, 4)],
    &[(0, -5), (5, 4), (-5, 4)],
    &[(0, -5), (5, 0), (0, 5), (-5, 0)],
];
const INK: RGBColor = RGBColor(34, 34, 34);
const FAINT_INK: RGBColor = RGBColor(90, 90, 90);
const GRID: RGBColor = RGBColor(224, 224, 224);

/// The words round the panels.
struct Captions {
    title: String,
    /// One for each line.
    legend: Vec<String>,
    vertical_axis: &'static str,
    note: String,
}

fn figure(
    results: &Results,
    captions: &Captions,
    draw_panel: impl Fn(&Area, &[Row]) -> Result<()>,
) -> Result<String> {
    let collectives: Vec<_> = results.collectives().collect();
    let grid = (collectives.len().div_ceil(COLUMNS), COLUMNS);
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

        draw_header(&header, captions)?;
        let upright = font(16, &INK, HPos::Center).transform(FontTransform::Rotate270);
        axis_title.draw_text(captions.vertical_axis, &upright, (16, panels_height as i32 / 2))?;
        for (panel, rows) in panels.split_evenly(grid).iter().zip(collectives) {
            draw_panel(panel, rows)?;
        }
        draw_footer(&footer, captions)?;
        figure.present()?;
    }
    Ok(text)
}

fn font(size: u32, colour: &'static RGBColor, anchor: HPos) -> TextStyle<'static> {
    let family = "Helvetica, Arial, Liberation Sans, sans-serif";
    (family, size).into_font().color(colour).pos(Pos::new(anchor, VPos::Center))
}

fn marker(line: usize, (x, y): Pixel) -> Polygon<Pixel> {
    let corners: Vec<_> = MARKERS[line].iter().map(|(dx, dy)| (x + dx, y + dy)).collect();
    Polygon::new(corners, COLOURS[line])
}

fn moved((x, y): Pixel, dx: i32, dy: i32) -> Pixel {
    (x + dx, y + dy)
}

fn draw_header(area: &Area, captions: &Captions) -> Result<()> {
    let left = AXIS_TITLE_WIDTH as i32 + 40;
    area.draw_text(&captions.title, &font(22, &INK, HPos::Left), (left, 22))?;
    for (line, label) in captions.legend.iter().enumerate() {
        let (x, y) = (left + line as i32 * PANEL.0 as i32, 56);
        area.draw(&PathElement::new([(x, y), (x + 30, y)], COLOURS[line].stroke_width(2)))?;
        area.draw(&marker(line, (x + 15, y)))?;
        area.draw_text(label, &font(16, &INK, HPos::Left), (x + 38, y))?;
    }
    Ok(())
}

fn draw_footer(area: &Area, captions: &Captions) -> Result<()> {
    let centre = (area.dim_in_pixel().0 + AXIS_TITLE_WIDTH) as i32 / 2 + 14;
    area.draw_text("size of one rank's piece", &font(16, &INK, HPos::Center), (centre, 12))?;
    Ok(area.draw_text(&captions.note, &font(14, &FAINT_INK, HPos::Center), (centre, 40))?)
}

/// Writes a panel's title, and gives the pixel for each point in those ranges.
fn begin_panel(
    area: &Area,
    title: &str,
    across: Range<f64>,
    up: Range<f64>,
) -> Result<impl Fn(f64, f64) -> Pixel + use<>> {
    let (width, height) = area.dim_in_pixel();
    let (left, right, top, bottom) =
        (40.0, f64::from(width) - 12.0, 28.0, f64::from(height) - 30.0);
    area.draw_text(title, &font(17, &INK, HPos::Left), (left as i32, top as i32 - 11))?;
    let share = |value: f64, range: &Range<f64>| (value - range.start) / (range.end - range.start);
    Ok(move |x, y| {
        let (x, y) = (share(x, &across) * (right - left), share(y, &up) * (bottom - top));
        ((left + x).round() as i32, (bottom - y).round() as i32)
    })
}

/// A horizontal line, with its value at its left.
fn draw_rule(area: &Area, ends: [Pixel; 2], colour: RGBColor, label: &str) -> Result<()> {
    area.draw(&PathElement::new(ends, colour))?;
    Ok(area.draw_text(label, &font(14, &FAINT_INK, HPos::Right), moved(ends[0], -6, 0))?)
}

fn draw_size(area: &Area, foot: Pixel, label: &str) -> Result<()> {
    Ok(area.draw_text(label, &font(14, &FAINT_INK, HPos::Center), moved(foot, 0, 13))?)
}
