//! `cargo xtask bench --python`: races the Python package against mpi4py on Open MPI.

use std::process::Command;

use anyhow::Result;

use super::peers::Peer;
use super::race::Race;
use super::results::{Case, Results, mean_ratio};
use super::{Args, cores, list_cases, table};
use crate::command::root;
use crate::{python, tools};

/// The cases of `bench/python/contender.py` beside all-reduce, with their sizes.
const FURTHER: [(&str, u64, &str); 7] = [
    ("all-gather-object", 0, ""),
    ("all-gather-instance", 0, ""),
    ("all-reduce-number", 0, ""),
    ("barrier", 0, ""),
    ("send-receive", 8, "8 B"),
    ("send-receive", 1 << 20, "1 MiB"),
    ("broadcast-object", 16 << 20, "16 MiB"),
];

pub fn main(args: &Args) -> Result<()> {
    let (ranks, prefix) = (args.ranks(), tools::install("bench/peers/mpi4py.yml")?);
    // One interpreter, with one NumPy, runs every contender.
    let (interpreter, wheel) = (prefix.join("bin/python"), python::wheel()?);
    let environment =
        python::environment(&interpreter, &["--system-site-packages"], &[wheel.as_os_str()])?;
    let rankwise = &environment.path().join("bin/rankwise");
    let entry = |name, mut launcher: Command| {
        launcher.args(["-n", &ranks.to_string()]).arg(environment.path().join("bin/python"));
        launcher.arg(root().join("bench/python/contender.py")).arg(name);
        launcher.env("OMP_NUM_THREADS", "1");
        (name, launcher)
    };
    let mode = |name| {
        let mut launcher = Command::new(rankwise);
        launcher.args(["run", "--no-tags"]);
        entry(name, launcher)
    };
    let peers = vec![entry("mpi4py", Peer::OpenMpi.mpiexec(&prefix, ranks > cores())?)];
    let modes = vec![mode("processes"), mode("alloc")];

    let mut cases = list_cases(&["all-reduce".into()], &args.sizes, rankwise, ranks)?;
    cases.extend(FURTHER.map(|(name, bytes, size)| Case {
        collective: name.into(),
        bytes,
        size: size.into(),
        grid: false,
    }));
    let race = Race { ranks, rounds: args.rounds.get(), time: args.time, peers, modes };
    let page = page(&race.run(cases)?);
    println!("{page}");
    args.directory(&["--python"]).map_or(Ok(()), |folder| super::save(&folder, "python.md", &page))
}

fn page(results: &Results) -> String {
    let Results { ranks, rounds, .. } = results;
    format!(
        "# Rankwise against mpi4py

Written by `{command}`. [The method](../bench.md#against-mpi4py) says how each figure is taken.

- Hardware: {hardware}
- Versions: Rankwise {version}, {peer} on Open MPI 5
- Ranks: {ranks}; rounds: {rounds}

All-reduce is **{processes:.2}×** as fast as mpi4py's on ordinary NumPy arrays, and **{alloc:.2}×** on
arrays from `alloc`, as geometric means over the sizes.

Times are microseconds a call, the median of the rounds. A ratio (×) is the median of each round's
speed-up.

{cases}
",
        command = super::command_line(),
        hardware = table::hardware(),
        version = results.modes[0].version,
        peer = results.peer_versions(),
        processes = mean_ratio(results.grid(), 0),
        alloc = mean_ratio(results.grid(), 1),
        cases = table::cases(results),
    )
}
