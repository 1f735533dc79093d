//! Picks the plan for a call, as every rank does alike, and keeps it for later calls.

use super::geometry::Agreement;
use super::terms::flag;
use super::workload::workload;
use crate::raw::{ElementType, Request};
use crate::{Error, ErrorKind, Result};
use rankwise_plan::{
    Algorithm, Collective, FULL_CACHE, Placement, Plan, Route, chunk_bytes, largest_chunk,
};
use rankwise_transport::{Link, Rings};
use std::sync::Arc;

/// The plans that a member keeps. A loop makes few different calls, but one for each root of a
/// large group would take memory that grows with the square of its size.
const PLANS_KEPT: usize = 48;
/// A lender that must leave waits for this much to be copied, at most.
pub(crate) const BORROWED_CHUNK: usize = 256 << 10;

const _: () = assert!(rankwise_plan::LANES <= rankwise_transport::LANES);

/// Where a plan comes from.
#[derive(Clone, Copy, PartialEq)]
enum Way {
    Algorithm(Algorithm),
    /// The group's route.
    Routed,
}

/// A plan, and the sizes in which one call follows it.
pub(super) struct Course {
    pub plan: Arc<Plan>,
    pub rings: Rings,
    pub element_size: usize,
    /// The bytes in what steps count: an element if they combine, and else one.
    pub unit: usize,
    /// In units.
    pub chunk: usize,
}

pub(super) struct Plans {
    pub one_process: bool,
    route: Option<Route>,
    kept: Vec<((Way, rankwise_plan::Call), Arc<Plan>)>,
    oldest: usize,
}

impl Plans {
    pub fn new(link: &Link) -> Self {
        let one_process = link.processes().iter().all(|&process| process == link.processes()[0]);
        Self { one_process, route: None, kept: Vec::new(), oldest: 0 }
    }

    /// Every member must set the same, between the same two calls.
    pub fn set_route(&mut self, route: Option<Route>) {
        self.route = route;
        self.kept.clear();
    }

    #[inline]
    pub fn routes(&self, collective: Collective) -> bool {
        self.route.is_some() && Route::serves(collective)
    }

    /// Whether the call must follow the group's route, however small it is.
    #[inline]
    pub fn is_routed(&self, request: &Request) -> bool {
        self.routes(request.collective) && !request.dry
    }

    fn plan(&mut self, link: &Link, way: Way, call: rankwise_plan::Call) -> Arc<Plan> {
        if let Some((_, plan)) = self.kept.iter().find(|(key, _)| *key == (way, call)) {
            return Arc::clone(plan);
        }
        // Threads can borrow anything, so for them the call's reach says what they are to.
        let apart = Vec::from_iter(0..link.size() as u32);
        let processes = if self.one_process { &apart } else { link.processes() };
        let placement = Placement { processes, hosts: link.hosts() };
        let plan = Arc::new(match way {
            Way::Algorithm(algorithm) => algorithm.plan(placement, link.rank(), call),
            Way::Routed => {
                self.route.as_ref().expect("it is set").plan(placement, link.rank(), call)
            }
        });
        let entry = ((way, call), Arc::clone(&plan));
        if self.kept.len() < PLANS_KEPT {
            self.kept.push(entry);
        } else {
            self.oldest = (self.oldest + 1) % PLANS_KEPT;
            self.kept[self.oldest] = entry;
        }
        plan
    }

    pub fn choose(
        &mut self,
        agreement: Agreement,
        request: &Request,
        element: ElementType,
        forced: Option<Algorithm>,
    ) -> Result<Course> {
        let Agreement { link, terms, .. } = agreement;
        let (size, hosts, collective) = (link.size(), link.host_count(), request.collective);
        let element_size = request.moved_size(element);
        let unit = if collective.combines() { element_size.max(1) } else { 1 };
        let workload = workload(agreement, request, element, self.one_process);
        let (bytes, reach) = (workload.bytes, workload.borrowed());
        let wide = request.kernel.and_then(|kernel| kernel.wide).map_or(unit, |wide| wide.size);

        let chosen = match forced.filter(|algorithm| algorithm.serves(collective, hosts)) {
            _ if self.is_routed(request) => Way::Routed,
            forced => Way::Algorithm(forced.unwrap_or_else(|| workload.algorithm())),
        };
        // Very large elements need an algorithm with few streams, and so large slots.
        let fallback = [Algorithm::HostTree, Algorithm::Everyone][usize::from(hosts == 1)..].iter();
        let fallback = fallback.copied().find(|algorithm| algorithm.serves(collective, hosts));
        for way in [chosen].into_iter().chain(fallback.map(Way::Algorithm)) {
            let call = rankwise_plan::Call { collective, root: request.root, reach };
            let plan = self.plan(link, way, call);
            let width = match way {
                Way::Algorithm(algorithm) if !algorithm.has_partial_results() => unit,
                _ => wide,
            };
            let wanted =
                chunk_bytes(bytes / plan.parts / if collective.splits() { size } else { 1 }, hosts);
            let rings = match link.spans_hosts() {
                true => Rings::between_hosts(size, plan.outlet_limit, width, wanted),
                false => {
                    let halvings =
                        (!terms.form.flags & (flag::HALF_CACHE | flag::FULL_CACHE)).count_ones();
                    let wanted = wanted.min(largest_chunk(FULL_CACHE >> halvings));
                    Rings::new(size, plan.outlet_limit, width, wanted, terms.has(flag::CROWDED))
                }
            };
            let Some(rings) = rings else { continue };
            let streams = !(plan.inlets.is_empty() && plan.outlets.is_empty());
            let chunk = (if streams { rings.slot_bytes() } else { BORROWED_CHUNK } / width).max(1);
            return Ok(Course { plan, rings, element_size, unit, chunk });
        }
        let text = format!(
            "{} on {size} ranks cannot combine {element}: it is too large",
            request.operation
        );
        Err(Error::new(ErrorKind::InvalidArgument, None, text))
    }
}
