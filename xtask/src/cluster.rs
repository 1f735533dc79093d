//! `cargo xtask test cluster`: installs the launchers, and runs their suite in a sandbox.

use std::process::Command;

use anyhow::{Result, ensure};

use crate::command::root;
use crate::tools;

/// Slurm finds PMIx by the name that only the development package has.
const DEBIAN_PACKAGES: [&str; 6] =
    ["iproute2", "libpmix-dev", "munge", "slurm-client", "slurmctld", "slurmd"];

/// Each launcher's list of packages, and the variable that gives the suite its prefix.
const LAUNCHERS: [(&str, &str); 4] = [
    ("OPENMPI", "bench/peers/openmpi.yml"),
    ("MPICH", "bench/peers/mpich.yml"),
    ("IMPI", "bench/peers/impi.txt"),
    ("TORCH", "xtask/suites/cluster/torch.yml"),
];

/// Installs what the suite needs, and gives `pytest` namespaces of its own. So it reaches no real
/// network, and however it ends, the kernel takes its daemons, links and mounts with it.
pub fn sandbox(pytest: &Command) -> Result<Command> {
    ensure!(rustix::process::geteuid().is_root(), "the cluster suite needs root");
    tools::install_debian_packages(&DEBIAN_PACKAGES)?;

    let mut sandbox = Command::new("unshare");
    sandbox.args(["--net", "--uts", "--ipc", "--pid", "--mount-proc", "--kill-child"]);
    // The shell stays as the first process, to reap orphans.
    sandbox.args(["sh", "-c", r#""$@"; exit $?"#, "sh"]);
    sandbox.arg(std::env::current_exe()?).args(["on-hosts", "3", "--"]);
    sandbox.arg(pytest.get_program()).args(pytest.get_args()).current_dir(root());
    sandbox.envs(pytest.get_envs().filter_map(|(name, value)| Some((name, value?))));
    for (variable, list) in LAUNCHERS {
        sandbox.env(variable, tools::install(list)?);
    }
    Ok(sandbox)
}
