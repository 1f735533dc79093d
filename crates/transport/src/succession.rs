//! How the survivors of a group agree on a new one.
//!
//! Each survivor says that it is recovering. Once every member has said so or is gone, the lowest
//! survivor lists them, reserves a region, and names itself the heir with a compare-and-swap. If it
//! dies first, the next becomes the lowest. Whoever is named first stays named, so all take the same
//! list; a rank that dies after it is listed fails the new group, which can be recovered in turn.

use crate::link::Link;
use crate::platform::{AtomicBool, AtomicU32, AtomicU64};
use crate::protocol::Status;
use crate::rank_set::RankSet;
use crate::region::Region;
use crate::segment::Ticket;
use std::io;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

/// One for a group. Each word is zero, or one more than a member's rank.
#[repr(C)]
pub(crate) struct Succession {
    caller: AtomicU32,
    heir: AtomicU32,
}

impl Succession {
    pub fn has_heir(&self) -> bool {
        self.heir.load(Acquire) != 0
    }
}

/// What a member would have the new group be.
#[repr(C)]
pub(crate) struct Will {
    ticket: AtomicU64,
    survivors: RankSet,
    published: AtomicBool,
}

impl Will {
    pub fn publish(&self, survivors: &[usize]) {
        self.survivors.write(survivors);
        self.published.store(true, Release);
    }

    pub fn is_published(&self) -> bool {
        self.published.load(Acquire)
    }

    pub fn read(&self, size: usize) -> Option<Vec<usize>> {
        self.is_published().then(|| self.survivors.read(size))
    }
}

/// How a recovery stands.
pub enum Recovery {
    /// It waits for these members.
    Awaits(Vec<usize>),
    /// This member's link in the new group.
    Done(Link),
    /// Why this member cannot go on.
    Refused(String),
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
        self.ring_members();
        self.far().inspect(|far| far.announce());
        true
    }

    /// Whether the group can go on without a member. The MPI library cannot.
    pub fn can_recover(&self) -> bool {
        !self.spans_hosts() || self.host().network().is_some_and(|network| network.survives_loss)
    }

    /// A member that has begun to recover this group.
    pub fn recovering(&self) -> Option<usize> {
        let near = (self.region.succession().caller.load(Acquire) as usize).checked_sub(1);
        near.or_else(|| self.far()?.recovering())
    }

    /// Takes the recovery as far as it can go without waiting.
    ///
    /// # Safety
    ///
    /// The member has begun to recover, and has not yet been given its new link.
    pub unsafe fn recover(&self) -> io::Result<Recovery> {
        if let Some(far) = self.far() {
            // SAFETY: the caller's promise.
            return unsafe { far.recover(self) };
        }
        // One look at each: a member that left between two would pass for a survivor that is ready.
        let statuses: Vec<_> = (0..self.size()).map(|member| self.near_status(member)).collect();
        let survivors: Vec<_> =
            (0..self.size()).filter(|&member| statuses[member] < Status::Finished).collect();
        if !self.region.succession().has_heir() {
            let is_late = |&member: &usize| statuses[member] < Status::Recovering;
            let late: Vec<_> = survivors.iter().copied().filter(is_late).collect();
            match survivors.first() {
                _ if !late.is_empty() => return Ok(Recovery::Awaits(late)),
                Some(&lowest) if lowest != self.rank() => {
                    return Ok(Recovery::Awaits(vec![lowest]));
                }
                _ => {}
            }
        }
        // SAFETY: the caller's promise.
        unsafe { self.succeed(&survivors) }.map(Recovery::Done)
    }

    /// The status of a member on this host, which is `Failed` if the rank itself has ended.
    pub(crate) fn near_status(&self, member: usize) -> Status {
        let ended = self.endpoint().fate(self.members()[member]).is_some();
        if ended { Status::Failed } else { self.region.standing(member).get() }
    }

    /// This member's link in the heir's group. If there is no heir yet, it proposes `survivors`.
    ///
    /// # Safety
    ///
    /// As for [`Link::recover`].
    pub(crate) unsafe fn succeed(&self, survivors: &[usize]) -> io::Result<Link> {
        let (heir, size) = (&self.region.succession().heir, survivors.len().max(1));
        if heir.load(Acquire) == 0 {
            let (will, ticket) = (&self.region.seat(self.rank()).will, self.reserve(size)?);
            will.ticket.store(ticket.0, Relaxed);
            will.publish(survivors);
            match heir.compare_exchange(0, self.rank() as u32 + 1, AcqRel, Acquire) {
                Ok(_) => self.ring_members(),
                // SAFETY: nobody else has the ticket.
                Err(_) => unsafe { Region::cancel(self.host(), ticket, size) },
            }
        }
        let will = &self.region.seat(heir.load(Acquire) as usize - 1).will;
        let (ticket, survivors) =
            (Ticket(will.ticket.load(Relaxed)), will.survivors.read(self.size()));
        // Survivors may have completed different calls, and a group is recovered only once.
        let id = self.name(u64::MAX, &survivors);
        // SAFETY: the heir reserved the ticket for these survivors, and each comes here once.
        unsafe { self.descendant(ticket, id, &survivors) }
    }
}
