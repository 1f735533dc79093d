//! The platforms that Rankwise is compiled for, and the checks that need none of them at hand.

use std::process::Command;

use anyhow::{Result, ensure};

use crate::command::{Run, cargo, root, target_directory};
use crate::tools;

/// `oldest-rust.yml` installs the standard library of each.
const TARGETS: [&str; 4] = [
    "x86_64-unknown-linux-gnu",
    "aarch64-unknown-linux-gnu",
    "aarch64-apple-darwin",
    "x86_64-pc-windows-msvc",
];

/// The minimum Rust's cargo, in the root of the repository.
pub fn oldest_cargo() -> Result<Command> {
    cargo_of("xtask/oldest-rust.yml", "oldest-rust")
}

/// The cargo that `list` installs, with a target directory of this `name`.
pub fn cargo_of(list: &str, name: &str) -> Result<Command> {
    let prefix = tools::install(list)?;
    let mut cargo = Command::new(prefix.join("bin/cargo"));
    cargo.env("PATH", tools::path_with(&prefix)?).current_dir(root());
    cargo.env("CARGO_TARGET_DIR", target_directory(name));
    Ok(cargo)
}

/// Lints the crates, with their tests and examples, for every target on the minimum Rust.
pub fn clippy(arguments: &[String]) -> Result<()> {
    oldest_cargo()?
        .args(["clippy", "--all-targets", "--keep-going"])
        .args(target_options())
        .args(arguments)
        .args(["--", "-D", "warnings"])
        .run()
}

/// Fails if building or testing the crates would run a C compiler, on any target.
pub fn need_only_rust() -> Result<()> {
    let packages = cargo().args(["tree", "--prefix", "none"]).args(target_options()).read()?;
    ensure!(
        !packages.lines().any(|package| package.starts_with("cc v")),
        "a dependency needs a C compiler; `cargo tree --invert cc` shows which"
    );
    Ok(())
}

fn target_options() -> impl Iterator<Item = &'static str> {
    TARGETS.into_iter().flat_map(|target| ["--target", target])
}
