//! `cargo xtask bench --network`: races over TCP, and over MPI as a transport.

mod bare;
mod launchers;
mod page;
mod predictions;

use std::fs;
use std::hash::{BuildHasher, RandomState};
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use super::page::{Section, revise};
use super::peers::{Peer, compile, confined};
use super::race::{Entry, Race};
use super::results::{Results, Row};
use super::{Args, chosen, list_cases, table};
use crate::hosts::Hosts;

const PAGE: &str = "network.md";
const SHAPED_HOSTS: usize = 3;
/// Of a shaped link, in bits a second.
const RATE: f64 = 1e9;
const SERVE: [&str; 4] = ["bench", "--serve", "--mode", "processes"];

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Course {
    /// The grid over TCP on loopback, against Open MPI
    Loopback,
    /// A large all-reduce between three hosts on 1 Gbit/s links, against the bandwidth bound
    Shaped,
    /// All-reduce over the MPI transport, against that MPI's own
    Mpi,
    /// Collectives on shaped links, against the times that `rankwise explain` predicts
    Predictions,
}

pub fn main(args: &Args, courses: &[Course], rankwise: &Path, scratch: &Path) -> Result<()> {
    let meeting = Meeting { args, rankwise, scratch };
    let mut sections = Vec::new();
    for course in chosen(courses) {
        match course {
            Course::Loopback => sections.push(meeting.loopback()?),
            Course::Shaped => sections.extend(meeting.shaped()?),
            Course::Mpi => sections.extend(meeting.over_mpi()?),
            Course::Predictions => sections.push(predictions::check(args, rankwise)?),
        }
    }
    for Section { title, text } in &sections {
        println!("## {title}\n{text}");
    }
    let Some(directory) = args.directory(&["--network"]) else { return Ok(()) };
    let old = fs::read_to_string(directory.join(PAGE)).unwrap_or_default();
    super::save(&directory, PAGE, &revise(page::INTRODUCTION, &[], &old, &sections))
}

struct Meeting<'a> {
    args: &'a Args,
    rankwise: &'a Path,
    scratch: &'a Path,
}

impl Meeting<'_> {
    fn loopback(&self) -> Result<Section> {
        let (ranks, prefix) = (self.args.ranks(), Peer::OpenMpi.install()?);
        let mut theirs = launchers::on_loopback(&prefix, ranks)?;
        theirs.arg(compile(&prefix, self.scratch)?);
        let mut ours = confined(self.rankwise);
        ours.args(["run", "--no-tags", "--transport", "tcp", "-n", &ranks.to_string()]);
        let results = self.race(ranks, (Peer::OpenMpi.name(), theirs), ours, [None, None])?;
        let tables = format!("{}\n\n{}", table::means(&results), table::cases(&results));
        Ok(page::section("TCP on loopback".into(), &results, &tables)?)
    }

    fn shaped(&self) -> Result<Vec<Section>> {
        let counts =
            self.args.ranks.map_or(vec![SHAPED_HOSTS, 2 * SHAPED_HOSTS], |n| vec![n.get()]);
        ensure!(counts[0].is_multiple_of(SHAPED_HOSTS), "-n must be a multiple of {SHAPED_HOSTS}");
        ensure!(self.args.only.is_empty(), "the bound is that of all-reduce, so leave out --only");
        let hosts = Hosts::new(SHAPED_HOSTS)?;
        hosts.shape(RATE, "burst 256kb latency 20ms")?;
        let goodput = bare::goodput(&hosts)?;
        let section = |ranks: usize| {
            let each = ranks / SHAPED_HOSTS;
            let results = self.between(&hosts, each, Peer::OpenMpi, "tcp", Some("16MiB"))?;
            let title = format!("TCP on shaped links: {SHAPED_HOSTS} hosts, {ranks} ranks");
            let tables = format!("{}\n\n{}", shares(&results, goodput), table::cases(&results));
            Ok(page::section(title, &results, &tables)?)
        };
        counts.into_iter().map(section).collect()
    }

    fn over_mpi(&self) -> Result<Vec<Section>> {
        let hosts = Hosts::new(self.args.ranks())?;
        let section = |peer: Peer| {
            let results = self.between(&hosts, 1, peer, "mpi", None)?;
            let tables = format!("{}\n\n{}", table::means(&results), table::cases(&results));
            Ok(page::section(format!("The MPI transport: {}", peer.name()), &results, &tables)?)
        };
        let named = &self.args.peers[..];
        let peers = if named.is_empty() { &[Peer::OpenMpi, Peer::Mpich] } else { named };
        chosen(peers).map(section).collect()
    }

    /// Races all-reduce with `each` ranks a host. The peer's launcher starts both contenders.
    fn between(
        &self,
        hosts: &Hosts,
        each: usize,
        peer: Peer,
        transport: &str,
        size: Option<&str>,
    ) -> Result<Results> {
        let prefix = peer.install()?;
        let launcher = || launchers::on_hosts(peer, &prefix, hosts, each);
        let (mut theirs, mut ours) = (launcher()?, launcher()?);
        theirs.arg(compile(&prefix, self.scratch)?);
        let secret = format!("{:032x}", RandomState::new().hash_one(()));
        ours.envs([("RANKWISE_TRANSPORT", transport), ("RANKWISE_SECRET", &secret)]);
        self.race(hosts.count() * each, (peer.name(), theirs), ours, [Some("all-reduce"), size])
    }

    /// `usual` is the collective and the size to race where the options name none.
    fn race(
        &self,
        ranks: usize,
        peer: Entry,
        mut launcher: Command,
        usual: [Option<&str>; 2],
    ) -> Result<Results> {
        let Args { only, sizes, rounds, time, .. } = self.args;
        let or = |named: &[String], usual: Option<&str>| match named {
            [] => Vec::from_iter(usual.map(str::to_owned)),
            _ => named.to_vec(),
        };
        let cases = list_cases(&or(only, usual[0]), &or(sizes, usual[1]), self.rankwise, ranks)?;
        launcher.arg(self.rankwise).args(SERVE);
        let (peers, modes) = (vec![peer], vec![("Rankwise", launcher)]);
        Race { ranks, rounds: rounds.get(), time: *time, peers, modes }.run(cases)
    }
}

/// How near each contender comes to the bandwidth bound. `goodput` is in bytes a second.
fn shares(results: &Results, goodput: f64) -> String {
    let names = results.peers.iter().chain(&results.modes).map(|entrant| entrant.name);
    let header = ["share of the bound", "rate", "bound"].into_iter().chain(names);
    let line = |row: &Row, name: &str, rate: f64| {
        let hosts = SHAPED_HOSTS as f64;
        let bound = 2.0 * row.case.bytes as f64 * (hosts - 1.0) / hosts / rate;
        let rate = format!("{name}, {:.0} Mbit/s", rate * 8e-6);
        let shares = row.times().into_iter().map(|time| format!("{:.1}%", 100.0 * bound / time));
        [row.case.to_string(), rate, table::microseconds(bound)].into_iter().chain(shares).collect()
    };
    let lines = |row| [line(row, "nominal", RATE / 8.0), line(row, "TCP goodput", goodput)];
    table::render(header.map(str::to_owned).collect(), results.rows.iter().flat_map(lines))
}
