//! Two ends prove to each other that they know the secret.
//!
//! ```text
//! caller                                          answerer
//!   greeting: magic, version, from, to, nonce, tag  ->
//!                                                   <-  greeting, whose tag covers both
//!   tag over both greetings                         ->
//! ```
//!
//! Tags are HMAC-SHA-256 over the purpose, the step and the greetings so far. The first could be a
//! replay, so it admits nobody; it lets the answerer tell likely peers from strays, and show a
//! stranger nothing made from the secret. Sizes are fixed, and no more is read than is due.

use super::Secret;
use hmac::{Hmac, Mac};
use sha2::Sha256;
use std::io::{self, ErrorKind, Read, Write};

const MAGIC: &[u8; 8] = b"rankwise";
/// The number after the slash counts changes to the protocol within a release.
const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), "/1");
/// Stands for the version when the answerer has no descriptor to keep the connection with.
const EXHAUSTED: &str = "exhausted";

// Where a greeting's fields start. The magic and the version stay put in every version.
const FROM: usize = 32;
const TO: usize = 36;
const NONCE: usize = 40;
const TAG: usize = 72;
const TAG_BYTES: usize = 32;
const GREETING_BYTES: usize = TAG + TAG_BYTES;

/// Stands for the caller's number in the answer to one that has been cut off.
const NOBODY: usize = u32::MAX as usize;

type Greeting = [u8; GREETING_BYTES];

/// Why a handshake failed.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("what answers is not Rankwise")]
    Stranger,
    #[error("it is Rankwise {0}, and this is {VERSION}")]
    Version(String),
    #[error("it does not prove this job's secret")]
    Unproven,
    #[error("it has run out of file descriptors (see `ulimit -n`)")]
    Exhausted,
    #[error("it has cut this process off")]
    Shunned,
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// The secret, bound to one purpose.
#[derive(Clone)]
pub struct Key(Hmac<Sha256>);

impl Key {
    pub fn new(secret: &Secret, purpose: &[u8]) -> Self {
        let mac = Hmac::<Sha256>::new_from_slice(secret).expect("HMAC takes a key of any length");
        Self(mac.chain_update((purpose.len() as u64).to_le_bytes()).chain_update(purpose))
    }

    fn mac(&self, step: Step, greetings: &[&Greeting]) -> Hmac<Sha256> {
        let mac = self.0.clone().chain_update([step as u8]);
        greetings.iter().fold(mac, |mac, greeting| mac.chain_update(&greeting[..TAG]))
    }

    fn sign(&self, step: Step, greetings: &[&Greeting]) -> [u8; TAG_BYTES] {
        self.mac(step, greetings).finalize().into_bytes().into()
    }

    fn check(&self, step: Step, greetings: &[&Greeting], tag: &[u8]) -> Result<(), Failure> {
        self.mac(step, greetings).verify_slice(tag).map_err(|_| Failure::Unproven)
    }
}

/// The message that is awaited.
#[derive(Clone, Copy, PartialEq)]
enum Step {
    Call,
    Answer,
    Proof,
    Done,
}

/// One end of a handshake. It can be resumed, and has no clock: the other end may be stopped.
pub struct Handshake {
    key: Key,
    process: usize,
    step: Step,
    mine: Greeting,
    /// Their greeting, and after it a caller's last tag.
    theirs: [u8; GREETING_BYTES + TAG_BYTES],
    filled: usize,
    peer: Option<usize>,
}

impl Handshake {
    /// The end of `process` that waits to be greeted.
    pub fn answer(key: Key, process: usize) -> Self {
        let (mine, theirs) = (heading(VERSION), [0; _]);
        Self { key, process, step: Step::Call, mine, theirs, filled: 0, peer: None }
    }

    /// Greets `to`. Like every write here, it fits the buffer of a new socket.
    pub fn call(key: Key, process: usize, to: usize, stream: impl Write) -> io::Result<Self> {
        let mut this = Self { step: Step::Answer, ..Self::answer(key, process) };
        this.greet(to, None, stream)?;
        Ok(this)
    }

    /// Who the other end is, once its greeting has been checked.
    pub fn peer(&self) -> Option<usize> {
        self.peer
    }

    /// Goes as far as what has arrived allows, and says whether the proof is complete. `welcome`
    /// says which callers have not been cut off.
    pub fn advance(
        &mut self,
        mut stream: impl Read + Write,
        welcome: impl Fn(usize) -> bool,
    ) -> Result<bool, Failure> {
        while self.step != Step::Done {
            let due = if self.step == Step::Proof { self.theirs.len() } else { GREETING_BYTES };
            match stream.read(&mut self.theirs[self.filled..due]) {
                Ok(0) => return Err(hung_up().into()),
                Ok(bytes) => self.filled += bytes,
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(false),
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                Err(error) => return Err(error.into()),
            }
            let outcome = self.check_heading().and_then(|()| {
                if self.filled == due { self.take_step(&mut stream, &welcome) } else { Ok(()) }
            });
            if let Err(Failure::Version(_) | Failure::Unproven) = outcome
                && self.step == Step::Call
            {
                // An unsigned greeting lets the caller work out the reason, if it is still there.
                let _ = stream.write_all(&heading(VERSION));
            }
            outcome?;
        }
        Ok(true)
    }

    fn check_heading(&self) -> Result<(), Failure> {
        if !MAGIC.starts_with(&self.theirs[..self.filled.min(MAGIC.len())]) {
            return Err(Failure::Stranger);
        }
        let theirs = &self.theirs[..FROM];
        if self.filled < FROM || *theirs == self.mine[..FROM] {
            Ok(())
        } else if *theirs == heading(EXHAUSTED)[..FROM] {
            Err(Failure::Exhausted)
        } else {
            let version = theirs[MAGIC.len()..].iter().filter(|byte| byte.is_ascii_graphic());
            Err(Failure::Version(version.map(|&byte| char::from(byte)).collect()))
        }
    }

    fn take_step(
        &mut self,
        mut stream: impl Write,
        welcome: impl Fn(usize) -> bool,
    ) -> Result<(), Failure> {
        let theirs: Greeting = std::array::from_fn(|index| self.theirs[index]);
        let (from, to) = (number(&theirs, FROM), number(&theirs, TO));
        match self.step {
            Step::Call => {
                self.key.check(Step::Call, &[&theirs], &theirs[TAG..])?;
                if to != self.process {
                    return Err(Failure::Unproven);
                }
                if !welcome(from) {
                    self.greet(NOBODY, Some(&theirs), stream)?;
                    return Err(Failure::Shunned);
                }
                self.greet(from, Some(&theirs), stream)?;
                (self.peer, self.step) = (Some(from), Step::Proof);
            }
            Step::Answer => {
                self.key.check(Step::Answer, &[&self.mine, &theirs], &theirs[TAG..])?;
                if to == NOBODY {
                    return Err(Failure::Shunned);
                }
                stream.write_all(&self.key.sign(Step::Proof, &[&self.mine, &theirs]))?;
                (self.peer, self.step) = (Some(from), Step::Done);
            }
            Step::Proof | Step::Done => {
                let tag = &self.theirs[GREETING_BYTES..];
                self.key.check(Step::Proof, &[&theirs, &self.mine], tag)?;
                self.step = Step::Done;
            }
        }
        Ok(())
    }

    fn greet(
        &mut self,
        to: usize,
        call: Option<&Greeting>,
        mut stream: impl Write,
    ) -> io::Result<()> {
        self.mine[FROM..TO].copy_from_slice(&(self.process as u32).to_le_bytes());
        self.mine[TO..NONCE].copy_from_slice(&(to as u32).to_le_bytes());
        getrandom::fill(&mut self.mine[NONCE..TAG])?;
        let tag = match call {
            None => self.key.sign(Step::Call, &[&self.mine]),
            Some(call) => self.key.sign(Step::Answer, &[call, &self.mine]),
        };
        self.mine[TAG..].copy_from_slice(&tag);
        stream.write_all(&self.mine)
    }
}

fn heading(version: &str) -> Greeting {
    const { assert!(MAGIC.len() + VERSION.len() <= FROM) };
    let mut greeting = [0; GREETING_BYTES];
    greeting[..MAGIC.len()].copy_from_slice(MAGIC);
    greeting[MAGIC.len()..][..version.len()].copy_from_slice(version.as_bytes());
    greeting
}

fn number(greeting: &Greeting, start: usize) -> usize {
    u32::from_le_bytes(std::array::from_fn(|index| greeting[start + index])) as usize
}

pub fn hung_up() -> io::Error {
    io::Error::new(ErrorKind::UnexpectedEof, "it hung up during the handshake")
}

/// Tells a caller that there is no descriptor for it.
pub fn plead_exhaustion(mut stream: impl Write) -> io::Result<()> {
    stream.write_all(&heading(EXHAUSTED))
}

/// Proves the secret to the other end of a blocking stream, and has it proved in return.
///
/// `purpose` separates uses and jobs, and must be the same at both ends. One end is `connecting`.
/// The stream's own time-outs apply. A refusal is [`ErrorKind::PermissionDenied`], with its reason.
pub fn prove(
    mut stream: impl Read + Write,
    secret: &Secret,
    purpose: &[u8],
    connecting: bool,
) -> io::Result<()> {
    let key = Key::new(secret, purpose);
    let mut handshake = match connecting {
        true => Handshake::call(key, 0, 0, &mut stream)?,
        false => Handshake::answer(key, 0),
    };
    match handshake.advance(stream, |_| true) {
        Ok(true) => Ok(()),
        Ok(false) => Err(io::Error::new(ErrorKind::TimedOut, "it does not finish the handshake")),
        Err(Failure::Io(error)) => Err(error),
        Err(refusal) => Err(io::Error::new(ErrorKind::PermissionDenied, refusal.to_string())),
    }
}
