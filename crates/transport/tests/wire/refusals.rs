//! TCP against a mock peer, which speaks the protocol as far as it likes.

use crate::support::{End, SECRET, bind, frame, isolated, job, until};
use hmac::{Hmac, Mac};
use rankwise_transport::wire::Loss;
use rankwise_transport::wire::tcp::{Secret, prove};
use std::io::{ErrorKind, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::time::Duration;

const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), "/1");

fn port(card: &[u8]) -> u16 {
    u16::from_le_bytes([card[25], card[26]])
}

fn connect(card: &[u8]) -> TcpStream {
    TcpStream::connect((Ipv4Addr::LOCALHOST, port(card))).unwrap()
}

fn tag(secret: &Secret, card: &[u8], step: u8, greetings: &[&[u8]]) -> Vec<u8> {
    let mut mac = Hmac::<sha2::Sha256>::new_from_slice(secret).unwrap();
    mac.update(&[&16u64.to_le_bytes(), &card[1..17], &[step]].concat());
    greetings.iter().for_each(|greeting| mac.update(&greeting[..72]));
    mac.finalize().into_bytes().to_vec()
}

fn greeting(secret: &Secret, card: &[u8], version: &str, from: u32, to: u32) -> Vec<u8> {
    let heading = format!("rankwise{version:\0<24}");
    let signed = [heading.as_bytes(), &from.to_le_bytes(), &to.to_le_bytes(), &[9; 32]].concat();
    [&signed[..], &tag(secret, card, 0, &[&signed])].concat()
}

/// Polls `end` until the mock has read `bytes`, or is hung up on.
fn read(end: &mut End, mut stream: &TcpStream, bytes: usize) -> Vec<u8> {
    stream.set_nonblocking(true).unwrap();
    let mut all = Vec::new();
    until(std::slice::from_mut(end), |_| {
        let outcome = (&mut stream).take((bytes - all.len()) as u64).read_to_end(&mut all);
        !outcome.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    });
    all
}

/// Calls process 0 as process 1. Gives the stream, and the proof that would finish the handshake.
fn greet(end: &mut End, card: &[u8]) -> (TcpStream, Vec<u8>) {
    let (mut stream, call) = (connect(card), greeting(&SECRET, card, VERSION, 1, 0));
    stream.write_all(&call).unwrap();
    let answer = read(end, &stream, 104);
    assert_eq!(answer[72..], tag(&SECRET, card, 1, &[&call, &answer]));
    (stream, tag(&SECRET, card, 2, &[&call, &answer]))
}

fn assert_unharmed(mut ends: [End; 2]) {
    ends[1].send(0, 10);
    until(&mut ends, |ends| ends[0].log.frames(1) == 1);
    assert!(ends.iter().all(|end| end.log.losses.is_empty()));
}

#[test]
fn wrong_greetings_are_hung_up_on_and_shown_no_tag() {
    let (mut ends, [card, other]) = job::<2>();
    for call in [
        b"GET /".to_vec(),
        greeting(&SECRET, &card, "9.9.9/1", 1, 0),
        greeting(&[1; 32], &card, VERSION, 1, 0),
        greeting(&SECRET, &other, VERSION, 1, 0),
        greeting(&SECRET, &card, VERSION, 0, 1),
    ] {
        let mut stream = connect(&card);
        stream.write_all(&call).unwrap();
        assert!(read(&mut ends[0], &stream, 999).iter().skip(32).all(|&byte| byte == 0));
    }
    let mut stream = connect(&card);
    stream.write_all(&greeting(&SECRET, &card, VERSION, 77, 0)).unwrap();
    assert_eq!(read(&mut ends[0], &stream, 999)[36..40], [0xff; 4]);
    assert_unharmed(ends);
}

#[test]
fn a_replayed_handshake_admits_nobody() {
    let (mut ends, [card, _]) = job::<2>();
    let (_first, proof) = greet(&mut ends[0], &card);
    let (mut second, _) = greet(&mut ends[0], &card);
    second.write_all(&proof).unwrap();
    assert_eq!(read(&mut ends[0], &second, 1), []);
    assert_unharmed(ends);
}

#[test]
fn silent_callers_hold_few_descriptors_and_push_no_peer_out() {
    let (mut ends, [card, _]) = job::<2>();
    let (mut slow, proof) = greet(&mut ends[0], &card);
    let strays: Vec<_> = (0..120).map(|_| connect(&card)).collect();
    for stray in &strays[..120 - 64] {
        assert_eq!(read(&mut ends[0], stray, 1), []);
    }
    slow.write_all(&proof).unwrap();
    assert_eq!(read(&mut ends[0], &slow, 1), [1]);
}

#[test]
fn a_frame_that_is_cut_short_or_huge_loses_only_its_sender() {
    let (head, body) = frame(0, 100);
    let whole = [&100u64.to_le_bytes()[..], &head, body].concat();
    for (bad, loss, words) in [
        (&whole[..90], Loss::Broken, "middle of a frame"),
        (&(1u64 << 40).to_le_bytes()[..], Loss::Silent, "1099511627776 bytes"),
    ] {
        let ([mut end, absent, mut third], [card, ..]) = job::<3>();
        drop(absent);
        let (mut stream, proof) = greet(&mut end, &card);
        stream.write_all(&proof).unwrap();
        assert_eq!(read(&mut end, &stream, 1), [1]);
        for byte in [&whole, bad].concat() {
            stream.write_all(&[byte]).unwrap();
            end.poll();
        }
        drop(stream);
        let (found, story) = end.loss(1);
        assert!(found == loss && story.contains(words), "{found:?}: {story}");
        assert_eq!(end.log.frames(1), 1);
        third.send(0, 1);
        until(&mut [end, third], |ends| ends[0].log.frames(2) == 1);
    }
}

/// A mock on 127.0.0.2, and a card for `real` that lists the mock first.
fn decoy(real: &[u8]) -> (TcpListener, Vec<u8>) {
    let address = Ipv4Addr::new(127, 0, 0, 2);
    let card = [&real[..27], &address.to_ipv6_mapped().octets(), &real[27..]].concat();
    (TcpListener::bind((address, port(real))).unwrap(), card)
}

#[test]
fn a_wrong_machine_is_passed_over_whatever_it_says() {
    for answer in [b"SSH-2.0".to_vec(), greeting(&[1; 32], &[0; 17], VERSION, 1, 0), Vec::new()] {
        let (caller, real) = (bind(), bind());
        let (mock, card) = decoy(&real.card());
        let cards = [caller.card(), card];
        let mut ends = [End::open(caller, 0, &cards), End::open(real, 1, &cards)];
        ends[0].send(1, 10);
        let (mut stream, _) = mock.accept().unwrap();
        stream.write_all(&answer).unwrap();
        until(&mut ends, |ends| ends[1].log.frames(0) == 1);
    }
}

#[test]
fn when_no_address_works_the_loss_tells_of_each() {
    let (caller, real) = (bind(), bind());
    let (mock, card) = decoy(&real.card());
    drop(real);
    let cards = [caller.card(), card];
    let mut end = End::open(caller, 0, &cards);
    end.wire.watch(1);
    let (mut stream, _) = mock.accept().unwrap();
    stream.write_all(&greeting(&SECRET, &cards[1], "9.9.9/1", 1, 0)).unwrap();
    let (loss, story) = end.loss(1);
    assert_eq!(loss, Loss::Silent);
    assert!(
        ["127.0.0.2", "9.9.9", "127.0.0.1", "refused"].iter().all(|w| story.contains(w)),
        "{story}"
    );
}

#[test]
fn running_out_of_descriptors_is_a_loss_that_says_so() {
    isolated(|| {
        let (mut ends, _) = job::<3>();
        ends[1].wire.watch(0);
        let limit = libc::rlimit { rlim_cur: 64, rlim_max: 64 };
        // SAFETY: `limit` is valid to read.
        assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &limit) }, 0);
        let _hoard: Vec<_> = std::iter::from_fn(|| std::fs::File::open("/dev/null").ok()).collect();
        ends[2].wire.watch(0);
        until(&mut ends, |ends| ends[1..].iter().all(|end| !end.log.losses.is_empty()));
        for end in &mut ends[1..] {
            let (loss, story) = end.loss(0);
            assert!(
                loss == Loss::Silent && story.contains("file descriptors"),
                "{loss:?}: {story}"
            );
        }
    });
}

#[test]
fn a_blocking_proof_needs_the_same_secret_and_purpose() {
    for (secret, purpose, passes) in
        [(SECRET, "a", true), ([1; 32], "a", false), (SECRET, "b", false)]
    {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let mut caller = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let (mut answerer, _) = listener.accept().unwrap();
        for stream in [&caller, &answerer] {
            stream.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
        }
        let thread = std::thread::spawn(move || prove(&mut answerer, &SECRET, b"a", false));
        let expected = if passes { Ok(()) } else { Err(ErrorKind::PermissionDenied) };
        for outcome in
            [prove(&mut caller, &secret, purpose.as_bytes(), true), thread.join().unwrap()]
        {
            assert_eq!(outcome.map_err(|error| error.kind()), expected);
        }
    }
}
