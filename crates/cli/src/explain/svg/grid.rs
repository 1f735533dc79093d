//! The mesh, with each member coloured by its level in the tree.

use super::canvas::{Anchor, Canvas, FAINT, GREY, INK, WHITE, text_width};
use super::{Panel, level_colours, member_radius};
use crate::explain::answer::Answer;

const MOST_CELLS: usize = 256;
const DEAD: &str = "#c0392b";
/// Between the planes of a mesh with more than two axes, which are stacked.
const PLANE_GAP: f64 = 22.0;

pub fn draw(answer: &Answer) -> Panel {
    let (mesh, failed) = (&answer.question.mesh, &answer.question.failed);
    let [outer @ .., rows, columns] = mesh.sizes() else { return None };
    if mesh.size() > MOST_CELLS {
        return None;
    }
    let name = |axis: usize| mesh.names().get(axis).cloned().unwrap_or(format!("axis {axis}"));
    let (down, across) = (name(outer.len()), name(outer.len() + 1));
    let levels = answer.tree.as_ref().map(|tree| tree.levels()).unwrap_or_default();
    let depth = levels.values().copied().max().unwrap_or(0);
    let (cell, left) = (2.0 * member_radius(answer) + 6.0, text_width(&down, 10.0) + 24.0);
    let gap = if outer.is_empty() { 0.0 } else { PLANE_GAP };

    let mut canvas = Canvas::default();
    canvas.text((left, 6.0), Anchor::Start, 10.0, GREY, &across);
    for rank in mesh.ranks() {
        let (plane, row, column) = (rank / (rows * columns), rank / columns % rows, rank % columns);
        let top = 30.0 + plane as f64 * (*rows as f64 * cell + gap);
        let (x, y) = (left + column as f64 * cell, top + row as f64 * cell);
        let middle = (x + cell / 2.0, y + cell / 2.0);
        if (plane, row) == (0, 0) {
            canvas.text((middle.0, y - 8.0), Anchor::Middle, 9.0, GREY, &column.to_string());
        }
        if column == 0 {
            canvas.text((x - 6.0, middle.1), Anchor::End, 9.0, GREY, &row.to_string());
        }
        if (row, column) == (0, 0) {
            canvas.text((0.0, middle.1), Anchor::Start, 10.0, GREY, &down);
            let indices = mesh.coordinates(rank).ok()?.into_iter().take(outer.len());
            for (axis, index) in indices.enumerate() {
                let at = (left + *columns as f64 * cell + 8.0, y + 7.0 + 12.0 * axis as f64);
                canvas.text(at, Anchor::Start, 10.0, GREY, &format!("{} = {index}", name(axis)));
            }
        }
        let (fill, ink) =
            levels.get(&rank).map_or((WHITE.into(), INK), |&level| level_colours(level, depth));
        canvas.rectangle((x + 1.0, y + 1.0), (cell - 2.0, cell - 2.0), &fill, FAINT);
        let dead = failed.contains(&rank);
        canvas.text(middle, Anchor::Middle, 11.0, if dead { GREY } else { ink }, &rank.to_string());
        if dead {
            canvas.line((x + 3.0, y + cell - 3.0), (x + cell - 3.0, y + 3.0), DEAD, 1.2);
        }
    }
    Some(("mesh".into(), canvas))
}
