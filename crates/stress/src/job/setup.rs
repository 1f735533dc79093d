//! The kinds of world, and how each is started and joined.

use super::Order;
use anyhow::{Context, Result};
use rankwise::World;
use rankwise_transport::{Job, TRANSPORT_VARIABLE};
use rankwise_trial::Dice;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;
use std::process::Command;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum,
)]
pub enum Transport {
    /// Threads of one process
    Threads,
    /// Processes that share memory, under a launcher
    Shm,
    /// The same, with two threads in each
    Hybrid,
    /// Processes that share memory, with no launcher to say how one ended
    Unlaunched,
    /// TCP between all processes, under a launcher
    Tcp,
    /// TCP between simulated hosts, and shared memory within each
    Hosts,
    /// MPI between all processes
    Mpi,
}

impl Transport {
    pub fn random(dice: &mut Dice) -> Self {
        use Transport::*;
        let common =
            [Threads, Threads, Shm, Shm, Shm, Hybrid, Unlaunched, Tcp, Tcp, Hosts, Hosts, Hosts];
        // MPI is slow to start.
        if dice.below(30) == 0 { Mpi } else { dice.pick(&common) }
    }
}

#[derive(Clone, Debug, clap::Args, Serialize, Deserialize)]
pub struct Launchers {
    /// The `rankwise` command. Without it, the warden stands in for `rankwise run`
    #[arg(long)]
    rankwise: Option<PathBuf>,
    /// An `mpiexec` and its options, in one argument. Without it, MPI is left out
    #[arg(long, allow_hyphen_values = true)]
    mpiexec: Option<String>,
}

impl Launchers {
    pub fn can_start(&self, transport: Transport) -> bool {
        transport != Transport::Mpi || self.mpiexec.is_some()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setup {
    pub transport: Transport,
    /// The host of each process.
    pub hosts: Vec<u32>,
    /// In each process.
    pub threads: usize,
}

impl Setup {
    pub fn random(transport: Transport, dice: &mut Dice) -> Self {
        let size = dice.pick(&[2, 3, 3, 3, 4, 5]);
        let (hosts, threads) = match transport {
            Transport::Threads => (vec![0], size),
            Transport::Hybrid => (vec![0; size.min(3)], 2),
            Transport::Hosts => {
                let mut hosts = Vec::from_iter((0..size).map(|_| dice.below(3) as u32));
                hosts[1 + dice.below(size - 1)] = hosts[0] + 1;
                (hosts, 1)
            }
            _ => (vec![0; size], 1),
        };
        Self { transport, hosts, threads }
    }

    pub fn size(&self) -> usize {
        self.hosts.len() * self.threads
    }

    /// In a process of the job, runs `body` on each of its ranks.
    pub fn enter(
        &self,
        body: impl Fn(&World) -> rankwise::Result<()> + Sync,
    ) -> rankwise::Result<()> {
        self.enter_by(|init| init(), body)
    }

    /// The same, where `join` is to call the function that gives a process its world.
    pub fn enter_by(
        &self,
        join: impl FnOnce(&dyn Fn() -> rankwise::Result<World>) -> rankwise::Result<World>,
        body: impl Fn(&World) -> rankwise::Result<()> + Sync,
    ) -> rankwise::Result<()> {
        match self.transport {
            Transport::Threads => rankwise::threads(self.threads, body).map(drop),
            Transport::Hybrid => join(&rankwise::init)?.threads(self.threads, body).map(drop),
            _ => body(&join(&rankwise::init)?),
        }
    }
}

impl Order {
    /// The commands that start the job, and its memory if the caller is to act as its launcher.
    pub(super) fn commands(&self) -> Result<(Vec<Command>, Option<Job>)> {
        let (Setup { transport, hosts, .. }, line) = (&self.setup, self.command_line("rank")?);
        let rank = |variables: Vec<(&str, String)>| {
            let mut command = Command::new(&line[0]);
            command.args(&line[1..]).envs(variables);
            command
        };
        let all_under = |mut launcher: Command| {
            launcher.args(["-n", &hosts.len().to_string()]).args(&line);
            vec![launcher]
        };
        let (mut commands, job) = match (transport, &self.launchers.rankwise) {
            (Transport::Threads, _) => (vec![rank(Vec::new())], None),
            (Transport::Unlaunched | Transport::Hosts, _) => {
                let variables = rankwise_testkit::plain_variables(hosts);
                ((0..hosts.len()).map(variables).map(rank).collect(), None)
            }
            (Transport::Mpi, _) => {
                let mut words =
                    self.launchers.mpiexec.iter().flat_map(|line| line.split_whitespace());
                let mut mpiexec = Command::new(words.next().context("--mpiexec is empty")?);
                mpiexec.args(words).env(TRANSPORT_VARIABLE, "mpi");
                (all_under(mpiexec), None)
            }
            (_, Some(rankwise)) => {
                let mut launcher = Command::new(std::path::absolute(rankwise)?);
                launcher.args(["run", "--keep-going", "--no-bind"]);
                (all_under(launcher), None)
            }
            (_, None) => {
                let job = Job::create(hosts.len())?;
                ((0..hosts.len()).map(|index| rank(job.environment(index))).collect(), Some(job))
            }
        };
        for command in commands.iter_mut().filter(|_| *transport == Transport::Tcp) {
            command.env(TRANSPORT_VARIABLE, "tcp");
        }
        Ok((commands, job))
    }
}
