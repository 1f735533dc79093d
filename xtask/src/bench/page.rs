//! A page of results, in which each race has a section and replaces only that.

use std::collections::BTreeMap;

use super::results::Results;
use super::table;

const HEADING: &str = "\n## ";

pub struct Section {
    pub title: String,
    pub text: String,
}

impl Section {
    /// Begins by saying how it was made: `machine` adds to the hardware, and `runs` is a last item.
    pub fn new(title: String, machine: &str, versions: &str, runs: &str, body: &str) -> Self {
        let (command, hardware) = (super::command_line(), table::hardware());
        let text = format!(
            "
- Command: `{command}`
- Hardware: {hardware}{machine}
- Versions: {versions}
- {runs}

{body}
"
        );
        Self { title, text }
    }
}

pub fn versions(results: &Results) -> String {
    format!("Rankwise {}, {}", results.modes[0].version, results.peer_versions())
}

/// The title and the text of each section.
pub fn sections(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.split(HEADING).skip(1).filter_map(|section| section.split_once('\n'))
}

/// The `old` page with `new` sections in place of those that have their titles. Sections follow the
/// `order` of titles, and any that it leaves out follow in the alphabet's.
pub fn revise(introduction: &str, order: &[&str], old: &str, new: &[Section]) -> String {
    let new = new.iter().map(|section| (section.title.as_str(), section.text.as_str()));
    let place = |title| order.iter().position(|listed| *listed == title).unwrap_or(order.len());
    let sections: BTreeMap<_, _> =
        sections(old).chain(new).map(|(title, text)| ((place(title), title), text)).collect();
    let add = |page, ((_, title), text)| format!("{page}{HEADING}{title}\n{text}");
    sections.into_iter().fold(introduction.to_owned(), add)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_race_replaces_only_its_own_section() {
        let section = |title: &str, text: &str| Section { title: title.into(), text: text.into() };
        let first = [section("A", "\nold\n"), section("B", "\nkept\n"), section("Z", "\nfirst\n")];
        let old = revise("# T\n", &["Z"], "", &first);
        let new = revise("# T\n", &["Z"], &old, &[section("A", "\nnew\n")]);
        assert_eq!(new, "# T\n\n## Z\n\nfirst\n\n## A\n\nnew\n\n## B\n\nkept\n");
    }
}
