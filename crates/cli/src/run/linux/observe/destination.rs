//! The file for a trace: tried before the job starts, and changed only when the job is over.

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::anyhow;
use nix::errno::Errno;

pub struct Destination {
    path: PathBuf,
    /// A file that was there already stays open: a pipe's reader would take a close for the end.
    existing: Option<File>,
}

impl Destination {
    /// Makes sure that `path` can be written, and leaves it as it was.
    pub fn check(path: &Path) -> anyhow::Result<Self> {
        let existing = match File::options().write(true).open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                // A link that leads nowhere yet is the user's, but the file made behind it is not.
                let made = File::create(path).and_then(|_| path.canonicalize());
                made.and_then(fs::remove_file).map(|()| None)
            }
            opened => opened.map(Some),
        };
        Ok(Self { existing: existing.map_err(|error| refusal(path, &error))?, path: path.into() })
    }

    /// Replaces the file's content with what `fill` writes.
    pub fn write(
        self,
        fill: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>,
    ) -> anyhow::Result<()> {
        let is_device = |file: &File| file.metadata().is_ok_and(|kind| !kind.is_file());
        let file = self.existing.filter(is_device).map_or_else(|| File::create(&self.path), Ok);
        let written = file.and_then(|file| {
            let mut file = BufWriter::with_capacity(1 << 16, file);
            fill(&mut file)?;
            file.flush()
        });
        written.map_err(|error| refusal(&self.path, &error))
    }
}

fn refusal(path: &Path, error: &io::Error) -> anyhow::Error {
    let cause = match error.raw_os_error() {
        Some(errno) => Errno::from_raw(errno).desc().into(),
        None => error.to_string(),
    };
    anyhow!("cannot write the trace to {path:?}: {cause}")
}
