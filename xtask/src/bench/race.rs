//! Runs the contenders in turn, round after round.

use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::contender::Contender;
use super::results::{Case, Entrant, Heat, Results, Row};

/// A contender's name, and the command that starts it.
pub type Entry = (&'static str, Command);

pub struct Race {
    pub ranks: usize,
    pub rounds: usize,
    /// For each contender, case and round.
    pub time: Duration,
    pub peers: Vec<Entry>,
    pub modes: Vec<Entry>,
}

impl Race {
    pub fn run(self, cases: Vec<Case>) -> Result<Results> {
        let Self { ranks, rounds, time, peers, modes } = self;
        let peer_count = peers.len();
        let mut entries: Vec<Entry> = peers.into_iter().chain(modes).collect();
        let mut entrants = Vec::new();
        let mut rows: Vec<_> = cases.into_iter().map(|case| Row { case, heats: vec![] }).collect();
        let bar = ProgressBar::new((rounds * rows.len()) as u64)
            .with_style(ProgressStyle::with_template("{bar:30} {elapsed} {wide_msg}")?)
            .with_finish(ProgressFinish::AndClear);

        for round in 0..rounds {
            // New processes each round: where a launch happens to put its memory affects its speed.
            let mut contenders = (entries.iter_mut())
                .map(|(name, launcher)| Contender::start(name, launcher))
                .collect::<Result<Vec<_>>>()?;
            entrants.clear();
            for (contender, &(name, _)) in contenders.iter_mut().zip(&entries) {
                entrants.push(Entrant { name, version: contender.await_ready(ranks)? });
            }
            for (index, Row { case, heats }) in rows.iter_mut().enumerate() {
                bar.set_message(format!("round {} of {rounds}: {case}", round + 1));
                let mut peers = in_turn(&mut contenders, round + index, case, time)
                    .with_context(|| format!("timing {case}"))?;
                let modes = peers.split_off(peer_count);
                heats.push(Heat { peers, modes });
                bar.inc(1);
            }
        }
        let modes = entrants.split_off(peer_count);
        Ok(Results { ranks, rounds, peers: entrants, modes, rows })
    }
}

/// Each contender's time for `case`. They take turns to go `first`, so that none gains by it.
fn in_turn(
    contenders: &mut [Contender],
    first: usize,
    case: &Case,
    time: Duration,
) -> Result<Vec<f64>> {
    let count = contenders.len();
    let mut seconds = vec![0.0; count];
    for index in (first..first + count).map(|turn| turn % count) {
        seconds[index] = contenders[index].measure(case, time)?;
    }
    Ok(seconds)
}
