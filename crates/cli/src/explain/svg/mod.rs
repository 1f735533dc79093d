//! An answer as a figure: a title, lettered panels side by side, and the facts below them.

mod canvas;
mod grid;
mod rounds;
mod trees;

use self::canvas::{Anchor, Canvas, GREY, INK, WHITE};
use super::answer::Answer;

const MARGIN: f64 = 20.0;
const GAP: f64 = 36.0;
/// A panel that would pass this width starts a new row.
const PAGE: f64 = 1100.0;
const LINE: f64 = 17.0;
/// A longer fact is wrapped.
const FACT_CHARACTERS: usize = 110;

pub fn render(answer: &Answer) -> String {
    let mut figure = Canvas::default();
    figure.text((0.0, 8.0), Anchor::Start, 16.0, INK, &answer.title());

    let flow = if answer.tree.is_some() { trees::route(answer) } else { rounds::draw(answer) };
    let panels = [grid::draw(answer), flow, trees::order(answer)].into_iter().flatten();
    let (mut x, mut y) = (0.0, 46.0);
    for ((caption, drawing), letter) in panels.zip('a'..) {
        let mut panel = Canvas::default();
        panel.text((0.0, 0.0), Anchor::Start, 12.0, INK, &format!("({letter}) {caption}"));
        panel.place((0.0, 20.0), &drawing);
        if x > 0.0 && x + panel.width > PAGE {
            (x, y) = (0.0, figure.height + GAP);
        }
        figure.place((x, y), &panel);
        x += panel.width + GAP;
    }

    let mut y = figure.height + 28.0;
    for (label, fact) in answer.facts() {
        figure.text((0.0, y), Anchor::Start, 11.0, GREY, label);
        for line in Vec::from_iter(fact.chars()).chunks(FACT_CHARACTERS) {
            figure.text((70.0, y), Anchor::Start, 11.0, INK, &String::from_iter(line));
            y += LINE;
        }
    }
    figure.document(&answer.title(), MARGIN)
}

/// A caption and its drawing. `None` where there is nothing to show, or too much.
type Panel = Option<(String, Canvas)>;

/// The fill of a member at `level` of a tree `depth` deep, and the colour of its number. Fills
/// grow lighter downwards, so that they can be told apart in grey too.
fn level_colours(level: usize, depth: usize) -> (String, &'static str) {
    const RAMP: [[f64; 3]; 4] =
        [[31., 78., 140.], [74., 170., 196.], [178., 223., 180.], [255., 246., 196.]];
    let along = 3.0 * level as f64 / depth.max(2) as f64;
    let stop = (along as usize).min(2);
    let mix = |channel: usize| {
        let (from, to) = (RAMP[stop][channel], RAMP[stop + 1][channel]);
        format!("{:02x}", (from + (to - from) * (along - stop as f64)) as u8)
    };
    (format!("#{}", [0, 1, 2].map(mix).concat()), if along < 0.7 { WHITE } else { INK })
}

/// The radius of a circle that holds the number of any member.
fn member_radius(answer: &Answer) -> f64 {
    let longest = (answer.question.mesh.size() - 1).to_string();
    (canvas::text_width(&longest, 11.0) / 2.0 + 3.0).max(11.0)
}
