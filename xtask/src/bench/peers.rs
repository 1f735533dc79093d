//! The MPIs: where each comes from, and its best settings on one host.

use std::env;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::Result;

use crate::command::{Run, root};
use crate::tools;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Peer {
    #[value(name = "openmpi")]
    OpenMpi,
    Mpich,
    #[value(name = "impi")]
    IntelMpi,
}

impl Peer {
    pub fn name(self) -> &'static str {
        match self {
            Self::OpenMpi => "Open MPI",
            Self::Mpich => "MPICH",
            Self::IntelMpi => "Intel MPI",
        }
    }

    /// Why this peer cannot race, if it cannot.
    pub fn excuse(self, crowded: bool) -> Option<&'static str> {
        match self {
            Self::Mpich if crowded => Some("with more ranks than cores a call takes milliseconds"),
            Self::IntelMpi if !cfg!(target_arch = "x86_64") => Some("it exists only for x86-64"),
            _ => None,
        }
    }

    /// Installs the peer if need be, and gives its prefix.
    pub fn install(self) -> Result<PathBuf> {
        tools::install(match self {
            Self::OpenMpi => "bench/peers/openmpi.yml",
            Self::Mpich => "bench/peers/mpich.yml",
            Self::IntelMpi => "bench/peers/impi.txt",
        })
    }

    /// Installs the peer, builds `bench/mpi` against it in `scratch`, and gives the command that
    /// launches that. `crowded` means that the ranks outnumber the cores.
    pub fn launcher(self, ranks: usize, crowded: bool, scratch: &Path) -> Result<Command> {
        let prefix = self.install()?;
        let mut command = self.mpiexec(&prefix, crowded)?;
        command.arg("-n").arg(ranks.to_string()).arg(compile(&prefix, scratch)?);
        Ok(command)
    }

    /// The launcher at `prefix`, with the peer's best settings.
    pub fn mpiexec(self, prefix: &Path, crowded: bool) -> Result<Command> {
        let mut command = confined(&prefix.join("bin/mpiexec"));
        // The launchers look for their own helpers on the path.
        command.env("PATH", tools::path_with(prefix)?);
        match self {
            Self::OpenMpi => {
                command.args("--allow-run-as-root --mca pml ob1 --mca btl self,sm".split(' '));
                let placement = match crowded {
                    true => "--oversubscribe --bind-to none --mca mpi_yield_when_idle 1",
                    false => "--bind-to core",
                };
                command.args(placement.split(' '));
            }
            Self::Mpich => {
                command.args("-launcher fork -hosts 127.0.0.1 -iface lo -bind-to core".split(' '));
            }
            Self::IntelMpi => {
                command.args("-launcher fork -hosts 127.0.0.1".split(' '));
                command.env("I_MPI_ROOT", prefix);
                command.envs([("I_MPI_FABRICS", "shm"), ("I_MPI_HYDRA_IFACE", "lo")]);
                match crowded {
                    true => command.envs([("I_MPI_THREAD_YIELD", "2"), ("I_MPI_SPIN_COUNT", "1")]),
                    false => command.envs([("I_MPI_PIN", "on"), ("I_MPI_PIN_DOMAIN", "core")]),
                };
            }
        }
        Ok(command)
    }
}

/// Builds `bench/mpi` against the MPI at `prefix`.
pub fn compile(prefix: &Path, scratch: &Path) -> Result<PathBuf> {
    let entries = fs::read_dir(root().join("bench/mpi"))?.map(|entry| Ok(entry?.path()));
    let mut sources = entries.collect::<Result<Vec<_>>>()?;
    sources.retain(|source| source.extension().is_some_and(|extension| extension == "c"));
    compile_sources(prefix, &sources, &scratch.join("serve"))
}

/// Gives the program, whose name is `stem` and the MPI's. One that an earlier race built is kept.
pub fn compile_sources(prefix: &Path, sources: &[PathBuf], stem: &Path) -> Result<PathBuf> {
    let program = stem.with_extension(prefix.file_name().unwrap_or_default());
    if program.exists() {
        return Ok(program);
    }
    let mut compiler = Command::new(env::var_os("CC").unwrap_or_else(|| "cc".into()));
    compiler.args(["-O3", "-march=native", "-fopenmp-simd", "-Wall", "-o"]);
    compiler.arg(&program).args(sources);
    let libraries = prefix.join("lib");
    let mut run_path = OsString::from("-Wl,-rpath,");
    run_path.push(&libraries);
    compiler.arg("-I").arg(prefix.join("include")).arg("-L").arg(libraries).arg(run_path);
    compiler.args(["-lmpi", "-lm"]).run()?;
    Ok(program)
}

/// A command for `program`, in a network namespace with only loopback if this user may make one.
/// MPI launchers listen on every interface, which a benchmark on one host has no need to expose.
pub fn confined(program: &Path) -> Command {
    let unshare = |options: &[&str], program: &Path| {
        let mut command = Command::new("unshare");
        command.args(options).args(["sh", "-c", r#"ip link set lo up && exec "$@""#, "sh"]);
        command.arg(program);
        command
    };
    let permitted = |options: &&[&str]| {
        let probe = unshare(options, Path::new("true")).stderr(Stdio::null()).status();
        probe.is_ok_and(|status| status.success())
    };
    match [&["--net"][..], &["--net", "--map-root-user"]].into_iter().find(permitted) {
        Some(options) => unshare(options, program),
        None => Command::new(program),
    }
}
