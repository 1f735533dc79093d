//! Stands between gfortran's driver and each program that it runs, as its `-wrapper`.
//!
//! The compiler proper knows things about coarrays that it does not pass on, and gets some
//! wrong. So it is first asked how it would translate the file. [`operands`], [`faults`]
//! and [`nesting`] find what would come out wrong, and [`broadcasts`] passes on what the runtime lacks.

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
use std::process::{Command, Stdio};
use std::{fs, io};

use anyhow::{Context, Result, bail};
use tempfile::TempDir;

use super::compiler::exit_status;
use broadcasts::Broadcasts;

/// The first argument of `fc` when the driver runs it.
pub const OPTION: &str = "--stage";
const PARSE_TREE: &str = "-fdump-fortran-original";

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

/// Runs `program`, and gives its exit status.
pub fn main(program: &OsString, arguments: &[OsString]) -> Result<u8> {
    if let Some(proper) = Proper::of(program, arguments)
        && let Some(tree) = dump(proper.command(), "-fdump-tree-original-lineno=stdout")
        && tree.contains("caf_")
    {
        let parsed = dump(proper.command(), PARSE_TREE).unwrap_or_default();
        operands::check(&parsed).with_context(|| arguments[0].display().to_string())?;
        let mut warnings = faults::check(&tree, &parsed)?;
        if tree.contains("_gfortran_caf_get_remote_function_index") {
            warnings.extend(nesting::check(&proper.parse_for_one_image()?));
        }
        warnings.dedup();
        warnings.iter().for_each(|warning| crate::complain(&format!("warning: {warning}")));
        if tree.contains(broadcasts::ENTRY) {
            return proper.compile(&Broadcasts::read(&tree)?);
        }
    }
    let error = Command::new(program).args(arguments).exec();
    bail!("cannot run {}: {error}", program.display())
}

/// What `option` prints. `None` if the source has errors, which compiling it will show.
fn dump(mut command: Command, option: &str) -> Option<String> {
    let options = ["-fsyntax-only", "-w", "-o", "/dev/null", option];
    let output = command.args(options).stderr(Stdio::null()).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned())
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
        (Path::new(program).ends_with("f951") && makes_code && Path::new(&arguments[0]).is_file())
            .then(|| Self {
                program,
                arguments: arguments[..at].iter().chain(after).collect(),
                output,
            })
    }

    fn command(&self) -> Command {
        let mut command = Command::new(self.program);
        command.args(&self.arguments);
        command
    }

    /// The modules that this writes must not take the place of the real ones.
    fn parse_for_one_image(&self) -> Result<String> {
        let (scratch, mut command) = (scratch()?, Command::new(self.program));
        // The driver gives the modules' directory in a word of its own. They are still read from it.
        command.args(
            self.arguments.iter().map(|&word| if word == "-J" { "-I".as_ref() } else { &**word }),
        );
        command.args(["-fcoarray=single", "-J"]).arg(scratch.path());
        Ok(dump(command, PARSE_TREE).unwrap_or_default())
    }

    fn compile(&self, broadcasts: &Broadcasts) -> Result<u8> {
        let scratch = scratch()?;
        let [assembly, graph] = ["code.s", "graph"].map(|name| scratch.path().join(name));
        let mut command = self.command();
        // Machine code must be made now, and not at the link.
        command.arg("-fno-lto").arg("-o").arg(&assembly);
        if broadcasts.has_components() {
            // The first puts each call's place beside it, and the second keeps unlike calls apart.
            let mut dump = OsString::from("-fdump-tree-cfg-lineno=");
            dump.push(&graph);
            command.args(["-dP", "-fno-crossjumping"]).arg(dump);
        }
        let status = command.status()?;
        if status.success() {
            let graph = fs::read(graph).unwrap_or_default();
            let code = broadcasts.mark(&fs::read(assembly)?, &String::from_utf8_lossy(&graph))?;
            let written = match self.output == "-" {
                true => io::stdout().write_all(&code),
                false => fs::write(self.output, code),
            };
            written.with_context(|| format!("cannot write {}", self.output.display()))?;
        }
        Ok(exit_status(status))
    }
}
