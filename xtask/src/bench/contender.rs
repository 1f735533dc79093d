//! One entry in the race: how it starts, and how it is asked for a timing.
//!
//! `crates/cli/src/bench/serve.rs` describes the lines that pass to and fro.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};
use wait_timeout::ChildExt;

use super::mode::Mode;
use super::results::Case;

/// How much longer than expected a contender may take before it counts as hung.
const PATIENCE: Duration = Duration::from_secs(120);
/// How long a contender gets to end, each time that it is asked to.
const GRACE: Duration = Duration::from_secs(5);

impl Mode {
    pub fn launcher(self, rankwise: &Path, ranks: usize) -> Command {
        let ranks = ranks.to_string();
        let mut command = Command::new(rankwise);
        if self != Self::Threads {
            command.args(["run", "--no-tags", "-n", &ranks]).arg(rankwise);
        }
        command.args(["bench", "--serve", "-n", &ranks, "--mode", self.name()]);
        command
    }
}

/// A job whose ranks sleep until they are asked to time a case. Dropping it ends them.
pub struct Contender {
    name: &'static str,
    child: Child,
    lines: Receiver<String>,
}

impl Contender {
    pub fn start(name: &'static str, launcher: &mut Command) -> Result<Self> {
        let child = launcher.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child = child.with_context(|| format!("cannot start {name}"))?;
        let output = BufReader::new(child.stdout.take().expect("stdout is piped"));
        let (sender, lines) = mpsc::channel();
        thread::spawn(move || {
            output.lines().map_while(Result::ok).try_for_each(|l| sender.send(l))
        });
        Ok(Self { name, child, lines })
    }

    /// Waits until the ranks are up, and gives their library's version.
    pub fn await_ready(&mut self, ranks: usize) -> Result<String> {
        let greeting = self.answer("ready ", PATIENCE)?;
        let mut words = greeting.split_whitespace().map(|word| word.trim_start_matches('v'));
        // Under another MPI's launcher, a library quietly makes worlds of one rank.
        let found = words.next().unwrap_or_default();
        ensure!(found.parse() == Ok(ranks), "{} has {found} ranks, not {ranks}", self.name);
        let version = words.find(|word| word.starts_with(|c: char| c.is_ascii_digit()));
        Ok(version.with_context(|| format!("no version in {greeting:?}"))?.to_owned())
    }

    /// Times `case` for about `time`, and gives the seconds that a call takes.
    pub fn measure(&mut self, case: &Case, time: Duration) -> Result<f64> {
        let request = format!("{} {} {}\n", case.collective, case.bytes, time.as_secs_f64());
        let requests = self.child.stdin.as_mut().expect("stdin is piped");
        requests.write_all(request.as_bytes()).with_context(|| format!("{} ended", self.name))?;
        let answer = self.answer("timed ", 4 * time + PATIENCE)?;
        Ok(answer.split(' ').next().unwrap_or_default().parse()?)
    }

    /// The rest of the next line that begins with `prefix`. Other lines are passed on.
    fn answer(&mut self, prefix: &str, timeout: Duration) -> Result<String> {
        loop {
            match self.lines.recv_timeout(timeout) {
                Ok(line) => match line.strip_prefix(prefix) {
                    Some(rest) => return Ok(rest.to_owned()),
                    None => eprintln!("{}: {line}", self.name),
                },
                Err(RecvTimeoutError::Timeout) => bail!("{} hangs", self.name),
                Err(RecvTimeoutError::Disconnected) => bail!("{} ended early", self.name),
            }
        }
    }
}

impl Drop for Contender {
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        // A launcher that is told to end takes its ranks with it; one that is killed may not.
        for signal in [Signal::TERM, Signal::KILL] {
            if !matches!(self.child.wait_timeout(GRACE), Ok(None)) {
                return;
            }
            let _ = kill_process(Pid::from_child(&self.child), signal);
        }
        let _ = self.child.wait();
    }
}
