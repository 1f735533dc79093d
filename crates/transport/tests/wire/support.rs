//! Ends of a wire that check what they are given.

use rankwise_transport::wire::tcp::{Listener, Secret};
use rankwise_transport::wire::{FRAME_BYTES, Head, Loss, Sink, Wire};
use std::collections::BTreeMap;
use std::process::Command;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

pub const SECRET: Secret = [42; 32];
const DEADLINE: Duration = Duration::from_secs(60);

/// Sizes on both sides of each threshold of either wire.
pub const SIZES: [usize; 14] = [
    0,
    1,
    8,
    2048,
    2049,
    16_343,
    16_344,
    16_345,
    65_240,
    65_241,
    65_536,
    130_520,
    FRAME_BYTES - 1,
    FRAME_BYTES,
];

/// The head and body of a sender's frame number `index`.
pub fn frame(index: usize, bytes: usize) -> (Head, &'static [u8]) {
    static NOISE: LazyLock<Vec<u8>> = LazyLock::new(|| {
        (0..FRAME_BYTES as u32 + 251).map(|n| (n.wrapping_mul(2_654_435_761) >> 24) as u8).collect()
    });
    let mut head = [0xa5; 32];
    head[..8].copy_from_slice(&index.to_le_bytes());
    head[24..].copy_from_slice(&bytes.to_le_bytes());
    (head, &NOISE[index % 251..][..bytes])
}

/// Checks each frame's order and content, and that a loss comes once and last.
#[derive(Default)]
pub struct Log {
    frames: BTreeMap<usize, usize>,
    pub losses: BTreeMap<usize, Loss>,
}

impl Log {
    pub fn frames(&self, from: usize) -> usize {
        self.frames.get(&from).copied().unwrap_or(0)
    }
}

impl Sink for Log {
    fn deliver(&mut self, from: usize, head: &Head, body: &[u8]) {
        assert!(!self.losses.contains_key(&from), "a frame from {from} after its loss");
        let index = self.frames.entry(from).or_default();
        assert!((*head, body) == frame(*index, body.len()), "frame {index} from {from} is wrong");
        *index += 1;
    }

    fn lose(&mut self, process: usize, loss: Loss) {
        assert_eq!(self.losses.insert(process, loss), None, "{process} is lost twice");
    }
}

pub struct End {
    pub wire: Box<dyn Wire>,
    pub log: Log,
    sent: BTreeMap<usize, usize>,
}

impl End {
    pub fn new(wire: Box<dyn Wire>) -> Self {
        Self { wire, log: Log::default(), sent: BTreeMap::new() }
    }

    pub fn open(listener: Listener, process: usize, cards: &[Vec<u8>]) -> Self {
        Self::new(listener.open(process, cards.to_vec(), SECRET).unwrap())
    }

    pub fn send(&mut self, to: usize, bytes: usize) {
        let index = self.sent.entry(to).or_default();
        let (head, body) = frame(*index, bytes);
        self.wire.send(to, &head, body.split_at(body.len() % 100).into());
        *index += 1;
    }

    pub fn poll(&mut self) -> bool {
        self.wire.poll(None, &mut self.log)
    }

    pub fn until(&mut self, holds: impl Fn(&End) -> bool) {
        until(std::slice::from_mut(self), |ends| holds(&ends[0]));
    }

    pub fn poll_for(&mut self, time: Duration) {
        let start = Instant::now();
        self.until(|_| start.elapsed() > time);
    }

    pub fn loss(&mut self, process: usize) -> (Loss, String) {
        self.until(|end| end.log.losses.contains_key(&process));
        (self.log.losses[&process], self.wire.explain(process).unwrap())
    }
}

/// Polls all of `ends` until `holds` does, and panics at the deadline.
pub fn until(ends: &mut [End], mut holds: impl FnMut(&[End]) -> bool) {
    let start = Instant::now();
    while !holds(ends) {
        assert!(start.elapsed() < DEADLINE, "waited in vain");
        if !ends.iter_mut().fold(false, |moved, end| end.poll() | moved) {
            std::thread::sleep(Duration::from_micros(200));
        }
    }
}

pub fn bind() -> Listener {
    Listener::bind(None, true).unwrap()
}

pub fn job<const N: usize>() -> ([End; N], [Vec<u8>; N]) {
    let listeners = [(); N].map(|()| bind());
    let cards = listeners.each_ref().map(Listener::card);
    let mut processes = 0..;
    (listeners.map(|listener| End::open(listener, processes.next().unwrap(), &cards)), cards)
}

/// Runs `body` in a process of its own, with a deadline, where a host is silent after 2 seconds.
pub fn isolated(body: impl FnOnce()) {
    const MARK: &str = "RANKWISE_TEST_ISOLATED";
    if std::env::var_os(MARK).is_some() {
        // SAFETY: no memory is involved.
        unsafe { libc::alarm(DEADLINE.as_secs() as u32) };
        return body();
    }
    let output = Command::new(std::env::current_exe().unwrap())
        .args([
            "--exact",
            "--include-ignored",
            "--nocapture",
            std::thread::current().name().unwrap(),
        ])
        .envs([(MARK, "1"), ("RANKWISE_SILENCE", "2")])
        .output()
        .unwrap();
    let [out, errors] = [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    assert!(
        output.status.success() && out.contains("1 passed"),
        "{}\n{out}{errors}",
        output.status
    );
}
