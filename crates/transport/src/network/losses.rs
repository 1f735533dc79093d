//! Which processes are gone.
//!
//! Connections are made as they are needed, so most processes have none to one that dies. Each
//! therefore watches the next process that is left, in a ring, and tells all the others when that
//! one is lost without a goodbye.

use super::{Frame, Kind};
use crate::departure::Departure;
use crate::wire::{Loss, Wire};
use std::time::{Duration, Instant};

/// News of a loss can overtake the last of the lost process's data, when either comes by way of a
/// third process. So it is held back this long.
pub(super) const GRACE: Duration = Duration::from_millis(200);

const LOSSES: [Loss; 4] = [Loss::Closed, Loss::Refused, Loss::Broken, Loss::Silent];

pub(super) fn notice(process: u32, loss: Loss) -> Frame {
    let index = LOSSES.iter().position(|&known| known == loss).expect("all are listed");
    Frame { first: process, index, ..Frame::new(Kind::Lost) }
}

#[derive(Clone)]
pub(super) struct Lost {
    pub loss: Loss,
    since: Instant,
    detail: String,
}

impl Lost {
    pub fn departure(&self) -> Departure {
        match self.loss {
            Loss::Closed | Loss::Refused => Departure::Finished,
            Loss::Broken => Departure::Failed(Departure::UNEXPLAINED.to_owned() + &self.detail),
            Loss::Silent => {
                Departure::Failed(format!("is on a host that does not answer{}", self.detail))
            }
        }
    }
}

pub(super) struct Losses {
    own: u32,
    hosts: Box<[u32]>,
    lost: Box<[Option<Lost>]>,
    watched: Option<u32>,
    /// Losses that the wire has just reported.
    fresh: Vec<(u32, Loss)>,
    /// Whether a loss has been recorded since the last errands.
    stale: bool,
}

impl Losses {
    pub fn new(own: u32, hosts: &[u32]) -> Self {
        let lost = vec![None; hosts.len()].into();
        Self { own, hosts: hosts.into(), lost, watched: None, fresh: Vec::new(), stale: true }
    }

    /// How `process` was lost, once that may be acted on.
    pub fn get(&self, process: u32) -> Option<&Lost> {
        self.lost[process as usize].as_ref().filter(|lost| lost.since.elapsed() >= GRACE)
    }

    /// A process that was given up for silent may still be running, and must not be heeded.
    pub fn is_cut_off(&self, process: u32) -> bool {
        self.lost[process as usize].as_ref().is_some_and(|lost| lost.loss == Loss::Silent)
    }

    fn record(&mut self, process: u32, loss: Loss, detail: &str) {
        let host = self.hosts[process as usize];
        for (other, entry) in self.lost.iter_mut().enumerate() {
            let concerned = match loss {
                Loss::Silent => self.hosts[other] == host && host != self.hosts[self.own as usize],
                _ => other == process as usize,
            };
            // A refusal says only that the process has ended, and other news may say how.
            if concerned && entry.as_ref().is_none_or(|known| known.loss == Loss::Refused) {
                let since = entry.as_ref().map_or_else(Instant::now, |known| known.since);
                *entry = Some(Lost { loss, since, detail: detail.into() });
            }
        }
        self.stale = true;
    }

    pub fn found(&mut self, process: u32, loss: Loss) {
        self.fresh.push((process, loss));
    }

    /// Takes in what process `from` says of a loss.
    pub fn heard(&mut self, from: u32, frame: Frame, body: &[u8]) -> Option<()> {
        let (loss, detail) = (*LOSSES.get(frame.index)?, String::from_utf8_lossy(body));
        let host = *self.hosts.get(frame.first as usize)?;
        // If it has given this host up, the two can no longer work together.
        let ours = loss == Loss::Silent && host == self.hosts[self.own as usize];
        self.record(if ours { from } else { frame.first }, loss, &detail);
        Some(())
    }

    pub fn has_errands(&self) -> bool {
        self.stale || !self.fresh.is_empty()
    }

    /// Spreads the news, cuts off the silent, and watches the next process that is left.
    pub fn run_errands(&mut self, wire: &mut dyn Wire) {
        for (process, loss) in std::mem::take(&mut self.fresh) {
            let news = self.lost[process as usize].is_none() && loss != Loss::Closed;
            let detail =
                wire.explain(process as usize).map_or(String::new(), |text| format!(" ({text})"));
            if news && (self.watched == Some(process) || loss == Loss::Silent) {
                let head = notice(process, loss).to_head();
                self.others()
                    .filter(|&other| other != process)
                    .for_each(|other| wire.send(other as usize, &head, [detail.as_bytes(), &[]]));
            }
            self.record(process, loss, &detail);
        }
        if std::mem::take(&mut self.stale) {
            let all = 0..self.hosts.len() as u32;
            all.filter(|&process| self.is_cut_off(process)).for_each(|p| wire.shun(p as usize));
            let next = self.others().next();
            self.watched = next;
            self.watched.inspect(|&process| wire.watch(process as usize));
        }
    }

    /// The other processes that are left, round the ring.
    fn others(&self) -> impl Iterator<Item = u32> {
        let ring = (self.own + 1..self.hosts.len() as u32).chain(0..self.own);
        ring.filter(|&process| self.lost[process as usize].is_none())
    }
}
