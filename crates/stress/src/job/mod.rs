//! One job: what it is told to do, and what came of it.

mod report;
mod setup;
mod warden;

use crate::{faults, soak};
use anyhow::{Context, Result};
pub use report::{Event, open_reports, report};
use serde::{Deserialize, Serialize};
pub use setup::{Launchers, Setup, Transport};
use std::fmt;
use std::process::{Command, Stdio};
pub use warden::ward;

/// What the ranks do.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Role {
    Programs { seed: usize },
    Soak(soak::Pace),
    Fault(faults::Scenario),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Order {
    pub setup: Setup,
    pub role: Role,
    pub launchers: Launchers,
}

impl std::str::FromStr for Order {
    type Err = serde_json::Error;

    fn from_str(text: &str) -> serde_json::Result<Self> {
        serde_json::from_str(text)
    }
}

impl Order {
    /// The words that run this program as `task`, with this order.
    fn command_line(&self, task: &str) -> Result<[std::ffi::OsString; 3]> {
        Ok([std::env::current_exe()?.into(), task.into(), serde_json::to_string(self)?.into()])
    }

    /// Runs the job under a warden. What its processes print is kept, unless it is shown `live`.
    pub fn run(&self, live: bool) -> Result<Transcript> {
        let [program, arguments @ ..] = self.command_line("warden")?;
        let stderr = if live { Stdio::inherit() } else { Stdio::piped() };
        let ended = Command::new(program).args(arguments).stderr(stderr).output()?;
        let output = String::from_utf8_lossy(&ended.stderr).into_owned();
        let transcript = serde_json::from_slice(&ended.stdout);
        let transcript: Transcript =
            transcript.with_context(|| format!("the warden failed: {output}"))?;
        Ok(Transcript { output, ..transcript })
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Transcript {
    pub events: Vec<Event>,
    /// Whether each process that the warden started, be it a launcher or a rank, exited with 0.
    pub successes: Vec<bool>,
    /// The processes that were still there when the warden lost patience.
    hung: Vec<String>,
    orphans: Vec<String>,
    files: Vec<String>,
    output: String,
}

impl Transcript {
    /// What is wrong, whatever the job was for.
    pub fn flaws(&self) -> Vec<String> {
        let lists =
            [("hang", &self.hung), ("orphan", &self.orphans), ("left-over file", &self.files)];
        let lists = lists.into_iter().filter(|(_, list)| !list.is_empty());
        let wrong = self.events.iter().filter_map(|event| match event {
            Event::Wrong(text) => Some(format!("wrong: {text}")),
            _ => None,
        });
        lists.map(|(what, list)| format!("{what}: {}", list.join("; "))).chain(wrong).collect()
    }

    pub fn is_done(&self, rank: usize) -> bool {
        self.events.iter().any(|event| matches!(*event, Event::Done(done) if done == rank))
    }

    /// What is wrong with a job in which no rank should have failed.
    pub fn failures(&self, setup: &Setup) -> Vec<String> {
        let undone = (0..setup.size()).filter(|&rank| !self.is_done(rank));
        let failed = self.successes.contains(&false).then(|| "a process failed".into());
        undone.map(|rank| format!("rank {rank} did not finish")).chain(failed).collect()
    }
}

impl fmt::Display for Transcript {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.events.iter().try_for_each(|event| writeln!(f, "  {event:?}"))?;
        self.output.lines().try_for_each(|line| writeln!(f, "  | {line}"))
    }
}
