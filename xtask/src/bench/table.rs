//! The results as Markdown, aligned so that it reads as well on a terminal.

use std::{env, fs, iter};

use tabled::builder::Builder;
use tabled::settings::object::Columns;
use tabled::settings::{Alignment, Style};

use super::results::{Results, Row, mean_ratio};

/// Each case's times in microseconds, and its ratios.
pub fn cases(results: &Results) -> String {
    let names = results.peers.iter().chain(&results.modes).map(|entrant| entrant.name.to_owned());
    let ratios = results.modes.iter().map(|mode| format!("{} ×", mode.name));
    let header = iter::once("case".to_owned()).chain(names).chain(ratios).collect();
    let line = |row: &Row| {
        let times = row.times().into_iter().map(microseconds);
        let ratios = (0..results.modes.len()).map(|mode| format!("{:.2}", row.ratio(mode)));
        iter::once(row.case.to_string()).chain(times).chain(ratios).collect()
    };
    render(header, results.rows.iter().map(line))
}

/// The mean ratios of each collective of the grid, of the whole grid, and of each case beside it.
pub fn means(results: &Results) -> String {
    let names = results.modes.iter().map(|mode| mode.name);
    let header = ["speed-up", "cases"].into_iter().chain(names).map(str::to_owned).collect();
    let line = |name: &str, rows: &[Row]| {
        let ratios = (0..results.modes.len()).map(|mode| format!("{:.2}×", mean_ratio(rows, mode)));
        [name.to_owned(), rows.len().to_string()].into_iter().chain(ratios).collect()
    };
    let each = |grid: bool| {
        let collectives = results.collectives().filter(move |rows| rows[0].case.grid == grid);
        collectives.map(|rows| line(&rows[0].case.collective, rows))
    };
    let grid = Some(results.grid()).filter(|rows| !rows.is_empty());
    let overall = grid.map(|rows| line("**all of the above**", rows));
    render(header, each(true).chain(overall).chain(each(false)))
}

pub fn render(header: Vec<String>, lines: impl Iterator<Item = Vec<String>>) -> String {
    let mut table = iter::once(header).chain(lines).collect::<Builder>().build();
    table.with(Style::markdown()).modify(Columns::new(1..), Alignment::right());
    // In Markdown a colon at the end of a column's rule is what aligns it to the right.
    let text = table.to_string();
    let rule = text.lines().nth(1).unwrap_or_default();
    text.replacen(rule, &rule.replace("-|", ":|").replacen(":|", "-|", 1), 1)
}

/// At least three significant digits.
pub fn microseconds(seconds: f64) -> String {
    let time = seconds * 1e6;
    let decimals = (2.0 - time.log10().floor()).clamp(0.0, 3.0) as usize;
    format!("{time:.decimals$}")
}

pub fn hardware() -> String {
    let cpuinfo = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let field = |name: &str| {
        let mut fields = cpuinfo.lines().filter_map(|line| line.split_once(':'));
        fields.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim())
    };
    let flagged = |flag| field("flags").is_some_and(|flags| flags.split(' ').any(|f| f == flag));
    let mut facts = vec![field("model name").unwrap_or(env::consts::ARCH).to_owned()];
    if let (Some(family), Some(model)) = (field("cpu family"), field("model")) {
        facts[0] += &format!(" (family {family}, model {model})");
    }
    facts.push(format!("{} cores", super::cores()));
    facts.extend(flagged("avx512f").then(|| "AVX-512".to_owned()));
    facts.extend(flagged("hypervisor").then(|| "a virtual machine".to_owned()));
    facts.join(", ")
}
