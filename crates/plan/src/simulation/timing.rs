//! Turns loads into a time: the longest of two kinds of wait.
//!
//! - **The pipeline.** First chunks pass through every phase in turn, each at the pace of its slowest
//!   core or link. The rest follow at the pace of the slowest phase, with any waits for windows.
//! - **One core or link.** It does all its work, of however many phases, one thing after another. It
//!   cannot start before first chunks reach it, and its last chunks still have the later phases to go.

use super::load::Load;
use super::{Direction, LinkLoad, Machine, Time};
use std::ops::RangeInclusive;

/// What the time depends on, of the cores and links seen so far.
pub(super) struct Tally {
    machine: Machine,
    /// By phase: the longest that first chunks take. `None` if nothing was seen of it.
    firsts: Vec<Option<Time>>,
    /// The longest that the other chunks of any one phase take.
    rest: Time,
    /// For each core and link, the phases that it spans and the time that it needs.
    spans: Vec<(RangeInclusive<usize>, Time)>,
    busiest: Option<LinkLoad>,
}

impl Tally {
    pub fn new(machine: Machine) -> Self {
        Self { machine, firsts: vec![], rest: Time::default(), spans: vec![], busiest: None }
    }

    pub fn add_core(&mut self, loads: &[Load]) {
        let host_latency = self.machine.host_latency;
        let busy = |hosts| Time { hosts, ..Time::default() };
        for load in loads {
            let hops = f64::from(load.hops) * host_latency;
            self.add_phase(load.phase, busy(hops + load.first), busy(load.total - load.first));
        }
        self.add_span(loads, busy(loads.iter().map(|load| load.total).sum()));
    }

    pub fn add_link(&mut self, host: u32, direction: Direction, loads: &[Load]) {
        let Machine { latency, bandwidth, .. } = self.machine;
        let hop = |bytes: f64| Time { latency, bandwidth: bytes / bandwidth, ..Time::default() };
        for load in loads {
            // The answer to one half of a window has while the other half is sent to come back.
            let idle = (2.0 * latency - load.half_windows / bandwidth).max(0.0);
            let windows = load.refills as f64 * idle;
            let rest = Time { latency: 0.0, windows, ..hop(load.total - load.first) };
            self.add_phase(load.phase, hop(load.first), rest);
        }
        let bytes = loads.iter().map(|load| load.total).sum();
        self.add_span(loads, hop(bytes));
        LinkLoad { host, direction, bytes }.challenge(&mut self.busiest);
    }

    fn add_phase(&mut self, phase: usize, first: Time, rest: Time) {
        self.firsts.resize(self.firsts.len().max(phase + 1), None);
        self.firsts[phase] = Some(self.firsts[phase].unwrap_or_default().max(first));
        self.rest = self.rest.max(rest);
    }

    fn add_span(&mut self, loads: &[Load], time: Time) {
        if let Some((first, last)) = loads.first().zip(loads.last()) {
            self.spans.push((first.phase..=last.phase, time));
        }
    }

    pub fn busiest_link(&self) -> Option<LinkLoad> {
        self.busiest
    }

    pub fn time(&self) -> Time {
        // When first chunks enter each phase. One that a sample missed is like the last of its kind.
        let (mut starts, mut last) = (vec![Time::default()], [Time::default(); 2]);
        for (phase, first) in self.firsts.iter().enumerate() {
            last[phase % 2] = first.unwrap_or(last[phase % 2]);
            starts.push(starts[phase] + last[phase % 2]);
        }
        let end = starts[self.firsts.len()];
        let alone = |(phases, time): &(RangeInclusive<usize>, Time)| {
            starts[*phases.start()] + *time + (end - starts[phases.end() + 1])
        };
        self.spans.iter().map(alone).fold(end + self.rest, Time::max)
    }
}
