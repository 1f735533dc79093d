//! `cargo xtask test`: the suites that `cargo test` leaves out.

mod aarch64;
pub mod fuzz;

use std::process::Command;

use anyhow::{Context, Result};

use crate::command::{Run, build, build_rankwise, cargo, programs, root, target_directory};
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
    /// The tests on threads, under ThreadSanitizer
    Tsan,
    /// Each parser under libFuzzer; takes parsers' names and its flags, as `-- pmi -max_total_time=600`
    Fuzz,
    /// The tests for aarch64 under qemu, and its results against this machine's, bit for bit
    Aarch64,
    /// 256 ranks, ten times the size, cgroups, no /dev/shm, 2 GiB over TCP and MPI; needs root
    Limits,
    /// The tests that need about 9 GiB of memory
    Large,
    /// Clippy for Linux, macOS and Windows, on the minimum Rust
    Targets,
    /// Web Workers in headless Chromium and in Node, the demo, and the npm package
    Browser,
    /// Installs each package outside the checkout, as built here and from a git URL, and runs a job
    Package,
}

pub fn main(Args { suite, arguments }: &Args) -> Result<()> {
    let mut runner = match suite {
        Suite::Kmeans => pytest("kmeans", &["kmeans"])?,
        Suite::Examples => pytest("examples", &["cg", "kmeans", "monte_carlo", "sample_sort"])?,
        Suite::Cluster => {
            let wire = build(&["--test", "wire"])?;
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
        Suite::Package => package()?,
        Suite::Loom => loom(),
        Suite::Tsan => tsan()?,
        Suite::Fuzz => return fuzz::test(arguments),
        Suite::Aarch64 => return aarch64::test(arguments),
        Suite::Limits => limits()?,
        Suite::Large => return large(arguments),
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

fn package() -> Result<Command> {
    let mut python = tools::python()?;
    python.env("OLDEST_RUST", tools::install("xtask/oldest-rust.yml")?);
    python.env("MATURIN", tools::install("xtask/maturin.txt")?.join("bin/maturin"));
    python.env("FC", fortran::compiler(16)?);
    python.args(["-m", "pytest", "xtask/suites/package"]);
    Ok(python)
}

fn loom() -> Command {
    let mut cargo = cargo();
    cargo.env("RUSTFLAGS", "--cfg loom").env("CARGO_TARGET_DIR", target_directory("loom"));
    cargo.args(["test", "--package", "rankwise-transport", "--lib", "--release", "--"]);
    cargo
}

/// The library's tests of its API and of the transport, which the checkers run.
const CORE_TESTS: [&str; 8] =
    ["-p", "rankwise", "-p", "rankwise-transport", "--test", "api", "--test", "conformance"];

/// Those measure time and memory, or await a deadlock, which is never reported while a checker has a
/// thread of its own in the process.
const UNCHECKED: [&str; 5] =
    ["--", "--skip", "linux::", "--skip", "a_neighbour_that_is_in_another_call"];

fn tsan() -> Result<Command> {
    let mut cargo = targets::cargo_of("xtask/rust-source.yml", "tsan")?;
    // It sees only those system calls that pass through libc.
    cargo.env("RUSTC_BOOTSTRAP", "1").env("RUSTFLAGS", "-Zsanitizer=thread --cfg rustix_use_libc");
    // Some tests ask for more memory than there is.
    cargo.env("TSAN_OPTIONS", "allocator_may_return_null=1").env("RANKWISE_TEST_THREADS_ONLY", "1");
    cargo.args(["test", "-Zbuild-std", "--target", "x86_64-unknown-linux-gnu"]).args(CORE_TESTS);
    cargo.args(UNCHECKED);
    Ok(cargo)
}

/// The launcher's ignored tests, one at a time, in a network of their own.
fn limits() -> Result<Command> {
    tools::install_debian_packages(&["iproute2"])?;
    let built = programs(&["test", "--no-run", "--test", "run"])?;
    let tests = built.iter().find(|program| program.is_test).context("cargo built no test")?;
    let mut sandbox = Command::new("unshare");
    sandbox.args(["--net", "sh", "-c", r#"ip link set lo up && exec "$@""#, "sh"]).arg(&tests.path);
    sandbox.env("MPIEXEC", tools::install("bench/peers/mpich.yml")?.join("bin/mpiexec"));
    sandbox.args(["--ignored", "--nocapture", "--test-threads=1"]);
    Ok(sandbox)
}

/// The library's ignored tests. They are built just as `cargo test` builds them, since
/// `--package` would turn on other features, and so compile everything again.
fn large(arguments: &[String]) -> Result<()> {
    let library = root().join("crates/rankwise");
    for program in programs(&["test", "--no-run"])? {
        if program.is_test && program.manifest.starts_with(&library) {
            // One at a time, or their needs would add up.
            let mut tests = Command::new(program.path);
            tests.current_dir(&library).args(["--ignored", "--test-threads=1"]);
            tests.args(arguments).run()?;
        }
    }
    Ok(())
}
