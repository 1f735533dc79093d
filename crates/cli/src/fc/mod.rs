//! `rankwise fc`: gfortran, with the coarray runtime that suits it. `docs/fortran.md` is the manual.

#[cfg(target_os = "linux")]
mod compiler;
#[cfg(target_os = "linux")]
mod runtime;
#[cfg(target_os = "linux")]
mod stage;

use std::ffi::OsString;

/// Compiles and links a Fortran coarray program; FC names the compiler
#[derive(clap::Args)]
#[command(disable_help_flag = true)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux reads these"))]
pub struct Args {
    /// Arguments for gfortran 15 or 16; or, for a build system, `--flags` or `--libs` alone, to print
    /// the compiler's or the linker's
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

/// Runs the compiler, and gives its exit status.
#[cfg(target_os = "linux")]
pub fn main(Args { arguments }: &Args) -> anyhow::Result<u8> {
    let has = |options: &[&str]| options.iter().any(|option| arguments.iter().any(|a| a == option));
    if arguments.is_empty() || arguments == &["--help"] || arguments == &["-h"] {
        return Ok(crate::main(["rankwise", "help", "fc"].map(OsString::from)));
    }
    if let [option, program, rest @ ..] = &arguments[..]
        && option == stage::OPTION
    {
        return stage::main(program, rest);
    }
    let options = stage::compiler_flags()?;
    let print =
        |flags: &[OsString]| crate::write_lines([flags.join(" ".as_ref()).display()]).map(|()| 0);
    if arguments == &["--flags"] {
        return print(&options);
    }
    let compiler = compiler::Compiler::find()?;
    if arguments == &["--libs"] {
        return print(&runtime::link_flags(compiler.version)?);
    }
    // A shared library takes the runtime from the program, which must have only one.
    let makes_no_program = has(&["-c", "-S", "-E", "-M", "-MM", "-fsyntax-only", "-shared", "-r"]);
    let has_input = arguments.iter().any(|a| a == "-" || !a.as_encoded_bytes().starts_with(b"-"));
    let flags = (has_input && !makes_no_program).then(|| runtime::link_flags(compiler.version));
    let flags = flags.transpose()?.unwrap_or_default();
    compiler.run(options.iter().chain(arguments).chain(&flags))
}

/// Refuses: images are processes that share memory.
#[cfg(not(target_os = "linux"))]
pub fn main(_: &Args) -> anyhow::Result<u8> {
    anyhow::bail!("`fc` needs Linux, as the coarray runtime does")
}
