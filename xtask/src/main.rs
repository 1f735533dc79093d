//! Suites and benchmarks that need tools other than Rust: `cargo xtask --help`.

mod bench;
mod cluster;
mod command;
mod lint;
mod python;
mod suites;
mod targets;
mod tools;

use std::process::ExitCode;

use clap::Parser;

/// Suites and benchmarks that need tools other than Rust, which they install in a cache.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    Bench(bench::Args),
    Test(suites::Args),
    /// Checks the repository's Python with ruff and mypy, and that no crate needs a C compiler.
    Lint,
}

fn main() -> ExitCode {
    let result = match Task::parse() {
        Task::Bench(args) => bench::main(&args),
        Task::Test(args) => suites::main(&args),
        Task::Lint => lint::main(),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("xtask: {error:#}");
            ExitCode::FAILURE
        }
    }
}
