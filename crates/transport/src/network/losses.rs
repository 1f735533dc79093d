//! Which processes are gone.
//!
//! Connections are made as they are needed, so most processes have none to one that dies. Each
//! therefore watches the next process that is left, in a ring, and tells all the others when that
//! one is lost without a goodbye. It judges those that it passes over on the way too, by what it
//! knows of their [`parting`](super::parting).

use super::parting::Parting;
use super::{Frame, Kind};
use crate::departure::Departure;
use crate::wire::{Loss, Wire};
use std::time::{Duration, Instant};

/// News of a loss can overtake the last of the lost process's data, when either comes by way of a
/// third process. So it is held back this long.
pub(super) const GRACE: Duration = Duration::from_millis(200);

const LOSSES: [Loss; 4] = [Loss::Closed, Loss::Refused, Loss::Broken, Loss::Silent];

fn notice(process: u32, loss: Loss) -> Frame {
    let index = LOSSES.iter().position(|&known| known == loss).expect("all are listed");
    Frame { first: process, index, ..Frame::new(Kind::Lost) }
}

#[derive(Clone)]
pub(super) struct Lost {
    pub loss: Loss,
    since: Instant,
    detail: String,
    /// Zero, unless it said that it was exiting with this.
    status: u32,
    /// Whether all the others have been told.
    is_common: bool,
}

impl Lost {
    fn new(loss: Loss, detail: &str) -> Self {
        Self { loss, since: Instant::now(), detail: detail.into(), status: 0, is_common: false }
    }

    pub fn departure(&self) -> Departure {
        match self.loss {
            _ if self.status != 0 => {
                Departure::Failed(format!("exited with status {}", self.status))
            }
            Loss::Closed | Loss::Refused => Departure::Finished,
            Loss::Broken => Departure::Vanished(self.detail.clone()),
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
    pub parting: Parting,
    /// Losses that the wire has just reported.
    fresh: Vec<(u32, Loss)>,
    /// Whether a loss has been recorded since the last errands.
    stale: bool,
}

impl Losses {
    pub fn new(own: u32, hosts: &[u32]) -> Self {
        let lost = vec![None; hosts.len()].into();
        Self {
            own,
            hosts: hosts.into(),
            lost,
            parting: Parting::default(),
            fresh: Vec::new(),
            stale: true,
        }
    }

    /// How `process` was lost, once that may be acted on.
    pub fn get(&self, process: u32) -> Option<&Lost> {
        self.lost[process as usize].as_ref().filter(|lost| lost.since.elapsed() >= GRACE)
    }

    /// A process that was given up for silent may still be running, and must not be heeded.
    pub fn is_cut_off(&self, process: u32) -> bool {
        self.lost[process as usize].as_ref().is_some_and(|lost| lost.loss == Loss::Silent)
    }

    fn record(&mut self, process: u32, news: Lost) {
        let (host, loss) = (self.hosts[process as usize], news.loss);
        for (other, entry) in self.lost.iter_mut().enumerate() {
            let concerned = match loss {
                Loss::Silent => self.hosts[other] == host && host != self.hosts[self.own as usize],
                _ => other == process as usize,
            };
            match entry {
                _ if !concerned => {}
                // A refusal says only that the process has ended, and other news may say how.
                Some(known) if known.loss == Loss::Refused => {
                    *known = Lost { since: known.since, ..news.clone() }
                }
                Some(known) => known.is_common |= news.is_common,
                None => *entry = Some(news.clone()),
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
        let news = Lost { status: frame.second, is_common: true, ..Lost::new(loss, &detail) };
        self.record(if ours { from } else { frame.first }, news);
        Some(())
    }

    /// Takes what process `from` hands over as it closes, and gives the receipt if one is due.
    pub fn inherit(&mut self, from: u32, frame: Frame, body: &[u8]) -> Option<Frame> {
        self.stale = true;
        self.parting.inherit([self.own, from, self.hosts.len() as u32], frame, body)
    }

    /// Begins to close, in a process that is to exit with `status` or go on.
    pub fn part(&mut self, wire: &mut dyn Wire, status: u32) {
        // The wire tells only those that it is connected to, and only that it was closed, if that.
        if status != 0 || !wire.survives_loss() {
            self.tell_all(wire, Frame { second: status, ..notice(self.own, Loss::Closed) }, "");
        }
        if wire.survives_loss() {
            self.parting.begin(self.own);
            self.stale = true;
        }
    }

    /// Whether this process may close without being taken for dead.
    pub fn may_close(&self) -> bool {
        self.parting.is_handed_over() || self.heir().is_none()
    }

    /// The process that watches this one, or soon will.
    fn heir(&self) -> Option<u32> {
        self.others().rfind(|&process| !self.parting.has_parted(process))
    }

    pub fn has_errands(&self) -> bool {
        self.stale || !self.fresh.is_empty()
    }

    /// Spreads the news, cuts off the silent, and watches the next process that is left.
    pub fn run_errands(&mut self, wire: &mut dyn Wire) {
        for (process, loss) in std::mem::take(&mut self.fresh) {
            let detail =
                wire.explain(process as usize).map_or(String::new(), |text| format!(" ({text})"));
            let is_news = self.lost[process as usize].is_none();
            self.record(process, Lost::new(loss, &detail));
            if is_news && loss == Loss::Silent {
                self.tell_all(wire, notice(process, loss), &detail);
            }
        }
        if !self.stale {
            return;
        }
        self.announce_deaths(wire);
        let all = 0..self.hosts.len() as u32;
        all.filter(|&process| self.is_cut_off(process)).for_each(|p| wire.shun(p as usize));
        self.others().next().inspect(|&process| wire.watch(process as usize));
        if self.parting.has_parted(self.own)
            && let Some(heir) = self.heir()
            && let Some((frame, body)) = self.parting.hand_to(heir)
        {
            wire.send(heir as usize, &frame.to_head(), [&body, &[]]);
        }
        self.stale = false;
    }

    /// Tells of the dead that lie between this process and its neighbours. The one behind is
    /// connected to it too, and its own watcher may be stopped.
    fn announce_deaths(&mut self, wire: &mut dyn Wire) {
        let is_lost = |process: &u32| self.lost[*process as usize].is_some();
        let ahead = self.ring().take_while(is_lost).map(|process| (process, true));
        let behind = self.ring().rev().take_while(is_lost).map(|process| (process, false));
        // A process that is closing is not told of all who finish.
        let judges = !self.parting.has_parted(self.own);
        for (process, is_ahead) in Vec::from_iter(ahead.chain(behind)) {
            let lost = self.lost[process as usize].as_mut().expect("it is lost");
            if lost.loss == Loss::Refused && judges && is_ahead && !self.parting.has_parted(process)
            {
                lost.loss = Loss::Broken;
            }
            if lost.loss == Loss::Broken && !std::mem::replace(&mut lost.is_common, true) {
                let detail = lost.detail.clone();
                self.tell_all(wire, notice(process, Loss::Broken), &detail);
            }
        }
    }

    fn tell_all(&self, wire: &mut dyn Wire, frame: Frame, detail: &str) {
        let (head, body) = (frame.to_head(), [detail.as_bytes(), &[]]);
        self.others().for_each(|other| wire.send(other as usize, &head, body));
    }

    /// The other processes, round the ring from this one.
    fn ring(&self) -> impl DoubleEndedIterator<Item = u32> + use<> {
        (self.own + 1..self.hosts.len() as u32).chain(0..self.own)
    }

    /// Those of them that are left.
    fn others(&self) -> impl DoubleEndedIterator<Item = u32> {
        self.ring().filter(|&process| self.lost[process as usize].is_none())
    }
}
