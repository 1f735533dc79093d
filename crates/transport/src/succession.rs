//! How the survivors of a group agree on a new one.
//!
//! Each survivor says that it is recovering. Once every member has said so or is gone, the lowest
//! survivor lists them, reserves a region, and names itself the heir with a compare-and-swap. If it
//! dies first, the next becomes the lowest. Whoever is named first stays named, so all take the same
//! list; a rank that dies after it is listed fails the new group, which can be recovered in turn.

use crate::link::Link;
use crate::protocol::Status;
use crate::rank_set::RankSet;
use crate::region::Region;
use crate::segment::Ticket;
use std::io;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

/// One for a group. Each word is zero, or one more than a member's rank.
#[repr(C)]
pub(crate) struct Succession {
    caller: AtomicU32,
    heir: AtomicU32,
}

/// What a member would have the new group be.
#[repr(C)]
pub(crate) struct Will {
    ticket: AtomicU64,
    survivors: RankSet,
}

/// How a recovery stands.
pub enum Recovery {
    /// It waits for these members.
    Awaits(Vec<usize>),
    /// This member's link in the new group.
    Done(Link),
}

impl Link {
    /// After giving up, says that this member wants a new group. False if it has said so before.
    pub fn begin_recovery(&self) -> bool {
        let standing = self.region.standing(self.rank());
        if standing.get() != Status::GaveUp {
            return false;
        }
        standing.leave(Status::Recovering);
        let caller = &self.region.succession().caller;
        let _ = caller.compare_exchange(0, self.rank() as u32 + 1, Release, Relaxed);
        self.endpoint().ring_all(self.members().iter().copied());
        true
    }

    /// The first member that began to recover this group.
    pub fn recovering(&self) -> Option<usize> {
        (self.region.succession().caller.load(Acquire) as usize).checked_sub(1)
    }

    /// Takes the recovery as far as it can go without waiting.
    ///
    /// # Safety
    ///
    /// The member has begun to recover, and has not yet been given its new link.
    pub unsafe fn recover(&self) -> io::Result<Recovery> {
        let heir = &self.region.succession().heir;
        if heir.load(Acquire) == 0 {
            let status = |member| self.region.standing(member).get();
            let stays = |&member: &usize| {
                status(member) < Status::Finished
                    && self.endpoint().fate(self.members()[member]).is_none()
            };
            let survivors: Vec<_> = (0..self.size()).filter(stays).collect();
            let late: Vec<_> =
                survivors.iter().copied().filter(|&m| status(m) < Status::Recovering).collect();
            match survivors.first() {
                _ if !late.is_empty() => return Ok(Recovery::Awaits(late)),
                Some(&lowest) if lowest != self.rank() => {
                    return Ok(Recovery::Awaits(vec![lowest]));
                }
                _ => self.propose(&survivors)?,
            }
        }
        let will = &self.region.seat(heir.load(Acquire) as usize - 1).will;
        // SAFETY: the heir reserved the ticket for these survivors, and each comes here once.
        let link = unsafe {
            self.subgroup(Ticket(will.ticket.load(Relaxed)), &will.survivors.read(self.size()))
        };
        link.map(Recovery::Done)
    }

    fn propose(&self, survivors: &[usize]) -> io::Result<()> {
        let (will, ticket) =
            (&self.region.seat(self.rank()).will, self.reserve(survivors.len().max(1))?);
        will.ticket.store(ticket.0, Relaxed);
        will.survivors.write(survivors);
        match self.region.succession().heir.compare_exchange(
            0,
            self.rank() as u32 + 1,
            AcqRel,
            Acquire,
        ) {
            Ok(_) => self.endpoint().ring_all(self.members().iter().copied()),
            // SAFETY: nobody else has the ticket.
            Err(_) => unsafe { Region::cancel(self.host(), ticket, survivors.len().max(1)) },
        }
        Ok(())
    }
}
