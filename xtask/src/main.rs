//! Suites and benchmarks that need tools other than Rust: `cargo xtask --help`.

mod bench;
mod command;
mod tools;

use std::process::ExitCode;

use clap::Parser;

/// Suites and benchmarks that need tools other than Rust, which they install in a cache.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    Bench(bench::Args),
}

fn main() -> ExitCode {
    let result = match Task::parse() {
        Task::Bench(args) => bench::main(&args),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("xtask: {error:#}");
            ExitCode::FAILURE
        }
    }
}
