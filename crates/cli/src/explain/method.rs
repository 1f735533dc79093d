//! The executor's choice of how to carry out a call, and what that costs in a group too large to trace.

use rankwise::Tiling;
use rankwise::plan::Collective::*;
use rankwise::plan::{Algorithm, Schedule, Workload, carry_limit};

use super::question::Question;

#[derive(Clone, Copy, PartialEq)]
pub enum Method {
    /// The data rides in the opening exchange.
    Carried,
    Planned(Algorithm),
    Routed(Tiling),
}

/// What a call costs, apart from its opening exchange unless that carries the data.
#[derive(Clone, Copy, Debug)]
pub struct Cost {
    /// The most hops that a byte takes. Unknown for a tree too large to build.
    pub rounds: Option<usize>,
    /// What passes from one rank to another, in all.
    pub bytes: u128,
    /// Whether `bytes` was counted, and is not just a lower bound.
    pub exact: bool,
}

impl Method {
    pub fn choose(question: &Question) -> Self {
        let (call, size, hosts) = (question.call(), question.size(), question.live_hosts);
        let bytes = usize::try_from(question.bytes).unwrap_or(usize::MAX);
        match question.tiling {
            Some(tiling) => Self::Routed(tiling),
            None if bytes <= carry_limit(call.collective, size, hosts, call.reach.inputs) => {
                Self::Carried
            }
            None => Self::Planned(
                Workload::new(call.collective, size, hosts, bytes, call.reach).algorithm(),
            ),
        }
    }

    pub fn name(self) -> String {
        match self {
            Self::Carried => "carried".into(),
            Self::Planned(algorithm) => {
                format!("{algorithm:?}").to_lowercase().replace("host", "host-")
            }
            Self::Routed(_) => "routed".into(),
        }
    }

    pub fn idea(self) -> String {
        let idea = match self {
            Self::Routed(tiling) => return format!("data follows the tree of the {tiling} tiling"),
            Self::Carried => "the data is small, and rides in the opening exchange",
            Self::Planned(Algorithm::Pull) => "each receiver copies its pieces from their senders",
            Self::Planned(Algorithm::Push) => "each sender copies its pieces to their receivers",
            Self::Planned(Algorithm::Everyone) => "a rank that needs a result reads every input",
            Self::Planned(Algorithm::Owners) => "each rank works out one part of the result",
            Self::Planned(Algorithm::Tree) => "blocks of ranks have leaders, which form a tree",
            Self::Planned(Algorithm::Forest) => "each part takes a tree with other leaders",
            Self::Planned(Algorithm::HostOwners) => {
                "each host works out an equal share of the result"
            }
            Self::Planned(Algorithm::HostTree) => "hosts have leaders, which form a tree",
            Self::Planned(Algorithm::HostRing) => "each piece goes once round the hosts",
        };
        idea.into()
    }

    /// The cost without a look at any plan. `tree` is the route's, if it has been built.
    pub fn estimate(self, question: &Question, tree: Option<&Schedule>) -> Cost {
        let (collective, size) = (question.collective(), question.size());
        let levels = tree.map(|tree| Vec::from_iter(tree.levels().into_values()));
        let depth = levels.as_ref().and_then(|levels| levels.iter().copied().max());
        let rounds = match self {
            Self::Carried if collective.combines() => Some(question.opening_rounds()),
            Self::Carried => Some(1),
            Self::Planned(algorithm) => Some(algorithm.hops(collective, size, question.live_hosts)),
            Self::Routed(_) => {
                depth.map(|depth| depth * if collective == AllReduce { 2 } else { 1 })
            }
        };
        let (ranks, peers, input) = (size as u128, size as u128 - 1, u128::from(question.bytes));
        let hops = levels.map_or(peers, |levels| levels.iter().map(|&level| level as u128).sum());
        let bytes = match collective {
            Scatter => hops * (input / ranks),
            Gather => hops * input,
            Broadcast | Reduce | AllToAll | ReduceScatter => peers * input,
            AllGather => (peers * input).saturating_mul(ranks),
            AllReduce | Scan => (peers * input).saturating_mul(2),
            ExclusiveScan => (peers.saturating_sub(1) * input).saturating_mul(2),
        };
        Cost { rounds, bytes, exact: false }
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::super::answer::Answer;
    use super::*;
    use crate::{Cli, Command};

    /// Where there is a trace to compare with, an estimate has its rounds and bounds its bytes.
    #[test]
    fn estimates_agree_with_traces() {
        for collective in rankwise::plan::Collective::ALL {
            for options in [
                "-n 100 --bytes 8",
                "-n 100 --bytes 25KiB",
                "-n 100 --bytes 25MiB",
                "-n 100 --bytes 25MiB --mode threads",
                "--mesh 8x16 --tiling bisection",
            ] {
                let line = format!("rankwise explain {collective:?} {options}");
                let Command::Explain(args) = Cli::parse_from(line.split(' ')).command else {
                    unreachable!("that is the command");
                };
                let Answer { question, method, tree, cost, .. } =
                    Answer::new(Question::new(&args).unwrap()).unwrap();
                let route = tree.filter(|_| question.tiling.is_some());
                let estimate = method.estimate(&question, route.as_ref());
                assert!(cost.exact && estimate.bytes <= cost.bytes, "{line}");
                assert!(
                    method == Method::Carried || 10 * cost.bytes <= 11 * estimate.bytes,
                    "{line}"
                );
                assert_eq!(estimate.rounds, cost.rounds, "{line}");
            }
        }
    }
}
