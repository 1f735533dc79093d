//! Installs outside tools in a cache that all checkouts share.

use std::env;
use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::command::{Run, cargo, root};

/// Written last, and holds the list that was installed. So an install that was interrupted, or
/// whose list has changed since, does not count.
const RECEIPT: &str = "rankwise-receipt";

/// Gives the prefix of the environment that `list` describes, installing it if need be.
///
/// `list` is a path in the repository: a conda environment file (`.yml`), or else pip's
/// requirements. Its stem names the environment.
pub fn install(list: &str) -> Result<PathBuf> {
    let list = root().join(list);
    install_in(&cache()?, &list, |prefix| {
        eprintln!("Installing {} in {}", list.display(), prefix.display());
        if list.extension().is_some_and(|extension| extension == "yml") {
            let mut create = Command::new("micromamba");
            create.args(["create", "--yes", "--quiet", "--prefix"]).arg(prefix);
            return create.arg("--file").arg(&list).run();
        }
        Command::new("python3").args(["-m", "venv"]).arg(prefix).run()?;
        let mut pip = Command::new(prefix.join("bin/pip"));
        pip.args(["install", "--quiet", "--disable-pip-version-check", "-r"]).arg(&list).run()
    })
}

/// Gives the prefix of a program from crates.io. `list` holds its name, `@` and its version.
pub fn install_crate(list: &str) -> Result<PathBuf> {
    let list = root().join(list);
    install_in(&cache()?, &list, |prefix| {
        let mut install = cargo();
        install.args(["install", "--locked", "--debug", "--root"]).arg(prefix);
        install.arg(fs::read_to_string(&list)?.trim()).run()
    })
}

/// The Python of the environment that the suites and the linters share.
pub fn python() -> Result<Command> {
    let mut python = Command::new(install("xtask/python.txt")?.join("bin/python"));
    python.current_dir(root());
    Ok(python)
}

/// `PATH`, with the programs of the environment at `prefix` first.
pub fn path_with(prefix: &Path) -> Result<OsString> {
    let path = env::var_os("PATH").unwrap_or_default();
    Ok(env::join_paths([prefix.join("bin")].into_iter().chain(env::split_paths(&path)))?)
}

/// Installs those with apt, which needs root, unless they are all there.
pub fn install_debian_packages(packages: &[&str]) -> Result<()> {
    let mut query = Command::new("dpkg-query");
    let found = query.args(["--show", "--showformat=${db:Status-Status}\n"]).args(packages);
    let states = found.output().map(|output| output.stdout).unwrap_or_default();
    if states == b"installed\n".repeat(packages.len()) {
        return Ok(());
    }
    eprintln!("Installing {}", packages.join(", "));
    let apt = |action| {
        let mut apt = Command::new("apt-get");
        apt.env("DEBIAN_FRONTEND", "noninteractive").args([action, "-qq"]);
        apt
    };
    apt("update").run()?;
    apt("install").arg("--no-install-recommends").args(packages).run()
}

fn install_in(
    cache: &Path,
    list: &Path,
    create: impl FnOnce(&Path) -> Result<()>,
) -> Result<PathBuf> {
    let wanted = fs::read(list).with_context(|| format!("cannot read {}", list.display()))?;
    let prefix = cache.join(list.file_stem().context("a list has a name")?);
    fs::create_dir_all(cache).with_context(|| format!("cannot create {}", cache.display()))?;
    let lock = File::create(prefix.with_extension("lock"))?;
    lock.lock()?;

    let receipt = prefix.join(RECEIPT);
    if fs::read(&receipt).is_ok_and(|installed| installed == wanted) {
        return Ok(prefix);
    }
    if prefix.exists() {
        // The receipt goes first, in case the removal is interrupted too.
        fs::write(&receipt, "")?;
        fs::remove_dir_all(&prefix)?;
    }
    // In place, not renamed afterwards: both kinds of environment record their own path.
    create(&prefix).with_context(|| format!("cannot install {}", list.display()))?;
    fs::write(receipt, wanted)?;
    Ok(prefix)
}

fn cache() -> Result<PathBuf> {
    let base = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|base| base.is_absolute());
    let base = base.or_else(|| Some(env::home_dir()?.join(".cache")));
    Ok(base.context("set HOME or XDG_CACHE_HOME")?.join("rankwise"))
}

#[cfg(test)]
mod tests {
    use anyhow::bail;

    use super::*;

    #[test]
    fn only_a_finished_install_of_the_same_list_counts() {
        let cache = tempfile::tempdir().unwrap();
        let list = cache.path().join("tool.txt");
        let installs = |succeeds: bool| {
            let mut created = false;
            let result = install_in(cache.path(), &list, |prefix| {
                created = true;
                fs::create_dir(prefix).expect("what an earlier install left is gone");
                if succeeds { Ok(()) } else { bail!("interrupted") }
            });
            assert_eq!(result.is_ok(), succeeds);
            created
        };
        fs::write(&list, "tool==1").unwrap();
        assert!(installs(false));
        assert!(installs(true));
        assert!(!installs(true));
        fs::write(&list, "tool==2").unwrap();
        assert!(installs(true));
    }
}
