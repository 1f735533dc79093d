//! `cargo xtask test`: the suites in `xtask/suites`, which check Rankwise against outside tools.

use anyhow::Result;

use crate::command::{Run, build, build_rankwise};
use crate::tools;

/// Runs a suite that checks Rankwise against an outside tool.
#[derive(clap::Args)]
pub struct Args {
    suite: Suite,

    /// Arguments for the suite's test runner, such as `-- -k digits`
    #[arg(last = true)]
    arguments: Vec<String>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Suite {
    /// The kmeans example against scikit-learn
    Kmeans,
}

pub fn main(args: &Args) -> Result<()> {
    match args.suite {
        Suite::Kmeans => tools::python()?
            .env("RANKWISE", build_rankwise()?)
            .env("KMEANS", build(&["--package", "rankwise", "--example", "kmeans"])?)
            .args(["-m", "pytest", "xtask/suites/kmeans"])
            .args(&args.arguments)
            .run(),
    }
}
