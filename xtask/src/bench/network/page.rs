//! The words on the page of results.

use std::{fs, io};

use crate::bench::page::{Section, versions};
use crate::bench::results::Results;

pub const INTRODUCTION: &str = "# Rankwise between hosts

Each section is written by the command that it names. [The method](../bench.md#between-hosts) says
how each figure is taken. Times are microseconds a call, the median of the rounds. A ratio (×) is the
median of each round's speed-up over the MPI, so it need not equal the ratio of the times shown.
";

pub fn section(title: String, results: &Results, tables: &str) -> io::Result<Section> {
    let runs = format!("Ranks: {}; rounds: {}", results.ranks, results.rounds);
    described(title, &versions(results), &runs, tables)
}

pub fn described(title: String, versions: &str, runs: &str, tables: &str) -> io::Result<Section> {
    let control = fs::read_to_string("/proc/sys/net/ipv4/tcp_congestion_control")?;
    let machine = format!("; the system's congestion control: {}", control.trim());
    Ok(Section::new(title, &machine, versions, &format!("{runs}; elements: `f64`"), tables))
}
