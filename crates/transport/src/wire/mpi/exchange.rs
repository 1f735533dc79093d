//! The traffic on one communicator: what is on its way out and in, and who has left.
//!
//! A process's last message to every other is its goodbye, and it receives until it has had all of
//! theirs. So when MPI is finalised, every message has been matched.

use super::abi::{Api, Communicator, Outcome};
use super::parcel::{Channel, Content, Parcel};
use crate::wire::{Body, Discard, Head, Loss, Sink};
use std::collections::VecDeque;

/// The most frames that MPI holds for one peer, and that are being received from all of them.
const IN_FLIGHT: usize = 16;
/// The most frames that one poll takes in.
const BATCH: usize = 16;

#[derive(Default)]
pub struct Peer {
    pub known: bool,
    /// Why its frames are dropped.
    pub lost: Option<String>,
    said_goodbye: bool,
    /// MPI has the first `posted`.
    outgoing: VecDeque<Parcel>,
    posted: usize,
    outgoing_bytes: usize,
}

impl Peer {
    pub fn backlog(&self) -> usize {
        if self.lost.is_some() { 0 } else { self.outgoing_bytes }
    }
}

pub struct Exchange {
    /// `None` once MPI must not be called: it has failed, or all traffic is complete.
    channel: Option<Channel>,
    rank: usize,
    pub peers: Vec<Peer>,
    /// The peers with something outgoing.
    sending: Vec<usize>,
    /// Its first fragment is on its way.
    open: Option<Parcel>,
    /// Begun, in order of arrival, with their sources.
    arriving: Vec<(usize, Parcel)>,
    spare_outgoing: Vec<Parcel>,
    spare_incoming: Vec<Parcel>,
    /// Not told to the sink yet.
    losses: Vec<(usize, Loss)>,
    /// What this process has told the others.
    pub left: Option<Loss>,
}

impl Exchange {
    pub fn new(api: &'static dyn Api, on: Communicator, rank: usize, size: usize) -> Self {
        Self {
            channel: Some(Channel { api, on }),
            rank,
            peers: (0..size).map(|_| Peer::default()).collect(),
            sending: Vec::new(),
            open: None,
            arriving: Vec::new(),
            spare_outgoing: Vec::new(),
            spare_incoming: Vec::new(),
            losses: Vec::new(),
            left: None,
        }
    }

    pub fn all_gather(&mut self, mine: &[u8]) -> Outcome<Vec<Vec<u8>>> {
        let Channel { api, on } = self.channel.ok_or("MPI has been finalised")?;
        let lengths = api.all_gather(on, &(mine.len() as u64).to_le_bytes())?;
        let lengths =
            lengths.as_chunks().0.iter().map(|&length| u64::from_le_bytes(length) as usize);
        let mut padded = mine.to_vec();
        padded.resize(lengths.clone().fold(1, usize::max), 0);
        let all = api.all_gather(on, &padded)?;
        Ok(all
            .chunks(padded.len())
            .zip(lengths)
            .map(|(one, length)| one[..length].to_vec())
            .collect())
    }

    pub fn send(&mut self, to: usize, head: &Head, body: Body) {
        self.peers[to].known = true;
        if self.left.is_none() && self.peers[to].lost.is_none() {
            self.enqueue(to, Content::Frame(head, body));
        }
    }

    fn enqueue(&mut self, to: usize, content: Content<Body>) {
        let mut parcel = self.spare_outgoing.pop().unwrap_or_default();
        parcel.pack(content);
        let peer = &mut self.peers[to];
        peer.outgoing_bytes += parcel.bytes();
        peer.outgoing.push_back(parcel);
        if !self.sending.contains(&to) {
            self.sending.push(to);
        }
        self.attempt(|this, channel| this.push(channel, to));
    }

    /// Says goodbye to all, unless that has been done. MPI gets everything that is queued, so that
    /// the program's own calls move it too.
    pub fn leave(&mut self, loss: Loss) -> bool {
        if self.left.is_some() {
            return false;
        }
        self.left = Some(loss);
        for step in 1..self.peers.len() {
            self.enqueue((self.rank + step) % self.peers.len(), Content::Goodbye(loss));
        }
        true
    }

    pub fn shun(&mut self, process: usize) {
        self.peers[process].lost.get_or_insert_with(|| "another process found it lost".into());
        self.losses.retain(|&(lost, _)| lost != process);
    }

    fn lose(&mut self, process: usize, loss: Loss, story: &str) {
        if self.peers[process].lost.is_none() {
            self.peers[process].lost = Some(story.to_owned());
            self.losses.push((process, loss));
        }
    }

    /// After an error MPI's state is undefined, so every peer is out of reach.
    fn attempt(&mut self, action: impl FnOnce(&mut Self, Channel) -> Outcome<bool>) -> bool {
        let Some(channel) = self.channel else { return false };
        action(self, channel).unwrap_or_else(|error| {
            self.stop(&error);
            true
        })
    }

    fn stop(&mut self, story: &str) {
        self.channel = None;
        let rank = self.rank;
        for process in (0..self.peers.len()).filter(|&process| process != rank) {
            self.lose(process, Loss::Silent, story);
        }
    }

    pub fn poll(&mut self, sink: &mut dyn Sink) -> bool {
        let mut moved = self.attempt(|this, channel| {
            let mut moved = false;
            for index in 0..this.sending.len() {
                moved |= this.push(channel, this.sending[index])?;
            }
            this.sending.retain(|&to| !this.peers[to].outgoing.is_empty());
            // Stopping at the first frame spares its receiver a fruitless turn of MPI's progress.
            for _ in 0..BATCH {
                let begun = this.begin(channel)?;
                let delivered = this.deliver(channel, sink)?;
                moved |= begun | delivered;
                if delivered || !begun {
                    break;
                }
            }
            Ok(moved)
        });
        for (process, loss) in self.losses.drain(..) {
            sink.lose(process, loss);
            moved = true;
        }
        moved
    }

    /// Hands MPI what it has room for, and takes back what it has sent.
    fn push(&mut self, channel: Channel, to: usize) -> Outcome<bool> {
        let most = if self.left.is_some() { usize::MAX } else { IN_FLIGHT };
        let (peer, mut moved) = (&mut self.peers[to], false);
        loop {
            while peer.posted < peer.outgoing.len().min(most) {
                peer.outgoing[peer.posted].send(channel, to)?;
                peer.posted += 1;
            }
            let Some(oldest) = peer.outgoing.front_mut() else { return Ok(moved) };
            if !oldest.test(channel)? {
                return Ok(moved);
            }
            peer.outgoing_bytes -= oldest.bytes();
            peer.posted -= 1;
            self.spare_outgoing.extend(peer.outgoing.pop_front());
            self.spare_outgoing.truncate(IN_FLIGHT);
            moved = true;
        }
    }

    /// Says whether another frame has begun to arrive.
    fn begin(&mut self, channel: Channel) -> Outcome<bool> {
        if self.open.is_none()
            && self.arriving.len() < IN_FLIGHT
            && let Some(from) = Parcel::next_source(channel)?
        {
            self.open.insert(self.spare_incoming.pop().unwrap_or_default()).open(channel, from)?;
        }
        let Some(open) = &mut self.open else { return Ok(false) };
        let Some(from) = open.follow(channel)? else { return Ok(false) };
        self.arriving.extend(self.open.take().map(|parcel| (from, parcel)));
        Ok(true)
    }

    /// Hands over the frames that are whole and next from their source.
    fn deliver(&mut self, channel: Channel, sink: &mut dyn Sink) -> Outcome<bool> {
        let (mut index, before) = (0, self.arriving.len());
        while let Some(&(from, _)) = self.arriving.get(index) {
            let is_next = self.arriving[..index].iter().all(|&(earlier, _)| earlier != from);
            if !(is_next && self.arriving[index].1.test(channel)?) {
                index += 1;
                continue;
            }
            let (_, parcel) = self.arriving.remove(index);
            match parcel.unpack() {
                Content::Frame(..) if self.peers[from].lost.is_some() => {}
                Content::Frame(head, body) => {
                    self.peers[from].known = true;
                    sink.deliver(from, head, body);
                }
                Content::Goodbye(loss) => {
                    self.peers[from].said_goodbye = true;
                    let closed = loss == Loss::Closed;
                    self.lose(
                        from,
                        loss,
                        if closed { "it closed its wire" } else { "it ended with its wire open" },
                    );
                }
            }
            self.spare_incoming.push(parcel);
        }
        Ok(self.arriving.len() < before)
    }

    /// Whether anything is still on its way to a peer that wants it.
    pub fn is_sending(&self) -> bool {
        self.sending.iter().any(|&to| self.peers[to].backlog() > 0)
    }

    /// After leaving, takes a step towards completing all traffic. Says whether anything moved.
    pub fn drain(&mut self) -> bool {
        let moved = self.poll(&mut Discard);
        let goodbyes = self.peers.iter().filter(|peer| peer.said_goodbye).count();
        if goodbyes + 1 == self.peers.len() && self.sending.is_empty() {
            self.stop("MPI has been finalised");
        }
        moved
    }

    pub fn is_finished(&self) -> bool {
        self.channel.is_none()
    }
}
