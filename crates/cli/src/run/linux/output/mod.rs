//! Carries the ranks' output to the launcher's stdout and stderr.
//!
//! Each destination has a relay thread, which blocks when its reader is slow. The ranks' pipes then
//! fill and the ranks block too, just as they would without a launcher. When stdout and stderr are
//! one file, such as a terminal, they share a relay, so their lines cannot cut into each other.

mod lines;
mod mailbox;
mod relay;

use std::fs::File;
use std::io::{self, PipeWriter};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;

use nix::sys::signal::Signal;

use self::lines::Lines;
use self::mailbox::{Receiver, Sender};
use self::relay::{Event, Request};
use super::cause::Verdict;

/// The supervisor's side of the relays. Its descriptor is readable when they have news.
pub struct Output {
    /// None when stdout is the same file as stderr.
    stdout: Option<Sender<Request>>,
    stderr: Sender<Request>,
    events: Receiver<Event>,
    pending_flushes: usize,
}

impl Output {
    pub fn start(ranks: usize, tagged: bool) -> io::Result<Self> {
        let (report, events) = mailbox::new()?;
        let relay = |file| relay::spawn(file, Lines::new(ranks, tagged), report.clone());
        let stdout = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        let stderr = File::from(io::stderr().as_fd().try_clone_to_owned()?);
        let stdout = if is_same_file(&stdout, &stderr)? { None } else { Some(relay(stdout)?) };
        Ok(Self { stdout, stderr: relay(stderr)?, events, pending_flushes: 0 })
    }

    /// Makes a rank's stdout and stderr.
    pub fn connect(&self, rank: usize) -> io::Result<(PipeWriter, PipeWriter)> {
        let connect = |relay: &Sender<Request>| {
            let (pipe, writer) = io::pipe()?;
            relay.send(Request::Connect { rank, pipe });
            io::Result::Ok(writer)
        };
        Ok((connect(self.stdout.as_ref().unwrap_or(&self.stderr))?, connect(&self.stderr)?))
    }

    /// Writes a line of the launcher's own.
    pub fn announce(&self, message: &str) {
        self.stderr.send(Request::Announce(format!("rankwise: {message}\n")));
    }

    /// Starts to write all that the ranks have left, and after it `last_word`.
    pub fn flush(&mut self, last_word: Option<&str>) {
        if let Some(stdout) = &self.stdout {
            stdout.send(Request::Flush { last_word: None });
            self.pending_flushes += 1;
        }
        let last_word = last_word.map(|message| format!("rankwise: {message}\n"));
        self.stderr.send(Request::Flush { last_word });
        self.pending_flushes += 1;
    }

    /// Whether every flush was complete at the last [`Self::take_failure`].
    pub fn is_flushed(&self) -> bool {
        self.pending_flushes == 0
    }

    /// Takes in the relays' news, and gives a verdict if one of them can no longer write.
    pub fn take_failure(&mut self) -> Option<Verdict> {
        let mut failure = None;
        for event in self.events.take_all() {
            match event {
                Event::Flushed => self.pending_flushes -= 1,
                Event::Failed(error) => failure = failure.or(Some(error)),
            }
        }
        failure.map(|error| match error.kind() {
            // The reader has seen enough. Like any filter, end without a word.
            io::ErrorKind::BrokenPipe => {
                Verdict { status: 128 + Signal::SIGPIPE as u8, message: None }
            }
            _ => Verdict::new(1, format!("cannot write the job's output: {error}")),
        })
    }
}

impl AsFd for Output {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.events.as_fd()
    }
}

fn is_same_file(a: &File, b: &File) -> io::Result<bool> {
    let (a, b) = (a.metadata()?, b.metadata()?);
    Ok((a.dev(), a.ino()) == (b.dev(), b.ino()))
}
