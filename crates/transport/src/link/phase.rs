//! How far a member has come in its call, as its group's memory shows.

use super::Link;
use crate::protocol::Status;

impl Link {
    /// A word for where this member stands. It only reads atomics, so a signal handler may ask.
    pub fn phase(&self) -> &'static str {
        let (seat, call) = (self.region.seat(self.rank), self.completed(self.rank) + 1);
        let mut members = 0..self.size();
        match self.region.standing(self.rank).get() {
            Status::Finished | Status::Failed => "gone",
            Status::Recovering
                if seat.will.is_published() || self.region.succession().has_heir() =>
            {
                "settling"
            }
            Status::Recovering => "recovering",
            Status::GaveUp => "giving up",
            Status::Present if self.posted(self.rank, call, 0).is_none() => "no collective",
            Status::Present
                if members.clone().any(|member| self.posted(member, call, 0).is_none()) =>
            {
                "opening"
            }
            Status::Present if seat.claim.is_held() => "borrowing",
            // A claim does not say whose buffer it is on, but most plans touch those of all.
            Status::Present if members.any(|member| self.region.seat(member).claim.is_held()) => {
                "lending"
            }
            Status::Present if seat.returned.get(call) != 0 => "closing",
            Status::Present => "moving",
        }
    }
}
