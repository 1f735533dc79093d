//! Times a message there and back, cut into frames of several sizes. Build with `--release`, and
//! run with `--ignored --nocapture`: `speed::tcp` as it is, `speed::mpi` under `mpiexec -n 2`.

use crate::support::job;
use rankwise_transport::wire::mpi::Mpi;
use rankwise_transport::wire::{Head, Loss, Sink, Wire};
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::time::Instant;

const MESSAGES: [usize; 5] = [8, 1 << 10, 64 << 10, 1 << 20, 16 << 20];
const FRAMES: [usize; 3] = [64 << 10, 128 << 10, 256 << 10];

/// Copies bodies to their place, as a user of the wire must.
struct Filling<'a>(&'a mut [u8]);

impl Sink for Filling<'_> {
    fn deliver(&mut self, _: usize, _: &Head, body: &[u8]) {
        self.0.split_off_mut(..body.len()).unwrap().copy_from_slice(body);
    }

    fn lose(&mut self, _: usize, loss: Loss) {
        assert_eq!(loss, Loss::Closed);
    }
}

/// Prints the median time one way. `pass` sends the message, or else receives it.
fn time(process: usize, label: &str, bytes: usize, mut pass: impl FnMut(bool, &mut [u8])) {
    let mut message = vec![process as u8 + 1; bytes];
    let mut times: Vec<_> = (0..((200 << 20) / bytes).min(3000))
        .map(|_| {
            let start = Instant::now();
            (0..2).for_each(|sender| pass(sender == process, &mut message));
            start.elapsed()
        })
        .collect();
    assert!(message.iter().all(|&byte| byte == 1));
    times.sort();
    if process == 0 {
        println!("{bytes:>9} B  {label:<16} {:.2?}", times[times.len() / 2] / 2);
    }
}

fn time_wire(wire: &mut dyn Wire, process: usize, bytes: usize) {
    let peer = 1 - process;
    for frame in FRAMES.into_iter().filter(|&frame| frame == FRAMES[0] || frame < bytes) {
        time(process, &format!("{} KiB frames", frame >> 10), bytes, |sending, message| {
            if sending {
                for body in message.chunks(frame) {
                    while wire.backlog(peer) > 2 * frame {
                        wire.poll(Some(peer), &mut Filling(&mut []));
                    }
                    wire.send(peer, &[0; 32], [body, &[]]);
                }
            } else {
                let mut rest = Filling(message);
                while !rest.0.is_empty() {
                    wire.poll(Some(peer), &mut rest);
                }
            }
        });
    }
}

#[test]
#[ignore = "a timing"]
fn tcp() {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let caller = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let sides = job::<2>().0.into_iter().zip([caller, listener.accept().unwrap().0]);
    std::thread::scope(|scope| {
        for (process, (mut end, mut bare)) in sides.enumerate() {
            scope.spawn(move || {
                bare.set_nodelay(true).and_then(|()| bare.set_nonblocking(true)).unwrap();
                for bytes in MESSAGES {
                    time(process, "bare socket", bytes, |sending, mut rest| {
                        while !rest.is_empty() {
                            let moved = if sending { bare.write(rest) } else { bare.read(rest) };
                            rest = &mut rest[moved.unwrap_or(0)..];
                        }
                    });
                    time_wire(&mut *end.wire, process, bytes);
                    while end.wire.backlog(1 - process) > 0 {
                        end.poll();
                    }
                }
                end.wire.close();
            });
        }
    });
}

#[test]
#[ignore = "a timing, under mpiexec"]
fn mpi() {
    let (rank, size) = crate::mpi::place();
    let mut wire = Mpi::start(rank, size).unwrap().into_wire();
    MESSAGES.into_iter().for_each(|bytes| time_wire(&mut *wire, rank, bytes));
    wire.close();
}
