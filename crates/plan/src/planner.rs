//! The plans of many ranks for one call, with the work that they share done once.

use crate::builder::Builder;
use crate::call::Call;
use crate::placement::Hosts;
use crate::plan::{Plan, Portion};

pub(crate) struct Planner<'a> {
    pub hosts: &'a Hosts<'a>,
    call: Call,
    build: Box<dyn Fn(&mut Builder) + 'a>,
}

impl<'a> Planner<'a> {
    pub fn new(hosts: &'a Hosts<'a>, call: Call, build: impl Fn(&mut Builder) + 'a) -> Self {
        Self { hosts, call, build: Box::new(build) }
    }

    /// The steps of `rank`. Given `only` one portion, those of others may be left out, so that the
    /// time does not grow with the number of portions.
    pub fn plan(&self, rank: usize, only: Option<Portion>) -> Plan {
        let mut builder =
            Builder::new(self.hosts.placement, self.hosts.count() > 1, rank, self.call);
        builder.only = only;
        (self.build)(&mut builder);
        builder.finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Algorithm, Collective, Mesh, Placement, Route, Sink, Source, Tiling};

    const PLACEMENT: Placement = Placement {
        processes: &[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10],
        hosts: &[5, 5, 5, 5, 2, 2, 8, 5, 2, 8, 8],
    };

    /// The steps of one portion, with their streams by name.
    fn steps_of(plan: &Plan, portion: Portion) -> Vec<String> {
        let steps = plan.steps.iter().filter(|step| step.portion == portion).map(|step| {
            let sources = step.terms.iter().map(|term| match term.source {
                Source::Inlet(inlet) => format!("{:?}", plan.inlets[inlet]),
                input => format!("{input:?}"),
            });
            let sinks = step.sinks.iter().map(|&sink| match sink {
                Sink::Outlet(at) => {
                    format!("{:?}", (plan.outlets[at].number, &plan.outlets[at].readers))
                }
                output => format!("{output:?}"),
            });
            sources.chain(sinks).collect()
        });
        steps.collect()
    }

    fn check(planner: &Planner, whole: impl Fn(usize) -> Plan) {
        for rank in 0..PLACEMENT.size() {
            let whole = whole(rank);
            assert_eq!(planner.plan(rank, None), whole);
            for portion in whole.steps.iter().map(|step| step.portion) {
                let part = planner.plan(rank, Some(portion));
                assert_eq!(steps_of(&part, portion), steps_of(&whole, portion));
            }
        }
    }

    #[test]
    fn a_planner_gives_the_steps_that_each_rank_would_build() {
        let hosts = Hosts::new(PLACEMENT);
        for collective in Collective::ALL {
            let root = if collective.has_root() { 6 } else { 0 };
            let call = Call { root, ..Call::new(collective) };
            for algorithm in Algorithm::ALL.into_iter().filter(|a| a.serves(collective, 3)) {
                check(&algorithm.planner(&hosts, call), |rank| {
                    algorithm.plan(PLACEMENT, rank, call)
                });
            }
            for tiling in
                ["block", "bisection", "fanout:1"].iter().filter(|_| Route::serves(collective))
            {
                let (mesh, tiling) =
                    (Mesh::new([3, 4]).unwrap(), tiling.parse::<Tiling>().unwrap());
                let route = Route::tiled(&mesh, tiling, &[4]).unwrap();
                check(&route.planner(&hosts, call), |rank| route.plan(PLACEMENT, rank, call));
            }
        }
    }
}
