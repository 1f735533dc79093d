//! `cargo xtask bench --fortran`: races the coarray runtime against OpenCoarrays and GCC's own.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::peers::confined;
use super::race::{Entry, Race};
use super::results::{Case, Results};
use super::{Args, table};
use crate::command::{Run, root};
use crate::fortran::compiler;

/// What is to be twice as fast as the faster peer. The rest is to be no slower.
const GRID: [&str; 5] = ["co_sum", "co_max", "co_reduce", "sync_all", "sync_images"];
const BESIDE: [&str; 6] =
    ["co_broadcast", "strided_co_sum", "put", "get", "strided_put", "strided_get"];
/// At 16 MiB a call of OpenCoarrays takes up to a second in the cases beside the grid.
const LARGEST_BESIDE: u64 = 1 << 20;

pub fn main(args: &Args, rankwise: &Path, scratch: &Path) -> Result<()> {
    let (ranks, gfortran) = (args.ranks(), compiler(16)?);
    let cases = cases(args, rankwise)?;
    let peers = vec![open_coarrays(ranks, scratch)?, caf_shmem(&gfortran, ranks, scratch)?];

    let program = compile(Command::new(rankwise).env("FC", &gfortran).arg("fc"), &[], scratch)?;
    let mut launcher = Command::new(rankwise);
    launcher.args(["run", "--no-tags", "-n", &ranks.to_string()]);
    launcher.arg(program).arg(env!("CARGO_PKG_VERSION"));

    let (rounds, time, modes) = (args.rounds.get(), args.time, vec![("Rankwise", launcher)]);
    let page = page(&Race { ranks, rounds, time, peers, modes }.run(cases)?);
    println!("{page}");
    args.directory(&["--fortran"]).map_or(Ok(()), |at| super::save(&at, "fortran.md", &page))
}

fn cases(args: &Args, rankwise: &Path) -> Result<Vec<Case>> {
    let only: Vec<_> = args.only.iter().flat_map(|names| names.split(',')).map(str::trim).collect();
    let names = GRID.into_iter().chain(BESIDE);
    for name in &only {
        let known = || Vec::from_iter(names.clone()).join(", ");
        ensure!(names.clone().any(|known| known == *name), "{name:?} is not one of {}", known());
    }
    let sizes = super::list_cases(&["all-reduce".into()], &args.sizes, rankwise, args.ranks())?;
    let mut cases = Vec::new();
    for name in names.filter(|name| only.is_empty() || only.contains(name)) {
        let case =
            |bytes, size| Case { collective: name.into(), bytes, size, grid: GRID.contains(&name) };
        if name.starts_with("sync") {
            cases.push(case(0, String::new()));
            continue;
        }
        let is_wanted = |case: &Case| {
            let is_usual = case.grid || case.bytes <= LARGEST_BESIDE || !args.sizes.is_empty();
            is_usual && !(name.starts_with("strided") && case.bytes == 8)
        };
        cases
            .extend(sizes.iter().map(|like| case(like.bytes, like.size.clone())).filter(is_wanted));
    }
    Ok(cases)
}

/// Builds the program in a directory of its own, since modules differ between compilers.
fn compile(compiler: &mut Command, libraries: &[&Path], scratch: &Path) -> Result<PathBuf> {
    let directory = tempfile::tempdir_in(scratch)?.keep();
    compiler.current_dir(&directory).args(["-O3", "-fcoarray=lib", "-o", "race"]);
    compiler.arg(root().join("bench/fortran/race.f90")).args(libraries).run()?;
    Ok(directory.join("race"))
}

/// The first word of a program's `--version` that begins with a digit.
fn version(program: &Path) -> Result<String> {
    let text = Command::new(program).arg("--version").read()?;
    let word = text.split([' ', '\n', ')']).find(|word| word.starts_with(char::is_numeric));
    Ok(word.context("it gives no version")?.into())
}

fn open_coarrays(images: usize, scratch: &Path) -> Result<Entry> {
    let caf = Path::new("caf");
    let version = version(caf).context("apt install gfortran libcoarrays-openmpi-dev")?;
    let program = compile(&mut Command::new(caf), &[], scratch)?;
    let mut launcher = confined(Path::new("mpiexec.openmpi"));
    launcher.args("--allow-run-as-root --mca pml ob1 --mca btl self,vader".split(' '));
    let placement = match images > super::cores() {
        true => "--oversubscribe --bind-to none --mca mpi_yield_when_idle 1",
        false => "--bind-to core",
    };
    launcher.args(placement.split(' ')).args(["-n", &images.to_string()]).arg(program).arg(version);
    Ok(("OpenCoarrays", launcher))
}

fn caf_shmem(gfortran: &Path, images: usize, scratch: &Path) -> Result<Entry> {
    let library = fetch_caf_shmem(scratch).context("cannot get libcaf_shmem.a from Debian sid")?;
    let mut launcher = Command::new(compile(&mut Command::new(gfortran), &[&library], scratch)?);
    launcher.env("GFORTRAN_NUM_IMAGES", images.to_string()).arg(version(gfortran)?);
    Ok(("caf_shmem", launcher))
}

/// conda-forge's gfortran lacks it. This unpacks Debian's package, from the mirror that the system
/// uses, and installs nothing.
fn fetch_caf_shmem(scratch: &Path) -> Result<PathBuf> {
    let directory = scratch.join("sid");
    fs::create_dir_all(directory.join("lists/partial"))?;
    let mirrors = ["indextargets", "--format", "$(REPO_URI)", "Label: Debian"];
    let mirrors = Command::new("apt-get").args(mirrors).read()?;
    let mirror = mirrors.lines().next().context("apt knows no mirror; run apt-get update")?;
    let key = "/usr/share/keyrings/debian-archive-keyring.gpg";
    fs::write(directory.join("sid.list"), format!("deb [signed-by={key}] {mirror} sid main\n"))?;
    let tool = |name| {
        let mut command = Command::new(name);
        command.current_dir(&directory);
        command
    };
    let places = [
        ("Etc::SourceList", "sid.list"),
        ("Etc::SourceParts", "lists/partial"),
        ("State::Lists", "lists"),
        ("Cache", "."),
    ];
    let options =
        places.map(|(name, at)| format!("-oDir::{name}={}", directory.join(at).display()));
    tool("apt-get").args(&options).args(["-qq", "update"]).run()?;
    tool("apt-get").args(&options).args(["-qq", "download", "libgfortran-16-dev"]).run()?;
    // It was built for a C library that has newer names for these two.
    let unpack = "dpkg-deb -x ./*.deb . && objcopy --redefine-sym __isoc23_sscanf=sscanf \
                  --redefine-sym __isoc23_strtol=strtol usr/lib/gcc/*/16/libcaf_shmem.a shmem.a";
    tool("sh").args(["-c", unpack]).run()?;
    Ok(directory.join("shmem.a"))
}

fn page(results: &Results) -> String {
    let Results { ranks, rounds, .. } = results;
    format!(
        "# The coarray runtime against OpenCoarrays and GCC's

Written by `{command}`. [The method](../fortran.md#speed) says how each figure is taken.

- Hardware: {hardware}
- Versions: Rankwise {version}, {peers}
- Images: {ranks}; rounds: {rounds}; elements: `real(8)`

## Speed-up over the faster peer

Geometric means over the sizes, each against the peer that was faster in it.

{means}

## Every case

Times are microseconds a call, the median of the rounds. A ratio (×) is the median of each round's
speed-up over that round's faster peer, so it need not equal the ratio of the times shown.

{cases}
",
        command = super::command_line(),
        hardware = table::hardware(),
        version = results.modes[0].version,
        peers = results.peer_versions(),
        means = table::means(results),
        cases = table::cases(results),
    )
}
