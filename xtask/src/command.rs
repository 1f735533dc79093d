//! Running other programs, cargo among them.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

/// The root of the repository.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask lies inside the workspace")
}

/// Runs a command to its end, and takes any status but success as an error.
pub trait Run {
    /// Lets the command print for itself.
    fn run(&mut self) -> Result<()>;
    /// Gives the command's standard output.
    fn read(&mut self) -> Result<String>;
}

impl Run for Command {
    fn run(&mut self) -> Result<()> {
        self.stdout(Stdio::inherit());
        finish(self).map(drop)
    }

    fn read(&mut self) -> Result<String> {
        Ok(String::from_utf8(finish(self.stdout(Stdio::piped()))?)?)
    }
}

fn finish(command: &mut Command) -> Result<Vec<u8>> {
    let name = command.get_program().display().to_string();
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot run {name}; is it installed?"))?;
    ensure!(output.status.success(), "{name} failed ({})", output.status);
    Ok(output.stdout)
}

/// The cargo that started this program, in the root of the repository.
pub fn cargo() -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.current_dir(root());
    cargo
}

/// A place for a build with another compiler or other flags, which would displace the usual one.
pub fn target_directory(name: &str) -> PathBuf {
    root().join(env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into())).join(name)
}

/// Builds the `rankwise` command for release, and gives its path.
pub fn build_rankwise() -> Result<PathBuf> {
    build(&["--bin", "rankwise"])
}

/// Builds one program for release, and asks cargo where it went.
pub fn build(selection: &[&str]) -> Result<PathBuf> {
    let built = programs(&[&["build", "--release"], selection].concat())?;
    Ok(built.into_iter().next().context("cargo built no program")?.path)
}

/// An executable that cargo has built.
pub struct Program {
    pub path: PathBuf,
    /// Its package's `Cargo.toml`.
    pub manifest: PathBuf,
    pub is_test: bool,
}

/// Runs cargo with these `arguments`, and gives the executables that it built.
pub fn programs(arguments: &[&str]) -> Result<Vec<Program>> {
    let messages =
        cargo().args(arguments).arg("--message-format=json-render-diagnostics").read()?;
    let program = |line| {
        let message: Value = serde_json::from_str(line).ok()?;
        Some(Program {
            path: message["executable"].as_str()?.into(),
            manifest: message["manifest_path"].as_str()?.into(),
            is_test: message["profile"]["test"].as_bool()?,
        })
    };
    Ok(messages.lines().filter_map(program).collect())
}
