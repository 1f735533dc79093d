//! Builds the Python package, and installs it as a user would.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::command::{Run, root, target_directory};
use crate::tools;

fn maturin(prefix: &Path, arguments: &[&str], kind: &str) -> Result<PathBuf> {
    let out = target_directory(kind);
    if out.exists() {
        fs::remove_dir_all(&out)?;
    }
    Command::new(prefix.join("bin/maturin"))
        .env("PATH", tools::path_with(prefix)?)
        .args(arguments)
        .args(["--manifest-path", "crates/python/Cargo.toml", "--out"])
        .arg(&out)
        .current_dir(root())
        .run()?;
    Ok(fs::read_dir(&out)?.next().context("maturin built nothing")??.path())
}

/// Builds the wheel for release, and gives its path.
pub fn wheel() -> Result<PathBuf> {
    maturin(&tools::install("xtask/maturin.txt")?, &["build", "--release", "--locked"], "wheel")
}

/// Runs `cargo xtask test python`.
pub fn test(arguments: &[String]) -> Result<()> {
    let (prefix, wheel) = (tools::install("xtask/maturin.txt")?, wheel()?);
    let fresh = TempDir::new()?;
    let (environment, suite) =
        (fresh.path().join("environment"), root().join("xtask/suites/python"));
    let python = environment.join("bin/python");
    Command::new("python3").args(["-m", "venv", "--without-pip"]).arg(&environment).run()?;
    Command::new(prefix.join("bin/pip"))
        .arg("--python")
        .arg(&python)
        .args(["install", "--quiet", "--disable-pip-version-check", "--no-compile", "-r"])
        .args([&suite.join("requirements.txt"), &wheel])
        .run()?;
    Command::new(python)
        .env("PATH", tools::path_with(&environment)?)
        .env("WHEEL", wheel)
        .env("SDIST", maturin(&prefix, &["sdist"], "sdist")?)
        .env_remove("PYTHONPATH")
        .args(["-m", "pytest"])
        .arg(suite)
        .args(arguments)
        .current_dir(fresh.path())
        .run()
}
