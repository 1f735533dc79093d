//! What one rank's plan asks of its core, and of its host's link.
//!
//! A call has *phases*. Phase `2k` is the ranks' work on data that has crossed between hosts `k`
//! times, and phase `2k + 1` is that data's next crossing. They overlap, a chunk apart.

use super::depth::{Tracer, inlets, readers};
use super::{Simulation, Window};
use crate::order::{part_of, partition};
use crate::plan::{Plan, Sink, Source, Step};
use crate::select::chunk_bytes;

/// What one core or link does in one phase: in seconds for a core, and in bytes for a link.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Load {
    pub phase: usize,
    pub total: f64,
    /// One chunk for each pair of ranks. Pairs take turns, and within a pair chunks go in order, so
    /// the next phase can start when this much is done.
    pub first: f64,
    /// On a link: what goes before the readers first answer.
    pub half_windows: f64,
    /// On a link: the most times that a stream fills its window and has more to send.
    pub refills: usize,
    /// On a core: the most hops within the host that the data takes in this phase.
    pub hops: u32,
}

impl Load {
    pub fn times(self, count: f64) -> Self {
        let [total, first, half_windows] =
            [self.total, self.first, self.half_windows].map(|amount| amount * count);
        Self { total, first, half_windows, ..self }
    }

    fn absorb(&mut self, other: &Self) {
        self.total += other.total;
        self.first += other.first;
        self.half_windows += other.half_windows;
        self.refills = self.refills.max(other.refills);
        self.hops = self.hops.max(other.hops);
    }
}

/// Sums the loads of each phase, and puts the phases in order.
pub(super) fn by_phase(mut loads: Vec<Load>) -> Vec<Load> {
    loads.sort_by_key(|load| load.phase);
    loads.dedup_by(|next, load| (load.phase == next.phase).then(|| load.absorb(next)).is_some());
    loads.shrink_to_fit();
    loads
}

/// The same for loads that come with their peers: only one for the same peers counts as first.
fn by_phase_and_peers<P: Ord + Copy>(mut loads: Vec<(P, Load)>) -> Vec<Load> {
    loads.sort_by_key(|&(peers, load)| (load.phase, peers));
    let mut last = None;
    let once = |(peers, load): (P, Load)| match last.replace((load.phase, peers)) {
        Some(same) if same == (load.phase, peers) => Load { first: 0.0, ..load },
        _ => load,
    };
    by_phase(loads.into_iter().map(once).collect())
}

/// One rank's loads, each by phase.
pub(super) struct Demand {
    pub core: Vec<Load>,
    /// Out, and in.
    pub link: [Vec<Load>; 2],
}

impl Demand {
    pub fn of(rank: usize, simulation: &Simulation, tracer: &mut Tracer) -> Self {
        let plan = tracer.plan(rank, None);
        let Simulation { bytes, machine, protocol, .. } = *simulation;
        let (size, hosts) = (simulation.placement.size(), tracer.planner.hosts.count());
        let pieces = if simulation.call.collective.splits() { size } else { 1 };
        let wanted = chunk_bytes(bytes / plan.parts / pieces, hosts);
        let window = (protocol.window)(size, plan.outlet_limit, wanted);
        let length = |step: &Step| {
            let piece = step.portion.to.map_or(bytes, |to| partition(bytes, size, to).len());
            part_of(piece, 1, plan.parts, step.portion.part).len()
        };

        let steps = Vec::from_iter(plan.steps.iter().filter(|step| length(step) > 0));
        let depths = tracer.depths(rank, &plan, &steps);
        let (mut core, mut sent, mut received) = (Vec::new(), Vec::new(), Vec::new());
        for (step, depth) in steps.into_iter().zip(depths) {
            let (bytes, phase) = (length(step), 2 * depth.crossings as usize);
            let stream = stream(bytes, window, protocol.frame_bytes);
            let before = (sent.len(), received.len());
            for reader in readers(&plan, step).filter(|&reader| tracer.crosses(rank, reader)) {
                sent.push((reader, Load { phase: phase + 1, ..stream }));
            }
            for inlet in inlets(&plan, step).filter(|inlet| tracer.crosses(rank, inlet.writer)) {
                let written = tracer.behind(inlet).map(|depth| 2 * depth.crossings as usize + 1);
                let phase = written.unwrap_or_else(|| phase - 1);
                received.push((inlet.writer, Load { phase, ..stream }));
            }
            let (sends, receives) = (sent.len() - before.0, received.len() - before.1);
            // A stream from another host is copied out of the wire before the step reads it.
            let passes = (step.terms.len() + step.sinks.len() - 1 + receives) as f64;
            let work = |bytes: usize| {
                let frames = bytes.div_ceil(window.chunk_bytes) as f64 * (sends + receives) as f64;
                passes * bytes as f64 / machine.host_bandwidth + frames * machine.overhead
            };
            let peers = peers(&plan, step);
            // A copy within the rank keeps nobody waiting.
            let alone = peers == (rank, rank) && step.terms.len() + step.sinks.len() == 2;
            let first = if alone { 0.0 } else { work(bytes.min(window.chunk_bytes)) };
            let (total, hops) = (work(bytes), depth.hops);
            core.push((peers, Load { phase, total, first, hops, ..Load::default() }));
        }
        Self { core: by_phase_and_peers(core), link: [sent, received].map(by_phase_and_peers) }
    }

    /// The bytes that it sends, and that it receives.
    pub fn traffic(&self) -> [f64; 2] {
        self.link.each_ref().map(|loads| loads.iter().map(|load| load.total).sum())
    }
}

/// What a stream of `bytes` asks of each link that it crosses.
fn stream(bytes: usize, Window { chunk_bytes, chunks }: Window, frame_bytes: usize) -> Load {
    let framed = |most: usize| {
        let bytes = bytes.min(most);
        bytes as f64 + bytes.div_ceil(chunk_bytes) as f64 * frame_bytes as f64
    };
    Load {
        total: framed(bytes),
        first: framed(chunk_bytes),
        half_windows: framed(chunk_bytes * chunks.div_ceil(2)),
        refills: bytes.div_ceil(chunk_bytes * chunks) - 1,
        ..Load::default()
    }
}

/// The ranks behind a step's first source and its first sink.
fn peers(plan: &Plan, step: &Step) -> (usize, usize) {
    let from = match step.terms[0].source {
        Source::Input(holder) => holder,
        Source::Inlet(inlet) => plan.inlets[inlet].writer,
    };
    let to = match step.sinks[0] {
        Sink::Output(holder) => holder,
        Sink::Outlet(outlet) => plan.outlets[outlet].readers[0],
    };
    (from, to)
}
