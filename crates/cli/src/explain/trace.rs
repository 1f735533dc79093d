//! Follows the data through a whole group's plans, and lists what passes from rank to rank.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use rankwise::partition;
use rankwise::plan::{Action, Collective, Plan, Portion, Sink, Source, opening};
use serde::Serialize;

use super::question::Question;
use crate::words::name_runs;

/// All that one member gets from another in one round.
#[derive(Serialize)]
pub struct Step {
    /// From 1: one more than the latest round whose data it needs.
    pub round: usize,
    pub from: usize,
    pub to: usize,
    pub bytes: u128,
    pub data: String,
    /// Whether one of them touches the other's array, with no stream between.
    pub borrowed: bool,
    /// Whether it is the combination of every rank's input.
    #[serde(skip)]
    pub total: bool,
}

/// A portion, as some step leaves it.
#[derive(Clone)]
struct Value {
    portion: Portion,
    /// The ranks whose inputs it is made from.
    inputs: Range<usize>,
    /// The hops that it has taken.
    hops: usize,
}

/// What arrives, by round, sender, receiver and whether it is borrowed.
type Arrivals = BTreeMap<(usize, usize, usize, bool), Vec<Value>>;

struct Tracer<'a> {
    plans: &'a [Plan],
    /// The step behind each stream, by its writer and number.
    writers: HashMap<(usize, usize), usize>,
    /// What each stream carries, once its step has been run.
    streams: HashMap<(usize, usize), Value>,
    done: Vec<Vec<bool>>,
    arrivals: Arrivals,
}

impl Tracer<'_> {
    /// Runs a step, after those that it reads from.
    fn run(&mut self, rank: usize, index: usize) {
        if std::mem::replace(&mut self.done[rank][index], true) {
            return;
        }
        let (plan, step) = (&self.plans[rank], &self.plans[rank].steps[index]);
        let mut operands = Vec::new();
        for term in &step.terms {
            operands.push(match term.source {
                Source::Input(holder) => {
                    let value =
                        Value { portion: step.portion, inputs: holder..holder + 1, hops: 0 };
                    self.carry(value, holder, rank, true)
                }
                Source::Inlet(inlet) => {
                    let stream = (plan.inlets[inlet].writer, plan.inlets[inlet].number);
                    self.run(stream.0, self.writers[&stream]);
                    self.carry(self.streams[&stream].clone(), stream.0, rank, false)
                }
            });
        }
        let hops = operands.iter().map(|operand| operand.hops).max().unwrap_or(0);
        for (index, &sink) in step.sinks.iter().enumerate() {
            let last = if step.action == Action::Prefixes { index } else { operands.len() - 1 };
            let inputs = operands[0].inputs.start..operands[last].inputs.end;
            let value = Value { portion: step.portion, inputs, hops };
            match sink {
                Sink::Output(holder) => _ = self.carry(value, rank, holder, true),
                Sink::Outlet(at) => _ = self.streams.insert((rank, plan.outlets[at].number), value),
            }
        }
    }

    fn carry(&mut self, mut value: Value, from: usize, to: usize, borrowed: bool) -> Value {
        if from != to {
            value.hops += 1;
            self.arrivals.entry((value.hops, from, to, borrowed)).or_default().push(value.clone());
        }
        value
    }
}

/// The steps of one plan for each rank.
pub fn planned(question: &Question, plans: &[Plan]) -> Vec<Step> {
    let mut writers = HashMap::new();
    for (rank, plan) in plans.iter().enumerate() {
        for (index, step) in plan.steps.iter().enumerate() {
            writers.extend(step.sinks.iter().filter_map(|sink| match *sink {
                Sink::Outlet(outlet) => Some(((rank, plan.outlets[outlet].number), index)),
                Sink::Output(_) => None,
            }));
        }
    }
    let done = plans.iter().map(|plan| vec![false; plan.steps.len()]).collect();
    let mut tracer =
        Tracer { plans, writers, streams: HashMap::new(), done, arrivals: Arrivals::new() };
    for (rank, plan) in plans.iter().enumerate() {
        (0..plan.steps.len()).for_each(|index| tracer.run(rank, index));
    }
    describe(question, plans[0].parts, tracer.arrivals)
}

/// The steps of a reduction that rides in the opening exchange.
pub fn carried(question: &Question) -> Vec<Step> {
    let (size, call) = (question.size(), question.call());
    let mut arrivals = Arrivals::new();
    for to in 0..size {
        let rounds = opening(size, to, question.radix());
        for (index, round) in rounds.iter().enumerate() {
            let (width, last) = (question.radix().pow(index as u32), index + 1 == rounds.len());
            for &from in round.speakers.iter().filter(|&&from| from != to) {
                let needed = call.collective.gives_to(to, call.root)
                    && from < call.collective.combines_up_to(to, size);
                let piece = (last && call.collective.splits()).then_some(to);
                let (portion, first) =
                    (Portion { to: piece, ..Portion::default() }, from - from % width);
                let value =
                    Value { portion, inputs: first..size.min(first + width), hops: index + 1 };
                if needed || !last {
                    arrivals.insert((value.hops, from, to, false), vec![value]);
                }
            }
        }
    }
    describe(question, 1, arrivals)
}

fn describe(question: &Question, parts: usize, arrivals: Arrivals) -> Vec<Step> {
    let (size, input) = (question.size(), usize::try_from(question.bytes).unwrap_or(usize::MAX));
    let bytes = |value: &Value| {
        let piece = value.portion.to.map_or(input, |to| partition(input, size, to).len());
        partition(piece, parts, value.portion.part).len() as u128
    };
    let step = |((round, from, to, borrowed), values): (_, Vec<Value>)| Step {
        round,
        from: question.member(from),
        to: question.member(to),
        bytes: values.iter().map(bytes).sum(),
        data: contents(question, to, &values) + &share(question, parts, to, &values),
        borrowed,
        total: values.iter().all(|value| value.inputs.len() == size),
    };
    arrivals.into_iter().map(step).collect()
}

fn contents(question: &Question, receiver: usize, values: &[Value]) -> String {
    let pieces = |relation: &str, owner: fn(&Portion) -> Option<usize>| {
        let owners = values.iter().filter_map(|value| owner(&value.portion));
        let plural = if values.len() == 1 { "" } else { "s" };
        format!("piece{plural} {relation} {}", name_runs(owners.map(|rank| question.member(rank))))
    };
    let combination = |value: &Value| match value.inputs.len() {
        _ if question.bytes == 0 => "the call's terms".into(),
        1 => format!("input of {}", question.member(value.inputs.start)),
        count if count == question.size() => "result".into(),
        _ => format!("result of {}", question.name(value.inputs.clone())),
    };
    match question.collective() {
        Collective::Broadcast => "array".into(),
        collective if collective.combines() => {
            let mut names = Vec::from_iter(values.iter().map(combination));
            names.dedup();
            names.join("; ")
        }
        _ if values.iter().all(|value| value.portion.to == Some(receiver)) => {
            "receiver's piece".into()
        }
        Collective::Scatter => pieces("for", |portion| portion.to),
        _ => pieces("of", |portion| portion.from),
    }
}

/// Which share of an array the values are, if not all of it.
fn share(question: &Question, parts: usize, receiver: usize, values: &[Value]) -> String {
    match values {
        [one] if question.collective().combines() && one.portion.to.is_some() => {
            ", receiver's piece".into()
        }
        _ if parts == 1 => String::new(),
        [one] if parts == question.size() && one.portion.part == receiver => {
            ", receiver's part".into()
        }
        _ => format!(", part {}", name_runs(values.iter().map(|value| value.portion.part))),
    }
}
