//! `cargo xtask test aarch64`: the library for 64-bit Arm, under qemu.
//!
//! That shows other instructions, and other code wherever the source depends on the processor. It
//! does not show a weaker order of memory: loom does.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::{CORE_TESTS, UNCHECKED};
use crate::command::{Run, programs, target_directory};
use crate::{targets, tools};

const TARGET: &str = "aarch64-unknown-linux-gnu";
const LIBRARIES: &str = "/usr/aarch64-linux-gnu";
const EXAMPLES: [&str; 4] = ["--example", "conformance", "--example", "cg"];

/// A test starts its own binary again for each rank, so the kernel must know to use qemu for those
/// too. From Linux 6.7 a user namespace can tell it that, for itself alone. The rule matches the
/// field of an ELF header that names the processor.
const RUNNER: &str = r#"mount -t binfmt_misc none /proc/sys/fs/binfmt_misc &&
    printf %s ':aarch64:M:18:\xb7\x00::/usr/bin/qemu-aarch64:' >/proc/sys/fs/binfmt_misc/register &&
    exec "$@""#;

/// The launcher's options, and the example with its arguments.
const JOBS: [(&str, &str); 5] = [
    ("-n 3", "conformance"),
    ("-n 3 --transport tcp", "conformance"),
    ("-n 1", "conformance bits"),
    ("-n 5", "conformance bits"),
    ("-n 2", "cg --side 60 --threads 2"),
];

pub fn test(arguments: &[String]) -> Result<()> {
    tools::install_debian_packages(&[
        "gcc-aarch64-linux-gnu",
        "libc6-dev-arm64-cross",
        "qemu-user",
    ])?;
    cross_cargo()?
        .args(["build", "--target", TARGET])
        .args(&CORE_TESTS[..4])
        .args(EXAMPLES)
        .run()?;
    compare_bits()?;

    let runner = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c", RUNNER, "sh"];
    let runner = format!("target.{TARGET}.runner={}", serde_json::to_string(&runner)?);
    let mut cargo = cross_cargo()?;
    cargo.args(["test", "--target", TARGET, "--config", &runner]).args(CORE_TESTS);
    cargo.args(UNCHECKED).args(arguments).run()
}

fn cross_cargo() -> Result<Command> {
    let mut cargo = targets::oldest_cargo()?;
    cargo.env("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER", "aarch64-linux-gnu-gcc");
    cargo.env("QEMU_LD_PREFIX", LIBRARIES);
    Ok(cargo)
}

fn compare_bits() -> Result<()> {
    let built = programs(&[&["build", "--bin", "rankwise"][..], &EXAMPLES].concat())?;
    let native = |name: &str| -> Result<&PathBuf> {
        built
            .iter()
            .map(|program| &program.path)
            .find(|path| path.ends_with(name))
            .context("unbuilt")
    };
    for (options, job) in JOBS {
        let (example, arguments) = job.split_once(' ').unwrap_or((job, ""));
        let lines = |program: &[&Path]| -> Result<Vec<String>> {
            let mut launcher = Command::new(native("rankwise")?);
            launcher.arg("run").args(options.split(' ')).env("QEMU_LD_PREFIX", LIBRARIES);
            let printed = launcher.args(program).args(arguments.split_whitespace()).read()?;
            let mut lines = Vec::from_iter(printed.lines().map(str::to_owned));
            lines.sort();
            Ok(lines)
        };
        let foreign = target_directory("oldest-rust").join(TARGET).join("debug/examples");
        let here = lines(&[native(example)?])?;
        let there = lines(&[Path::new("qemu-aarch64"), &foreign.join(example)])?;
        let differing = here.iter().zip(&there).find(|(here, there)| here != there);
        ensure!(!here.is_empty() && here == there, "{options} {job} differs: {differing:?}");
        println!("{options} {job}: {} lines are the same", here.len());
    }
    Ok(())
}
