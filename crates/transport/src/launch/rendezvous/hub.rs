//! Rank 0's side.

use super::HANDSHAKE;
use super::frame::{self, Hello, Stream};
use crate::launch::{Exchange, Launch};
use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::mem::MaybeUninit;
use std::net::IpAddr;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

/// Each handshake has a thread, so that a stray that says nothing holds up nobody.
const MOST_HANDSHAKES: usize = 256;
/// How often the guests that are waiting are checked for life.
const ROLL_CALL: Duration = Duration::from_millis(100);

pub struct Hub {
    guests: BTreeMap<usize, Box<dyn Stream>>,
    timeout: Duration,
    patience: String,
}

/// A connection after its handshake, or why it was turned away.
type Arrival = Result<(Hello, Box<dyn Stream>), String>;

impl Hub {
    /// Waits until all have come. `accept` does not block, and `vet` refuses whoever is not of
    /// this job. Also gives the address at which the guests, and other hosts if any, came in.
    pub fn gather<S: Stream + 'static>(
        launch: &Launch,
        accept: impl Fn() -> io::Result<S>,
        vet: impl Fn(&mut S) -> Result<(), String> + Send + Sync + 'static,
    ) -> io::Result<(Self, Option<IpAddr>)> {
        crate::platform::allow_descriptors(launch.size + MOST_HANDSHAKES);
        let (guests, patience) = (BTreeMap::new(), launch.patience());
        let mut hub = Self { guests, timeout: launch.timeout, patience };
        hub.admit(launch.size, accept, Arc::new(vet)).map_err(|reason| hub.dismiss(reason))?;
        let addresses = hub.guests.values().filter_map(|guest| guest.local_address());
        let route = addresses.min_by_key(IpAddr::is_loopback);
        let welcome = route.map(|route| route.to_string()).unwrap_or_default();
        hub.tell_all(&frame::encode(Ok(welcome.as_bytes())));
        Ok((hub, route))
    }

    fn admit<S: Stream + 'static>(
        &mut self,
        size: usize,
        accept: impl Fn() -> io::Result<S>,
        vet: Arc<impl Fn(&mut S) -> Result<(), String> + Send + Sync + 'static>,
    ) -> Result<(), String> {
        let (start, (sender, arrivals)) = (Instant::now(), mpsc::channel());
        let (mut handshakes, mut roll_call, mut hint) = (0, start, String::new());
        while self.guests.len() + 1 < size {
            while handshakes < MOST_HANDSHAKES {
                let stream = match accept() {
                    Ok(stream) => stream,
                    Err(cause) if cause.kind() == ErrorKind::WouldBlock => break,
                    Err(cause) => {
                        hint = format!("; rank 0 could not accept a connection: {cause}");
                        break;
                    }
                };
                let (vet, sender) = (vet.clone(), sender.clone());
                let shake = move || drop(sender.send(shake_hands(stream, &*vet, size)));
                let thread = std::thread::Builder::new().name("rankwise-join".into()).spawn(shake);
                handshakes += usize::from(thread.is_ok());
            }
            let pause = (start.elapsed() / 16).clamp(Duration::from_millis(1), ROLL_CALL / 5);
            for arrival in arrivals.recv_timeout(pause).into_iter().chain(arrivals.try_iter()) {
                handshakes -= 1;
                match arrival {
                    Ok((hello, stream)) => self.seat(hello.rank, stream)?,
                    Err(reason) => hint = format!("; a connection was turned away: {reason}"),
                }
            }
            if roll_call.elapsed() >= ROLL_CALL {
                roll_call = Instant::now();
                if let Some((&rank, _)) = self.guests.iter().find(|(_, guest)| has_left(&***guest))
                {
                    return Err(ended(rank));
                }
            }
            if start.elapsed() >= self.timeout && self.guests.len() + 1 < size {
                let missing = name((1..size).filter(|rank| !self.guests.contains_key(rank)));
                return Err(format!("{missing} did not come {}{hint}", self.patience));
            }
        }
        Ok(())
    }

    /// Two of one rank mean two jobs that look alike, which may already be mixed. Both must stop.
    fn seat(&mut self, rank: usize, stream: Box<dyn Stream>) -> Result<(), String> {
        let Some(mut other) = self.guests.insert(rank, stream) else { return Ok(()) };
        if has_left(&*other) {
            return Err(ended(rank));
        }
        let reason = format!(
            "two processes came as rank {rank}; give each its own rank, and each job its own port"
        );
        let _ = other.write_all(&frame::encode(Err(&reason)));
        Err(reason)
    }

    /// A guest that cannot be told has ended, which the next read or the job itself will find.
    fn tell_all(&mut self, frames: &[u8]) {
        for guest in self.guests.values_mut() {
            let _ = guest.write_all(frames);
        }
    }

    fn dismiss(&mut self, reason: String) -> io::Error {
        self.tell_all(&frame::encode(Err(&reason)));
        io::Error::other(reason)
    }
}

impl Exchange for Hub {
    fn all_gather(&mut self, mine: &[u8]) -> io::Result<Vec<Vec<u8>>> {
        frame::check_piece(mine)?;
        let deadline = Instant::now() + self.timeout;
        let theirs = self.guests.iter_mut().map(|(&rank, guest)| {
            frame::read(&mut **guest, deadline).map_err(|cause| match cause.kind() {
                ErrorKind::TimedOut => format!("rank {rank} did not answer {}", self.patience),
                _ => ended(rank),
            })?
        });
        let pieces: Result<Vec<_>, _> = [Ok(mine.to_vec())].into_iter().chain(theirs).collect();
        let pieces = pieces.map_err(|reason| self.dismiss(reason))?;
        let frames: Vec<_> = pieces.iter().flat_map(|piece| frame::encode(Ok(piece))).collect();
        self.tell_all(&frames);
        Ok(pieces)
    }
}

fn shake_hands<S: Stream + 'static>(
    mut stream: S,
    vet: &impl Fn(&mut S) -> Result<(), String>,
    size: usize,
) -> Arrival {
    let socket = stream.socket();
    let prepared = socket.set_nonblocking(false).and(socket.set_write_timeout(Some(HANDSHAKE)));
    prepared.map_err(|cause| cause.to_string())?;
    vet(&mut stream)?;
    let hello = frame::read(&mut stream, Instant::now() + HANDSHAKE);
    let hello = hello.map_err(|_| "it did not give its rank")??;
    let hello = Hello::decode(&hello, size).inspect_err(|reason| {
        let _ = stream.write_all(&frame::encode(Err(reason)));
    })?;
    Ok((hello, Box::new(stream)))
}

/// A guest that waits for its welcome sends nothing, so anything to read is the end.
fn has_left(guest: &dyn Stream) -> bool {
    let socket = guest.socket();
    let next =
        socket.set_nonblocking(true).and_then(|()| socket.peek(&mut [MaybeUninit::uninit()]));
    let is_quiet = next.is_err_and(|cause| cause.kind() == ErrorKind::WouldBlock);
    socket.set_nonblocking(false).is_err() || !is_quiet
}

fn ended(rank: usize) -> String {
    format!("rank {rank} ended while the job was joining")
}

/// Names ascending ranks, such as "ranks 1-3, 7".
pub fn name(ranks: impl Iterator<Item = usize>) -> String {
    const MOST_RUNS: usize = 32;
    let ranks: Vec<_> = ranks.collect();
    let run = |run: &[usize]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    let mut runs: Vec<_> = ranks.chunk_by(|a, b| a + 1 == *b).map(run).collect();
    if runs.len() > MOST_RUNS {
        runs.splice(MOST_RUNS.., ["and more".into()]);
    }
    format!("{} {}", if ranks.len() == 1 { "rank" } else { "ranks" }, runs.join(", "))
}
