//! A user's call that is made of one or more of the core's collectives.

use super::World;
use crate::raw::{Operation, Request, Site, Subject};
use crate::{Error, ErrorKind};

/// Gives each of those collectives the user's name for the call, and the user's line.
#[derive(Clone, Copy)]
pub(super) struct Composite<'a> {
    pub world: &'a World,
    operation: Operation,
    site: Site<'static>,
    subject: Option<&'a dyn Subject>,
}

impl World {
    #[inline]
    #[track_caller]
    pub(super) fn composite(&self, operation: Operation) -> Composite<'_> {
        Composite { world: self, operation, site: Site::caller(), subject: None }
    }
}

impl<'a> Composite<'a> {
    /// Makes `request` a part of this call.
    #[inline]
    pub fn part(self, request: Request<'a>) -> Request<'a> {
        Request { operation: self.operation, site: self.site, subject: self.subject, ..request }
    }

    /// Fails the group for a disagreement that this rank has found after the data has moved.
    #[cold]
    pub fn mismatch(self, culprit: usize, fault: &str) -> Error {
        let Self { world, operation, site, .. } = self;
        let call = world.group.link.completed(world.rank());
        let text = format!("ranks disagree in call {call}, {operation} at {site}: {fault}");
        world.group.fail(Error::new(ErrorKind::Mismatch, Some(culprit), text).in_call(call))
    }
}
