//! Stands between gfortran's driver and each program that it runs, as its `-wrapper`.
//!
//! The compiler proper knows things about coarrays that it does not pass on, and gets some wrong.
//! So it is asked to show how it translates the file. [`operands`], [`faults`] and [`nesting`] find
//! what would come out wrong, and [`broadcasts`] passes on what the runtime lacks.

mod broadcasts;
mod faults;
mod nesting;
mod operands;
mod parse_tree;
mod statement;

use std::ffi::OsString;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::{fs, io, thread};

use anyhow::{Context, Result, bail};
use tempfile::TempDir;

use super::compiler::exit_status;
use broadcasts::Broadcasts;

/// The first argument of `fc` when the driver runs it.
pub const OPTION: &str = "--stage";

/// The options that give coarrays, and have the driver come here.
pub fn compiler_flags() -> Result<[OsString; 3]> {
    let mut words = crate::own_command()?;
    if let Some(word) = words.iter().find(|word| word.as_encoded_bytes().contains(&b',')) {
        bail!("gfortran cannot run {}, as it has a comma; move it", word.display());
    }
    words.extend(["fc", OPTION].map(OsString::from));
    Ok(["-fcoarray=lib".into(), "-wrapper".into(), words.join(",".as_ref())])
}

/// The compiler proper, and the arguments that the driver gave it.
struct Proper<'a> {
    program: &'a OsString,
    /// All but the output.
    arguments: Vec<&'a OsString>,
    output: &'a OsString,
}

/// What the compiler made of a file.
struct Translation {
    assembly: Vec<u8>,
    /// Its first form, from `-fdump-tree-original-lineno`.
    tree: String,
    /// From `-fdump-tree-cfg-lineno`, if it was made for [`broadcasts`].
    graph: String,
}

/// Runs `program`, and gives its exit status.
pub fn main(program: &OsString, arguments: &[OsString]) -> Result<u8> {
    let Some(proper) = Proper::of(program, arguments) else {
        let error = Command::new(program).args(arguments).exec();
        bail!("cannot run {}: {error}", program.display())
    };
    let Translation { mut assembly, tree, graph } = match proper.translate()? {
        Ok(translation) => translation,
        Err(status) => return Ok(exit_status(status)),
    };
    if tree.contains("caf_") {
        proper.check(&tree)?;
    }
    if tree.contains(broadcasts::ENTRY) {
        assembly = Broadcasts::read(&tree)?.mark(&assembly, &graph)?;
    }
    let written = match proper.output == "-" {
        true => io::stdout().write_all(&assembly),
        false => fs::write(proper.output, assembly),
    };
    written.with_context(|| format!("cannot write {}", proper.output.display())).map(|()| 0)
}

fn scratch() -> Result<TempDir> {
    tempfile::tempdir().context("cannot make a temporary directory")
}

impl<'a> Proper<'a> {
    /// `None` for another program, if no code is wanted, or if the source can be read only once.
    fn of(program: &'a OsString, arguments: &'a [OsString]) -> Option<Self> {
        let makes_code = !arguments.iter().any(|a| a == "-E" || a == "-fsyntax-only");
        let at = arguments.iter().rposition(|argument| argument == "-o")?;
        let (output, after) = arguments[at + 1..].split_first()?;
        let is_wanted = Path::new(program).ends_with("f951")
            && makes_code
            && Path::new(&arguments[0]).is_file();
        let arguments = arguments[..at].iter().chain(after).collect();
        is_wanted.then_some(Self { program, arguments, output })
    }

    fn command(&self) -> Command {
        let mut command = Command::new(self.program);
        command.args(&self.arguments);
        command
    }

    fn translate(&self) -> Result<Result<Translation, ExitStatus>> {
        // The dumps below would take the place of the user's own.
        if self.arguments.iter().any(|word| word.as_encoded_bytes().starts_with(b"-fdump-tree")) {
            self.command().args(["-o", "/dev/null"]).output()?;
        }
        let source = fs::read(self.arguments[0])?.to_ascii_lowercase();
        let broadcasts = memchr::memmem::find(&source, b"co_broadcast").is_some();
        match self.compile(broadcasts)? {
            // The call came from an included file.
            Ok(first) if !broadcasts && first.tree.contains(broadcasts::ENTRY) => {
                self.compile(true)
            }
            outcome => Ok(outcome),
        }
    }

    fn compile(&self, broadcasts: bool) -> Result<Result<Translation, ExitStatus>> {
        let (scratch, mut command) = (scratch()?, self.command());
        let [assembly, tree, graph] =
            ["code.s", "tree", "graph"].map(|name| scratch.path().join(name));
        let dump = |pass, path: &Path| format!("-fdump-tree-{pass}-lineno={}", path.display());
        command.arg("-o").arg(&assembly).arg(dump("original", &tree));
        if broadcasts {
            // Machine code is made now, with each call's place beside it, and unlike calls kept apart.
            command.args(["-fno-lto", "-dP", "-fno-crossjumping"]).arg(dump("cfg", &graph));
        }
        let status = command.status()?;
        if !status.success() {
            return Ok(Err(status));
        }
        // A file with no procedure has no dumps.
        let text = |path| String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned();
        Ok(Ok(Translation { assembly: fs::read(assembly)?, tree: text(tree), graph: text(graph) }))
    }

    /// Prints the warnings, and gives the first error.
    fn check(&self, tree: &str) -> Result<()> {
        let has_access = tree.contains("_gfortran_caf_get_remote_function_index");
        let (parsed, for_one_image) = thread::scope(|scope| {
            let other = has_access.then(|| scope.spawn(|| self.parse_tree("-fcoarray=single")));
            (
                self.parse_tree("-fcoarray=lib"),
                other.map(|other| other.join().expect("it does not panic")),
            )
        });
        let parsed = parsed?;
        operands::check(&parsed).with_context(|| self.arguments[0].display().to_string())?;
        let mut warnings = faults::check(tree, &parsed)?;
        warnings.extend(nesting::check(&for_one_image.transpose()?.unwrap_or_default()));
        warnings.dedup();
        warnings.iter().for_each(|warning| crate::complain(&format!("warning: {warning}")));
        Ok(())
    }

    /// As much of it as the compiler can print.
    fn parse_tree(&self, option: &str) -> Result<String> {
        let (scratch, mut command) = (scratch()?, Command::new(self.program));
        // Nothing that this writes may replace the real modules, which it still reads, nor the files
        // of dependencies or coverage. The driver gives the modules' directory in a word of its own.
        command.args(
            self.arguments.iter().map(|&word| if word == "-J" { "-I".as_ref() } else { &**word }),
        );
        command.arg("-J").arg(scratch.path()).arg("-dumpdir").arg(scratch.path().join(""));
        command.args(["-MF", "/dev/null", "-o", "/dev/null"]);
        command.args([option, "-fsyntax-only", "-fdump-fortran-original"]);
        Ok(String::from_utf8_lossy(&command.output()?.stdout).into_owned())
    }
}
