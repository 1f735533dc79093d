//! Starting ranks that [serve](super::serve), and asking them for timings.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rankwise_timing::{Case, Mode, Timing};

/// The ranks of one mode. Dropping this ends them.
pub struct Job {
    mode: Mode,
    child: Child,
    answers: Lines<BufReader<ChildStdout>>,
}

impl Job {
    /// Starts this program again as `ranks` ranks, and waits until they are ready.
    pub fn start(mode: Mode, ranks: usize) -> Result<Self> {
        let program = crate::own_command().context("cannot find this program")?;
        let ranks = ranks.to_string();
        let mut command = Command::new(&program[0]);
        command.args(&program[1..]);
        if mode != Mode::Threads {
            command.args(["run", "--no-tags", "-n", &ranks]).args(&program);
        }
        let mut child = command
            .args(["bench", "--serve", "-n", &ranks, "--mode", mode.name()])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .with_context(|| format!("cannot start {}", program[0].display()))?;
        let answers = BufReader::new(child.stdout.take().expect("stdout is piped")).lines();
        let mut job = Self { mode, child, answers };
        job.answer("ready ")?;
        Ok(job)
    }

    pub fn measure(&mut self, case: Case, time: Duration) -> Result<Timing> {
        let requests = self.child.stdin.as_mut().expect("stdin is piped");
        writeln!(requests, "{} {} {}", case.collective.name, case.bytes, time.as_secs_f64())?;
        let answer = self.answer("timed ")?;
        let (seconds, calls) = answer.split_once(' ').context("the answer is incomplete")?;
        Ok(Timing { seconds: seconds.parse()?, calls: calls.parse()? })
    }

    /// The rest of the next line that begins with `prefix`.
    fn answer(&mut self, prefix: &str) -> Result<String> {
        for line in &mut self.answers {
            if let Some(rest) = line?.strip_prefix(prefix) {
                return Ok(rest.to_owned());
            }
        }
        bail!("the ranks of mode {} ended early ({})", self.mode.name(), self.child.wait()?)
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        // Waiting closes their input first. They report their own failures on stderr.
        let _ = self.child.wait();
    }
}
