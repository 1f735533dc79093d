//! `cargo xtask lint`: checks the repository's Python, its fuzz targets, and what its crates depend on.

use std::process::Command;

use anyhow::{Result, ensure};

use crate::command::{Run, root};
use crate::{suites, targets, tools};

pub fn main() -> Result<()> {
    let listing = Command::new("git")
        .args(["ls-files", "-z", "--cached", "--others", "--exclude-standard", "*.py", "*.pyi"])
        .current_dir(root())
        .read()?;
    // Git still lists a file that has been deleted but not yet staged.
    let all: Vec<_> = listing.split_terminator('\0').filter(|f| root().join(f).exists()).collect();
    let typed: Vec<_> = all.iter().copied().filter(|file| !is_test(file)).collect();

    // Every check runs, so that one pass shows all that there is to mend.
    let mut failed = Vec::new();
    for (check, files) in [("ruff check", &all), ("ruff format --check", &all), ("mypy", &typed)] {
        if !tools::python()?.arg("-m").args(check.split(' ')).args(files).status()?.success() {
            failed.push(check);
        }
    }
    ensure!(failed.is_empty(), "{} failed", failed.join(" and "));
    suites::fuzz::lint()?;
    targets::need_only_rust()
}

fn is_test(file: &str) -> bool {
    file.rsplit('/').next().is_some_and(|name| name.starts_with("test_") || name == "conftest.py")
}
