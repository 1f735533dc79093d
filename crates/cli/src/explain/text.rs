//! An answer for a terminal.

use rankwise::Schedule;

use super::answer::Answer;
use super::trace::Step;
use crate::words::{amount, count, name_runs};

/// A tree is drawn if it has up to this many members.
const DRAWN: usize = 64;
/// The most lines for one round's steps, and the most rounds.
const LINES: usize = 32;
const EDGES_A_LINE: usize = 8;

pub fn render(answer: &Answer) -> String {
    let mut lines = vec![answer.title(), String::new()];
    lines.extend(answer.facts().iter().map(|(label, fact)| format!("{label:11}{fact}")));
    if let Some(tree) = &answer.tree {
        lines.extend([String::new(), format!("tree, {} deep", tree.depth())]);
        draw(tree, &mut lines);
        if !tree.edges().is_empty() {
            lines.extend([String::new(), format!("edges, {}", answer.traversal())]);
            list_edges(tree, &mut lines);
        }
    }
    match &answer.steps {
        Some(steps) => list_steps(steps, &mut lines),
        None => lines.extend([String::new(), "The steps are too many to list.".into()]),
    }
    lines.join("\n")
}

fn draw(tree: &Schedule, lines: &mut Vec<String>) {
    fn below(tree: &Schedule, rank: usize, indent: &str, lines: &mut Vec<String>) {
        let mut children = tree.children(rank).peekable();
        while let Some(child) = children.next() {
            let (twig, trunk) =
                if children.peek().is_some() { ("├", "│") } else { ("└", " ") };
            lines.push(format!("{indent}{twig}─ {child}"));
            below(tree, child, &format!("{indent}{trunk}  "), lines);
        }
    }

    let root = tree.root();
    if tree.edges().len() < DRAWN {
        lines.push(format!("  {root}"));
        return below(tree, root, "  ", lines);
    }
    let mut levels = Vec::from_iter(tree.levels().into_iter().map(|(rank, level)| (level, rank)));
    levels.sort_unstable();
    let level = |members: &[(usize, usize)]| {
        let names = name_runs(members.iter().map(|&(_, rank)| rank));
        format!("  level {}, {}: {names}", members[0].0, count(members.len(), "rank"))
    };
    extend_briefly(lines, levels.chunk_by(|one, next| one.0 == next.0), level, "level");
}

fn list_edges(tree: &Schedule, lines: &mut Vec<String>) {
    let line = |edges: &[(usize, usize)]| {
        edges.iter().map(|(from, to)| format!("  {from}→{to}")).collect::<String>()
    };
    let (listed, rest) = tree.edges().split_at(tree.edges().len().min(DRAWN));
    lines.extend(listed.chunks(EDGES_A_LINE).map(line));
    lines.extend((!rest.is_empty()).then(|| format!("  and {}", count(rest.len(), "more edge"))));
}

fn list_steps(steps: &[Step], lines: &mut Vec<String>) {
    let round = |steps: &[Step]| {
        let alike = |one: &Step, next: &Step| (one.from, &one.data) == (next.from, &next.data);
        let pairs = |steps: &[Step]| {
            format!("{} → {}", steps[0].from, name_runs(steps.iter().map(|step| step.to)))
        };
        let widths = steps.chunk_by(alike).take(LINES).map(|steps| pairs(steps).chars().count());
        let width = widths.max().unwrap_or(0);
        let line = |steps: &[Step]| {
            let Step { bytes, data, borrowed, .. } = &steps[0];
            let manner = if *borrowed { " (borrowed)" } else { "" };
            format!("  {:width$}  {:>10}  {data}{manner}", pairs(steps), amount(*bytes))
        };
        let mut block = vec![format!("\nround {}", steps[0].round)];
        extend_briefly(&mut block, steps.chunk_by(alike), line, "line");
        block.join("\n")
    };
    extend_briefly(lines, steps.chunk_by(|one, next| one.round == next.round), round, "round");
}

/// Adds the first of `items`, and says how many are left out.
fn extend_briefly<T>(
    lines: &mut Vec<String>,
    mut items: impl Iterator<Item = T>,
    write: impl Fn(T) -> String,
    noun: &str,
) {
    lines.extend(items.by_ref().take(LINES).map(write));
    let rest = items.count();
    lines.extend((rest > 0).then(|| format!("  and {}", count(rest, &format!("more {noun}")))));
}
