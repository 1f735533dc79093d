//! What a rank that has long been stuck tells the others, so that they can find a deadlock.

use crate::endpoint::Endpoint;
use crate::note::Note;
use crate::platform::{AtomicBool, AtomicU64};
use crate::rank_set::RankSet;
use std::sync::atomic::Ordering::SeqCst;

/// The ranks that a wait depends on, by their numbers in their first group.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Needs {
    /// In order.
    pub ranks: Vec<usize>,
    /// Whether one of them may be enough. Otherwise it takes all.
    pub any: bool,
}

/// One rank's wait, as another finds it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stall {
    /// The same for as long as the rank makes no progress. The rest may be torn if it changes.
    pub episode: u64,
    /// How often the rank has found again that it cannot move.
    pub vouches: u64,
    /// Whom it waits for.
    pub needs: Needs,
}

/// In the seat of a rank's first group. Every access is rare, and sequentially consistent.
#[repr(C)]
pub(crate) struct StallRecord {
    /// Zero if the rank is not known to be stuck.
    episode: AtomicU64,
    vouches: AtomicU64,
    any: AtomicBool,
    volunteers: AtomicBool,
    needs: RankSet,
    text: Note,
    /// Written by a peer: the episode that it has found hopeless, above that peer's number.
    condemned: AtomicU64,
    /// The last deadlock that this rank found.
    verdict: Note,
}

const JUDGE_BITS: u32 = 16;

impl Endpoint {
    /// Says that this rank is stuck, in `episode`, which is above every earlier one.
    pub fn stall(&self, episode: u64, needs: &Needs, text: &str) {
        let record = self.stall_record(self.number());
        record.episode.store(0, SeqCst);
        record.any.store(needs.any, SeqCst);
        record.needs.write(&needs.ranks);
        record.text.write(text);
        record.episode.store(episode, SeqCst);
    }

    /// Says that this rank has looked again, and that nothing in it can move.
    pub fn vouch(&self) {
        self.stall_record(self.number()).vouches.fetch_add(1, SeqCst);
    }

    /// Says that this rank may be able to move.
    pub fn unstall(&self) {
        self.stall_record(self.number()).episode.store(0, SeqCst);
    }

    /// Says whether this rank can give up its wait and go on. A deadlock that has such ranks is
    /// told only to them.
    pub fn volunteer(&self, volunteers: bool) {
        self.stall_record(self.number()).volunteers.store(volunteers, SeqCst);
    }

    /// The wait of rank `number`, if it is stuck.
    pub fn stall_of(&self, number: usize) -> Option<Stall> {
        let record = self.stall_record(number);
        let episode = record.episode.load(SeqCst);
        if episode == 0 {
            return None;
        }
        let needs = Needs { ranks: record.needs.read(self.ranks()), any: record.any.load(SeqCst) };
        let vouches = record.vouches.load(SeqCst);
        (record.episode.load(SeqCst) == episode).then_some(Stall { episode, vouches, needs })
    }

    /// The text that rank `number` gave for its wait.
    pub fn stall_text(&self, number: usize) -> String {
        self.stall_record(number).text.read().unwrap_or_default()
    }

    /// Tells each of the ranks that its wait, in the given episode, can never end.
    pub fn condemn(&self, stalls: &[(usize, u64)], verdict: &str) {
        self.stall_record(self.number()).verdict.write(verdict);
        let volunteers = |number| self.stall_record(number).volunteers.load(SeqCst);
        let chosen: Vec<_> = stalls.iter().copied().filter(|stall| volunteers(stall.0)).collect();
        // A volunteer may have heard from another judge, gone on, and ceased to be one.
        if stalls.iter().any(|stall| self.stall_record(stall.0).episode.load(SeqCst) != stall.1) {
            return;
        }
        for &(number, episode) in if chosen.is_empty() { stalls } else { &chosen } {
            let word = episode << JUDGE_BITS | self.number() as u64;
            self.stall_record(number).condemned.store(word, SeqCst);
        }
        self.ring_all(stalls.iter().map(|stall| stall.0));
    }

    /// The verdict on this rank's wait in `episode`, if there is one.
    pub fn verdict(&self, episode: u64) -> Option<String> {
        let word = self.stall_record(self.number()).condemned.load(SeqCst);
        let judge = (word & ((1 << JUDGE_BITS) - 1)) as usize;
        (word >> JUDGE_BITS == episode).then(|| self.stall_record(judge).verdict.read())?
    }
}
