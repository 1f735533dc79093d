//! The two tables that draw on every part. A part replaces only the rows that link to it.

use super::super::page::{Section, sections};
use super::super::results::{Results, Row};
use super::super::table::{microseconds, render};

pub const TARGETS: &str = "Targets";
pub const LOSSES: &str = "Where Rankwise loses";

/// A ratio that the project aims at.
pub struct Target {
    pub name: String,
    pub measured: f64,
    /// The next step, and the standing goal.
    pub aims: [f64; 2],
}

/// A case that is slower than the fastest MPI, in the mode in which it is slowest.
pub struct Loss(Vec<String>);

impl Loss {
    pub fn all_in(results: &Results) -> impl Iterator<Item = Self> {
        results.rows.iter().filter_map(|row| Self::of(results, row))
    }

    fn of(results: &Results, row: &Row) -> Option<Self> {
        let (times, peers) = (row.times(), results.peers.len());
        let mode =
            (0..results.modes.len()).min_by(|&a, &b| row.ratio(a).total_cmp(&row.ratio(b)))?;
        let peer = (0..peers).min_by(|&a, &b| times[a].total_cmp(&times[b]))?;
        let cells = vec![
            row.case.to_string(),
            results.ranks.to_string(),
            results.modes[mode].name.to_owned(),
            microseconds(times[peers + mode]),
            results.peers[peer].name.to_owned(),
            microseconds(times[peer]),
            format!("{:.2}", row.ratio(mode)),
        ];
        // What is printed as 1.00 is no loss.
        (row.ratio(mode) < 0.995).then_some(Self(cells))
    }
}

/// The two sections of the `old` page, with new rows for `part`, which is one of `parts`.
pub fn revise(
    old: &str,
    parts: &[&str],
    part: &str,
    targets: Vec<Target>,
    losses: Vec<Loss>,
) -> [Section; 2] {
    let targets = targets.into_iter().map(|Target { name, measured, aims: [next, goal] }| {
        let verdict = if measured >= next { "met" } else { "**missed**" };
        vec![
            name,
            format!("{measured:.2}×"),
            format!("{next}×"),
            verdict.into(),
            format!("{goal}×"),
        ]
    });
    let mut targets = merged(old, TARGETS, part, targets);
    targets.sort_by_key(|row| parts.iter().position(|part| link(part) == row[0]));

    let mut losses = merged(old, LOSSES, part, losses.into_iter().map(|Loss(cells)| cells));
    let ratio = |row: &[String]| row.last().and_then(|cell| cell.parse().ok()).unwrap_or(0.0);
    losses.sort_by(|a, b| f64::total_cmp(&ratio(a), &ratio(b)));

    let section = |title: &str, preface: &str, header: &str, rows: Vec<Vec<String>>| {
        let table = render(header.split(',').map(str::to_owned).collect(), rows.into_iter());
        Section { title: title.into(), text: format!("\n{preface}\n\n{table}\n") }
    };
    [
        section(
            TARGETS,
            "Speed-ups over each case's fastest MPI, beside the project's next target and its goal.",
            "part,figure,measured,target,verdict,goal",
            targets,
        ),
        section(
            LOSSES,
            "Worst first, each case in the mode in which it does worst.",
            "part,case,ranks,mode,time,fastest MPI,its time,×",
            losses,
        ),
    ]
}

fn link(part: &str) -> String {
    format!("[{part}](#{})", part.to_lowercase().replace(' ', "-"))
}

/// The other parts' rows of the table under `title`, and then the `new` ones.
fn merged(
    old: &str,
    title: &str,
    part: &str,
    new: impl Iterator<Item = Vec<String>>,
) -> Vec<Vec<String>> {
    let text = sections(old).find(|section| section.0 == title).unwrap_or_default().1;
    let cells =
        |line: &str| line.trim_matches('|').split('|').map(|c| c.trim().to_owned()).collect();
    let rows = text.lines().filter(|line| line.starts_with("| [")).map(cells);
    let kept = rows.filter(|row: &Vec<String>| row[0] != link(part));
    kept.chain(new.map(|cells| [vec![link(part)], cells].concat())).collect()
}

#[cfg(test)]
mod tests {
    use super::super::super::page;
    use super::*;

    #[test]
    fn a_part_replaces_only_its_own_rows_and_the_worst_loss_comes_first() {
        let run = |old: &str, part, name: &str, ratio: f64| {
            let target = Target { name: name.into(), measured: ratio, aims: [0.6, 2.0] };
            let loss = Loss(vec![name.into(), ratio.to_string()]);
            page::revise("", &[], old, &revise(old, &["A b", "C"], part, vec![target], vec![loss]))
        };
        let page = run(&run(&run("", "A b", "stale", 0.1), "C", "kept", 0.5), "A b", "fresh", 0.7);
        let rows = page.lines().filter(|line| line.starts_with("| ["));
        let rows: Vec<_> = rows.map(|line| line.replace(' ', "")).collect();
        assert_eq!(rows[0], "|[Ab](#a-b)|fresh|0.70×|0.6×|met|2×|");
        assert_eq!(rows[1], "|[C](#c)|kept|0.50×|0.6×|**missed**|2×|");
        assert!(rows.len() == 4 && rows[2].contains("kept") && rows[3].contains("fresh"), "{page}");
    }
}
