//! What bare TCP gets out of the links.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;
use std::time::Instant;

use anyhow::Result;

use crate::bench::results::median;
use crate::hosts::{Hosts, address};

const BLOCK_BYTES: usize = 128 << 10;
const BLOCKS: usize = 512;
const ROUND_TRIPS: usize = 21;

/// The two ends of a connection from `host` to the next.
fn connect(hosts: &Hosts, host: usize) -> Result<(TcpStream, TcpStream)> {
    let next = (host + 1) % hosts.count();
    let listener = hosts.within(next, || Ok(TcpListener::bind((address(next), 0))?))?;
    let sender = hosts.within(host, || Ok(TcpStream::connect(listener.local_addr()?)?))?;
    Ok((sender, listener.accept()?.0))
}

/// The seconds that a byte takes from one host to another: half of the median round trip.
pub fn latency(hosts: &Hosts) -> Result<f64> {
    let (near, far) = connect(hosts, 0)?;
    let round_trip = |_| {
        let start = Instant::now();
        for (mut from, mut to) in [(&near, &far), (&far, &near)] {
            from.write_all(&[0])?;
            to.read_exact(&mut [0])?;
        }
        Ok(start.elapsed().as_secs_f64())
    };
    let times = (0..ROUND_TRIPS).map(round_trip).collect::<Result<Vec<_>>>()?;
    Ok(median(times.into_iter()) / 2.0)
}

/// The bytes a second that a host receives while each sends to the next, round a ring. So every
/// link is full both ways, as in an all-reduce, and carries acknowledgements too.
pub fn goodput(hosts: &Hosts) -> Result<f64> {
    let pairs = (0..hosts.count()).map(|host| connect(hosts, host)).collect::<Result<Vec<_>>>()?;
    let start = Instant::now();
    thread::scope(|scope| {
        let mut ends = Vec::new();
        for (mut sender, mut receiver) in pairs {
            let (sent, mut received) = (vec![1; BLOCK_BYTES], vec![0; BLOCK_BYTES]);
            ends.push(scope.spawn(move || (0..BLOCKS).try_for_each(|_| sender.write_all(&sent))));
            let receive = move || (0..BLOCKS).try_for_each(|_| receiver.read_exact(&mut received));
            ends.push(scope.spawn(receive));
        }
        ends.into_iter().try_for_each(|end| end.join().expect("a copy does not panic"))
    })?;
    Ok((BLOCKS * BLOCK_BYTES) as f64 / start.elapsed().as_secs_f64())
}
