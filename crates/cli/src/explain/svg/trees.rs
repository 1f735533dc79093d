//! The tree that the data follows, and the tree in which it is combined.

use std::collections::HashMap;
use std::ops::Range;

use rankwise::Schedule;
use rankwise::plan::{Collective, Traversal, split};

use super::canvas::{Anchor, Canvas, GREY, INK, Point, WHITE};
use super::{PAGE, Panel, level_colours, member_radius};
use crate::explain::answer::Answer;

const MOST_MEMBERS: usize = 4096;
/// With more leaves or levels than this, members are dots.
const MOST_NAMED: usize = 36;
/// With more leaves than this, there is no room for the numbers of edges.
const MOST_NUMBERED: usize = 16;
const LEVEL_LABELS: f64 = 52.0;

/// Each member's column: leaves take one each, and a parent lies midway over its children.
fn columns(tree: &Schedule) -> (HashMap<usize, f64>, usize) {
    let (mut columns, mut spans, mut leaves) = (HashMap::new(), HashMap::new(), 0);
    let edges = tree.listed(Traversal::DepthFirst);
    // Backwards, so that children come before their parents and columns count from the right.
    let upwards = edges.edges().iter().rev().map(|&(from, to)| (Some(from), to));
    for (parent, rank) in upwards.chain([(None, tree.root())]) {
        let (first, last) = spans.get(&Some(rank)).copied().unwrap_or_else(|| {
            leaves += 1;
            (leaves as f64, leaves as f64)
        });
        let column = f64::midpoint(first, last);
        spans.entry(parent).or_insert((column, column)).1 = column;
        columns.insert(rank, column);
    }
    columns.values_mut().for_each(|column| *column = leaves as f64 - *column);
    (columns, leaves)
}

pub fn route(answer: &Answer) -> Panel {
    let tree = answer.tree.as_ref().filter(|tree| tree.edges().len() < MOST_MEMBERS)?;
    let (levels, depth, (columns, leaves)) = (tree.levels(), tree.depth(), columns(tree));
    let named = leaves.max(depth) <= MOST_NAMED;
    let radius = if named { member_radius(answer) } else { 2.6 };
    let numbered = named && leaves <= MOST_NUMBERED;
    let gap = if numbered { 26.0 } else { 6.0 };
    let across = if named { 2.0 * radius + gap } else { (0.8 * PAGE / leaves as f64).min(14.0) };
    let down = (f64::from(if named { 600 } else { 360 }) / depth as f64).min(64.0);
    let down = down.max(if named { 2.0 * radius + 20.0 } else { 0.0 });
    let at = |rank: usize| {
        (LEVEL_LABELS + radius + columns[&rank] * across, radius + levels[&rank] as f64 * down)
    };
    let heads = match answer.question.collective() {
        Collective::Broadcast | Collective::Scatter => [false, true],
        Collective::Gather | Collective::Reduce => [true, false],
        _ => [true, true],
    };

    let mut canvas = Canvas::default();
    for level in (0..=depth).step_by((14.0 / down).ceil() as usize) {
        let y = radius + level as f64 * down;
        canvas.text((0.0, y), Anchor::Start, 10.0, GREY, &format!("level {level}"));
    }
    for &(from, to) in tree.edges() {
        match named {
            true => canvas.arrow(at(from), at(to), radius + 1.0, heads, GREY),
            false => canvas.line(at(from), at(to), GREY, 0.5),
        }
    }
    for (index, rank) in tree.members().enumerate() {
        let ((x, y), (fill, ink)) = (at(rank), level_colours(levels[&rank], depth));
        canvas.circle((x, y), radius, &fill, if named { INK } else { GREY });
        if named {
            canvas.text((x, y), Anchor::Middle, 11.0, ink, &rank.to_string());
        }
        if numbered && index > 0 {
            // Under a leaf, or else beside the member and away from its own edge.
            let from_left = tree.parent(rank).is_some_and(|parent| at(parent).0 <= x);
            let (place, anchor) = match tree.children(rank).next() {
                None => ((x, y + radius + 8.0), Anchor::Middle),
                Some(_) if from_left => ((x + radius + 2.0, y - 8.0), Anchor::Start),
                Some(_) => ((x - radius - 2.0, y - 8.0), Anchor::End),
            };
            canvas.text(place, anchor, 8.0, GREY, &index.to_string());
        }
    }
    let numbering = format!("tree, with edges numbered {}", answer.traversal());
    Some((if numbered { numbering } else { "tree".into() }, canvas))
}

pub fn order(answer: &Answer) -> Panel {
    let ranks = answer.combined().filter(|ranks| (2..=MOST_NAMED).contains(&ranks.len()))?;
    let mut canvas = Canvas::default();
    combination(answer, ranks, &mut canvas);
    Some(("order of combination".into(), canvas))
}

/// Draws the subtree over `ranks` with its leaves at the top, and gives the foot of its result.
fn combination(answer: &Answer, ranks: Range<usize>, canvas: &mut Canvas) -> Point {
    const OPERATOR: f64 = 7.0;
    let radius = member_radius(answer);
    if ranks.len() == 1 {
        let at = (radius + ranks.start as f64 * (2.0 * radius + 6.0), radius);
        canvas.circle(at, radius, WHITE, INK);
        canvas.text(at, Anchor::Middle, 11.0, INK, &answer.question.name(ranks));
        return (at.0, 2.0 * radius);
    }
    let middle = split(ranks.clone());
    let halves = [ranks.start..middle, middle..ranks.end].map(|r| combination(answer, r, canvas));
    let (x, y) = (halves[0].0.midpoint(halves[1].0), halves[0].1.max(halves[1].1) + 24.0);
    for foot in halves {
        canvas.line(foot, (foot.0, y), GREY, 1.0);
        canvas.line((foot.0, y), (x, y), GREY, 1.0);
    }
    canvas.circle((x, y), OPERATOR, WHITE, INK);
    canvas.line((x - 4.0, y), (x + 4.0, y), INK, 1.0);
    canvas.line((x, y - 4.0), (x, y + 4.0), INK, 1.0);
    (x, y + OPERATOR)
}
