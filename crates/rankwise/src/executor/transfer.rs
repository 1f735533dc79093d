//! Picks the plan for a call, and sees it through: lend, bind, run the steps, get the loans back.

use super::Progress;
use super::binding::{Bindings, describe};
use super::evaluate::{Combiner, Scratch};
use super::geometry::{Agreement, Outline};
use super::steps::Steps;
use super::terms::flag;
use super::workload::workload;
use crate::raw::{ElementType, Request};
use crate::{Error, ErrorKind, Result};
use rankwise_plan::{Algorithm, Placement, Plan, Route, chunk_bytes};
use rankwise_transport::{Link, Loans, Rings, Streams};

/// The plans that a member keeps. A loop makes few different calls, but one for each root of a
/// large group would take memory that grows with the square of its size.
const PLANS_KEPT: usize = 48;
/// A lender that must leave waits for this much to be copied, at most.
const BORROWED_CHUNK: usize = 256 << 10;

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
    pub loans: Loans,
    bindings: Bindings,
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
            // Threads can borrow anything, so for them the call's reach says what they are to.
            let apart = Vec::from_iter(0..link.size() as u32);
            let processes = if self.one_process { &apart } else { link.processes() };
            let placement = Placement { processes, hosts: link.hosts() };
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
        self.element_size = request.moved_size(element);
        self.unit = if collective.combines() { self.element_size.max(1) } else { 1 };
        let workload = workload(agreement, request, element, self.one_process);
        let (bytes, reach) = (workload.bytes, workload.borrowed());
        let wide =
            request.kernel.and_then(|kernel| kernel.wide).map_or(self.unit, |wide| wide.size);

        let chosen = match forced.filter(|algorithm| algorithm.serves(collective, hosts)) {
            _ if self.is_routed(request) => Way::Routed,
            forced => Way::Algorithm(forced.unwrap_or_else(|| workload.algorithm())),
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
