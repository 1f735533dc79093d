//! Building what runs in a browser: `cargo xtask demo` and `cargo xtask test browser`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::command::{Run, build, build_rankwise, root, target_directory};
use crate::{targets, tools};

const TARGET: &str = "wasm32-unknown-unknown";
/// The files of `web` that the site has as they are.
const FILES: [&str; 4] =
    ["demo/index.html", "demo/style.css", "dist/rankwise.js", "tests/blank.html"];

/// A program in `web`. npm finds its manifest above that, where an install from git needs it.
pub fn in_web(program: &str) -> Command {
    let mut command = Command::new(program);
    command.current_dir(root().join("web"));
    command
}

pub fn bundle(source: &str, output: &Path, options: &[&str]) -> Result<()> {
    let mut esbuild = in_web("npx");
    esbuild.args(["--no", "--", "esbuild", "--bundle", "--format=esm", "--log-level=warning"]);
    esbuild.arg(source).arg(format!("--outfile={}", output.display())).args(options).run()
}

/// Builds the npm package, and a folder to serve. That has the demo, and a module for each of
/// `programs`, which are `rankwise-web`'s binaries or `examples/` and an example's name.
pub fn site(programs: &[&str]) -> Result<PathBuf> {
    in_web("npm").args(["ci", "--prefer-offline", "--loglevel=error"]).run()?;
    let site = target_directory("site");
    bundle("demo/demo.ts", &site.join("demo.js"), &[])?;

    let mut cargo = targets::oldest_cargo()?;
    cargo.args(["build", "--release", "--target", TARGET, "-p", "rankwise", "-p", "rankwise-web"]);
    for program in programs {
        cargo.args(
            program.strip_prefix("examples/").map_or(["--bin", program], |e| ["--example", e]),
        );
    }
    cargo.run()?;
    let built = target_directory("oldest-rust").join(TARGET).join("release");
    let modules = programs.iter().map(|program| built.join(program).with_extension("wasm"));
    for file in modules.chain(FILES.map(|file| root().join("web").join(file))) {
        fs::copy(&file, site.join(file.file_name().context("a file has a name")?))
            .with_context(|| format!("cannot copy {}", file.display()))?;
    }
    Ok(site)
}

/// Node, with what `web/tests/support.js` needs to open a site of `programs` in Chromium.
pub fn node(programs: &[&str]) -> Result<Command> {
    tools::install_debian_packages(&["chromium"])?;
    let mut node = in_web("node");
    node.env("SITE", site(programs)?).env("RANKWISE", build_rankwise()?);
    Ok(node)
}

/// Builds the demo page and serves it.
pub fn demo(arguments: &[String]) -> Result<()> {
    let site = site(&["plate"])?;
    Command::new(build_rankwise()?).arg("serve").arg(site).args(arguments).run()
}

/// Lints the Rust and the TypeScript, and runs the tests with `arguments` for Node.
pub fn test(arguments: &[String]) -> Result<()> {
    let mut clippy = targets::oldest_cargo()?;
    clippy.args(["clippy", "--target", TARGET, "-p", "rankwise", "-p", "rankwise-web"]);
    clippy.args(["--lib", "--bins", "--examples", "--", "-D", "warnings"]).run()?;

    let mut node = node(&["plate", "scenes", "examples/conformance"])?;
    in_web("npm").args(["run", "--silent", "check"]).run()?;
    for example in ["conformance", "heat"] {
        node.env(example.to_uppercase(), build(&["--example", example])?);
    }
    // One file at a time, since some tests measure the CPU time of waiting.
    node.args(["--test", "--test-concurrency=1", "--test-timeout=300000", "--test-reporter=spec"]);
    node.args(arguments)
        .args(["jobs", "library", "pages", "symbol"].map(|name| format!("tests/{name}.test.js")))
        .run()
}
