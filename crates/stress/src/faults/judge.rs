//! Holds what the ranks reported against the promises. They have checked their results themselves.

use super::News;
use super::scenario::{Act, Fault, Kind, Scenario};
use crate::job::{Event, Setup, Transcript, Transport};

pub fn flaws(setup: &Setup, scenario: &Scenario, transcript: &Transcript) -> Vec<String> {
    let news = Vec::from_iter(transcript.events.iter().filter_map(|event| match event {
        Event::Fault(news) => Some(news),
        _ => None,
    }));
    let struck = Vec::from_iter(news.iter().filter_map(|news| match news {
        News::Struck { fault, .. } => Some(scenario.faults[*fault]),
        _ => None,
    }));
    let ends = |fault: &Fault, rank: usize| match fault.kind {
        Kind::Panic if fault.act != Act::StartUp || setup.transport == Transport::Threads => {
            fault.rank == rank
        }
        kind => kind.is_fatal() && fault.rank / setup.threads == rank / setup.threads,
    };
    let is_doomed = |rank| struck.iter().any(|fault| ends(fault, rank));
    let first = scenario.faults[0];
    let times_out = first.kind == Kind::Timeout;
    let unjoined = news.iter().any(|news| matches!(news, News::Unjoined(_)));
    let deaths = struck.iter().any(|fault| fault.kind.is_fatal());

    let mut flaws = Vec::new();
    let mut require = |holds: bool, flaw: String| flaws.extend((!holds).then_some(flaw));
    require(!unjoined || scenario.spoils_start_up(), "a process could not join".into());
    require(!deaths || transcript.successes.contains(&false), "a death went unreported".into());
    for &report in &news {
        match *report {
            News::Failed { rank, recoveries, ref kind, culprit, ref text } => {
                // A program's other groups fail in turn, and number their ranks in their own ways.
                let is_direct = !unjoined && (recoveries > 0 || first.act != Act::Program);
                let fits = match &kind[..] {
                    "Timeout" => times_out && recoveries == 0,
                    "Revoked" => !is_direct,
                    "RankFailed" if is_direct => {
                        culprit.is_some_and(is_doomed) && !text.contains("finished")
                    }
                    kind => kind == "RankFailed",
                };
                require(
                    fits && first.kind != Kind::Freeze,
                    format!("rank {rank} got {kind}: {text}"),
                );
            }
            News::Recovered { rank, recoveries, ref members } => {
                for &other in &news {
                    if let News::Recovered { rank: peer, recoveries: same, members: theirs } = other
                        && *same == recoveries
                    {
                        let agree =
                            theirs == members && members.contains(peer) && members.is_sorted();
                        require(
                            agree,
                            format!(
                                "rank {rank} recovered {members:?}, but rank {peer} {theirs:?}"
                            ),
                        );
                    }
                }
            }
            _ => {}
        }
    }
    // Nobody can go on without the first world, and over MPI nobody can recover.
    let failed = news.iter().any(|news| matches!(news, News::Failed { .. }));
    let is_over = unjoined || setup.transport == Transport::Mpi && (deaths || failed);
    for rank in (0..setup.size()).filter(|&rank| !is_over && !is_doomed(rank)) {
        require(transcript.is_done(rank), format!("rank {rank} survived, but did not finish"));
    }
    require(is_over || deaths || !transcript.successes.contains(&false), "a process failed".into());
    flaws
}
