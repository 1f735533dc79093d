//! Picks the plan for a call, and sees it through: lend, bind, run the steps, get the loans back.

use super::binding::{Bindings, describe};
use super::evaluate::{Combiner, Scratch};
use super::geometry::{Agreement, Outline};
use super::steps::Steps;
use super::terms::{Terms, flag};
use super::{Layout, Port, Progress};
use crate::raw::{ElementType, Request, View};
use crate::{Error, ErrorKind, Result};
use rankwise_plan::{
    Algorithm, Placement, Plan, Reach, Route, chunk_bytes, select, select_strided,
};
use rankwise_transport::{Link, Loans, Rings, Streams};

/// The plans that a member keeps. A loop makes few different calls, but one for each root of a
/// large group would take memory that grows with the square of its size.
const PLANS_KEPT: usize = 48;
/// A lender that must leave waits for this much to be copied, at most.
const BORROWED_CHUNK: usize = 256 << 10;

/// An array of fewer elements is mostly carried, and so never lent.
const DESCRIBED_EARLY: usize = 256;
/// Ranks that write shorter runs of one output would fight over its cache lines.
const PUSHED_RUN: usize = 1024;

const _: () = assert!(rankwise_plan::LANES <= rankwise_transport::LANES);

/// Where a plan comes from.
#[derive(Clone, Copy, PartialEq)]
enum Way {
    Algorithm(Algorithm),
    /// The group's route.
    Routed,
}

/// A member's plans, and the state of the one that is running.
#[derive(Default)]
pub(super) struct Transfer {
    pub one_process: bool,
    route: Option<Route>,
    plans: Vec<((Way, rankwise_plan::Call), Plan)>,
    current: usize,
    oldest: usize,
    streams: Streams,
    loans: Loans,
    bindings: Bindings,
    /// Scratch for telling whether an input is packed, so that a warm call allocates nothing.
    layout: Layout,
    /// The bytes in what steps count: an element if they combine, and else one.
    unit: usize,
    element_size: usize,
    /// In units.
    chunk: usize,
    /// How many of the plan's lenders have lent, and how many of its borrowers have returned.
    lent: usize,
    returned: usize,
    bound: bool,
}

/// About how many adjacent bytes of a joined output come from one rank.
fn joined_run(terms: &Terms, request: &Request, element: ElementType) -> usize {
    let (shape, axis) = (terms.shape(), request.join_axis);
    let inner = if terms.has(flag::BY_COLUMNS) { &shape[..=axis] } else { &shape[axis..] };
    inner.iter().fold(element.size, |bytes, &extent| bytes.saturating_mul(extent))
}

impl Transfer {
    pub fn new(link: &Link) -> Self {
        let one_process = link.processes().iter().all(|&process| process == link.processes()[0]);
        Self { one_process, ..Self::default() }
    }

    /// Every member must set the same, between the same two calls.
    pub fn set_route(&mut self, route: Option<Route>) {
        self.route = route;
        self.plans.clear();
    }

    /// Whether the call must follow the group's route, however small it is.
    #[inline]
    pub fn is_routed(&self, request: &Request) -> bool {
        self.route.is_some() && Route::serves(request.collective) && !request.dry
    }

    /// Whether every peer can borrow the array.
    #[inline]
    pub fn is_lendable(&mut self, link: &Link, view: &View) -> bool {
        self.one_process || view.len == 0 || self.loans.is_shared(link, view.start)
    }

    /// The flags that say what a plan may do with this rank's arrays.
    #[inline]
    pub fn abilities(&mut self, link: &Link, request: &Request) -> u16 {
        let (input, output) = (request.input.as_ref(), request.output.view.as_ref());
        let output_shared = match request.output.owner {
            // It may yet be resized, and its new storage is only as shared as its old.
            Some(_) => output.is_some_and(|view| view.len > 0 && self.is_lendable(link, view)),
            None => output.is_none_or(|view| self.is_lendable(link, view)),
        };
        let input_shared = input.is_none_or(|view| self.is_lendable(link, view));
        let by_columns = input.is_none_or(View::favours_columns)
            && output.map_or(request.output.owner.is_none(), View::favours_columns);
        // That spares the call a hop, unless the output may yet be resized.
        let large =
            || [input, output].into_iter().flatten().any(|view| view.len >= DESCRIBED_EARLY);
        let described = (input_shared & output_shared) && request.output.owner.is_none() && large();
        if described {
            describe(&mut self.loans, link, request);
        }
        let combined = input.zip(request.element).filter(|_| request.collective.combines());
        let packed = combined.is_none_or(|(view, element)| {
            let (port, _) = Port::of(view, element.size, None, by_columns, &mut self.layout);
            port.address().is_some()
        });
        (u16::from(described) * flag::DESCRIBED)
            | (u16::from(packed) * flag::PACKED)
            | (u16::from(input_shared) * flag::INPUT_SHARED)
            | (u16::from(output_shared) * flag::OUTPUT_SHARED)
            | (u16::from(by_columns) * flag::BY_COLUMNS)
            | (u16::from(link.host().is_crowded()) * flag::CROWDED)
    }

    fn plan(&self) -> &Plan {
        &self.plans[self.current].1
    }

    /// Whether the running plan has yet to send to `peer`, or to hear from it.
    pub fn is_crossing(&self, peer: usize) -> bool {
        if self.bound { self.streams.is_crossing(peer) } else { self.peers().contains(&peer) }
    }

    pub fn peers(&self) -> &[usize] {
        self.plans.get(self.current).map_or(&[], |(_, plan)| &plan.peers)
    }

    fn take_up(&mut self, link: &Link, way: Way, call: rankwise_plan::Call) {
        let known = self.plans.iter().position(|(key, _)| *key == (way, call));
        self.current = known.unwrap_or_else(|| {
            let placement = Placement { processes: link.processes(), hosts: link.hosts() };
            let plan = match way {
                Way::Algorithm(algorithm) => algorithm.plan(placement, link.rank(), call),
                Way::Routed => {
                    self.route.as_ref().expect("it is set").plan(placement, link.rank(), call)
                }
            };
            let entry = ((way, call), plan);
            if self.plans.len() < PLANS_KEPT {
                self.plans.push(entry);
                return self.plans.len() - 1;
            }
            self.oldest = (self.oldest + 1) % PLANS_KEPT;
            self.plans[self.oldest] = entry;
            self.oldest
        });
    }

    /// Picks the plan, as every rank does alike, and lends what it needs lent.
    pub fn begin(
        &mut self,
        agreement: Agreement,
        request: &Request,
        element: ElementType,
        forced: Option<Algorithm>,
    ) -> Result<()> {
        let Agreement { link, call, terms } = agreement;
        let (size, hosts, collective) = (link.size(), link.host_count(), request.collective);
        let reach = Reach {
            inputs: self.one_process || terms.has(flag::INPUT_SHARED),
            outputs: self.one_process || terms.has(flag::OUTPUT_SHARED),
        };
        self.element_size = request.moved_size(element);
        self.unit = if collective.combines() { self.element_size.max(1) } else { 1 };
        let bytes = terms.shape().iter().fold(element.size, |bytes, &n| bytes.saturating_mul(n));
        let wide =
            request.kernel.and_then(|kernel| kernel.wide).map_or(self.unit, |wide| wide.size);

        let interleaves =
            collective.joins() && joined_run(terms, request, element) < PUSHED_RUN.min(bytes);
        let preferred = Reach { outputs: reach.outputs && !(interleaves && reach.inputs), ..reach };
        let select = if terms.has(flag::PACKED) { select } else { select_strided };
        let chosen = match forced.filter(|algorithm| algorithm.serves(collective, hosts)) {
            _ if self.is_routed(request) => Way::Routed,
            forced => Way::Algorithm(
                forced.unwrap_or_else(|| select(collective, size, hosts, bytes, preferred)),
            ),
        };
        // Very large elements need an algorithm with few streams, and so large slots.
        let fallback = [Algorithm::HostTree, Algorithm::Everyone][usize::from(hosts == 1)..].iter();
        let fallback = fallback.copied().find(|algorithm| algorithm.serves(collective, hosts));
        for way in [chosen].into_iter().chain(fallback.map(Way::Algorithm)) {
            self.take_up(link, way, rankwise_plan::Call { collective, root: request.root, reach });
            let plan = &self.plans[self.current].1;
            let width = match way {
                Way::Algorithm(algorithm) if !algorithm.has_partial_results() => self.unit,
                _ => wide,
            };
            let wanted =
                chunk_bytes(bytes / plan.parts / if collective.splits() { size } else { 1 }, hosts);
            let rings = match link.spans_hosts() {
                true => Rings::between_hosts(size, plan.outlet_limit, width, wanted),
                false => {
                    Rings::new(size, plan.outlet_limit, width, wanted, terms.has(flag::CROWDED))
                }
            };
            let Some(rings) = rings else { continue };
            let streams = !(plan.inlets.is_empty() && plan.outlets.is_empty());
            self.chunk = (if streams { rings.slot_bytes() } else { BORROWED_CHUNK } / width).max(1);
            // SAFETY: the member's link is the only one that it uses, and outlives it.
            unsafe { self.streams.begin(call, rings) };
            (self.lent, self.returned, self.bound) = (0, 0, false);
            self.loans.tidy(link);
            if terms.has(flag::DESCRIBED) {
                self.lent = plan.lenders.len();
            } else if !plan.borrowers.is_empty() {
                describe(&mut self.loans, link, request);
                self.loans.lend(link, call, &plan.borrowers);
            }
            return Ok(());
        }
        let text = format!(
            "{} on {size} ranks cannot combine {element}: it is too large",
            request.operation
        );
        Err(Error::new(ErrorKind::InvalidArgument, None, text))
    }

    /// Runs each step for one chunk, if it can.
    pub fn advance(
        &mut self,
        agreement: Agreement,
        outline: &Outline,
        request: &Request,
        scratch: &mut Scratch,
    ) -> Result<Progress> {
        let Agreement { link, call, .. } = agreement;
        if !self.bound && !self.bind(agreement, outline, request)? {
            return Ok(Progress::Stuck);
        }
        let element_size = self.element_size;
        let combiner = request.kernel.as_ref().map(|kernel| Combiner { kernel, element_size });
        let Self { plans, streams, loans, bindings, unit, chunk, .. } = self;
        let (plan, unit, chunk) = (&plans[self.current].1, *unit, *chunk);
        let mut steps =
            Steps { link, call, plan, streams, loans, bindings, combiner, scratch, unit, chunk };
        let moved = steps.take_turns();
        if self.bindings.unfinished == 0 {
            let borrowers = &self.plans[self.current].1.borrowers[self.returned..];
            let back =
                borrowers.iter().take_while(|&&b| self.loans.has_returned(link, call, b)).count();
            self.returned += back;
            if back == borrowers.len() && self.streams.is_flushed(link) {
                return Ok(Progress::Done);
            }
        }
        Ok(if moved { Progress::Moved } else { Progress::Stuck })
    }

    /// Finds the memory behind the plan, once all its lenders have lent.
    fn bind(&mut self, agreement: Agreement, outline: &Outline, request: &Request) -> Result<bool> {
        let Agreement { link, call, .. } = agreement;
        let plan = &self.plans[self.current].1;
        let lenders = plan.lenders[self.lent..].iter();
        self.lent += lenders.take_while(|&&lender| self.loans.has_lent(link, call, lender)).count();
        if self.lent < plan.lenders.len() {
            return Ok(false);
        }
        let sizes = (self.element_size, self.unit);
        self.bindings.bind(agreement, outline, request, plan, &mut self.loans, sizes)?;
        self.bindings.open_streams(link, plan, &mut self.streams, self.chunk);
        if self.bindings.borrowing == 0 && !self.plan().lenders.is_empty() {
            self.loans.give_back(link, call, &self.plan().lenders);
            link.wake(&self.plan().lenders);
        }
        self.bound = true;
        Ok(true)
    }
}
