//! Meeting through a key-value store that the program brings, as PyTorch does.
//!
//! The store may still hold what earlier jobs left, finished or not. So each guest knocks with a
//! word that it has just drawn, and rank 0 answers under that word with one of its own, which opens
//! every later key. Rank 0 then collects each round's pieces, and publishes them as one value.
//!
//! Anyone may be able to read and write the store. Nothing secret goes into it, and what comes out
//! cannot let a stranger in.

use super::rendezvous::{name, persist};
use super::variables::Variables;
use super::{Exchange, LaunchError, secret};
use crate::wire::tcp::Secret;
use std::io;
use std::time::Duration;

/// How much longer a guest waits than rank 0, which alone can say who is missing.
const GRACE: Duration = Duration::from_secs(2);
const FAILED: u8 = 0;
const GATHERED: u8 = 1;

/// A key-value store that all the processes of a job reach. An error from it ends the joining.
pub trait Store {
    /// Gives `key` this value, in place of any that it had.
    fn set(&mut self, key: &str, value: &[u8]) -> io::Result<()>;

    /// The value of `key`, if it has one now. It does not wait for one.
    fn get(&mut self, key: &str) -> io::Result<Option<Vec<u8>>>;
}

pub(crate) struct StoreExchange<'a> {
    store: &'a mut dyn Store,
    rank: usize,
    size: usize,
    timeout: Duration,
    /// The word that rank 0 drew.
    session: String,
    round: usize,
}

impl<'a> StoreExchange<'a> {
    pub fn open(
        store: &'a mut dyn Store,
        rank: usize,
        size: usize,
        timeout: Duration,
    ) -> io::Result<Self> {
        let mut session = secret::hex(&secret::draw()?[..16]);
        if rank != 0 {
            store.set(&format!("rankwise/knock/{rank}"), session.as_bytes())?;
            let key = format!("rankwise/welcome/{session}");
            let welcome = persist(timeout, || store.get(&key))?.ok_or_else(|| silent(timeout))?;
            session = String::from_utf8_lossy(&welcome).into_owned();
        }
        Ok(Self { store, rank, size, timeout, session, round: 0 })
    }

    /// This job's secret, from the user's.
    pub fn secret(&self) -> Result<Secret, LaunchError> {
        let root = secret::of_user(&Variables::of_this_process())?;
        Ok(secret::of_job(&root, self.session.as_bytes()))
    }

    /// Rank 0's key holds the whole round.
    fn key(&self, rank: usize) -> String {
        format!("rankwise/{}/{}/{rank}", self.session, self.round)
    }

    /// Answers the latest knock of `rank`, unless it is the one `answered` already.
    fn welcome(&mut self, rank: usize, answered: &mut Option<Vec<u8>>) -> io::Result<()> {
        let knock = self.store.get(&format!("rankwise/knock/{rank}"))?;
        if let Some(word) = knock.as_ref().filter(|_| knock != *answered) {
            let key = format!("rankwise/welcome/{}", String::from_utf8_lossy(word));
            self.store.set(&key, self.session.as_bytes())?;
        }
        *answered = knock;
        Ok(())
    }

    fn collect(&mut self, mine: &[u8]) -> io::Result<Vec<Vec<u8>>> {
        let (mut pieces, mut answered) = (vec![None; self.size], vec![None; self.size]);
        pieces[0] = Some(mine.to_vec());
        persist(self.timeout, || {
            for (rank, piece) in pieces.iter_mut().enumerate().filter(|(_, piece)| piece.is_none())
            {
                *piece = self.store.get(&self.key(rank))?;
                if piece.is_none() && self.round == 0 {
                    self.welcome(rank, &mut answered[rank])?;
                }
            }
            io::Result::Ok((!pieces.contains(&None)).then_some(()))
        })?
        .ok_or_else(|| {
            let missing = name((0..self.size).filter(|&rank| pieces[rank].is_none()));
            io::Error::other(format!("{missing} did not come within {:.1?}", self.timeout))
        })?;
        Ok(pieces.into_iter().flatten().collect())
    }

    fn host(&mut self, mine: &[u8]) -> io::Result<Vec<Vec<u8>>> {
        let pieces = self.collect(mine);
        let published = self.store.set(&self.key(0), &encode(&pieces));
        pieces.and_then(|pieces| published.map(|()| pieces))
    }

    fn attend(&mut self, mine: &[u8]) -> io::Result<Vec<Vec<u8>>> {
        self.store.set(&self.key(self.rank), mine)?;
        let key = self.key(0);
        let round = persist(self.timeout.saturating_add(GRACE), || self.store.get(&key))?;
        let pieces = decode(&round.ok_or_else(|| silent(self.timeout))?)?;
        if pieces.len() != self.size {
            let (theirs, own) = (pieces.len(), self.size);
            return Err(io::Error::other(format!("rank 0 has {theirs} ranks, not {own}")));
        }
        Ok(pieces)
    }
}

impl Exchange for StoreExchange<'_> {
    fn all_gather(&mut self, mine: &[u8]) -> io::Result<Vec<Vec<u8>>> {
        let pieces = if self.rank == 0 { self.host(mine) } else { self.attend(mine) };
        self.round += 1;
        pieces
    }
}

fn silent(timeout: Duration) -> io::Error {
    io::Error::other(format!("rank 0 did not answer within {timeout:.1?}"))
}

fn encode(round: &io::Result<Vec<Vec<u8>>>) -> Vec<u8> {
    let framed = |piece: &Vec<u8>| [&(piece.len() as u32).to_le_bytes(), &piece[..]].concat();
    match round {
        Ok(pieces) => [GATHERED].into_iter().chain(pieces.iter().flat_map(framed)).collect(),
        Err(cause) => [&[FAILED], cause.to_string().as_bytes()].concat(),
    }
}

fn decode(round: &[u8]) -> io::Result<Vec<Vec<u8>>> {
    let garbled = || io::Error::other("the store holds something that rank 0 did not write");
    let mut rest = match round.split_first() {
        Some((&GATHERED, rest)) => rest,
        Some((&FAILED, cause)) => return Err(io::Error::other(String::from_utf8_lossy(cause))),
        _ => return Err(garbled()),
    };
    let mut pieces = Vec::new();
    while let Some((&length, later)) = rest.split_first_chunk() {
        let length = u32::from_le_bytes(length) as usize;
        let (piece, later) = later.split_at_checked(length).ok_or_else(garbled)?;
        pieces.push(piece.to_vec());
        rest = later;
    }
    Ok(pieces)
}
