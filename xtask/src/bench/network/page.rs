//! The page of results. Each race has a section, and replaces only that.

use std::collections::BTreeMap;
use std::{fs, io};

use crate::bench::results::Results;
use crate::bench::table;

const INTRODUCTION: &str = "# Rankwise between hosts

Each section is written by the command that it names. [The method](../bench.md#between-hosts) says
how each figure is taken. Times are microseconds a call, the median of the rounds. A ratio (×) is the
median of each round's speed-up over the MPI, so it need not equal the ratio of the times shown.
";
const HEADING: &str = "\n## ";

pub struct Section {
    pub title: String,
    pub text: String,
}

impl Section {
    pub fn new(title: String, results: &Results, tables: &str) -> io::Result<Self> {
        let versions =
            format!("Rankwise {}, {}", results.modes[0].version, results.peer_versions());
        let runs = format!("Ranks: {}; rounds: {}", results.ranks, results.rounds);
        Self::described(title, &versions, &runs, tables)
    }

    pub fn described(title: String, versions: &str, runs: &str, tables: &str) -> io::Result<Self> {
        let setting = |name| fs::read_to_string(format!("/proc/sys/{name}"));
        let text = format!(
            "
- Command: `{}`
- Hardware: {}; TCP's congestion control: {}
- Versions: {versions}
- {runs}; elements: `f64`

{tables}
",
            crate::bench::command_line(),
            table::hardware(),
            setting("net/ipv4/tcp_congestion_control")?.trim(),
        );
        Ok(Self { title, text })
    }
}

/// The `old` page with `new` sections in place of those that have their titles.
pub fn revise(old: &str, new: &[Section]) -> String {
    let old = old.split(HEADING).skip(1).filter_map(|section| section.split_once('\n'));
    let new = new.iter().map(|section| (section.title.as_str(), section.text.as_str()));
    let sections: BTreeMap<_, _> = old.chain(new).collect();
    let add = |page, (title, text)| format!("{page}{HEADING}{title}\n{text}");
    sections.into_iter().fold(INTRODUCTION.to_owned(), add)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_race_replaces_only_its_own_section() {
        let section = |title: &str, text: &str| Section { title: title.into(), text: text.into() };
        let old = revise("", &[section("A", "\nold\n"), section("B", "\nkept\n")]);
        let new = revise(&old, &[section("A", "\nnew\n")]);
        assert_eq!(new, format!("{INTRODUCTION}\n## A\n\nnew\n\n## B\n\nkept\n"));
    }
}
