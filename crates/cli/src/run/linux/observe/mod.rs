//! `--report` and `--trace`: what the launcher makes of the ranks' records when the job is over.
//!
//! `docs/observing.md` is the manual.

mod destination;
mod history;
mod report;
mod straggler;
mod trace;

use std::io;

use rankwise_transport::Job;
use rankwise_transport::journal::{Detail, now};

use self::destination::Destination;
use self::history::History;
use crate::run::Args;
use crate::words::count;

pub struct Observer {
    report: bool,
    trace: Option<Destination>,
    start: u64,
    /// When each process ended, if it has.
    exits: Vec<Option<u64>>,
}

/// What there is to say of a job.
#[derive(Default)]
pub struct Findings {
    pub messages: Vec<String>,
    /// Why the user does not get all that was asked for.
    pub failure: Option<String>,
}

impl Observer {
    /// Fails if the trace could not be written.
    pub fn new(args: &Args) -> anyhow::Result<Self> {
        let trace = args.trace.as_deref().map(Destination::check).transpose()?;
        Ok(Self { report: args.report, trace, start: 0, exits: Vec::new() })
    }

    fn detail(&self) -> Option<Detail> {
        self.trace.as_ref().map(|_| Detail::Events).or(self.report.then_some(Detail::Totals))
    }

    /// Call it before the first of `job`'s `size` ranks starts.
    pub fn attach(&mut self, job: &Job, size: usize) {
        self.detail().inspect(|&detail| job.keep_records(detail));
        (self.start, self.exits) = (now(), vec![None; size]);
    }

    pub fn note_exit(&mut self, rank: usize) {
        self.exits[rank] = Some(now());
    }

    /// Writes the trace and words the report. Call it once the job's processes are gone.
    pub fn conclude(&mut self, job: &Job) -> Findings {
        if self.detail().is_none() {
            return Findings::default();
        }
        self.examine(job).unwrap_or_else(|error| Findings {
            messages: Vec::new(),
            failure: Some(format!("cannot read the ranks' records: {error}")),
        })
    }

    fn examine(&mut self, job: &Job) -> io::Result<Findings> {
        let records = job.records()?;
        let history = History::new(records.ranks, self.start, &self.exits, now());
        let mut findings = Findings::default();
        if records.missing > 0 {
            let ranks = count(records.missing, "rank");
            findings.messages.push(format!("{ranks} had no memory for records, and kept none"));
        }
        if let Some(destination) = self.trace.take() {
            match destination.write(|file| trace::write(&history, file)) {
                Ok(()) => findings.messages.extend(trace::omissions(&history)),
                Err(error) => findings.failure = Some(error.to_string()),
            }
        }
        if self.report {
            findings.messages.extend(report::messages(&history));
        }
        Ok(findings)
    }
}
