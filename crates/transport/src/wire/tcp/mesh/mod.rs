//! The wire itself: one poller over the door and every peer.

mod closing;

use super::Secret;
use super::candidate::Candidate;
use super::card::Card;
use super::connection::{Backlog, Connection, End};
use super::dial::{Caller, Dial};
use super::door::Door;
use super::fork::Private;
use super::interfaces::{self, Subnet};
use super::peer::{Inquest, Peer};
use super::proof::Key;
use super::pulse::Silence;
use super::sleep::{self, Agenda};
use crate::wire::{Body, FRAME_BYTES, Head, Loss, Readiness, Sink, Wire, length_of};
use mio::net::TcpListener;
use mio::{Events, Interest, Poll, Token};
use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::mem::{replace, take};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// While a process is expected, one poll in this many looks at the others.
const GLANCE: u32 = 16;
/// The reads that one connection gets before the others have their turn.
const READS: usize = 4;

pub struct Mesh {
    process: usize,
    cards: Vec<Card>,
    subnets: Vec<Subnet>,
    secret: Secret,
    silence: Silence,
    /// A peer's sockets have its number for their token.
    poller: Private<Poll>,
    events: Events,
    /// `None` once closed.
    door: Option<Door>,
    peers: Vec<Peer>,
    known: Vec<bool>,
    /// The peers that are neither idle nor lost, so that no turn costs the size of the job.
    active: BTreeSet<usize>,
    /// The peers to serve at the next look. Events come only on a change, so these stay until dry.
    ready: Vec<usize>,
    /// The connections that have a backlog.
    clogged: Vec<usize>,
    /// Not told to the sink yet.
    losses: Vec<(usize, Loss)>,
    polls_unlooked: u32,
    last_pulse: Instant,
    /// No timer is due before this.
    due: Instant,
    /// The longest that closing may take.
    patience: Duration,
    agenda: Arc<Agenda>,
    readiness: Option<Arc<dyn Readiness>>,
}

impl Mesh {
    pub fn new(
        listener: Private<TcpListener>,
        process: usize,
        cards: Vec<Card>,
        secret: Secret,
        silence: Silence,
    ) -> io::Result<Self> {
        let poller = Private::open(Poll::new)?;
        let (agenda, now, size) = (Arc::new(Agenda::new()), Instant::now(), cards.len());
        let key = Key::new(&secret, &cards[process].name);
        Ok(Self {
            door: Some(Door::new(listener, key, Token(size), poller.registry())?),
            readiness: sleep::readiness(poller.registry(), &agenda)?,
            subnets: interfaces::subnets(),
            events: Events::with_capacity(256),
            peers: (0..size).map(|_| Peer::Idle).collect(),
            known: vec![false; size],
            active: BTreeSet::new(),
            ready: Vec::new(),
            clogged: Vec::new(),
            losses: Vec::new(),
            polls_unlooked: 0,
            last_pulse: now,
            due: now,
            patience: Duration::MAX,
            process,
            cards,
            secret,
            silence,
            poller,
            agenda,
        })
    }

    fn is_usable(&self) -> bool {
        self.door.is_some() && !self.poller.is_inherited()
    }

    /// Dials all of a peer's routes, or just the one that `connection` took.
    fn dial(&self, peer: usize, connection: Option<&Connection>) -> Result<Dial, String> {
        let card = &self.cards[peer];
        let mut routes = card.routes(&self.cards[self.process], &self.subnets)?;
        if let Some(connection) = connection {
            routes.sort_by_key(|route| Some(route.ip()) != connection.remote);
            routes.truncate(1);
        }
        Ok(Dial::new(peer, Key::new(&self.secret, &card.name), routes))
    }

    fn lose(&mut self, peer: usize, loss: Loss, story: String) {
        self.peers[peer] = Peer::Lost(story);
        self.active.remove(&peer);
        self.losses.push((peer, loss));
    }

    fn adopt(&mut self, candidate: Candidate) {
        let peer = candidate.handshake.peer();
        let Some(peer) = peer.filter(|&peer| self.peers[peer].is_unconnected()) else { return };
        let mut stream = candidate.choose(self.process);
        let both = Interest::READABLE | Interest::WRITABLE;
        if let Err(error) = self.poller.registry().reregister(&mut *stream, Token(peer), both) {
            return self.lose(peer, Loss::Silent, format!("cannot poll its connection: {error}"));
        }
        let backlog = match &mut self.peers[peer] {
            Peer::Dialling(_, backlog) => take(backlog),
            _ => Backlog::default(),
        };
        self.peers[peer] = Peer::Connected(Box::new(Connection::new(stream, backlog)));
        self.active.insert(peer);
        self.ready.push(peer);
        self.clogged.push(peer);
    }

    /// Advances one caller's handshake, or with `None` takes in new callers.
    fn answer(&mut self, caller: Option<Token>) {
        let Self { process, silence, ref peers, door: Some(ref mut door), .. } = *self else {
            return;
        };
        let welcome =
            |peer| peer != process && peers.get(peer).is_some_and(|p: &Peer| !p.is_cut_off());
        let proven = match caller {
            Some(token) => Vec::from_iter(door.advance(token, process, welcome)),
            None => {
                door.admit(&Caller { process, registry: self.poller.registry(), silence }, welcome)
            }
        };
        proven.into_iter().for_each(|candidate| self.adopt(candidate));
    }

    /// Advances a dial or an inquest.
    fn call(&mut self, peer: usize) {
        let now = Instant::now();
        let caller = Caller {
            process: self.process,
            registry: self.poller.registry(),
            silence: self.silence,
        };
        let verdict = match &mut self.peers[peer] {
            Peer::Dialling(dial, _) => match dial.advance(&caller, now) {
                Some(candidate) => return self.adopt(candidate),
                None => dial.verdict(),
            },
            Peer::Doubted(inquest) => {
                let proven = inquest.dial.advance(&caller, now).is_some();
                inquest.verdict(proven, now)
            }
            _ => return,
        };
        let Some((loss, story)) = verdict else {
            self.due = self.due.min(self.peers[peer].due().unwrap_or(self.due));
            return;
        };
        // Before it ended it may have chosen a connection of its own making, and sent on that.
        for token in self.door.iter().flat_map(|door| door.callers(Some(peer))).collect::<Vec<_>>()
        {
            self.answer(Some(token));
        }
        if !matches!(self.peers[peer], Peer::Connected(_) | Peer::Lost(_)) {
            self.lose(peer, loss, story);
        }
    }

    /// Reads once, and says whether anything came of it.
    fn receive(&mut self, peer: usize, sink: &mut dyn Sink) -> bool {
        let Peer::Connected(connection) = &mut self.peers[peer] else { return false };
        let known = &mut self.known[peer];
        let outcome = connection.receive(|head, body| {
            *known = true;
            sink.deliver(peer, head, body);
        });
        outcome.unwrap_or_else(|end| {
            self.end(peer, end);
            true
        })
    }

    #[cold]
    fn end(&mut self, peer: usize, end: End) {
        use ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, UnexpectedEof};
        let error = match end {
            End::Goodbye => return self.lose(peer, Loss::Closed, "it closed its wire".into()),
            End::Oversized(bytes) => {
                let story =
                    format!("it sent a frame of {bytes} bytes, and the most is {FRAME_BYTES}");
                return self.lose(peer, Loss::Silent, story);
            }
            End::Failed(error) => error,
        };
        let Peer::Connected(connection) = &self.peers[peer] else { return };
        let story = connection.remote.map_or(error.to_string(), |at| format!("at {at}: {error}"));
        if !matches!(error.kind(), BrokenPipe | ConnectionAborted | ConnectionReset | UnexpectedEof)
        {
            return self.lose(peer, Loss::Silent, story);
        }
        match self.dial(peer, Some(connection)) {
            Ok(dial) => self.peers[peer] = Peer::Doubted(Box::new(Inquest::new(dial, story))),
            Err(_) => self.lose(peer, Loss::Broken, story),
        }
        self.call(peer);
        self.agenda.rouse();
    }

    fn serve(&mut self, peer: usize, sink: &mut dyn Sink) -> bool {
        let Peer::Connected(connection) = &mut self.peers[peer] else {
            self.call(peer);
            return false;
        };
        let flushed = connection.flush();
        let reads = (0..READS).take_while(|_| self.receive(peer, sink)).count();
        if reads == READS {
            self.ready.push(peer);
        }
        flushed || reads > 0
    }

    fn run_timers(&mut self, now: Instant) {
        let beat = self.silence.beat();
        let elapsed = (now >= self.last_pulse + beat)
            .then(|| self.silence.credit(now - replace(&mut self.last_pulse, now)));
        self.due = self.last_pulse + beat;
        for &peer in &self.active {
            let wanted = match (&mut self.peers[peer], elapsed) {
                (Peer::Connected(connection), _) => {
                    elapsed.is_some_and(|elapsed| connection.take_pulse(elapsed, self.silence))
                }
                (Peer::Dialling(dial, _), Some(elapsed)) => {
                    dial.take_pulse(elapsed, self.silence);
                    true
                }
                _ => true,
            };
            if wanted {
                self.ready.push(peer);
            }
        }
    }

    /// Serves every socket and timer that has work, after waiting up to `patience` for some.
    fn look(&mut self, patience: Duration, sink: &mut dyn Sink) -> bool {
        self.polls_unlooked = 0;
        let Some(door) = &mut self.door else { return false };
        // Only a signal makes this fail, and the events then wait for the next look.
        let _ = self.poller.poll(&mut self.events, Some(patience));
        let mut callers = Vec::new();
        for token in self.events.iter().map(|event| event.token()) {
            match token.cmp(&door.token) {
                std::cmp::Ordering::Less => self.ready.push(token.0),
                std::cmp::Ordering::Equal => door.knocked = true,
                std::cmp::Ordering::Greater => callers.push(Some(token)),
            }
        }
        callers.extend(door.knocked.then_some(None));
        callers.into_iter().for_each(|caller| self.answer(caller));
        let now = Instant::now();
        if now >= self.due {
            self.run_timers(now);
        }
        self.ready.sort_unstable();
        self.ready.dedup();
        let (mut moved, served) = (false, self.ready.len());
        for index in 0..served {
            moved |= self.serve(self.ready[index], sink);
        }
        self.ready.drain(..served);
        self.clogged.retain(|&peer| self.peers[peer].backlog() > 0);
        if self.ready.is_empty() && self.door.as_ref().is_some_and(|door| !door.knocked) {
            self.agenda.set_due(self.due);
        } else {
            self.agenda.rouse();
        }
        moved
    }
}

impl Wire for Mesh {
    fn send(&mut self, to: usize, head: &Head, body: Body) {
        assert!(to != self.process && length_of(body) <= FRAME_BYTES, "no such frame can be sent");
        self.watch(to);
        match &mut self.peers[to] {
            _ if self.poller.is_inherited() => {}
            Peer::Connected(connection) => {
                connection.send(head, body);
                if connection.backlog.bytes() > 0 && !self.clogged.contains(&to) {
                    self.clogged.push(to);
                }
            }
            Peer::Dialling(_, backlog) => backlog.push(head, body, 0),
            _ => {}
        }
    }

    fn watch(&mut self, process: usize) {
        self.known[process] = true;
        if !matches!(self.peers[process], Peer::Idle)
            || process == self.process
            || !self.is_usable()
        {
            return;
        }
        match self.dial(process, None) {
            Ok(dial) => {
                self.peers[process] = Peer::Dialling(Box::new(dial), Backlog::default());
                self.active.insert(process);
                self.call(process);
            }
            Err(story) => self.lose(process, Loss::Silent, story),
        }
        self.agenda.rouse();
    }

    fn knows(&self, process: usize) -> bool {
        self.known[process]
    }

    fn backlog(&self, process: usize) -> usize {
        self.peers[process].backlog()
    }

    fn shun(&mut self, process: usize) {
        if !matches!(self.peers[process], Peer::Lost(_)) {
            self.lose(process, Loss::Silent, "another process found it lost".into());
        }
        self.losses.retain(|&(lost, _)| lost != process);
    }

    fn explain(&self, process: usize) -> Option<String> {
        match &self.peers[process] {
            Peer::Lost(story) => Some(story.clone()),
            _ => None,
        }
    }

    fn poll(&mut self, expected: Option<usize>, sink: &mut dyn Sink) -> bool {
        if !self.is_usable() {
            return false;
        }
        let expected = expected.filter(|&peer| matches!(self.peers[peer], Peer::Connected(_)));
        let mut moved = expected.is_some_and(|peer| self.receive(peer, sink));
        self.polls_unlooked += 1;
        // A look is put off while the caller has something to get on with, but not for ever.
        let glance = self.polls_unlooked >= if moved { 4 * GLANCE } else { GLANCE };
        if self.agenda.take_roused() || expected.is_none() || glance || !self.clogged.is_empty() {
            moved |= self.look(Duration::ZERO, sink);
        }
        for (peer, loss) in self.losses.drain(..) {
            sink.lose(peer, loss);
            moved = true;
        }
        moved
    }

    fn readiness(&self) -> Option<Arc<dyn Readiness>> {
        self.readiness.clone()
    }

    fn allows_background(&self) -> bool {
        true
    }

    fn survives_loss(&self) -> bool {
        true
    }

    fn limit_close(&mut self, patience: Duration) {
        self.patience = patience;
    }

    fn close(&mut self) {
        if self.is_usable() {
            self.leave();
        }
    }
}
