//! `cargo xtask bench --browser`: races Web Workers that use Rankwise against `postMessage`.

use std::path::Path;

use anyhow::Result;

use super::race::Race;
use super::{Args, list_cases, table};
use crate::browser::{bundle, in_web, node};
use crate::command::root;

const COLLECTIVES: &str = "all-reduce,broadcast";
const SIZES: &str = "8B,1KiB,64KiB,1MiB";

pub fn main(args: &Args, rankwise: &Path) -> Result<()> {
    let or = |given: &[String], usual: &str| match given {
        [] => vec![usual.to_owned()],
        _ => given.to_vec(),
    };
    let (only, sizes) = (or(&args.only, COLLECTIVES), or(&args.sizes, SIZES));
    let (ranks, rounds, time) = (args.ranks(), args.rounds.get(), args.time);
    let cases = list_cases(&only, &sizes, rankwise, ranks)?;

    let prepared = node(&["timer"])?;
    // Node looks for a script's packages in the folders above it.
    let script = root().join("node_modules/.cache/contender.mjs");
    bundle("bench/contender.ts", &script, &["--platform=node", "--packages=external"])?;
    let entry = |name: &'static str| {
        let mut node = in_web("node");
        node.envs(prepared.get_envs().filter_map(|(name, value)| Some((name, value?))));
        node.arg(&script).args([name, &ranks.to_string()]);
        vec![(name, node)]
    };
    let race = Race { ranks, rounds, time, peers: entry("postMessage"), modes: entry("rankwise") };
    let results = race.run(cases)?;
    println!("{}; Chromium {}", table::hardware(), results.modes[0].version);
    println!("{ranks} ranks, f64: microseconds a call, and speed-up (×) over postMessage\n");
    println!("{}", table::cases(&results));
    Ok(())
}
