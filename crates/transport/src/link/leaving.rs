//! Leaving a group, and learning that another member has.

use super::Link;
use crate::departure::Departure;
use crate::protocol::Status;
use crate::wait::Waiter;

impl Link {
    /// A quick look at whether `member` has left. It does not see a death.
    #[inline]
    pub fn has_left(&self, member: usize) -> bool {
        self.region.standing(member).get() != Status::Present
            || self.far().is_some_and(|far| far.has_left(member))
    }

    /// Why `member` will do nothing more in this group, if so. All that it published is visible
    /// once this has answered.
    pub fn departure(&self, member: usize) -> Option<Departure> {
        let fate = self.endpoint.fate(self.members[member]);
        if let Some(far) = self.way_to(member) {
            // Where one launcher started both hosts' processes, it knows best how one died.
            return far.departure(member).map(|heard| match heard {
                Departure::GaveUp { .. } => heard,
                _ if far.has_left(member) => heard,
                _ => fate.unwrap_or(heard),
            });
        }
        match self.region.seat(member).farewell.read(self.region.standing(member).get()) {
            // With no launcher to give its status, a process's plain exit looks like a death.
            Some(Departure::Finished) => fate
                .filter(|fate| !matches!(fate, Departure::Vanished(_)))
                .or(Some(Departure::Finished)),
            own_word => own_word.or(fate),
        }
    }

    /// Tells the group that this member will do nothing more in it, and revokes its loans.
    pub fn leave(&self, departure: &Departure) {
        if self.host().is_inherited() {
            return;
        }
        let standing = self.region.standing(self.rank);
        let gave_up = matches!(departure, Departure::GaveUp { .. });
        if standing.get() == Status::Present || (standing.get() < Status::Finished && !gave_up) {
            standing.leave(self.region.seat(self.rank).farewell.write(departure));
            self.ring_members();
            self.far().inspect(|far| far.announce());
        }
    }

    pub(crate) fn ring_members(&self) {
        self.endpoint.ring_all(self.members.iter().copied());
    }

    /// Tells the launcher, if there is one, of the error with which this member is about to give up.
    pub fn tell_launcher(&self, error: &str, culprit: Option<usize>) {
        let host = self.host();
        if let Some(job) =
            host.launcher().filter(|_| !host.is_inherited() && !self.has_left(self.rank))
        {
            job.note_error(error, culprit.map(|member| self.processes[member] as usize));
        }
    }

    /// After [`Link::leave`], waits until no peer touches a buffer that this member lent. A peer
    /// that is stopped with a chunk in hand is waited for until it resumes or dies.
    pub fn await_borrowers(&self) {
        for member in (0..self.size()).filter(|&member| member != self.rank) {
            let mut waiter = Waiter::new();
            while self.region.seat(member).claim.is_held()
                && !self.endpoint.is_dead(self.members[member])
            {
                waiter.poll_slowly(self.host());
            }
        }
    }
}
