//! The compiler that `FC` names.

use std::env;
use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};

use anyhow::{Context, Result, bail};

/// Older ones access remote data in another way, and a newer one may change any signature.
const VERSIONS: [u32; 2] = [15, 16];

pub struct Compiler {
    /// The program, and any words after it, as in `FC="ccache gfortran"`.
    words: Vec<OsString>,
    pub version: u32,
}

impl Compiler {
    pub fn find() -> Result<Self> {
        let named = env::var_os("FC").unwrap_or_default();
        let mut words: Vec<OsString> = match Path::new(&named).is_file() {
            true => vec![named],
            false => named.to_string_lossy().split_whitespace().map(Into::into).collect(),
        };
        if words.is_empty() {
            words.push("gfortran".into());
        }
        let name = words.join(" ".as_ref()).display().to_string();
        let advice = "set FC to gfortran 15 or 16";
        let output = command(&words).arg("--version").stdin(Stdio::null()).output();
        let output = output.with_context(|| format!("cannot run {name} ({advice})"))?;
        let [said, complained] =
            [&output.stdout, &output.stderr].map(|s| String::from_utf8_lossy(s));
        let banner = said.lines().chain(complained.lines()).next().unwrap_or_default();
        match version(banner) {
            Some(version) if VERSIONS.contains(&version) => Ok(Self { words, version }),
            Some(version) => {
                bail!("{name} is gfortran {version}, whose coarrays need another runtime; {advice}")
            }
            None => bail!("{name} is not gfortran, but says {banner:?}; {advice}"),
        }
    }

    pub fn run<'a>(&self, arguments: impl Iterator<Item = &'a OsString>) -> Result<u8> {
        Ok(exit_status(command(&self.words).args(arguments).status()?))
    }
}

/// As a shell gives it.
pub fn exit_status(status: ExitStatus) -> u8 {
    status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8
}

/// `make FC="rankwise fc"` passes that on, and without `FC` the inner one runs plain gfortran.
fn command(words: &[OsString]) -> Command {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).env_remove("FC");
    command
}

/// The major version in the first line of `gfortran --version`.
fn version(banner: &str) -> Option<u32> {
    let mut after_brackets = banner.strip_prefix("GNU Fortran")?.split(") ").skip(1);
    after_brackets.find_map(|rest| rest.split('.').next()?.parse().ok())
}

#[cfg(test)]
mod tests {
    use super::version;

    #[test]
    fn the_version_follows_the_packager() {
        assert_eq!(version("GNU Fortran (conda-forge gcc 16.2.0-7) 16.2.0"), Some(16));
        assert_eq!(version("GNU Fortran (GCC) 15.1.1 20250521 (Red Hat 15.1.1-2)"), Some(15));
        assert_eq!(version("GNU Fortran (Debian 12.2.0-14+deb12u1) 12.2.0"), Some(12));
        assert_eq!(version("gcc (GCC) 16.1.0"), None);
    }
}
