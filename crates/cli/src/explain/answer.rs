//! All that is said about a call, whatever the format.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use anyhow::Result;
use rankwise::plan::{Algorithm, Collective, Placement, Plan, Traversal, split};
use rankwise::raw::Operation;
use rankwise::{Route, Schedule};
use rankwise_timing::Mode;
use rankwise_transport::MAX_RANKS;
use serde::Serialize;

use super::forecast::Forecast;
use super::hosts::Dealing;
use super::method::{Cost, Method};
use super::question::Question;
use super::trace::{self, Step};
use crate::words::{amount, count, name_runs};

/// Steps are listed for this many ranks, even if every pair of them has one.
const TRACED: usize = 256;
/// A tiling's tree is built for this many ranks.
const BUILT: usize = 1 << 20;
/// The order of combination names each of this many ranks.
const SPELT_OUT: usize = 64;

pub struct Answer {
    pub question: Question,
    pub method: Method,
    /// If the data follows one, and it is small enough to build.
    pub tree: Option<Schedule>,
    /// If there are few enough to list.
    pub steps: Option<Vec<Step>>,
    pub cost: Cost,
    /// If one was asked for. An error says why there is none.
    forecast: Option<Result<Forecast, String>>,
}

#[derive(Serialize)]
struct Json<'a> {
    collective: String,
    ranks: usize,
    hosts: usize,
    placement: Dealing,
    mesh: &'a [usize],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    axes: &'a [String],
    failed: &'a [usize],
    root: Option<usize>,
    mode: Mode,
    input_bytes: u64,
    algorithm: String,
    tiling: Option<String>,
    opening_rounds: usize,
    rounds: Option<usize>,
    bytes: u128,
    bytes_are_exact: bool,
    busiest_link_bytes: Option<u128>,
    order: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    prediction: Option<serde_json::Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    edges: Option<&'a [(usize, usize)]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    steps: Option<&'a [Step]>,
}

impl Answer {
    pub fn new(question: Question) -> Result<Self> {
        let method = Method::choose(&question);
        let route = question.tree()?.filter(|tree| tree.size() <= BUILT);
        let route = route.map(|tree| tree.schedule(question.traversal));
        let steps = steps(&question, method, route.as_ref());
        let cost = match &steps {
            Some(steps) => Cost {
                rounds: Some(steps.last().map_or(0, |step| step.round)),
                bytes: steps.iter().map(|step| step.bytes).sum(),
                exact: true,
            },
            None => method.estimate(&question, route.as_ref()),
        };
        let forecast = |machine| Forecast::new(&question, machine, method, route.as_ref());
        let forecast = question.machine.map(forecast);
        let tree = route.or_else(|| tree_of(&question, steps.as_ref()?));
        Ok(Self { question, method, tree, steps, cost, forecast })
    }

    pub fn title(&self) -> String {
        let question = &self.question;
        let mut title = question.called.name();
        if question.called.operation != Operation::Barrier {
            title += &format!(" of {}", amount(question.bytes.into()));
        }
        if question.collective().has_root() {
            let gathers = matches!(question.collective(), Collective::Gather | Collective::Reduce);
            title += &format!(" {} rank {}", if gathers { "to" } else { "from" }, question.root());
        }
        let noun = if question.mode == Mode::Threads { "thread" } else { "rank" };
        title + &format!(" on {}", count(question.size(), noun))
    }

    /// The findings that fit on one line, each with its label.
    pub fn facts(&self) -> Vec<(&'static str, String)> {
        let (question, Cost { rounds, bytes, exact }) = (&self.question, self.cost);
        let mut facts = Vec::new();
        if question.mesh.ndim() > 1 || !question.mesh.names().is_empty() {
            let unused = if question.ignores_route { " (this call follows no route)" } else { "" };
            facts.push(("mesh", format!("{}{unused}", question.mesh)));
        } else if question.ignores_route {
            facts.push(("tiling", "none: this call follows no route".into()));
        }
        if question.hosts.count > 1 {
            let dealt = match question.hosts.dealing {
                Dealing::Block => "in blocks",
                Dealing::RoundRobin => "round-robin",
            };
            facts
                .push(("hosts", format!("{}, with the ranks dealt {dealt}", question.hosts.count)));
        }
        if !question.failed.is_empty() {
            facts.push(("failed", name_runs(question.failed.iter().copied())));
        }
        facts.push(("algorithm", format!("{}: {}", self.method.name(), self.method.idea())));
        facts.extend(self.order().map(|order| ("order", order)));
        let opening = match self.method {
            Method::Carried => "within the opening exchange".into(),
            _ => format!("after {} of opening exchange", count(question.opening_rounds(), "round")),
        };
        let uncounted = || "not counted, as the tree is too large to build".into();
        facts.push((
            "rounds",
            rounds.map_or_else(uncounted, |rounds| format!("{rounds}, {opening}")),
        ));
        let bound = if exact { "" } else { "at least " };
        facts.push(("bytes", format!("{bound}{} between ranks, in all", amount(bytes))));
        let link = |bytes| ("link", format!("{} in or out of the busiest host", amount(bytes)));
        facts.extend(self.busiest_link().map(link));
        match &self.forecast {
            Some(Ok(forecast)) => facts.extend(forecast.facts()),
            Some(Err(reason)) => facts.push(("time", format!("not predicted: {reason}"))),
            None => {}
        }
        facts
    }

    /// The most that the steps take into one host, or out of one.
    fn busiest_link(&self) -> Option<u128> {
        // Posts do not go from rank to rank: their hosts relay them.
        let steps = self.steps.as_ref().filter(|_| self.method != Method::Carried)?;
        let mut links = HashMap::<_, [u128; 2]>::new();
        for step in steps {
            let [from, to] = [step.from, step.to].map(|member| self.question.hosts.of(member));
            if from != to {
                links.entry(from).or_default()[0] += step.bytes;
                links.entry(to).or_default()[1] += step.bytes;
            }
        }
        links.into_values().flatten().max()
    }

    pub fn traversal(&self) -> &'static str {
        match self.question.traversal {
            Traversal::BreadthFirst => "breadth-first",
            Traversal::DepthFirst => "depth-first",
        }
    }

    pub fn combines(&self) -> bool {
        self.question.collective().combines()
            && self.question.called.operation != Operation::Barrier
    }

    pub fn json(&self) -> Result<String> {
        let question = &self.question;
        Ok(serde_json::to_string(&Json {
            collective: question.called.name(),
            ranks: question.mesh.size(),
            hosts: question.hosts.count,
            placement: question.hosts.dealing,
            mesh: question.mesh.sizes(),
            axes: question.mesh.names(),
            failed: &question.failed,
            root: (question.collective().has_root() || self.tree.is_some())
                .then(|| question.root()),
            mode: question.mode,
            input_bytes: question.bytes,
            algorithm: self.method.name(),
            tiling: question.tiling.map(|tiling| tiling.to_string()),
            opening_rounds: question.opening_rounds(),
            rounds: self.cost.rounds,
            bytes: self.cost.bytes,
            bytes_are_exact: self.cost.exact,
            busiest_link_bytes: self.busiest_link(),
            order: self.order(),
            prediction: self.forecast.as_ref().map(|forecast| match forecast {
                Ok(forecast) => forecast.json(),
                Err(reason) => serde_json::json!({ "seconds": null, "reason": reason }),
            }),
            edges: self.tree.as_ref().map(Schedule::edges),
            steps: self.steps.as_deref(),
        })?)
    }

    /// The ranks that are combined: for a scan, to give the last rank its result.
    pub fn combined(&self) -> Option<Range<usize>> {
        let size = self.question.size();
        let end = self.question.collective().combines_up_to(size - 1, size);
        (self.combines() && end > 0).then_some(0..end)
    }

    /// As `((0+1)+(2+3))+(4+5)`. In a large group, `[0..63]` stands for a whole subtree.
    fn order(&self) -> Option<String> {
        let all = self.combined()?;
        let grain = if all.len() <= SPELT_OUT { 1 } else { split(all.clone()) / 2 };
        let order = self.combination(all, grain);
        Some(
            order
                .strip_prefix('(')
                .and_then(|inner| inner.strip_suffix(')'))
                .unwrap_or(&order)
                .into(),
        )
    }

    fn combination(&self, ranks: Range<usize>, grain: usize) -> String {
        let member = |rank| self.question.member(rank);
        match ranks.len() {
            1 => member(ranks.start).to_string(),
            count if count <= grain => {
                format!("[{}..{}]", member(ranks.start), member(ranks.end - 1))
            }
            _ => {
                let middle = split(ranks.clone());
                let [left, right] = [ranks.start..middle, middle..ranks.end]
                    .map(|half| self.combination(half, grain));
                format!("({left}+{right})")
            }
        }
    }
}

fn steps(question: &Question, method: Method, route: Option<&Schedule>) -> Option<Vec<Step>> {
    let (size, call) = (question.size(), question.call());
    let few_a_rank = match method {
        Method::Routed(_) | Method::Planned(Algorithm::Owners | Algorithm::HostOwners) => false,
        Method::Planned(Algorithm::Tree | Algorithm::Forest | Algorithm::HostTree) => true,
        Method::Carried if call.collective.combines() => question.live_hosts == 1,
        _ => call.collective.has_root(),
    };
    if size > if few_a_rank { MAX_RANKS } else { TRACED } {
        return None;
    }
    let [processes, hosts] = question.places();
    let placement = Placement { processes: &processes, hosts: &hosts };
    let all = |plan: &dyn Fn(usize) -> Plan| Vec::from_iter((0..size).map(plan));
    let plans = match method {
        Method::Carried if call.collective.combines() => return Some(trace::carried(question)),
        // Each receiver copies from its senders' posts, as it would from their streams.
        Method::Carried => {
            let call = rankwise::plan::Call { reach: Default::default(), ..call };
            all(&|rank| Algorithm::Pull.plan(placement, rank, call))
        }
        Method::Planned(algorithm) => all(&|rank| algorithm.plan(placement, rank, call)),
        Method::Routed(_) => {
            let route = Route::along(route?);
            all(&|rank| route.plan(placement, rank, call))
        }
    };
    Some(trace::planned(question, &plans))
}

/// The tree that the steps of an unrouted call follow, if they do.
fn tree_of(question: &Question, steps: &[Step]) -> Option<Schedule> {
    let outwards = |step: &Step| match question.collective() {
        Collective::Broadcast | Collective::Scatter => Some((step.from, step.to)),
        Collective::Gather | Collective::Reduce => Some((step.to, step.from)),
        _ => step.total.then_some((step.from, step.to)),
    };
    let edges = BTreeSet::from_iter(steps.iter().filter_map(outwards));
    let members = (0..question.size()).map(|rank| question.member(rank));
    let tree = Schedule::new(members, question.root(), edges).ok()?;
    Route::serves(question.collective()).then(|| tree.listed(question.traversal))
}
