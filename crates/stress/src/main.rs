//! `stress --help` lists the ways in which this tries to break Rankwise.

use std::process::ExitCode;

fn main() -> ExitCode {
    #[cfg(target_os = "linux")]
    let outcome = rankwise_stress::main();
    #[cfg(not(target_os = "linux"))]
    let outcome = Err::<(), _>("it needs Linux");
    outcome
        .inspect_err(|error| eprintln!("stress: {error:#}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
