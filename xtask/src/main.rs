//! Suites and benchmarks that need tools other than Rust: `cargo xtask --help`.

mod bench;
mod browser;
mod cluster;
mod command;
mod fortran;
mod hosts;
mod lint;
mod python;
mod suites;
mod targets;
mod tools;
mod torch;

use std::ffi::OsString;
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
    /// Runs a command on the head node of hosts that are namespaces of this machine; needs root.
    OnHosts {
        count: usize,
        #[arg(last = true, required = true)]
        command: Vec<OsString>,
    },
    /// Builds the browser's demo page, and serves it on this machine.
    Demo {
        /// Arguments for `rankwise serve`, such as `--port 0`
        #[arg(allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
}

fn main() -> ExitCode {
    let result = match Task::parse() {
        Task::Bench(args) => bench::main(&args),
        Task::Test(args) => suites::main(&args),
        Task::Lint => lint::main(),
        Task::OnHosts { count, command } => hosts::run(count, &command),
        Task::Demo { arguments } => browser::demo(&arguments),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("xtask: {error:#}");
            ExitCode::FAILURE
        }
    }
}
