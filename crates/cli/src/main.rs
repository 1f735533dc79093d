//! The `rankwise` command.

use std::process::ExitCode;

fn main() -> ExitCode {
    rankwise_cli::main(std::env::args_os()).into()
}
