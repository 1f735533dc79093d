//! The course of a job: starting the ranks, watching them, and ending what is left.
//!
//! This thread sleeps in one `poll` and never writes output, so no reader can hold it up.

use std::collections::HashMap;
use std::io::{self, PipeReader};
use std::os::fd::AsFd;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use nix::poll::PollFlags;
use nix::sys::signal::Signal::{
    self, SIGCHLD, SIGCONT, SIGTERM, SIGTSTP, SIGURG, SIGUSR1, SIGUSR2,
};
use nix::sys::signalfd::SignalFd;
use nix::unistd::Pid;
use rankwise_transport::Job;

use super::cause::{self, Failure, Verdict};
use super::family;
use super::observe::{Findings, Observer};
use super::output::Output;
use super::signals::Signals;
use super::spawn::Spawner;
use super::wait::{self, Reaped};
use crate::run::Args;

/// How long processes get to exit by themselves, once a rank has failed or all ranks have exited.
const MOMENT: Duration = Duration::from_secs(1);

/// How long processes get between a terminating signal and SIGKILL.
const GRACE: Duration = Duration::from_secs(3);

/// Signals this close together are one request: `timeout` signals its child and then its group.
const ECHO: Duration = Duration::from_millis(100);

/// A job moves only downwards through these, and is over as soon as it has no process left.
#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Running,
    /// Processes may still exit by themselves, until SIGTERM is due.
    Lingering(Instant),
    /// Processes have been told to end, and SIGKILL is due. Exits are now the launcher's doing.
    Ending(Instant),
    Over,
}

pub struct Supervisor<'a> {
    spawner: Spawner<'a>,
    keep_going: bool,
    job: Job,
    observer: Observer,
    output: Output,
    signals: SignalFd,
    lifeline: PipeReader,

    phase: Phase,
    /// Since when the job has been stopped by Ctrl-Z.
    suspended: Option<Instant>,
    /// The first terminating signal that the launcher got.
    interrupted: Option<(Signal, Instant)>,
    started: usize,
    running: HashMap<Pid, usize>,
    failures: Vec<Failure>,
    /// The launcher's own first reason for ending the job.
    verdict: Option<Verdict>,
}

impl<'a> Supervisor<'a> {
    pub fn new(
        args: &'a Args,
        mut observer: Observer,
        signals: &Signals,
        lifeline: PipeReader,
    ) -> io::Result<Self> {
        let spawner = Spawner::new(args)?;
        let job = Job::create(spawner.size())?;
        observer.attach(&job, spawner.size());
        Ok(Self {
            keep_going: args.keep_going,
            job,
            observer,
            output: Output::start(spawner.size(), !args.no_tags)?,
            signals: signals.descriptor()?,
            spawner,
            lifeline,
            phase: Phase::Running,
            suspended: None,
            interrupted: None,
            started: 0,
            running: HashMap::new(),
            failures: Vec::new(),
            verdict: None,
        })
    }

    /// Runs the job to its end and gives its exit status.
    pub fn run(mut self) -> anyhow::Result<u8> {
        let course = self.see_through();
        if course.is_err() {
            family::kill_all(Pid::this());
        }
        // A job that never started must not cost the user an earlier trace.
        let Findings { messages, failure } =
            if self.started > 0 { self.observer.conclude(&self.job) } else { Findings::default() };
        course?;

        let first_cause = cause::first_cause(&self.failures, |rank| self.job.report(rank));
        let complaint = (0..self.started).find_map(|rank| self.job.complaint(rank));
        let verdict =
            first_cause.or(self.verdict.take()).or(complaint.map(|text| Verdict::new(1, text)));
        if !messages.is_empty() || failure.is_some() {
            self.flush_output(None)?;
            messages.iter().chain(&failure).for_each(|message| self.output.announce(message));
        }
        let verdict = verdict.or(failure.map(|_| Verdict { status: 1, message: None }));
        self.flush_output(verdict.as_ref())?;
        if let Some(verdict) = verdict {
            return Ok(verdict.status);
        }
        // The ranks did well, but the last of their output may not have been written.
        let Some(late) = self.verdict.take() else { return Ok(0) };
        self.flush_output(Some(&late))?;
        Ok(late.status)
    }

    fn see_through(&mut self) -> anyhow::Result<()> {
        while self.phase != Phase::Over {
            if self.suspended.is_some() {
                self.handle_events(None)?;
            } else if self.deadline().is_some_and(|deadline| deadline <= Instant::now()) {
                self.escalate()?;
            } else if self.has_ranks_to_start() {
                // One at a time, so that a large job heeds failures and signals while it starts.
                self.start_rank()?;
                self.handle_events(Some(Instant::now()))?;
            } else {
                self.handle_events(self.deadline())?;
            }
        }
        Ok(())
    }

    fn has_ranks_to_start(&self) -> bool {
        self.started < self.spawner.size() && !self.is_ending()
    }

    fn is_ending(&self) -> bool {
        matches!(self.phase, Phase::Ending(_) | Phase::Over)
    }

    fn deadline(&self) -> Option<Instant> {
        match self.phase {
            Phase::Lingering(deadline) | Phase::Ending(deadline) => Some(deadline),
            Phase::Running | Phase::Over => None,
        }
    }

    fn start_rank(&mut self) -> io::Result<()> {
        match self.spawner.start(self.started, &self.job, &self.output) {
            Ok(pid) => {
                self.running.insert(pid, self.started);
                self.started += 1;
                Ok(())
            }
            Err(verdict) => self.give_up(verdict, SIGTERM),
        }
    }

    /// Sleeps until something happens or until `deadline`, and deals with it.
    fn handle_events(&mut self, deadline: Option<Instant>) -> anyhow::Result<()> {
        let timeout = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let fds = [self.lifeline.as_fd(), self.signals.as_fd(), self.output.as_fd()];
        let launcher_died = wait::ready(fds, PollFlags::POLLIN, timeout)?[0];
        if launcher_died {
            return Err(LauncherDied.into());
        }
        while let Some(info) = self.signals.read_signal()? {
            self.on_signal(Signal::try_from(info.ssi_signo.cast_signed())?)?;
        }
        if let Some(verdict) = self.output.take_failure() {
            self.give_up(verdict, SIGTERM)?;
        }
        Ok(())
    }

    fn on_signal(&mut self, signal: Signal) -> io::Result<()> {
        match signal {
            SIGCHLD => return self.reap(),
            SIGURG => {
                let reports = (0..self.started).filter_map(|rank| self.job.take_long_wait(rank));
                reports.for_each(|report| self.output.announce(&report));
                return Ok(());
            }
            SIGUSR1 | SIGUSR2 => {}
            SIGTSTP => self.suspended = self.suspended.or(Some(Instant::now())),
            SIGCONT if self.suspended.is_none() => return Ok(()),
            SIGCONT => self.resume_clock(),
            _ => return self.on_interrupt(signal),
        }
        family::signal_all(Pid::this(), signal);
        Ok(())
    }

    fn on_interrupt(&mut self, signal: Signal) -> io::Result<()> {
        match self.interrupted {
            Some((_, first)) if first.elapsed() < ECHO => Ok(()),
            Some(_) => self.kill(),
            None => {
                self.interrupted = Some((signal, Instant::now()));
                if self.is_ending() {
                    self.tell_to_end(signal);
                }
                let verdict = Verdict::new(128 + signal as u8, format!("ended by {signal}"));
                self.give_up(verdict, signal)
            }
        }
    }

    /// Time spent stopped does not count against a deadline.
    fn resume_clock(&mut self) {
        if let Some(since) = self.suspended.take()
            && let Phase::Lingering(deadline) | Phase::Ending(deadline) = &mut self.phase
        {
            *deadline += since.elapsed();
        }
    }

    /// Collects every child that has exited: ranks, and the orphans that this process adopted.
    fn reap(&mut self) -> io::Result<()> {
        loop {
            match wait::reap(None)? {
                Reaped::Child(pid, status) => self.on_exit(pid, status),
                Reaped::NoChildren if !self.has_ranks_to_start() => {
                    self.phase = Phase::Over;
                    return Ok(());
                }
                Reaped::NoChildren | Reaped::StillRunning => return Ok(()),
            }
        }
    }

    fn on_exit(&mut self, pid: Pid, status: ExitStatus) {
        let Some(rank) = self.running.remove(&pid) else { return };
        self.job.record_exit(rank, status);
        self.observer.note_exit(rank);

        let failed = !status.success() && !self.is_ending();
        if failed {
            self.failures.push(Failure { rank, status });
        }
        let was_last = self.running.is_empty() && !self.has_ranks_to_start();
        if self.phase == Phase::Running && (was_last || (failed && !self.keep_going)) {
            self.phase = Phase::Lingering(Instant::now() + MOMENT);
        }
    }

    fn escalate(&mut self) -> io::Result<()> {
        if self.is_ending() { self.kill() } else { self.end(SIGTERM) }
    }

    /// Ends the job for a reason of the launcher's own.
    fn give_up(&mut self, verdict: Verdict, signal: Signal) -> io::Result<()> {
        self.verdict.get_or_insert(verdict);
        self.end(signal)
    }

    fn end(&mut self, signal: Signal) -> io::Result<()> {
        // A rank that has already failed by itself must not pass for one that the launcher ended.
        self.reap()?;
        if !self.is_ending() {
            self.phase = Phase::Ending(Instant::now() + GRACE);
            self.tell_to_end(signal);
        }
        // If no rank was ever started, no SIGCHLD will come to show that the job is over.
        self.reap()
    }

    fn tell_to_end(&mut self, signal: Signal) {
        family::signal_all(Pid::this(), signal);
        // A stopped process acts on a signal only when it runs again.
        family::signal_all(Pid::this(), SIGCONT);
        self.suspended = None;
    }

    fn kill(&mut self) -> io::Result<()> {
        self.phase = Phase::Over;
        family::kill_all(Pid::this());
        self.reap()
    }

    /// Waits for the reader to take all output and the last word, for as long as it likes, unless
    /// the user wants the launcher gone.
    fn flush_output(&mut self, verdict: Option<&Verdict>) -> anyhow::Result<()> {
        self.output.flush(verdict.and_then(|verdict| verdict.message.as_deref()));
        let mut deadline = None;
        while !self.output.is_flushed() && deadline.is_none_or(|end| Instant::now() < end) {
            deadline = deadline.or(self.interrupted.map(|_| Instant::now() + MOMENT));
            self.handle_events(deadline)?;
        }
        Ok(())
    }
}

/// The launcher was killed, so nobody waits for the job or wants to hear how it ended.
#[derive(Debug, thiserror::Error)]
#[error("the launcher was killed")]
pub struct LauncherDied;
