//! The text of `--report`.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::history::{History, RankId, duration, id};
use super::straggler::{Waits, stragglers};
use crate::words::{amount, count, name_runs};

/// The most ranks that a row names as waited for. The rest are summed.
const MOST_AWAITED: usize = 2;
/// The most stragglers that are named.
const MOST_STRAGGLERS: usize = 8;

/// One call site, over all ranks.
#[derive(Default)]
struct Row {
    calls: BTreeMap<RankId, u64>,
    bytes: u128,
    time: u128,
    awaited: BTreeMap<RankId, u128>,
    unfinished: Vec<usize>,
}

/// The table, a line for each site at which a call never ended, and the verdict.
pub fn messages(history: &History) -> Vec<String> {
    let (mut rows, mut waits) = (BTreeMap::<(&str, &str), Row>::new(), Waits::new());
    for record in &history.records {
        let (rank, world) = (id(record), record.author.world);
        for site in record.sites.iter().filter(|site| site.calls > 0) {
            let row = rows.entry((&site.place, &site.name)).or_default();
            *row.calls.entry(rank).or_default() += site.calls;
            row.bytes += u128::from(site.bytes);
            row.time += u128::from(site.time);
            for &(awaited, time) in &site.waits {
                *row.awaited.entry((world, awaited)).or_default() += u128::from(time);
                *waits.entry((rank, (world, awaited))).or_default() += u128::from(time);
            }
        }
        for call in &record.unfinished {
            let Some(site) = record.site(call) else { continue };
            let row = rows.entry((&site.place, &site.name)).or_default();
            row.bytes += u128::from(call.bytes);
            row.time += u128::from(call.end - call.start);
            row.unfinished.push(record.author.rank as usize);
        }
    }
    if rows.is_empty() {
        return vec!["nothing to report: the job made no calls".into()];
    }
    let mut rows = Vec::from_iter(rows);
    rows.sort_by_key(|(_, row)| Reverse(row.time));

    let table = tabulate(rows.iter().map(|((place, name), row)| row.cells(name, place, history)));
    let length = duration(history.length.into());
    let mut messages =
        vec![format!("the job took {length}; its calls, summed over the ranks:{table}")];
    for ((place, name), row) in rows.iter().filter(|(_, row)| !row.unfinished.is_empty()) {
        let (ranks, place) = (name_runs(row.unfinished.iter().copied()), printable(place));
        let noun = if ranks.contains(['-', ',']) { "ranks" } else { "rank" };
        messages.push(format!("{noun} {ranks} never finished {name} at {place}"));
    }
    messages.push(verdict(&waits, history));
    messages
}

/// Each column's heading, and whether it holds numbers.
const COLUMNS: [(&str, bool); 8] = [
    ("operation", false),
    ("site", false),
    ("ranks", true),
    ("calls", true),
    ("each", true),
    ("bytes", true),
    ("time", true),
    ("waited for", false),
];

type Cells = [String; COLUMNS.len()];

impl Row {
    fn cells(&self, name: &str, place: &str, history: &History) -> Cells {
        let calls = || self.calls.values().copied();
        let each = match (calls().min().unwrap_or(0), calls().max().unwrap_or(0)) {
            (least, most) if least == most => most.to_string(),
            (least, most) => format!("{least}-{most}"),
        };
        [
            name.into(),
            printable(place),
            self.calls.len().to_string(),
            calls().sum::<u64>().to_string(),
            each,
            amount(self.bytes),
            duration(self.time),
            self.awaited(history),
        ]
    }

    /// As "rank 2: 1.50 s, rank 0: 12.0 ms, 5 others: 3.10 ms".
    fn awaited(&self, history: &History) -> String {
        let mut ranks = Vec::from_iter(&self.awaited);
        ranks.sort_by_key(|&(_, time)| Reverse(time));
        let (named, rest) = ranks.split_at(ranks.len().min(MOST_AWAITED));
        let named = named.iter().map(|&(&rank, &time)| (history.name(rank), time));
        let others = || (count(rest.len(), "other"), rest.iter().map(|&(_, time)| time).sum());
        let parts = named.chain((!rest.is_empty()).then(others));
        Vec::from_iter(parts.map(|(who, time)| format!("{who}: {}", duration(time)))).join(", ")
    }
}

/// A file's name may hold anything, and must neither break the table nor command the terminal.
fn printable(text: &str) -> String {
    let shown = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.into() };
    text.chars().map(shown).collect()
}

/// Each line opens with its newline.
fn tabulate(rows: impl Iterator<Item = Cells>) -> String {
    let rows = Vec::from_iter([COLUMNS.map(|(heading, _)| heading.into())].into_iter().chain(rows));
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: [_; COLUMNS.len()] = std::array::from_fn(|column| width(column).unwrap_or(0));
    let line = |row: &Cells| {
        let cells = row.iter().zip(widths).zip(COLUMNS).map(|((cell, width), (_, numeric))| {
            if numeric { format!("  {cell:>width$}") } else { format!("  {cell:width$}") }
        });
        format!("\n{}", cells.collect::<String>().trim_end())
    };
    rows.iter().map(line).collect()
}

fn verdict(waits: &Waits<RankId>, history: &History) -> String {
    match &stragglers(waits, history.length)[..] {
        [] => "no straggler: no rank stands out as keeping the others waiting".into(),
        [(rank, balance)] => {
            let (rank, time) = (history.name(*rank), duration(balance.caused));
            format!("the straggler is {rank}: the others waited {time} for it in all")
        }
        several => {
            let names = several.iter().take(MOST_STRAGGLERS).map(|(rank, _)| history.name(*rank));
            let more = if several.len() > MOST_STRAGGLERS { ", .." } else { "" };
            let time = duration(several.iter().map(|(_, balance)| balance.caused).sum());
            let names = Vec::from_iter(names).join(", ");
            format!("the stragglers are {names}{more}: the others waited {time} for them in all")
        }
    }
}
