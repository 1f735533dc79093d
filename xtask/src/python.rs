//! Builds the Python package, and installs it as a user would.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::command::{Run, root, target_directory};
use crate::tools;

/// Gives the one file that it builds, in a directory named for its `kind`.
fn maturin(arguments: &[&str], kind: &str) -> Result<PathBuf> {
    let (prefix, out) = (tools::install("xtask/maturin.txt")?, target_directory(kind));
    if out.exists() {
        fs::remove_dir_all(&out)?;
    }
    Command::new(prefix.join("bin/maturin"))
        .env("PATH", tools::path_with(&prefix)?)
        .args(arguments)
        .args(["--manifest-path", "crates/python/Cargo.toml", "--out"])
        .arg(&out)
        .current_dir(root())
        .run()?;
    Ok(fs::read_dir(&out)?.next().context("maturin built nothing")??.path())
}

/// Builds the wheel for release, and gives its path.
pub fn wheel() -> Result<PathBuf> {
    maturin(&["build", "--release", "--locked"], "wheel")
}

/// A new environment of `python`'s, made with these `options`, in which pip has installed `packages`.
pub fn environment(python: &Path, options: &[&str], packages: &[&OsStr]) -> Result<TempDir> {
    let environment = TempDir::new()?;
    let mut venv = Command::new(python);
    venv.args(["-m", "venv", "--without-pip"]).args(options).arg(environment.path()).run()?;
    Command::new(tools::install("xtask/maturin.txt")?.join("bin/pip"))
        .arg("--python")
        .arg(environment.path().join("bin/python"))
        .args(["install", "--quiet", "--disable-pip-version-check", "--no-compile"])
        .args(packages)
        .run()?;
    Ok(environment)
}

/// Runs `cargo xtask test python`.
pub fn test(arguments: &[String]) -> Result<()> {
    let (wheel, suite) = (wheel()?, root().join("xtask/suites/python"));
    let requirements = suite.join("requirements.txt");
    let packages = [OsStr::new("-r"), requirements.as_os_str(), wheel.as_os_str()];
    let fresh = environment(Path::new("python3"), &[], &packages)?;
    Command::new(fresh.path().join("bin/python"))
        .env("WHEEL", &wheel)
        .env("SDIST", maturin(&["sdist"], "sdist")?)
        .env_remove("PYTHONPATH")
        .env_remove("PYTHONDONTWRITEBYTECODE")
        .args(["-m", "pytest"])
        .arg(suite)
        .args(arguments)
        .current_dir(fresh.path())
        .run()
}
