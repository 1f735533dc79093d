//! Runs the plans of a whole group in one thread.
//!
//! Every portion is taken as a few chunks, and every stream has room for just one. Steps only
//! ever wait for data or for room, so plans that finish here finish with any larger buffers, in
//! whatever order their ranks run.

use crate::plan::{Action, LANES, Plan, Portion, Sink, Source, Step};
use std::collections::HashSet;

const CHUNKS: usize = 3;

/// What the interpreter computes with: one value stands for one portion.
pub trait Values {
    /// A portion's contents.
    type Value: Clone;

    /// A portion of `rank`'s input.
    fn input(&self, rank: usize, portion: Portion) -> Self::Value;

    /// The operator.
    fn combine(&self, left: &Self::Value, right: &Self::Value) -> Self::Value;

    /// What becomes of a value when it is stored as elements and not as a partial result.
    fn round(&self, value: Self::Value) -> Self::Value {
        value
    }
}

/// Something wrong with a group's plans.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("rank {rank}: {what}")]
pub struct Flaw {
    /// Where it shows.
    pub rank: usize,
    /// What it is.
    pub what: String,
}

pub(crate) fn ensure(holds: bool, rank: usize, what: impl Fn() -> String) -> Result<(), Flaw> {
    if holds { Ok(()) } else { Err(Flaw { rank, what: what() }) }
}

struct Stream<V> {
    value: Option<(Portion, V)>,
    sent: usize,
    /// The readers that have yet to take the last chunk sent.
    unread: usize,
}

struct Rank<V> {
    chunks_done: Vec<usize>,
    /// For each inlet, the index of the writer's outlet, and the chunks taken.
    inlets: Vec<(usize, usize)>,
    /// Whether no step reads the inlet.
    idle_inlets: Vec<bool>,
    streams: Vec<Stream<V>>,
    output: Vec<(Portion, V)>,
}

/// Tells apart the streams from one rank to another, as the counts of chunks read do.
fn counter(lane: Option<usize>, number: usize) -> usize {
    lane.unwrap_or(LANES + number)
}

/// For each inlet of each rank, the index of the outlet that feeds it.
fn connect(plans: &[Plan]) -> Result<Vec<Vec<usize>>, Flaw> {
    let mut numbered = Vec::new();
    let mut expected = HashSet::new();
    for (writer, plan) in plans.iter().enumerate() {
        let mut by_number = vec![None; plan.outlet_limit];
        for (index, outlet) in plan.outlets.iter().enumerate() {
            let free =
                by_number.get_mut(outlet.number).is_some_and(|at| at.replace(index).is_none());
            ensure(free && outlet.lane < Some(LANES), writer, || {
                format!("{outlet:?} is misnumbered")
            })?;
            let counter = counter(outlet.lane, outlet.number);
            let apart = outlet.readers.iter().all(|&to| expected.insert((writer, to, counter)))
                && (outlet.lane.is_some() || (outlet.readers.len(), outlet.twin) == (1, None));
            ensure(apart, writer, || format!("{outlet:?} shares its lane"))?;
        }
        numbered.push(by_number);
    }
    let mut feeds = Vec::new();
    for (rank, plan) in plans.iter().enumerate() {
        let feed = |inlet: &crate::Inlet| {
            let index = (*numbered.get(inlet.writer)?.get(inlet.number)?)?;
            let outlet = &plans[inlet.writer].outlets[index];
            let alike = (outlet.lane, outlet.partial) == (inlet.lane, inlet.partial);
            let counter = counter(inlet.lane, inlet.number);
            (alike && expected.remove(&(inlet.writer, rank, counter))).then_some(index)
        };
        let feed: Option<Vec<_>> = plan.inlets.iter().map(feed).collect();
        feeds.push(
            feed.ok_or(Flaw { rank, what: "it reads a stream that nobody sends it".into() })?,
        );
    }
    match expected.into_iter().min() {
        Some((rank, to, _)) => Err(Flaw { rank, what: format!("rank {to} ignores its stream") }),
        None => Ok(feeds),
    }
}

struct Machine<'a, A: Values> {
    plans: &'a [Plan],
    values: &'a A,
    ranks: Vec<Rank<A::Value>>,
}

impl<A: Values> Machine<'_, A> {
    fn is_ready(&self, rank: usize, index: usize) -> bool {
        let (plan, state) = (&self.plans[rank], &self.ranks[rank]);
        let (step, chunk) = (&plan.steps[index], state.chunks_done[index]);
        let has_data = |source| match source {
            Source::Input(_) => true,
            Source::Inlet(inlet) => {
                self.ranks[plan.inlets[inlet].writer].streams[state.inlets[inlet].0].sent > chunk
            }
        };
        let has_room = |&sink| match sink {
            Sink::Output(_) => true,
            Sink::Outlet(outlet) => {
                state.streams[outlet].unread == 0
                    && plan.outlets[outlet]
                        .twin
                        .is_none_or(|twin| state.inlets[twin].1 >= chunk || state.idle_inlets[twin])
            }
        };
        chunk < CHUNKS
            && step.after.is_none_or(|earlier| state.chunks_done[earlier] > chunk)
            && step.terms.iter().all(|term| has_data(term.source))
            && step.sinks.iter().all(has_room)
    }

    /// The value for each sink. All chunks are alike, so this is done for the first only.
    fn evaluate(&self, rank: usize, step: &Step) -> Option<Vec<A::Value>> {
        let (mut stack, mut results) = (Vec::new(), Vec::new());
        for term in &step.terms {
            stack.push(match term.source {
                Source::Input(holder) => self.values.input(holder, step.portion),
                Source::Inlet(inlet) => {
                    let writer = &self.ranks[self.plans[rank].inlets[inlet].writer];
                    let (portion, value) =
                        writer.streams[self.ranks[rank].inlets[inlet].0].value.as_ref()?;
                    (*portion == step.portion).then(|| value.clone())?
                }
            });
            for _ in 0..term.merges {
                let (right, left) = (stack.pop()?, stack.pop()?);
                stack.push(self.values.combine(&left, &right));
            }
            if step.action == Action::Prefixes {
                let downwards = stack.iter().rev().cloned();
                results.extend(downwards.reduce(|right, left| self.values.combine(&left, &right)));
            }
        }
        if step.action == Action::Total {
            results = vec![stack.pop().filter(|_| stack.is_empty())?; step.sinks.len()];
        }
        (results.len() == step.sinks.len()).then_some(results)
    }

    fn run_chunk(&mut self, rank: usize, index: usize) -> Result<(), Flaw> {
        let plan = &self.plans[rank];
        let step = &plan.steps[index];
        if self.ranks[rank].chunks_done[index] == 0 {
            let malformed = || Flaw { rank, what: format!("{step:?} is malformed") };
            for (sink, value) in
                step.sinks.iter().zip(self.evaluate(rank, step).ok_or_else(malformed)?)
            {
                let partial = matches!(*sink, Sink::Outlet(outlet) if plan.outlets[outlet].partial);
                let stored = (step.portion, if partial { value } else { self.values.round(value) });
                match *sink {
                    Sink::Output(holder) => self.ranks[holder].output.push(stored),
                    Sink::Outlet(outlet) => self.ranks[rank].streams[outlet].value = Some(stored),
                }
            }
        }
        for term in &step.terms {
            if let Source::Inlet(inlet) = term.source {
                let outlet = self.ranks[rank].inlets[inlet].0;
                self.ranks[rank].inlets[inlet].1 += 1;
                self.ranks[plan.inlets[inlet].writer].streams[outlet].unread -= 1;
            }
        }
        for sink in &step.sinks {
            if let Sink::Outlet(outlet) = *sink {
                let stream = &mut self.ranks[rank].streams[outlet];
                (stream.sent, stream.unread) =
                    (stream.sent + 1, plan.outlets[outlet].readers.len());
            }
        }
        self.ranks[rank].chunks_done[index] += 1;
        Ok(())
    }
}

fn idle_inlets(plan: &Plan) -> Vec<bool> {
    let mut idle = vec![true; plan.inlets.len()];
    for term in plan.steps.iter().flat_map(|step| &step.terms) {
        if let Source::Inlet(inlet) = term.source {
            idle[inlet] = false;
        }
    }
    idle
}

/// What was written to one rank's output, sorted by portion.
type Output<V> = Vec<(Portion, V)>;

/// Runs one plan for each rank, and gives all that was written to each rank's output.
pub fn interpret<A: Values>(plans: &[Plan], values: &A) -> Result<Vec<Output<A::Value>>, Flaw> {
    let start = |(plan, feeds): (&Plan, Vec<usize>)| Rank {
        chunks_done: vec![0; plan.steps.len()],
        inlets: feeds.into_iter().map(|outlet| (outlet, 0)).collect(),
        idle_inlets: idle_inlets(plan),
        streams: plan.outlets.iter().map(|_| Stream { value: None, sent: 0, unread: 0 }).collect(),
        output: Vec::new(),
    };
    let ranks = plans.iter().zip(connect(plans)?).map(start).collect();
    let mut machine = Machine { plans, values, ranks };
    let mut moved = true;
    while std::mem::take(&mut moved) {
        for (rank, plan) in plans.iter().enumerate() {
            for index in 0..plan.steps.len() {
                while machine.is_ready(rank, index) {
                    machine.run_chunk(rank, index)?;
                    moved = true;
                }
            }
        }
    }
    let finish = |(rank, mut state): (usize, Rank<A::Value>)| {
        let stuck = state.chunks_done.iter().position(|&done| done < CHUNKS);
        ensure(stuck.is_none(), rank, || format!("deadlock in step {}", stuck.unwrap_or(0)))?;
        let drained = state.streams.iter().zip(&plans[rank].outlets).all(|(stream, outlet)| {
            stream.unread == 0
                && (stream.sent == CHUNKS || (stream.sent == 0 && outlet.twin.is_some()))
        });
        ensure(drained, rank, || "a stream is not written or read to its end".into())?;
        state.output.sort_by_key(|&(portion, _)| portion);
        Ok(state.output)
    };
    machine.ranks.into_iter().enumerate().map(finish).collect()
}
