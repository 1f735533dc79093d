//! The thread that moves bytes from the ranks' pipes to one destination.

use std::fs::File;
use std::io::{self, ErrorKind, PipeReader, Read, Write};
use std::os::fd::AsFd;
use std::thread;
use std::time::{Duration, Instant};

use nix::poll::PollFlags;

use super::lines::{Lines, SourceId};
use super::mailbox::{self, Receiver, Sender};
use crate::run::linux::wait;

/// One read empties a pipe of the default size.
const READ_BYTES: usize = 64 << 10;

/// The size to which an ordinary user can enlarge a pipe.
const LARGEST_PIPE_BYTES: usize = 1 << 20;

pub enum Request {
    Connect { rank: usize, pipe: PipeReader },
    Announce(String),
    Flush { last_word: Option<String> },
}

pub enum Event {
    /// The answer to a [`Request::Flush`].
    Flushed,
    /// Output is being lost from here on.
    Failed(io::Error),
}

/// Starts a relay, which lasts as long as the process.
pub fn spawn(file: File, lines: Lines, events: Sender<Event>) -> io::Result<Sender<Request>> {
    let (sender, requests) = mailbox::new()?;
    let relay = Relay {
        destination: Some(file),
        pipes: Vec::new(),
        lines,
        clock: Duration::ZERO,
        buffer: vec![0; READ_BYTES],
        requests,
        events,
    };
    thread::Builder::new().name("relay".into()).spawn(|| relay.run())?;
    Ok(sender)
}

struct Relay {
    /// None after a failed write. The pipes are still read, so that the ranks can end in peace.
    destination: Option<File>,
    pipes: Vec<(SourceId, PipeReader)>,
    lines: Lines,
    /// The time spent waiting for the ranks. A slow reader must not look like a pause in a line.
    clock: Duration,
    buffer: Vec<u8>,
    requests: Receiver<Request>,
    events: Sender<Event>,
}

impl Relay {
    fn run(mut self) -> ! {
        loop {
            self.read_pipes(self.lines.next_due().map(|due| due.saturating_sub(self.clock)));
            self.lines.show_due(self.clock);
            self.write();
            for request in self.requests.take_all() {
                match request {
                    Request::Connect { rank, pipe } => {
                        self.pipes.push((self.lines.add_source(rank), pipe));
                    }
                    Request::Announce(text) => {
                        self.lines.announce(&text);
                        self.write();
                    }
                    Request::Flush { last_word } => self.flush(last_word.as_deref()),
                }
            }
        }
    }

    /// Waits up to `timeout`, then reads once from each pipe that is ready. Says whether any was.
    fn read_pipes(&mut self, timeout: Option<Duration>) -> bool {
        let fds = self.pipes.iter().map(|(_, pipe)| pipe.as_fd()).chain([self.requests.as_fd()]);
        let start = Instant::now();
        let ready = wait::ready(fds, PollFlags::POLLIN, timeout).unwrap_or_else(|error| {
            self.fail(error);
            Vec::new()
        });
        self.clock += start.elapsed();

        let mut any = false;
        for ((source, mut pipe), ready) in std::mem::take(&mut self.pipes).into_iter().zip(ready) {
            any |= ready;
            if !ready || self.read(source, &mut pipe) {
                self.pipes.push((source, pipe));
            }
        }
        any
    }

    /// Says whether the pipe is still open.
    fn read(&mut self, source: SourceId, pipe: &mut PipeReader) -> bool {
        let count = match pipe.read(&mut self.buffer) {
            Err(error) if error.kind() == ErrorKind::Interrupted => return true,
            result => result.unwrap_or(0),
        };
        match count {
            0 => self.lines.end(source),
            _ => self.lines.feed(source, &self.buffer[..count], self.clock),
        }
        self.write();
        count > 0
    }

    /// Takes what the pipes hold but does not wait for their ends: a process outside the job may
    /// have been handed one, and may keep it open or write to it for ever.
    fn flush(&mut self, last_word: Option<&str>) {
        for _ in 0..=LARGEST_PIPE_BYTES / READ_BYTES {
            if !self.read_pipes(Some(Duration::ZERO)) {
                break;
            }
        }
        for (source, _) in self.pipes.drain(..) {
            self.lines.end(source);
        }
        if let Some(text) = last_word {
            self.lines.announce(text);
        }
        self.write();
        self.events.send(Event::Flushed);
    }

    fn write(&mut self) {
        let bytes = self.lines.take_ready();
        if let Some(file) = &mut self.destination
            && let Err(error) = write_patiently(file, &bytes)
        {
            self.fail(error);
        }
    }

    fn fail(&mut self, error: io::Error) {
        if self.destination.take().is_some() {
            self.events.send(Event::Failed(error));
        }
    }
}

/// `write_all`, even to a file that another process has made non-blocking.
fn write_patiently(file: &mut File, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match file.write(bytes) {
            Ok(0) => return Err(ErrorKind::WriteZero.into()),
            Ok(count) => bytes = &bytes[count..],
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
            {
                wait::ready([file.as_fd()], PollFlags::POLLOUT, None)?;
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
