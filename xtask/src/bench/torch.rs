//! `cargo xtask bench --torch`: races the back end for PyTorch against Gloo.

use std::path::Path;

use anyhow::Result;

use super::race::Race;
use super::results::{Case, Results, mean_ratio};
use super::{Args, list_cases, table};
use crate::torch::Torch;

/// The bytes of weights in the models whose training steps are timed.
const MODELS: [(u64, &str); 3] = [(128 << 10, "128 KiB"), (2 << 20, "2 MiB"), (32 << 20, "32 MiB")];

pub fn main(args: &Args, rankwise: &Path) -> Result<()> {
    let (ranks, torch) = (args.ranks(), Torch::install()?);
    let entry = |name, backend| {
        let mut command = torch.python();
        command.args(["bench/pytorch/serve.py", backend, &ranks.to_string()]);
        vec![(name, command)]
    };
    let mut cases = list_cases(&["all-reduce".into()], &args.sizes, rankwise, ranks)?;
    cases.extend(MODELS.map(|(bytes, size)| Case {
        collective: "ddp-step".into(),
        bytes,
        size: size.into(),
        grid: false,
    }));
    let (peers, modes) = (entry("Gloo", "gloo"), entry("Rankwise", "rankwise"));
    let race = Race { ranks, rounds: args.rounds.get(), time: args.time, peers, modes };
    let page = page(&race.run(cases)?);
    println!("{page}");
    args.directory(&["--torch"]).map_or(Ok(()), |folder| super::save(&folder, "torch.md", &page))
}

fn page(results: &Results) -> String {
    let Results { ranks, rounds, .. } = results;
    format!(
        "# Rankwise against Gloo, through `torch.distributed`

Written by `{command}`. [The method](../pytorch.md#speed) says how each figure is taken.

- Hardware: {hardware}
- Versions: Rankwise {version}, PyTorch {torch}
- Ranks: {ranks}; rounds: {rounds}

All-reduce is **{mean:.1}×** as fast as Gloo's, as a geometric mean over the sizes.

Times are microseconds a call, the median of the rounds. A ratio (×) is the median of each round's
speed-up. The size of a `ddp-step` is that of the model's weights.

{cases}
",
        command = super::command_line(),
        hardware = table::hardware(),
        version = results.modes[0].version,
        torch = results.peers[0].version,
        mean = mean_ratio(results.grid(), 0),
        cases = table::cases(results),
    )
}
