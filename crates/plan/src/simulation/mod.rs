//! Predicts a call's time from its plans.
//!
//! Each host has one link, full duplex, to a switch that is never the limit, and each rank has a
//! core. All ranks come to the call at once.
//!
//! `depth` follows the streams, and so puts each step in a phase. `load` says what a rank's plan asks
//! of its core and its host's link in each phase, and `timing` turns those loads into a time. Where
//! the plans are too many to build, `sample` picks some. The `exchange` that opens a call comes first.
//!
//! ```
//! use rankwise_plan::simulation::{Machine, Protocol, Simulation, Way, Window};
//! use rankwise_plan::{Algorithm, Call, Collective, Placement};
//!
//! let simulation = Simulation {
//!     placement: Placement { processes: &[0, 1, 2, 3], hosts: &[0, 1, 2, 3] },
//!     call: Call::new(Collective::AllReduce),
//!     bytes: 4 << 20,
//!     way: Way::Planned(Algorithm::HostOwners),
//!     machine: Machine { latency: 50e-6, bandwidth: 125e6, ..Machine::default() },
//!     protocol: Protocol {
//!         frame_bytes: 0,
//!         post_bytes: 48,
//!         window: |_, _, chunk_bytes| Window { chunk_bytes, chunks: 4 },
//!     },
//! };
//! // Each link carries 6 MiB each way.
//! assert_eq!(simulation.predict().time.bandwidth, (6 << 20) as f64 / 125e6);
//! ```

mod depth;
mod exchange;
mod load;
mod machine;
mod prediction;
mod sample;
mod timing;

pub use machine::{Machine, Protocol, Window};
pub use prediction::{Direction, LinkLoad, Prediction, Sample, Time};

use crate::algorithms::Algorithm;
use crate::call::Call;
use crate::placement::{Hosts, Placement};
use crate::route::Route;
use crate::schedule::Traversal;

/// The most ranks for which a prediction is sure to take only seconds.
pub const MOST_RANKS: usize = 1 << 16;
/// The usual effort: about a second's worth of sources and sinks.
const EFFORT: usize = 4 << 20;

/// How a call's data travels.
#[derive(Clone, Copy, Debug)]
pub enum Way<'a> {
    /// In the opening exchange.
    Carried,
    /// By an algorithm's plans.
    Planned(Algorithm),
    /// By a route's plans.
    Routed(&'a Route),
}

/// A call, and all that its time depends on.
#[derive(Clone, Copy, Debug)]
pub struct Simulation<'a> {
    /// Where the ranks run.
    pub placement: Placement<'a>,
    /// What they do.
    pub call: Call,
    /// The size of each input, which is at most `isize::MAX`.
    pub bytes: usize,
    /// How the data travels.
    pub way: Way<'a>,
    /// The speeds.
    pub machine: Machine,
    /// The transport's habits.
    pub protocol: Protocol,
}

impl Simulation<'_> {
    /// The time from the start of the call to its end on the last rank.
    ///
    /// # Panics
    ///
    /// If the way does not serve the call, or the root is out of range.
    pub fn predict(&self) -> Prediction {
        self.predict_with_effort(EFFORT)
    }

    /// [`Simulation::predict`], from a sample if all the plans together seem to have more than
    /// `effort` sources and sinks. Even the least sample has a few ranks of a few hosts.
    pub fn predict_with_effort(&self, effort: usize) -> Prediction {
        let hosts = Hosts::new(self.placement);
        let mut landmarks = vec![self.call.root];
        let planner = match self.way {
            Way::Carried => return exchange::carrying(self, &hosts),
            Way::Planned(algorithm) => algorithm.planner(&hosts, self.call),
            Way::Routed(route) => {
                let tree = route.schedule(self.call).listed(Traversal::BreadthFirst);
                landmarks.push(tree.root());
                landmarks.extend(tree.edges().last().map(|&(_, deepest)| deepest));
                route.planner(&hosts, self.call)
            }
        };
        let (tally, sample) = sample::survey(self, &planner, &landmarks, effort);
        let opening = exchange::carrying(&Self { bytes: 0, ..*self }, &hosts).time.opening;
        Prediction { time: Time { opening, ..tally.time() }, link: tally.busiest_link(), sample }
    }
}
