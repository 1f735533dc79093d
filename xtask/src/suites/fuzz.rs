//! `cargo xtask test fuzz`: each of the parsers that `fuzz/main.rs` lists, under libFuzzer.

use std::fs;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::command::{Run, cargo, root, target_directory};
use crate::tools;

const TARGET: &str = "x86_64-unknown-linux-gnu";
/// A later flag of the user's overrides one of these.
const FLAGS: [&str; 5] =
    ["-max_total_time=30", "-max_len=2048", "-timeout=20", "-verbosity=0", "-print_final_stats=1"];

/// Cargo in the fuzzer's workspace, which takes the main one's versions of what they share.
fn workspace() -> Result<Command> {
    fs::copy(root().join("Cargo.lock"), root().join("fuzz/Cargo.lock"))?;
    let mut cargo = cargo();
    cargo.current_dir(root().join("fuzz")).env("CARGO_TARGET_DIR", target_directory("fuzz"));
    Ok(cargo)
}

/// Keeps the targets compiling, with no need for libFuzzer itself.
pub fn lint() -> Result<()> {
    workspace()?.args(["fmt", "--check"]).run()?;
    let mut clippy = workspace()?;
    clippy.env("RUSTFLAGS", "--cfg fuzzing -D warnings");
    clippy.args(["clippy", "--no-default-features"]).run()
}

/// `arguments` are names of parsers, and flags for libFuzzer.
pub fn test(arguments: &[String]) -> Result<()> {
    let mut build = workspace()?;
    build.env("PATH", tools::path_with(&tools::install_crate("xtask/cargo-fuzz.txt")?)?);
    build.args(["fuzz", "build", "--fuzz-dir", ".", "--sanitizer", "none", "--target", TARGET]);
    build.args(["--codegen-units", "16"]).run()?;

    let program = target_directory("fuzz").join(TARGET).join("release/parsers");
    let all = Command::new(&program).read()?;
    let (flags, names): (Vec<_>, Vec<_>) =
        arguments.iter().map(String::as_str).partition(|word| word.starts_with('-'));
    let mut failed = Vec::new();
    for name in if names.is_empty() { all.lines().collect() } else { names } {
        ensure!(all.lines().any(|known| known == name), "no parser is {name}; there are\n{all}");
        // The corpus grows from run to run, and an input that fails is left beside it.
        let directory = target_directory("fuzz").join("parsers").join(name);
        fs::create_dir_all(directory.join("corpus"))?;
        eprintln!("==> {name}");
        let mut fuzzer = Command::new(&program);
        fuzzer.env("RANKWISE_PARSER", name).current_dir(&directory).arg("corpus").args(FLAGS);
        fuzzer.arg(format!("-dict={}", root().join("fuzz/words.dict").display()));
        if fuzzer.args(&flags).run().is_err() {
            failed.push(directory.display().to_string());
        }
    }
    ensure!(failed.is_empty(), "inputs that fail are in {}", failed.join(", "));
    Ok(())
}
