//! Puts the coarray runtime's archive inside the `rankwise` command.
//!
//! Cargo builds every crate type of a dependency, so the archive lies beside the `rlib` that the
//! compiler is given: for the right target and profile, wherever the sources came from, and with
//! nothing compiled twice. Stable cargo has no way to name it. A build script runs too early, but a
//! macro runs inside the compiler, and can read its command line.

mod archive;
mod elf;

use proc_macro::TokenStream;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// The bytes of the static library of the dependency that is named, with nothing in it that a
/// linker has no use for. Empty under `cargo check`, which builds none.
#[proc_macro]
pub fn static_library(name: TokenStream) -> TokenStream {
    let prefix = format!("{name}=");
    let library = std::env::args_os()
        .find_map(|argument| Some(PathBuf::from(argument.to_str()?.strip_prefix(&prefix)?)))
        .filter(|library| library.extension().is_some_and(|extension| extension == "rlib"));
    let code = match library.map(|library| slim(&library.with_extension("a"))) {
        None => "&[]".into(),
        Some(Ok(slimmed)) => format!("include_bytes!({slimmed:?})"),
        Some(Err(cause)) => format!("compile_error!({:?})", format!("{name}'s archive: {cause}")),
    };
    code.parse().expect("it is an expression")
}

/// Writes a smaller copy beside `archive`.
fn slim(archive: &Path) -> io::Result<PathBuf> {
    let bytes = archive::slim(&fs::read(archive)?).ok_or(io::ErrorKind::InvalidData)?;
    let (slimmed, draft) =
        (archive.with_extension("slim"), archive.with_extension(std::process::id().to_string()));
    let mut file = File::create(&draft)?;
    file.write_all(&bytes)?;
    // To cargo, an included file that is newer than the start of a build calls for another.
    file.set_modified(fs::metadata(archive)?.modified()?)?;
    fs::rename(draft, &slimmed)?;
    Ok(slimmed)
}
