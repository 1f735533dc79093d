//! Who gets data from whom in each round, for a call that follows no single tree.

use super::canvas::{ACCENT, Anchor, Canvas, FAINT, GREY, INK, WHITE};
use super::{Panel, member_radius};
use crate::explain::answer::Answer;
use crate::explain::trace::Step;
use crate::words::amount;

/// With more ranks than this, arrows would hide each other.
const MOST_WITH_ARROWS: usize = 8;
const MOST_IN_A_MATRIX: usize = 256;
const MATRIX: f64 = 176.0;
const MATRICES_A_ROW: usize = 4;

pub fn draw(answer: &Answer) -> Panel {
    let steps = answer.steps.as_deref().filter(|steps| !steps.is_empty())?;
    let rounds = Vec::from_iter(steps.chunk_by(|one, next| one.round == next.round));
    match answer.question.size() {
        ..=MOST_WITH_ARROWS => Some(("steps".into(), ladder(answer, &rounds))),
        size => (size <= MOST_IN_A_MATRIX)
            .then(|| ("steps, from row to column".into(), matrices(answer, &rounds))),
    }
}

/// The most that one rank gets from another in the round.
fn load(steps: &[Step]) -> String {
    let sizes = || steps.iter().map(|step| step.bytes);
    let [least, most] = [sizes().min(), sizes().max()].map(|bytes| amount(bytes.unwrap_or(0)));
    if least == most { format!("{most} each") } else { format!("up to {most}") }
}

/// A row of ranks before and after each round, with arrows between.
fn ladder(answer: &Answer, rounds: &[&[Step]]) -> Canvas {
    const LABELS: f64 = 96.0;
    const DOWN: f64 = 124.0;
    let (question, radius) = (&answer.question, member_radius(answer));
    let at = |rank: usize, row: usize| {
        (LABELS + radius + rank as f64 * (2.0 * radius + 36.0), radius + row as f64 * DOWN)
    };
    let mut canvas = Canvas::default();
    for rank in 0..question.size() {
        canvas.line(at(rank, 0), at(rank, rounds.len()), FAINT, 1.0);
    }
    for (row, steps) in rounds.iter().enumerate() {
        let y = at(0, row).1 + DOWN / 2.0;
        canvas.text((0.0, y - 7.0), Anchor::Start, 11.0, INK, &format!("round {}", row + 1));
        canvas.text((0.0, y + 8.0), Anchor::Start, 10.0, GREY, &load(steps));
        for step in *steps {
            let (from, to) =
                (at(question.rank(step.from), row), at(question.rank(step.to), row + 1));
            canvas.arrow(from, to, radius + 4.0, [false, true], ACCENT);
        }
    }
    for (rank, row) in (0..question.size()).flat_map(|r| (0..=rounds.len()).map(move |n| (r, n))) {
        canvas.circle(at(rank, row), radius, WHITE, INK);
        canvas.text(at(rank, row), Anchor::Middle, 11.0, INK, &question.member(rank).to_string());
    }
    canvas
}

fn matrices(answer: &Answer, rounds: &[&[Step]]) -> Canvas {
    let question = &answer.question;
    let (size, cell) = (question.size(), MATRIX / question.size() as f64);
    let mut canvas = Canvas::default();
    for (index, steps) in rounds.iter().enumerate() {
        let left = 22.0 + (index % MATRICES_A_ROW) as f64 * (MATRIX + 44.0);
        let top = 14.0 + (index / MATRICES_A_ROW) as f64 * (MATRIX + 52.0);
        let cells = Vec::from_iter(steps.iter().map(|s| [s.from, s.to].map(|m| question.rank(m))));
        // Cells that are large enough to tell apart are kept apart, and the rest are joined.
        let inset = if cell >= 5.0 { 0.5 } else { 0.0 };
        for run in cells.chunk_by(|one, next| inset == 0.0 && [one[0], one[1] + 1] == *next) {
            let [y, x] = run[0].map(|rank| rank as f64 * cell + inset);
            let extent = (run.len() as f64 * cell - 2.0 * inset, cell - 2.0 * inset);
            canvas.rectangle((left + x, top + y), extent, ACCENT, "none");
        }
        canvas.rectangle((left, top), (MATRIX, MATRIX), "none", GREY);
        for rank in [0, size - 1] {
            let (along, name) = ((rank as f64 + 0.5) * cell, question.member(rank).to_string());
            canvas.text((left + along, top - 8.0), Anchor::Middle, 9.0, GREY, &name);
            canvas.text((left - 4.0, top + along), Anchor::End, 9.0, GREY, &name);
        }
        let caption = format!("round {}: {}", index + 1, load(steps));
        canvas.text(
            (left + MATRIX / 2.0, top + MATRIX + 14.0),
            Anchor::Middle,
            10.0,
            INK,
            &caption,
        );
    }
    canvas
}
