//! The runtime's archive, which this command carries and unpacks for the linker.

use std::ffi::OsString;
use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};

static ARCHIVE: &[u8] = rankwise_carrier::static_library!(rankwise_fortran);

/// The runtime reads the compiler's version from the two bytes after this.
const STAMP: &[u8] = b"rankwise runtime for gf ";

/// What a link needs, before or after the program's objects. The runtime must see `free` and `realloc`, since
/// the compiler may hand them a component that it had from the runtime.
pub fn link_flags(version: u32) -> Result<Vec<OsString>> {
    let mut hasher = DefaultHasher::new();
    hasher.write(ARCHIVE);
    let directory = cache()?.join(format!("{:016x}-gfortran{version}", hasher.finish()));
    let path = directory.join("librankwise_fortran.a");
    if !path.exists() {
        unpack(&path, version).with_context(|| {
            format!("cannot write {} (XDG_CACHE_HOME sets the place)", path.display())
        })?;
    }
    let mut search = OsString::from("-L");
    search.push(directory);
    let options = "-Wl,-u,rankwise_fortran,--wrap=free,--wrap=realloc";
    let rest = [options, "-lrankwise_fortran", "-lpthread", "-ldl"];
    Ok([search].into_iter().chain(rest.map(Into::into)).collect())
}

fn cache() -> Result<PathBuf> {
    let base = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|base| base.is_absolute());
    let base = base.or_else(|| Some(env::home_dir()?.join(".cache")));
    Ok(base.context("set HOME or XDG_CACHE_HOME")?.join("rankwise/fortran"))
}

/// The file appears whole, so the links of a parallel build may all do this at once.
fn unpack(path: &Path, version: u32) -> Result<()> {
    let mut archive = ARCHIVE.to_vec();
    let stamp =
        memchr::memmem::find(ARCHIVE, STAMP).context("this build has no coarray runtime")?;
    archive[stamp + STAMP.len()..][..2].copy_from_slice(version.to_string().as_bytes());
    fs::create_dir_all(path.parent().expect("it is in a directory"))?;
    let draft = path.with_extension(std::process::id().to_string());
    fs::write(&draft, archive)?;
    Ok(fs::rename(draft, path)?)
}
