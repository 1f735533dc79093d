//! Puts each frame that arrives where it belongs.
//!
//! Peers have proved the job's secret, but a frame is still checked before it is written anywhere.

use super::frame::NO_LANE;
use super::losses::{GRACE, Losses};
use super::{Frame, Kind, bundle};
use crate::departure::Departure;
use crate::duplex;
use crate::mail::Feed;
use crate::protocol::{Status, fence};
use crate::region::{self, LANES, Region};
use crate::wire::{Head, Loss, Sink, Wire};
use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

/// What all of a process's links in one group know of it.
pub(super) struct Roll {
    pub id: u64,
    pub region: Region,
    /// The region that holds the members' bells.
    pub first: Region,
    pub numbers: Box<[usize]>,
    pub processes: Box<[u32]>,
    /// Whether each member is on another host.
    pub is_far: Box<[bool]>,
    pub near: Box<[usize]>,
    /// Whether each far member has said that it has left.
    pub has_left: Box<[AtomicBool]>,
}

impl Roll {
    fn ring(&self, members: &[usize]) {
        fence();
        members.iter().for_each(|&member| self.first.bell(self.numbers[member]).ring(None));
    }

    /// The frame that says how a member on this host has left, if it has.
    pub fn farewell(&self, member: usize) -> Option<(Frame, Vec<u8>)> {
        let (seat, number) = (self.region.seat(member), self.numbers[member]);
        let mut status = self.region.standing(member).get();
        let mut departure = seat.farewell.read(status)?;
        if let (Departure::Finished, Some(fate @ Departure::Failed(_))) =
            (&departure, self.first.seat(number).fate.read(self.first.fate(number).get()))
        {
            (status, departure) = (Status::Failed, fate);
        }
        let (group, number) = (self.id, seat.completed.load(Relaxed));
        let frame =
            Frame { group, from: member, index: status as usize, number, ..Frame::new(Kind::Left) };
        Some(match departure {
            Departure::GaveUp { kind, culprit, message } => {
                let second = culprit.map_or(0, |rank| rank as u32 + 1);
                (Frame { first: kind, second, ..frame }, message.replace('\0', " ").into())
            }
            _ => (frame, departure.failure().map_or(Vec::new(), |how| format!("\0{how}").into())),
        })
    }
}

/// What has been heard of a member on another host. It is not kept in the host's region, where
/// another process would see it before the member's last frames to that process.
#[derive(Default)]
pub(super) struct Hearsay {
    left: Option<(Status, Departure)>,
    /// Set if it has left without saying after which call.
    unsure_since: Option<Instant>,
    pub completed: u64,
    pub will: Option<Vec<usize>>,
    pub joined: bool,
    pub watched: bool,
}

impl Hearsay {
    pub fn left(&self) -> Option<&(Status, Departure)> {
        self.left
            .as_ref()
            .filter(|_| self.unsure_since.is_none_or(|since| since.elapsed() >= GRACE))
    }
}

pub(super) struct Route {
    pub roll: Arc<Roll>,
    pub links: usize,
    pub hearsay: HashMap<usize, Hearsay>,
    /// The queues that this process fills, by reader and writer.
    pub feeds: BTreeMap<(usize, usize), Feed>,
}

pub(super) struct Switchboard {
    own: u32,
    pub routes: BTreeMap<u64, Route>,
    pub losses: Losses,
    /// The counters that this process keeps, and the answers from those that others keep.
    pub counters: HashMap<u64, (u64, bool)>,
    pub answers: HashMap<u32, (u64, bool)>,
    /// Whether a rank may be waiting for the wire to take more.
    pub choked: bool,
    replies: Vec<(u32, Frame, Vec<u8>)>,
}

impl Switchboard {
    pub fn new(own: u32, hosts: &[u32]) -> Self {
        let (counters, answers, losses) = (HashMap::new(), HashMap::new(), Losses::new(own, hosts));
        Self {
            own,
            routes: BTreeMap::new(),
            losses,
            counters,
            answers,
            choked: false,
            replies: Vec::new(),
        }
    }

    pub fn has_errands(&self) -> bool {
        self.losses.has_errands()
    }

    /// Does what needs the wire, which was busy while it delivered.
    pub fn run_errands(&mut self, wire: &mut dyn Wire) {
        for (process, frame, body) in self.replies.drain(..) {
            wire.send(process as usize, &frame.to_head(), [&body, &[]]);
        }
        self.losses.run_errands(wire);
        if std::mem::take(&mut self.choked) {
            self.routes.values().for_each(|route| route.roll.ring(&route.roll.near));
        }
    }

    /// Adds to a counter that this process keeps, and gives its count from before and its flag.
    pub fn count(&mut self, counter: u64, amount: u64, stop: bool) -> (u64, bool) {
        let (count, stopped) = self.counters.entry(counter).or_default();
        *stopped |= stop;
        (std::mem::replace(count, count.wrapping_add(amount)), *stopped)
    }

    /// `None` if the frame makes no sense here.
    fn take(&mut self, process: u32, frame: Frame, body: &[u8]) -> Option<()> {
        let Frame { kind, group, from, to, .. } = frame;
        match kind {
            Kind::Lost => return self.losses.heard(process, frame, body),
            Kind::Parting => {
                let receipt = self.losses.inherit(process, frame, body);
                self.replies.extend(receipt.map(|receipt| (process, receipt, Vec::new())));
            }
            Kind::Parted => self.losses.parting.take_receipt(frame),
            Kind::Count => {
                let (number, stopped) = self.count(group, frame.number, frame.index == 1);
                let answer = Frame { kind: Kind::Counted, number, index: stopped.into(), ..frame };
                self.replies.push((process, answer, Vec::new()));
            }
            Kind::Counted => {
                self.answers.insert(frame.first, (frame.number, frame.index == 1));
            }
            Kind::Watch => {
                let reply = match self.routes.get(&group).map(|route| &route.roll) {
                    Some(roll) => roll.farewell(
                        Some(to).filter(|&to| roll.processes.get(to) == Some(&self.own))?,
                    )?,
                    None => (Frame { group, from: to, ..Frame::new(Kind::Unknown) }, Vec::new()),
                };
                self.replies.push((process, reply.0, reply.1));
            }
            _ => {
                let route = self.routes.get_mut(&group)?;
                let roll = &route.roll;
                let addressed = matches!(
                    kind,
                    Kind::Chunk
                        | Kind::Read
                        | Kind::Trade
                        | Kind::Mail
                        | Kind::Credit
                        | Kind::Grant
                );
                let sound = *roll.processes.get(from)? == process && roll.is_far[from];
                (sound && (!addressed || *roll.processes.get(to)? == self.own)).then_some(())?;
                route.take(self.own, frame, body)?;
                route.roll.ring(if addressed {
                    std::slice::from_ref(&to)
                } else {
                    &route.roll.near
                });
            }
        }
        Some(())
    }
}

impl Route {
    fn take(&mut self, own: u32, frame: Frame, body: &[u8]) -> Option<()> {
        let Frame { from, to, index, number, first, second, .. } = frame;
        let region = &self.roll.region;
        let outlet = || Some(index).filter(|&outlet| outlet < region::outlets(region.size()));
        match frame.kind {
            Kind::Posts => bundle::unpack(&self.roll, number, index, body)?,
            Kind::Chunk => {
                (first as usize + body.len() <= region::staging_bytes(region.size()))
                    .then_some(())?;
                // SAFETY: it lies within the writer's mirror, in a slot that its reader has given back.
                unsafe {
                    region
                        .staging(from)
                        .add(first as usize)
                        .copy_from_nonoverlapping(body.as_ptr(), body.len())
                };
                if second != 0 {
                    region.filled(from, outlet()?).set(number, second.into());
                }
            }
            Kind::Read if first == NO_LANE => {
                region.drained(to, outlet()?).set(number, second.into())
            }
            Kind::Read => {
                let lane = Some(first as usize).filter(|&lane| lane < LANES)?;
                region.consumed(from, to, lane).set(number, second.into());
            }
            Kind::Trade => duplex::deliver(region, frame, body)?,
            Kind::Mail if region.standing(to).get() != Status::Present => {}
            Kind::Mail => {
                let fed = match self.feeds.entry((to, from)) {
                    std::collections::btree_map::Entry::Occupied(feed) => {
                        feed.into_mut().push(region, body)
                    }
                    std::collections::btree_map::Entry::Vacant(place) => {
                        Feed::open(region, to, from)
                            .and_then(|feed| place.insert(feed).push(region, body))
                    }
                };
                // The reader must not go on as though this message had never been sent.
                if let Err(cause) = fed {
                    self.feeds.entry((to, from)).and_modify(Feed::spoil);
                    let limits = crate::platform::memory_limits();
                    let how = format!("sent a message that cannot be held: {cause}{limits}");
                    self.hear_of(from, own, Status::Failed, Departure::Failed(how));
                }
            }
            Kind::Credit => region.receipts(from, to).set_credited(number),
            Kind::Grant => region.receipts(from, to).set_granted(number),
            Kind::Left => {
                let text = String::from_utf8_lossy(body);
                let departure = match text.strip_prefix('\0') {
                    Some(how) => Departure::Failed(how.into()),
                    None if text.is_empty() => Departure::Finished,
                    None => {
                        let culprit =
                            (second as usize).checked_sub(1).filter(|&rank| rank < region.size());
                        Departure::GaveUp { kind: first, culprit, message: text.into() }
                    }
                };
                let hearsay = self.hear_of(from, own, Status::from_code(index as u32), departure);
                (hearsay.completed, hearsay.unsure_since) = (number, None);
            }
            Kind::Unknown => {
                if let Entry::Occupied(known) = self.hearsay.entry(from)
                    && known.get().left.is_none()
                {
                    self.hear_of(from, own, Status::Finished, Departure::Finished).unsure_since =
                        Some(Instant::now());
                }
            }
            Kind::Will => {
                let ranks =
                    body.as_chunks().0.iter().map(|&rank| usize::from(u16::from_le_bytes(rank)));
                let will = ranks
                    .map(|rank| (rank < region.size()).then_some(rank))
                    .collect::<Option<_>>()?;
                self.hearsay.entry(from).or_default().will = Some(will);
            }
            Kind::Joined => self.hearsay.entry(from).or_default().joined = true,
            Kind::Watch
            | Kind::Lost
            | Kind::Parting
            | Kind::Parted
            | Kind::Count
            | Kind::Counted => return None,
        }
        Some(())
    }

    fn hear_of(
        &mut self,
        member: usize,
        own: u32,
        status: Status,
        departure: Departure,
    ) -> &mut Hearsay {
        let roll = &self.roll;
        roll.has_left[member].store(true, Relaxed);
        // It will receive nothing more, so what was sent to it no longer counts as held.
        for &writer in roll.near.iter().filter(|&&writer| roll.processes[writer] == own) {
            roll.region.receipts(member, writer).set_credited(u64::MAX);
        }
        let hearsay = self.hearsay.entry(member).or_default();
        hearsay.left = Some(match hearsay.left.take() {
            Some((earlier, first_reason)) => (status.max(earlier), first_reason),
            None => (status, departure),
        });
        hearsay
    }
}

impl Sink for Switchboard {
    fn deliver(&mut self, from: usize, head: &Head, body: &[u8]) {
        if let Some(frame) = Frame::from_head(head).filter(|_| !self.losses.is_cut_off(from as u32))
        {
            self.take(from as u32, frame, body);
        }
    }

    fn lose(&mut self, process: usize, loss: Loss) {
        self.losses.found(process as u32, loss);
    }
}
