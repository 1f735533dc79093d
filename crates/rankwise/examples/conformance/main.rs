//! Checks an installation: start it as you would your own program, under any launcher.
//!
//! ```text
//! srun -N 3 -n 8 target/release/examples/conformance
//! ```
//!
//! It compares every kind of call with an oracle. Each rank then prints a line of JSON with the
//! world's size, the ranks on each host, and a hash that depends on the number of ranks alone.
//! `--help` lists the failures that it can stage.

mod collectives;
mod failures;
mod groups;
mod kernels;
mod meshes;
mod messages;
mod oracle;
#[cfg(target_os = "linux")]
mod own_mpi;

use anyhow::Result;
use clap::Parser;
use oracle::Audit;
use rankwise::World;
use serde_json::{Value, json};
use std::io::Write;

/// Checks every kind of call against an oracle, or stages a failure.
#[derive(Parser)]
struct Args {
    #[command(subcommand)]
    scene: Option<Scene>,
}

#[derive(clap::Subcommand)]
enum Scene {
    /// Prints a hash of what each kernel gives, to compare with another build or processor
    Bits,
    /// One rank panics while the others wait for it
    Panic {
        rank: usize,
        /// The others sleep instead, for the launcher to end them
        #[arg(long)]
        unheeded: bool,
    },
    /// One rank returns while the others wait for it
    Return { rank: usize },
    /// All reduce until something fails, for you to kill a rank or cut a link, and then recover
    Endure,
    /// Each rank runs this program again as its child, which must find itself alone
    Parent,
    /// The program uses an MPI of its own as well
    #[cfg(target_os = "linux")]
    OwnMpi(own_mpi::Args),
}

/// One write, so that no launcher can mix two ranks' lines.
fn report(world: &World, event: &str, mut facts: Value) -> Result<()> {
    facts["event"] = event.into();
    facts["rank"] = world.members()[world.rank()].into();
    facts["size"] = world.size().into();
    Ok(std::io::stdout().write_all(format!("{facts}\n").as_bytes())?)
}

fn check(world: &World) -> Result<()> {
    let mut audit = Audit::default();
    for rows in [0, 1, 67, 40_001] {
        collectives::moving(world, rows, &mut audit)?;
        collectives::reducing(world, rows, &mut audit)?;
    }
    collectives::values(world)?;
    collectives::exact(world, &mut audit)?;
    messages::blocking(world, &mut audit)?;
    messages::non_blocking(world, &mut audit)?;
    groups::split(world, &mut audit)?;
    groups::hybrid(world)?;
    groups::commons(world, &mut audit)?;
    meshes::halos(world, &mut audit)?;
    groups::mismatch(world)?;
    let hosts = groups::hosts(world)?;
    let hash = format!("{:016x}", audit.of_all(world)?);
    report(world, "passed", json!({ "hosts": hosts, "hash": hash }))?;
    // Some launchers drop what a rank prints after another has ended.
    Ok(world.barrier()?)
}

fn parent(world: &World) -> Result<()> {
    let child = std::process::Command::new(std::env::current_exe()?).output()?;
    anyhow::ensure!(child.status.success(), "{}", String::from_utf8_lossy(&child.stderr));
    report(world, "child", json!({ "said": serde_json::from_slice::<Value>(&child.stdout)? }))?;
    check(world)
}

fn main() -> Result<()> {
    match Args::parse_from(rankwise::page::args()).scene {
        None => check(&rankwise::init()?),
        Some(Scene::Bits) => kernels::bits(&rankwise::init()?),
        Some(Scene::Panic { rank, unheeded }) => {
            failures::leave(rank, unheeded, || panic!("as staged"))
        }
        Some(Scene::Return { rank }) => failures::leave(rank, false, || ()),
        Some(Scene::Endure) => failures::endure(),
        Some(Scene::Parent) => parent(&rankwise::init()?),
        #[cfg(target_os = "linux")]
        Some(Scene::OwnMpi(args)) => own_mpi::run(&args),
    }
}
