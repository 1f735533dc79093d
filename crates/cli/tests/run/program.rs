//! Lets a test be its own rank program: it starts this test binary under the launcher, and takes
//! the other branch there.

use std::{env, process, thread};

use rankwise::World;

use crate::harness::{Setup, run};

/// Set in a rank. It holds the number of the case to run.
pub const AS_RANK: &str = "RUN_TEST_AS_RANK";

/// The exit status of a rank that got a Rankwise error.
pub const VICTIM: i32 = 3;

/// In a rank, runs `program` and exits. In the test, gives a job of such ranks.
pub fn job(options: &str, program: impl FnOnce(&World) -> rankwise::Result<()>) -> Setup {
    case(options, 0, |_| program(&rankwise::init()?))
}

/// The same for a program that makes its own world, and has several cases.
pub fn case(
    options: &str,
    number: usize,
    program: impl FnOnce(usize) -> rankwise::Result<()>,
) -> Setup {
    case_under(|| run(options), number, program)
}

/// The same under any `launcher`.
pub fn case_under(
    launcher: impl FnOnce() -> Setup,
    number: usize,
    program: impl FnOnce(usize) -> rankwise::Result<()>,
) -> Setup {
    if let Ok(number) = env::var(AS_RANK) {
        let result = program(number.parse().unwrap());
        process::exit(result.inspect_err(|error| eprintln!("{error}")).map_or(VICTIM, |()| 0));
    }
    // The test harness names each test's thread after it.
    let test = thread::current().name().unwrap().to_owned();
    launcher()
        .arg(env::current_exe().unwrap())
        .args([&test, "--exact", "--nocapture", "--quiet", "--include-ignored"])
        .with(|command| command.env(AS_RANK, number.to_string()).env("RUST_BACKTRACE", "0"))
}
