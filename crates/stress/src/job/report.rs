//! How ranks tell their warden things, by a pipe that does not pass through Rankwise.

use crate::{faults, soak};
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io::Write;
use std::sync::OnceLock;

/// The pipe's path in `/proc`. Launchers need not pass descriptors on.
pub(super) const PIPE_VARIABLE: &str = "STRESS_PIPE";

static PIPE: OnceLock<File> = OnceLock::new();

/// Ranks are numbered as in the first world.
#[derive(Debug, Serialize, Deserialize)]
pub enum Event {
    /// The rank has done all that it had to, and found it right.
    Done(usize),
    /// A check failed, or something else panicked that was not meant to.
    Wrong(String),
    /// The process is about to stop. It is to be resumed or killed after so long.
    Stopping {
        process: i32,
        milliseconds: u64,
        kill: bool,
    },
    Sample(soak::Sample),
    Fault(faults::News),
}

pub fn open_reports() {
    let path = std::env::var_os(PIPE_VARIABLE).expect("a warden started this process");
    PIPE.get_or_init(|| File::options().write(true).open(path).expect("the warden is there"));
    std::panic::set_hook(Box::new(|info| {
        if info.payload_as_str() != Some(faults::PLANTED_PANIC) {
            report(&Event::Wrong(format!("{:.1500}", info.to_string())));
        }
    }));
}

/// It takes no lock and allocates nothing, so a signal handler may call it.
pub fn report(event: &Event) {
    // A write of up to this size is never mixed with another.
    let mut line = std::io::Cursor::new([0; libc::PIPE_BUF]);
    serde_json::to_writer(&mut line, event).expect("an event is short");
    line.write_all(b"\n").expect("an event is short");
    let line = &line.get_ref()[..line.position() as usize];
    PIPE.get().expect("it is open").write_all(line).expect("the warden is there");
}
