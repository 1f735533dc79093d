//! The ways in which a front end ends a call, a group or a rank.

use super::{Collective, Operation, Request, Site};
use crate::group::lock;
use crate::{Error, ErrorKind, World};
use std::fmt::Display;
use std::sync::Weak;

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
        if self.group.check_process().is_ok() {
            let groups: Vec<_> =
                lock(&self.group.rank.groups).iter().filter_map(Weak::upgrade).collect();
            groups.iter().for_each(|group| group.close(failure));
        }
    }

    /// Another handle on the same group. The rank leaves when the last is dropped.
    pub fn handle(&self) -> World {
        World { group: self.group.clone() }
    }
}
