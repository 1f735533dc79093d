//! The `rankwise` command, as a library that other front ends can embed.

mod bench;
mod explain;
mod fc;
mod run;
mod serve;
mod words;

use std::ffi::OsString;
use std::fmt::Display;
use std::io::{self, Write};
use std::sync::OnceLock;

use clap::error::ErrorKind::{InvalidValue, MissingRequiredArgument, ValueValidation};
use clap::{Parser, Subcommand};

/// Starts Rankwise jobs and times collectives.
#[derive(Parser)]
#[command(name = "rankwise", bin_name = "rankwise", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Starts a program as the ranks of one job on this host
    Run(run::Args),
    Bench(bench::Args),
    Explain(explain::Args),
    Fc(fc::Args),
    Serve(serve::Args),
}

impl Command {
    fn execute(self) -> anyhow::Result<u8> {
        match self {
            Self::Run(args) => run::main(args),
            Self::Bench(args) => bench::main(args),
            Self::Explain(args) => explain::main(&args),
            Self::Fc(args) => fc::main(&args),
            Self::Serve(args) => serve::main(&args),
        }
    }
}

/// Runs the command line `args`, whose first item is the program's name, and gives its exit status.
///
/// `run` forks and takes over signals until it returns, so the process must have no other thread.
pub fn main(args: impl IntoIterator<Item = OsString>) -> u8 {
    match Cli::try_parse_from(args).map(|cli| cli.command.execute()) {
        Ok(Ok(status)) => status,
        Ok(Err(error)) => {
            complain(&format!("{error:#}"));
            1
        }
        Err(error) => explain_usage(&error),
    }
}

/// [`main`] for a program that is more than this command. `again` is the command line that runs it.
pub fn embedded(again: Vec<OsString>, args: impl IntoIterator<Item = OsString>) -> u8 {
    let _ = AGAIN.set(again);
    main(args)
}

static AGAIN: OnceLock<Vec<OsString>> = OnceLock::new();

/// The command line that runs this command again, but for its arguments.
fn own_command() -> io::Result<Vec<OsString>> {
    AGAIN.get().cloned().map_or_else(|| Ok(vec![std::env::current_exe()?.into()]), Ok)
}

/// Prints help, the version or a mistake in the command line, and gives the exit status.
fn explain_usage(error: &clap::Error) -> u8 {
    if let ValueValidation | InvalidValue | MissingRequiredArgument = error.kind() {
        // The first paragraph names the argument and the fault; the rest is boilerplate.
        let text = error.to_string();
        let fault: Vec<_> =
            text.lines().map(str::trim).take_while(|line| !line.is_empty()).collect();
        complain(fault.join(" ").trim_start_matches("error: "));
    } else {
        // Help that is piped into `head` has nowhere to report a failed write.
        let _ = error.print();
    }
    if error.use_stderr() { 2 } else { 0 }
}

/// Unlike `eprintln!`, does not panic when stderr is closed.
fn complain(message: &str) {
    let _ = writeln!(io::stderr(), "rankwise: {message}");
}

fn write_lines(lines: impl IntoIterator<Item: Display>) -> anyhow::Result<()> {
    match lines.into_iter().try_for_each(|line| writeln!(io::stdout(), "{line}")) {
        // A reader such as `head` has had enough.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => Ok(result?),
    }
}
