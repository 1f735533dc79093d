//! Finding the MPI library that belongs to the launcher.

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_LAZY};
use std::env::var_os;
use std::path::{Path, PathBuf};

pub const LIBRARY: &str = "RANKWISE_MPI_LIBRARY";

const OPEN_MPI: &[&str] = &["libmpi.so.40", "libmpi.40.dylib"];
const MPICH: &[&str] = &["libmpi.so.12", "libmpich.so.12", "libmpi_cray.so.12", "libmpi.12.dylib"];
const OTHERS: &[&str] =
    &["libmpi_abi.so.1", "libmpi_abi.so.0", "libmpi_abi.1.dylib", "libmpi.so", "libmpi.dylib"];
/// How the names of the programs that start ranks begin.
const LAUNCHERS: &[&str] = &["mpiexec", "mpirun", "prte", "orte", "hydra_"];

/// The library, and what to call it in messages.
pub fn find() -> Result<(Library, String), String> {
    if let Some(found) = loaded() {
        return Ok(found);
    }
    if let Some(path) = var_os(LIBRARY).filter(|path| !path.is_empty()) {
        return open(path.as_ref(), 0).map_err(|error| format!("cannot load {LIBRARY}: {error}"));
    }
    let (families, roots): (&[_], &[_]) = if var_os("OMPI_COMM_WORLD_SIZE").is_some() {
        (&[OPEN_MPI, OTHERS], &["OPAL_PREFIX", "MPI_HOME"])
    } else if var_os("PMI_SIZE").is_some() {
        (&[MPICH, OTHERS], &["I_MPI_ROOT", "MPICH_DIR", "MPI_HOME"])
    } else {
        (&[OPEN_MPI, MPICH, OTHERS], &["OPAL_PREFIX", "I_MPI_ROOT", "MPICH_DIR", "MPI_HOME"])
    };
    let names = families.concat();
    // The launcher comes first, since a variable may be left over from another MPI's module.
    let roots =
        launcher_root().into_iter().chain(roots.iter().filter_map(var_os).map(PathBuf::from));
    let folders: Vec<_> =
        roots.flat_map(|root| ["lib", "lib64", "lib/release"].map(|lib| root.join(lib))).collect();
    let mut paths = folders.iter().flat_map(|folder| names.iter().map(|name| folder.join(name)));
    if let Some(path) = paths.find(|path| path.exists()) {
        return open(&path, 0).map_err(|error| format!("cannot load the launcher's MPI: {error}"));
    }
    names.iter().find_map(|name| open(name.as_ref(), 0).ok()).ok_or_else(|| {
        format!(
            "found no MPI library ({}) in {folders:?} or on the loader's path: set {LIBRARY}",
            names.join(", ")
        )
    })
}

/// The MPI that this process has loaded already, if any.
pub fn loaded() -> Option<(Library, String)> {
    // A program that links Open MPI has its own copies of the constants, so it is asked first.
    let program = Library::this();
    // SAFETY: the symbol is not used.
    if unsafe { program.get::<*const ()>(b"MPI_Init_thread") }.is_ok() {
        return Some((program, "the program's MPI".into()));
    }
    [OPEN_MPI, MPICH, OTHERS]
        .concat()
        .iter()
        .find_map(|name| open(name.as_ref(), libc::RTLD_NOLOAD).ok())
}

fn open(path: &Path, flags: i32) -> Result<(Library, String), libloading::Error> {
    // SAFETY: an MPI library is made to be loaded, and is never unloaded. Its plug-ins need its
    // symbols to be global.
    let library = unsafe { Library::open(Some(path), RTLD_LAZY | RTLD_GLOBAL | flags) }?;
    Ok((library, path.display().to_string()))
}

/// Where the nearest ancestor that is a launcher is installed. Scripts may lie between.
fn launcher_root() -> Option<PathBuf> {
    let parent = |process: &u32| {
        let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
        status.lines().find_map(|line| line.strip_prefix("PPid:"))?.trim().parse().ok()
    };
    std::iter::successors(Some(std::os::unix::process::parent_id()), parent).find_map(|process| {
        let program = std::fs::read_link(format!("/proc/{process}/exe")).ok()?;
        let name = program.file_name()?.to_str()?;
        let root = program.parent()?.parent()?;
        LAUNCHERS.iter().any(|start| name.starts_with(start)).then(|| root.to_owned())
    })
}
