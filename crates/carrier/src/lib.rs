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
    let code = match find(&name.to_string()).and_then(|found| found.map(|at| slim(&at)).transpose())
    {
        Ok(None) => "&[]".into(),
        Ok(Some(slimmed)) => format!("include_bytes!({slimmed:?})"),
        Err(cause) => format!("compile_error!({:?})", format!("{name}'s archive: {cause}")),
    };
    code.parse().expect("it is an expression")
}

/// The archive beside the `rlib` of dependency `name`. `None` if this compiler makes no code.
fn find(name: &str) -> io::Result<Option<PathBuf>> {
    let mut arguments = Vec::new();
    for argument in std::env::args_os().filter_map(|argument| argument.into_string().ok()) {
        // Cargo puts a command line that is too long in a file.
        match argument.strip_prefix('@') {
            Some(file) => arguments.extend(fs::read_to_string(file)?.lines().map(String::from)),
            None => arguments.push(argument),
        }
    }
    let library = arguments
        .iter()
        .find_map(|argument| argument.strip_prefix(name)?.strip_prefix('=')?.strip_suffix(".rlib"));
    let makes_code =
        |argument: &String| argument.starts_with("--emit=") && argument.contains("link");
    match library {
        None if arguments.iter().any(makes_code) => {
            Err(io::Error::other("the compiler was not given the rlib that it lies beside"))
        }
        library => Ok(library.map(|library| format!("{library}.a").into())),
    }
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
