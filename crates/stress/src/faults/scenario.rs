//! Which ranks suffer what, and about when.

use crate::job::{Setup, Transport};
use rankwise_trial::Dice;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Kind {
    /// SIGKILL.
    Kill,
    /// The process stops for a while; or the thread, if the job has only threads.
    Freeze,
    /// The process stops, and is killed later.
    FreezeKill,
    /// The rank's own code panics: its operator, or what lies between two calls.
    Panic,
    /// Another thread panics, and so the process exits while the rank goes on.
    Exit,
    /// The rank is frozen for longer than time-outs allow.
    Timeout,
}

impl Kind {
    pub fn is_fatal(self) -> bool {
        !matches!(self, Self::Freeze | Self::Timeout)
    }
}

/// A part of the script.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Act {
    StartUp,
    Large,
    Program,
    Recovery,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Fault {
    pub kind: Kind,
    pub rank: usize,
    pub act: Act,
    /// Settles the moment within the act.
    pub seed: usize,
    /// How long a freeze lasts.
    pub milliseconds: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Scenario {
    /// Settles the calls.
    pub seed: usize,
    /// A second one falls in the recovery from the first.
    pub faults: Vec<Fault>,
}

/// The seconds that a process waits for one that may never come.
const JOIN_TIMEOUT: f64 = 0.4;

impl Scenario {
    pub fn random(setup: &Setup, dice: &mut Dice) -> Self {
        use {Act::*, Kind::*};
        let kinds: &[Kind] = match setup.transport {
            Transport::Threads => &[Freeze, Panic, Timeout],
            _ => &[Kill, Kill, Freeze, FreezeKill, Panic, Exit, Timeout],
        };
        let fault = |dice: &mut Dice, rank, act| {
            let (kind, seed) = (dice.pick(kinds), dice.below(1 << 20));
            let milliseconds = match (kind, act) {
                (Timeout, StartUp) => (1500.0 * JOIN_TIMEOUT) as u64,
                (Timeout, _) => dice.pick(&[30, 60, 100]),
                // The longest gives a false deadlock time to be found.
                _ => dice.pick(&[0, 1, 5, 30, 60, 350]),
            };
            Fault { kind, rank, act, seed, milliseconds }
        };
        let (rank, act) =
            (dice.below(setup.size()), dice.pick(&[StartUp, Large, Large, Large, Program]));
        let mut faults = vec![fault(dice, rank, act)];
        if faults[0].kind != Freeze && setup.transport != Transport::Mpi && dice.below(5) < 2 {
            let other = (rank + 1 + dice.below(setup.size() - 1)) % setup.size();
            faults.push(fault(dice, other, Recovery));
        }
        Self { seed: dice.below(1 << 20), faults }
    }

    /// Whether a process may fail to join.
    pub fn spoils_start_up(&self) -> bool {
        self.faults[0].act == Act::StartUp && self.faults[0].kind != Kind::Freeze
    }

    pub fn variables(&self, setup: &Setup) -> Option<(&'static str, String)> {
        // MPI is slow to start.
        let seconds = if setup.transport == Transport::Mpi { 5.0 } else { JOIN_TIMEOUT };
        self.spoils_start_up().then(|| ("RANKWISE_JOIN_TIMEOUT", seconds.to_string()))
    }
}
