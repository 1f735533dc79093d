//! Any bytes from the other end of a connection, before and after it is proven.

use super::card::Card;
use super::connection::{Backlog, Connection, End, GOODBYE};
use super::fork::Private;
use super::interfaces::Subnet;
use super::proof::{Handshake, Key};
use crate::fuzz::{take, take_run};
use crate::wire::{FRAME_BYTES, Head};
use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

/// The frames in `stream`, and the length that ends it early.
fn read_plainly(mut stream: &[u8]) -> (Vec<Vec<u8>>, Option<u64>) {
    let mut frames = Vec::new();
    while let Some(length) = take::<u64>(&mut stream) {
        if length > FRAME_BYTES as u64 {
            return (frames, Some(length));
        }
        let Some(frame) = stream.split_off(..size_of::<Head>() + length as usize) else { break };
        frames.push(frame.to_vec());
    }
    (frames, None)
}

/// However a stream is cut into reads, a connection finds what [`read_plainly`] does.
pub fn stream(mut bytes: &[u8]) {
    let (near, mut far) = UnixStream::pair().expect("there are descriptors");
    near.set_nonblocking(true).expect("it is a socket");
    let near = Private::open(|| Ok(mio::net::TcpStream::from_std(OwnedFd::from(near).into())));
    let mut connection = Connection::new(near.expect("it is open"), Backlog::default());
    let (mut sent, mut frames, mut end) = (Vec::new(), Vec::new(), None);
    while let Some((run, times)) = take_run(&mut bytes).zip(take::<u8>(&mut bytes))
        && end.is_none()
    {
        let piece = run.repeat(usize::from(times).max(1));
        far.write_all(&piece).expect("it fits a socket's buffer");
        sent.extend(piece);
        end = loop {
            match connection.receive(|head, body| frames.push([head, body].concat())) {
                Ok(true) => {}
                Ok(false) => break None,
                Err(End::Goodbye) => break Some(u64::from_le_bytes(GOODBYE)),
                Err(End::Oversized(length)) => break Some(length),
                Err(End::Failed(cause)) => panic!("{cause}"),
            }
        };
    }
    assert!((frames, end) == read_plainly(&sent));
}

/// One end of a connection in memory. Each read gives at most `step` bytes.
#[derive(Default)]
struct Pipe {
    incoming: VecDeque<u8>,
    outgoing: Vec<u8>,
    step: usize,
}

impl Read for Pipe {
    fn read(&mut self, to: &mut [u8]) -> io::Result<usize> {
        let most = to.len().min(self.step);
        let read = self.incoming.read(&mut to[..most]);
        read.and_then(
            |read| if read == 0 { Err(io::ErrorKind::WouldBlock.into()) } else { Ok(read) },
        )
    }
}

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.outgoing.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The bytes are flipped into a true handshake as it passes. The answerer admits the caller if and
/// only if they change nothing, and by themselves they prove nothing to either end.
pub fn handshake(mut bytes: &[u8]) {
    let Some(step) = take::<u8>(&mut bytes).map(|step| usize::from(step) + 1) else { return };
    let ends = || {
        let key = Key::new(&[7; 32], b"fuzzing");
        let [mut calling, answering] = [0, 1].map(|_| Pipe { step, ..Pipe::default() });
        let caller = Handshake::call(key.clone(), 2, 1, &mut calling).expect("it is in memory");
        [(Handshake::answer(key, 1), answering), (caller, calling)]
    };
    for (mut end, mut pipe) in ends() {
        pipe.incoming.extend(bytes);
        assert!(!matches!(end.advance(&mut pipe, |_| true), Ok(true)));
    }

    let (mut ends, mut flips, mut changed) = (ends(), bytes.iter(), false);
    let admitted = [0, 1, 0].into_iter().try_fold(false, |_, turn| {
        let passing = std::mem::take(&mut ends[1 - turn].1.outgoing);
        let (end, pipe) = &mut ends[turn];
        for (byte, flip) in passing.into_iter().map(|byte| (byte, flips.next().unwrap_or(&0))) {
            changed |= *flip != 0;
            pipe.incoming.push_back(byte ^ flip);
        }
        end.advance(pipe, |_| true).ok()
    });
    assert_eq!(admitted == Some(true), !changed);
}

/// A card that can be read is written back as it was, and leads somewhere or says why not.
pub fn card(bytes: &[u8]) {
    let subnet = str::from_utf8(bytes).ok().and_then(Subnet::parse);
    subnet.inspect(|subnet| assert!(subnet.contains(subnet.address)));
    let Some(card) = Card::decode(bytes) else { return };
    assert_eq!(card.encode(), bytes);
    let subnets = ["10.0.0.1/8", "fd00::1/64"].map(|text| Subnet::parse(text).expect("it is one"));
    assert!(card.routes(&card, &subnets).is_ok_and(|routes| !routes.is_empty()));
}
