//! How far a step's data has come, found by following its streams back to the inputs.

use crate::plan::{Inlet, Plan, Portion, Sink, Source, Step};
use crate::planner::Planner;
use std::collections::{BTreeMap, HashMap};

/// The hops on the longest way from an input.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Depth {
    /// Between hosts.
    pub crossings: u32,
    /// Within a host, since the last of those.
    pub hops: u32,
}

/// A stream, by its writer and number.
type Name = (u32, u32);

fn name(writer: usize, number: usize) -> Name {
    (writer as u32, number as u32)
}

/// A step whose depth is being worked out.
struct Visit {
    rank: usize,
    depth: Depth,
    /// The streams that it reads and that are still to be followed.
    sources: Vec<Name>,
    sinks: Vec<Name>,
}

pub(super) struct Tracer<'a> {
    pub planner: &'a Planner<'a>,
    /// Whether to follow every stream. If not, a few stand for all that look alike.
    pub thorough: bool,
    /// The [`weight`] of all the plans built so far.
    pub spent: usize,
    /// The depth of the step that writes each stream.
    known: HashMap<Name, Depth>,
}

/// What it costs to build a plan and look through it: about the number of its sources and sinks.
pub(super) fn weight(plan: &Plan) -> usize {
    let ports = plan.steps.iter().map(|step| step.terms.len() + step.sinks.len());
    ports.sum::<usize>().max(plan.peers.len())
}

/// The first, the middle and the last of `count` places, each once.
fn few(count: usize) -> Vec<usize> {
    let mut places = vec![0, count / 2, count - 1];
    places.dedup();
    places
}

/// The `items` of each kind, in order.
fn by_kind<T, K: Ord>(items: impl Iterator<Item = T>, kind: impl Fn(&T) -> K) -> Vec<Vec<T>> {
    let mut kinds = BTreeMap::<K, Vec<T>>::new();
    items.for_each(|item| kinds.entry(kind(&item)).or_default().push(item));
    kinds.into_values().collect()
}

pub(super) fn inlets<'p>(plan: &'p Plan, step: &'p Step) -> impl Iterator<Item = &'p Inlet> {
    step.terms.iter().filter_map(|term| match term.source {
        Source::Inlet(inlet) => Some(&plan.inlets[inlet]),
        Source::Input(_) => None,
    })
}

/// A reader of each stream that a step writes. One on another host is the only one.
pub(super) fn readers<'p>(plan: &'p Plan, step: &'p Step) -> impl Iterator<Item = usize> {
    step.sinks.iter().filter_map(|sink| match *sink {
        Sink::Outlet(outlet) => Some(plan.outlets[outlet].readers[0]),
        Sink::Output(_) => None,
    })
}

impl<'a> Tracer<'a> {
    pub fn new(planner: &'a Planner<'a>, thorough: bool) -> Self {
        Self { planner, thorough, spent: 0, known: HashMap::new() }
    }

    pub fn plan(&mut self, rank: usize, only: Option<Portion>) -> Plan {
        let plan = self.planner.plan(rank, only);
        self.spent += weight(&plan);
        plan
    }

    pub fn crosses(&self, one: usize, other: usize) -> bool {
        !self.planner.hosts.placement.same_host(one, other)
    }

    /// The depth of the step that writes a stream, if it has been followed.
    pub fn behind(&self, inlet: &Inlet) -> Option<Depth> {
        self.known.get(&name(inlet.writer, inlet.number)).copied()
    }

    /// The depth of each of `steps`, which are of the plan of `rank`.
    pub fn depths(&mut self, rank: usize, plan: &Plan, steps: &[&Step]) -> Vec<Depth> {
        if self.thorough {
            return steps.iter().map(|step| self.follow(rank, plan, step)).collect();
        }
        let kind = |&index: &usize| {
            let step = steps[index];
            let reads = inlets(plan, step).map(|inlet| self.crosses(rank, inlet.writer)).max();
            let writes = readers(plan, step).map(|reader| self.crosses(rank, reader)).max();
            (reads, writes, step.terms.len() > 1)
        };
        let mut depths = vec![Depth::default(); steps.len()];
        for alike in by_kind(0..steps.len(), kind) {
            let followed = few(alike.len());
            for &place in &followed {
                depths[alike[place]] = self.follow(rank, plan, steps[alike[place]]);
            }
            // Round a ring or along a chain, each piece has come one hop further than the next.
            for (&first, &last) in followed.iter().zip(&followed[1..]) {
                let [from, to] = [first, last].map(|place| depths[alike[place]]);
                let slope =
                    (f64::from(to.crossings) - f64::from(from.crossings)) / (last - first) as f64;
                for place in first + 1..last {
                    let crossings = f64::from(from.crossings) + slope * (place - first) as f64;
                    depths[alike[place]] = Depth { crossings: crossings.round() as u32, ..from };
                }
            }
        }
        depths
    }

    /// A chain can be as long as the group is large, so this keeps a stack of its own.
    fn follow(&mut self, rank: usize, plan: &Plan, step: &Step) -> Depth {
        let mut stack = vec![self.visit(rank, plan, step)];
        loop {
            let visit = stack.last_mut().expect("the first visit ends the loop");
            let Some(&source) = visit.sources.last() else {
                let Visit { depth, sinks, .. } = stack.pop().expect("it was just seen");
                self.known.extend(sinks.into_iter().map(|sink| (sink, depth)));
                if stack.is_empty() {
                    return depth;
                }
                continue;
            };
            let writer = source.0 as usize;
            if let Some(&Depth { crossings, hops }) = self.known.get(&source) {
                visit.sources.pop();
                visit.depth = visit.depth.max(match self.crosses(writer, visit.rank) {
                    true => Depth { crossings: crossings + 1, hops: 0 },
                    false => Depth { crossings, hops: hops + 1 },
                });
                continue;
            }
            let plan = self.plan(writer, Some(step.portion));
            let outlet = plan.outlets.iter().position(|outlet| outlet.number == source.1 as usize);
            let sink = Sink::Outlet(outlet.expect("a stream has one portion at both ends"));
            let feeder = plan.steps.iter().find(|step| step.sinks.contains(&sink));
            stack.push(self.visit(writer, &plan, feeder.expect("a step writes each outlet")));
        }
    }

    fn visit(&self, rank: usize, plan: &Plan, step: &Step) -> Visit {
        let named = |inlet: &Inlet| name(inlet.writer, inlet.number);
        let sources = if self.thorough || step.terms.len() == 1 {
            inlets(plan, step).map(named).collect()
        } else {
            let kind = |inlet: &&Inlet| (self.crosses(rank, inlet.writer), inlet.partial);
            let some = |alike: Vec<_>| few(alike.len()).into_iter().map(move |at| named(alike[at]));
            by_kind(inlets(plan, step), kind).into_iter().flat_map(some).collect()
        };
        let sink = |sink: &Sink| match *sink {
            Sink::Outlet(outlet) => Some(name(rank, plan.outlets[outlet].number)),
            Sink::Output(_) => None,
        };
        let borrows = step.terms.iter().any(|t| matches!(t.source, Source::Input(r) if r != rank));
        let depth = Depth { crossings: 0, hops: borrows.into() };
        Visit { rank, depth, sources, sinks: step.sinks.iter().filter_map(sink).collect() }
    }
}
