//! A counter for a group that spans hosts. The process of the group's first member keeps it.

use super::{Frame, Kind, User};
use crate::departure::Departure;
use crate::link::Link;
use crate::wait::Waiter;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// One member's handle on a count and a flag.
pub struct FarCounter {
    id: u64,
    keeper: u32,
    user: User,
}

impl FarCounter {
    /// `None` if the group has one host. Members that call this after the same call get the same counter.
    pub fn new(link: &Link) -> Option<Self> {
        let user = User::new(link.host().network().filter(|_| link.spans_hosts())?);
        Some(Self { id: link.offspring(&[]), keeper: link.processes()[0], user })
    }

    /// Whether this is a forked child's copy, which cannot be used.
    pub fn is_inherited(&self) -> bool {
        self.user.0.is_inherited()
    }

    /// Adds `amount`, raises the flag if `stop`, and gives the count from before and the flag.
    /// Fails if the keeper is gone.
    pub fn update(&self, amount: u64, stop: bool) -> Result<(u64, bool), Departure> {
        static QUESTIONS: AtomicU32 = AtomicU32::new(0);
        let network = &self.user.0;
        if self.keeper == network.process {
            return Ok(network.core().board.count(self.id, amount, stop));
        }
        let (first, frame) = (QUESTIONS.fetch_add(1, Relaxed), Frame::new(Kind::Count));
        let frame = Frame { group: self.id, number: amount, index: stop.into(), first, ..frame };
        network.core().send(self.keeper, frame, &[]);
        let mut waiter = Waiter::new();
        loop {
            network.poll(Some(self.keeper));
            let mut core = network.core();
            if let Some(answer) = core.board.answers.remove(&first) {
                return Ok(answer);
            }
            if let Some(lost) = core.board.losses.get(self.keeper) {
                return Err(lost.departure());
            }
            drop(core);
            waiter.doze();
        }
    }
}
