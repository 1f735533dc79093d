//! The ways in which a front end ends a call, a group or a rank.

use super::{Collective, Operation, Request, Site};
use crate::group::{Group, Hold, lock};
use crate::{Error, ErrorKind, World};
use std::fmt::Display;
use std::sync::{Arc, Weak};

/// The groups of a rank that has [wound up](World::wind_up), and has yet to say how it ended.
pub struct Ending(Vec<Hold>);

impl Ending {
    /// Leaves them all. A `failure` completes the sentence "rank 2 …".
    pub fn tell(&self, failure: Option<&str>) {
        self.0.iter().for_each(|group| group.close(failure));
    }
}

impl World {
    /// Takes part in `operation` only to fail it on every rank, for a `fault` that a front end has
    /// found in this rank's arguments.
    #[cold]
    #[track_caller]
    pub fn object(&self, operation: Operation, fault: &str) -> Error {
        let request = Request::new(Collective::AllReduce, Site::caller());
        // With no root to compare, the fault is what the ranks report.
        let mut request =
            Request { operation, root: usize::MAX, objection: Some(fault), ..request };
        // SAFETY: a call with an objection touches no array.
        unsafe { self.execute(&mut request) }.expect_err("an objection fails the call")
    }

    /// Fails the group for a fault of this rank's outside any collective. `how` completes the
    /// sentence "rank 2 …". Gives the group's first error.
    #[cold]
    pub fn give_up(&self, kind: ErrorKind, how: impl Display) -> Error {
        self.group.check().err().unwrap_or_else(|| self.group.blame_self(kind, how))
    }

    /// Leaves the group now, for a language that drops its objects when it sees fit.
    ///
    /// A `failure` completes the sentence "rank 2 …". With none, the rank first finishes the
    /// collectives and sends that it has started.
    pub fn close(&self, failure: Option<&str>) {
        self.group.close(failure);
    }

    /// [`close`](World::close) for every group that this rank is in.
    pub fn end(&self, failure: Option<&str>) {
        self.groups().iter().for_each(|group| group.close(failure));
    }

    /// Like [`end`](World::end) with no failure, but peers are told nothing yet. It is for a
    /// language that must stop calling before it knows its exit status.
    pub fn wind_up(&self) -> Ending {
        let held: Vec<_> = self.groups().into_iter().filter_map(Hold::of).collect();
        held.iter().for_each(|group| group.wind_up());
        Ending(held)
    }

    /// All that this rank is in; none in a forked child.
    fn groups(&self) -> Vec<Arc<Group>> {
        let all = || lock(&self.group.rank.groups).iter().filter_map(Weak::upgrade).collect();
        self.group.check_process().map_or(Vec::new(), |()| all())
    }

    /// Another handle on the same group. The rank leaves when the last is dropped.
    pub fn handle(&self) -> World {
        World { group: self.group.clone() }
    }
}
