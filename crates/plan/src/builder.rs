//! The words that algorithms are written in.
//!
//! An algorithm says who works on what. Whether a peer's data is then borrowed or streamed is
//! settled here, pair by pair: the worker calls [`Builder::fetch`] or [`Builder::deliver`], and the
//! peer the matching [`Builder::offer`] or [`Builder::accept`]. So is what it means to
//! cross hosts: nothing is borrowed, and each reader gets a stream of its own.

use crate::call::{Call, Collective};
use crate::order::merges;
use crate::placement::Placement;
use crate::plan::{Action, Inlet, Outlet, Plan, Portion, Sink, Source, Step, Term};
use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

/// Names a stream, given its writer. Both ends must say the same.
#[derive(Clone, Copy)]
pub(crate) struct Stream {
    pub number: usize,
    pub lane: Option<usize>,
    /// Whether it is sure to have one reader.
    pub private: bool,
    pub partial: bool,
}

impl Stream {
    pub fn to_one(number: usize, lane: usize) -> Self {
        Self { number, lane: Some(lane), private: true, partial: false }
    }

    pub fn to_many(number: usize, lane: usize) -> Self {
        Self { number, lane: Some(lane), private: false, partial: false }
    }

    /// For one reader, which may get more such streams from the writer than there are lanes.
    pub fn laneless(number: usize) -> Self {
        Self { number, lane: None, private: true, partial: false }
    }
}

pub(crate) struct Builder<'a> {
    pub placement: Placement<'a>,
    pub rank: usize,
    pub size: usize,
    pub call: Call,
    /// The one portion whose steps are wanted, if not all are. Others may be built too.
    pub only: Option<Portion>,
    pub spans_hosts: bool,
    plan: Plan,
    /// Where the copies of a stream for other hosts are numbered from, if there can be several.
    first_copy: Option<usize>,
    /// Streams with one reader, by peer and lane.
    private_inlets: HashMap<(usize, Option<usize>), usize>,
    private_outlets: Vec<usize>,
    paired: bool,
}

impl<'a> Builder<'a> {
    pub fn new(placement: Placement<'a>, spans_hosts: bool, rank: usize, call: Call) -> Self {
        Self {
            placement,
            rank,
            size: placement.size(),
            call,
            only: None,
            spans_hosts,
            plan: Plan { parts: 1, ..Plan::default() },
            first_copy: None,
            private_inlets: HashMap::new(),
            private_outlets: Vec::new(),
            paired: false,
        }
    }

    /// Says that every rank numbers its streams below `limit`.
    pub fn limit_outlets(&mut self, limit: usize) {
        self.plan.outlet_limit = limit;
    }

    /// Raises the limit, so that one of each rank's streams can take outputs to ranks on any host.
    pub fn allow_copies(&mut self) {
        let one_reader = matches!(self.call.collective, Collective::Gather | Collective::Reduce);
        if !one_reader && self.spans_hosts {
            self.first_copy = Some(self.plan.outlet_limit);
            self.plan.outlet_limit += self.size;
        }
    }

    /// Says that every stream has one reader, whose rank is its number. One that has no twin is then
    /// given an idle one, so that two ranks who take turns to send each write where they last read.
    pub fn pair_streams(&mut self) {
        self.limit_outlets(self.size);
        self.paired = true;
    }

    pub fn cut_into(&mut self, parts: usize) {
        self.plan.parts = parts;
    }

    /// All ranks, starting after this one, so that they do not all turn to the same peer at once.
    pub fn rotation(&self) -> impl Iterator<Item = usize> + Clone + use<> {
        self.one_or_all(None)
    }

    /// The [rotation](Builder::rotation), unless there is just `one` rank to turn to.
    pub fn one_or_all(&self, one: Option<usize>) -> impl Iterator<Item = usize> + Clone + use<> {
        match one {
            Some(one) => (one..one + 1).chain(0..0),
            None => (self.rank + 1..self.size).chain(0..self.rank + 1),
        }
    }

    pub fn has_output(&self, rank: usize) -> bool {
        self.call.collective.gives_to(rank, self.call.root)
    }

    fn may_twin(&self, stream: Stream) -> bool {
        stream.lane.is_some() && (stream.private || self.size == 2)
    }

    /// What `stream` becomes for a `reader` on another host than its writer's.
    fn across_hosts(&self, stream: Stream, reader: usize) -> Stream {
        let copy = self.first_copy.filter(|_| !stream.private).map(|first| first + reader);
        Stream { partial: stream.partial, ..Stream::laneless(copy.unwrap_or(stream.number)) }
    }

    /// Reads a stream.
    pub fn inlet(&mut self, writer: usize, mut stream: Stream) -> Source {
        if !self.placement.same_host(self.rank, writer) {
            stream = self.across_hosts(stream, self.rank);
        }
        let Stream { number, lane, partial, .. } = stream;
        if self.may_twin(stream) {
            self.private_inlets.insert((writer, lane), self.plan.inlets.len());
        }
        self.plan.inlets.push(Inlet { writer, number, lane, partial });
        Source::Inlet(self.plan.inlets.len() - 1)
    }

    /// Writes a stream: once for all its readers on this host, and once for each other reader.
    pub fn outlet(&mut self, readers: Vec<usize>, stream: Stream) -> Vec<Sink> {
        let (local, remote): (Vec<_>, Vec<_>) =
            readers.into_iter().partition(|&reader| self.placement.same_host(self.rank, reader));
        let copy = |reader| self.add_outlet(vec![reader], self.across_hosts(stream, reader));
        let mut sinks = Vec::from_iter(remote.into_iter().map(copy));
        if !local.is_empty() {
            sinks.push(self.add_outlet(local, stream));
        }
        sinks
    }

    fn add_outlet(&mut self, readers: Vec<usize>, stream: Stream) -> Sink {
        let Stream { number, lane, partial, .. } = stream;
        if self.may_twin(stream) {
            self.private_outlets.push(self.plan.outlets.len());
        }
        self.plan.outlets.push(Outlet { number, lane, readers, partial, twin: None });
        Sink::Outlet(self.plan.outlets.len() - 1)
    }

    fn reaches(&self, peer: usize, shared: bool) -> bool {
        self.placement.reaches(self.rank, peer, shared)
    }

    /// Reads `holder`'s input.
    pub fn fetch(&mut self, holder: usize, stream: Stream) -> Source {
        if self.reaches(holder, self.call.reach.inputs) {
            self.plan.lenders.push(holder);
            Source::Input(holder)
        } else {
            self.inlet(holder, stream)
        }
    }

    /// Lets `workers` fetch this rank's input. Gives the sinks for those that cannot borrow it.
    pub fn offer(&mut self, workers: impl Iterator<Item = usize>, stream: Stream) -> Vec<Sink> {
        let (near, far): (Vec<_>, _) =
            workers.partition(|&w| self.reaches(w, self.call.reach.inputs));
        self.plan.borrowers.extend(near);
        self.outlet(far, stream)
    }

    /// Writes the outputs of `holders`.
    pub fn deliver(&mut self, holders: impl Iterator<Item = usize>, stream: Stream) -> Vec<Sink> {
        let (near, far): (Vec<_>, _) =
            holders.partition(|&h| self.reaches(h, self.call.reach.outputs));
        self.plan.lenders.extend(&near);
        near.into_iter().map(Sink::Output).chain(self.outlet(far, stream)).collect()
    }

    /// Lets `worker` deliver a portion of this rank's output.
    pub fn accept(&mut self, worker: usize, portion: Portion, stream: Stream) {
        if self.reaches(worker, self.call.reach.outputs) {
            self.plan.borrowers.push(worker);
        } else {
            let source = self.inlet(worker, stream);
            self.copy(portion, source, [Sink::Output(self.rank)]);
        }
    }

    /// Adds a step, if it has sinks, and gives its index.
    pub fn step(&mut self, step: Step) -> Option<usize> {
        (!step.sinks.is_empty()).then(|| {
            self.plan.steps.push(step);
            self.plan.steps.len() - 1
        })
    }

    /// Adds a step that combines adjacent subtrees, if it has sinks.
    pub fn total(
        &mut self,
        portion: Portion,
        subtrees: Vec<(Range<usize>, Source)>,
        sinks: impl IntoIterator<Item = Sink>,
    ) {
        self.step(Step::total(portion, subtrees, sinks));
    }

    pub fn copy(
        &mut self,
        portion: Portion,
        source: Source,
        sinks: impl IntoIterator<Item = Sink>,
    ) -> Option<usize> {
        self.step(Step::total(portion, vec![(0..1, source)], sinks))
    }

    fn add_idle_twins(&mut self) {
        let written = self.private_outlets.iter().map(|&index| &self.plan.outlets[index]);
        let written = BTreeSet::from_iter(written.map(|outlet| (outlet.readers[0], outlet.lane)));
        let read = BTreeSet::from_iter(self.private_inlets.keys().copied());
        let stream = |number, lane| Stream { lane, ..Stream::to_one(number, 0) };
        for &(peer, lane) in written.difference(&read) {
            self.inlet(peer, stream(self.rank, lane));
        }
        for &(peer, lane) in read.difference(&written) {
            self.add_outlet(vec![peer], stream(peer, lane));
        }
    }

    pub fn finish(mut self) -> Plan {
        if self.paired {
            self.add_idle_twins();
        }
        let plan = &mut self.plan;
        for &index in &self.private_outlets {
            let outlet = &mut plan.outlets[index];
            outlet.twin = self.private_inlets.get(&(outlet.readers[0], outlet.lane)).copied();
        }
        plan.peers.extend(plan.inlets.iter().map(|inlet| inlet.writer));
        plan.peers.extend(plan.outlets.iter().flat_map(|outlet| &outlet.readers));
        plan.peers.extend(plan.lenders.iter().chain(&plan.borrowers));
        for ranks in [&mut plan.lenders, &mut plan.borrowers, &mut plan.peers] {
            ranks.retain(|&rank| rank != self.rank);
            ranks.sort_unstable();
            ranks.dedup();
        }
        self.plan
    }
}

impl Step {
    /// Combines adjacent subtrees, given in order with the ranks that each covers.
    pub(crate) fn total(
        portion: Portion,
        subtrees: Vec<(Range<usize>, Source)>,
        sinks: impl IntoIterator<Item = Sink>,
    ) -> Self {
        let first = subtrees.first().map_or(0, |(ranks, _)| ranks.start);
        let end = subtrees.last().map_or(0, |(ranks, _)| ranks.end - first);
        let term = |(ranks, source): (Range<usize>, _)| Term {
            source,
            merges: merges(ranks.start - first..ranks.end - first, end),
        };
        let terms = subtrees.into_iter().map(term).collect();
        Self { portion, terms, action: Action::Total, sinks: Vec::from_iter(sinks), after: None }
    }
}
