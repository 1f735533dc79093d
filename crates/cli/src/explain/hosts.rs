//! Which host each member runs on.

use clap::ValueEnum;
use rankwise::partition;
use serde::Serialize;

#[derive(Clone, Copy, ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Dealing {
    /// Each host has a run of ranks
    Block,
    /// Rank r is on host r mod H
    #[value(alias = "cyclic")]
    RoundRobin,
}

/// The hosts of a job as it started. There are no more of them than members.
#[derive(Clone, Copy)]
pub struct Hosts {
    pub count: usize,
    pub members: usize,
    pub dealing: Dealing,
}

impl Hosts {
    pub fn of(&self, member: usize) -> usize {
        let (each, spare) = (self.members / self.count, self.members % self.count);
        match self.dealing {
            Dealing::RoundRobin => member % self.count,
            Dealing::Block if member < spare * each + spare => member / (each + 1),
            Dealing::Block => (member - spare) / each,
        }
    }

    /// How many have a member that is not among `failed`.
    pub fn live(&self, failed: &[usize]) -> usize {
        let mut losses = Vec::from_iter(failed.iter().map(|&member| self.of(member)));
        losses.sort_unstable();
        let all =
            |lost: &&[usize]| lost.len() == partition(self.members, self.count, lost[0]).len();
        self.count - losses.chunk_by(usize::eq).filter(all).count()
    }
}
