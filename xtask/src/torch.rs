//! PyTorch with the wheel beside it, for the back end's suite and its benchmark.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use tempfile::TempDir;

use crate::bench::confined;
use crate::command::{Run, root};
use crate::{python, tools};

pub struct Torch {
    interpreter: PathBuf,
    /// Holds what is added, so that the shared environment stays as it was installed.
    extras: TempDir,
}

impl Torch {
    pub fn install() -> Result<Self> {
        let interpreter = tools::install("xtask/suites/cluster/torch.yml")?.join("bin/python");
        let torch = Self { interpreter, extras: TempDir::new()? };
        // PyTorch's environment has NumPy.
        torch.add([OsStr::new("--no-deps"), python::wheel()?.as_os_str()])?;
        Ok(torch)
    }

    fn add<'a>(&self, packages: impl IntoIterator<Item = &'a OsStr>) -> Result<()> {
        let mut pip = Command::new(&self.interpreter);
        pip.args(["-m", "pip", "install", "--quiet", "--disable-pip-version-check"]);
        pip.args(["--root-user-action=ignore", "--upgrade", "--target"]).arg(self.extras.path());
        pip.args(packages).run()
    }

    /// Its Python, with only loopback if that can be had: PyTorch's store listens everywhere.
    pub fn python(&self) -> Command {
        let mut python = confined(&self.interpreter);
        python.env("PYTHONPATH", self.extras.path()).env("GLOO_SOCKET_IFNAME", "lo");
        python.current_dir(root());
        python
    }
}

/// Runs `cargo xtask test torch`.
pub fn test(arguments: &[String]) -> Result<()> {
    let torch = Torch::install()?;
    torch.add([OsStr::new("pytest==9.2.*")])?;
    // PyTorch warns of its own use of what it has deprecated.
    let pytest = ["-m", "pytest", "-W", "ignore::DeprecationWarning", "xtask/suites/pytorch"];
    torch.python().args(pytest).args(arguments).run()
}
