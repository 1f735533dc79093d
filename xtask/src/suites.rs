//! `cargo xtask test`: the suites that `cargo test` leaves out.

use std::process::Command;

use anyhow::Result;

use crate::command::{Run, build, build_rankwise, cargo, target_directory};
use crate::{browser, cluster, fortran, python, targets, tools, torch};

/// Runs a suite that needs outside tools, a build of its own or much memory.
#[derive(clap::Args)]
pub struct Args {
    suite: Suite,

    /// Arguments for the suite's test runner, such as `-- -k digits`
    #[arg(last = true)]
    arguments: Vec<String>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Suite {
    /// The kmeans example against scikit-learn
    Kmeans,
    /// Every example on threads and processes, and with a rank killed
    Examples,
    /// Real Slurm, mpiexec and torchrun, and failures across network namespaces; needs root
    Cluster,
    /// The Python wheel, installed in a fresh environment, against NumPy; then `torch`
    Python,
    /// The wheel's back end for torch.distributed
    Torch,
    /// Coarray programs with gfortran 16 and 15, and the ways to build and start them
    Fortran,
    /// The transport's protocols, in every interleaving that loom finds
    Loom,
    /// The tests that need about 9 GiB of memory
    Large,
    /// Clippy for Linux, macOS and Windows, on the minimum Rust
    Targets,
    /// Web Workers in headless Chromium and in Node, the demo, and the npm package
    Browser,
}

pub fn main(Args { suite, arguments }: &Args) -> Result<()> {
    let mut runner = match suite {
        Suite::Kmeans => pytest("kmeans", &["kmeans"])?,
        Suite::Examples => pytest("examples", &["cg", "kmeans", "monte_carlo", "sample_sort"])?,
        Suite::Cluster => {
            let wire = build(&["--package", "rankwise-transport", "--test", "wire"])?;
            cluster::sandbox(pytest("cluster", &["conformance", "cg"])?.env("WIRE", wire))?
        }
        Suite::Python if arguments.is_empty() => return python::test(&[]).and(torch::test(&[])),
        Suite::Python => return python::test(arguments),
        Suite::Torch => return torch::test(arguments),
        Suite::Fortran => {
            let mut runner = pytest("fortran", &[])?;
            runner.envs(fortran::variables()?);
            runner
        }
        Suite::Loom => loom(),
        Suite::Large => large(),
        Suite::Targets => return targets::clippy(arguments),
        Suite::Browser => return browser::test(arguments),
    };
    runner.args(arguments).run()
}

/// Runs a directory of `xtask/suites`, which finds each program in a variable of its name.
fn pytest(directory: &str, examples: &[&str]) -> Result<Command> {
    let mut python = tools::python()?;
    python.env("RANKWISE", build_rankwise()?);
    for example in examples {
        python.env(example.to_uppercase(), build(&["--example", example])?);
    }
    python.args(["-m", "pytest", &format!("xtask/suites/{directory}")]);
    Ok(python)
}

fn loom() -> Command {
    let mut cargo = cargo();
    cargo.env("RUSTFLAGS", "--cfg loom").env("CARGO_TARGET_DIR", target_directory("loom"));
    cargo.args(["test", "--package", "rankwise-transport", "--lib", "--release", "--"]);
    cargo
}

fn large() -> Command {
    let mut cargo = cargo();
    // One at a time, or their needs would add up.
    cargo.args(["test", "--package", "rankwise", "--tests", "--", "--ignored", "--test-threads=1"]);
    cargo
}
