//! Replacing a failed group by one of its survivors.

use super::{Group, Handover, Hold, lock};
use crate::raw::Site;
use crate::waiting::{Progress, Task};
use crate::{Error, ErrorKind, Result};
use rankwise_transport::{Departure, Link, Needs, Recovery};
use std::sync::Weak;
use std::time::Duration;

impl Hold {
    pub fn recover(&self, site: Site) -> Result<Self> {
        self.check_process()?;
        let link = &self.link;
        if !link.can_recover() {
            let text = "recover is not possible over the mpi transport, where a lost rank ends the job; set RANKWISE_TRANSPORT=tcp";
            return Err(Error::new(ErrorKind::InvalidArgument, None, text));
        }
        let failed = self.departure_among(0..link.size(), |_, how| *how != Departure::Finished);
        let cause = self.fail(failed.unwrap_or_else(|| {
            let text = format!("rank {} began to recover the group at {site}", link.rank());
            Error::new(ErrorKind::Revoked, Some(link.rank()), text)
        }));
        let descendants: Vec<_> =
            lock(&self.descendants).iter().filter_map(Weak::upgrade).collect();
        for descendant in descendants {
            descendant.fail(descendant.inherit(self, &cause));
        }
        self.rank.engine.drain(self);
        if self.try_handover(Handover::Recovering).is_none_or(|_alone| !link.begin_recovery()) {
            let text = "this world has been recovered already; use the one that `recover` gave";
            return Err(Error::new(ErrorKind::InvalidArgument, Some(link.rank()), text));
        }
        let mut recovering = Recovering { group: self, site, awaited: Vec::new(), heir: None };
        self.attend("recover", site, &mut recovering, |_| 0)?;
        Ok(self.derive(recovering.heir.expect("the recovery is done"), false))
    }
}

impl Group {
    /// An ancestor's error, as this group's.
    fn inherit(&self, ancestor: &Group, cause: &Error) -> Error {
        let culprit = cause.rank().and_then(|rank| self.rank_of(ancestor.link.members()[rank]));
        let text = format!(
            "a group that this one was split from is being recovered; there, {}",
            cause.cause()
        );
        Error::new(cause.kind(), culprit, text)
    }

    /// Why a wait for a message must end, if this group is being recovered. A collective needs every
    /// member, so it finds that out for itself, and is not spoilt if that member has done its part.
    pub fn recall(&self) -> Option<Error> {
        self.departure_among(self.link.recovering().into_iter(), |_, _| true)
    }

    /// Why this group's waits must end, if one that it was split from is being recovered.
    pub fn revocation(&self) -> Option<Error> {
        self.ancestors
            .iter()
            .filter_map(Weak::upgrade)
            .find_map(|ancestor| ancestor.recall().map(|cause| self.inherit(&ancestor, &cause)))
    }
}

struct Recovering<'a> {
    group: &'a Group,
    site: Site<'a>,
    awaited: Vec<usize>,
    heir: Option<Link>,
}

impl Task for Recovering<'_> {
    fn advance(&mut self) -> Result<Progress> {
        // SAFETY: the member has begun to recover, and this is not called once it is done.
        match unsafe { self.group.link.recover() } {
            Ok(Recovery::Done(link)) => {
                self.heir = Some(link);
                Ok(Progress::Done)
            }
            Ok(Recovery::Awaits(awaited)) if awaited == self.awaited => Ok(Progress::Stuck),
            Ok(Recovery::Awaits(awaited)) => {
                self.awaited = awaited;
                Ok(Progress::Moved)
            }
            Ok(Recovery::Refused(text)) => Err(Error::new(ErrorKind::RankFailed, None, text)),
            Err(cause) => Err(crate::world::no_room(Some(self.group.link.rank()), &cause)),
        }
    }

    fn inspect(&mut self, _: Duration) -> Option<Error> {
        None
    }

    fn needs(&self) -> Option<Needs> {
        Some(self.group.needs(self.awaited.iter().copied(), false))
    }

    fn describe(&self) -> String {
        format!("recover, at {}", self.site)
    }

    /// The survivors may already count on this rank, and only its end can tell them not to.
    fn abandon(&mut self, error: Error) -> Error {
        let failure = Departure::Failed(format!("could not recover: {}", error.cause()));
        self.group.link.endpoint().end(&failure);
        self.group.link.leave(&failure);
        error
    }

    fn outlives_failure(&self) -> bool {
        true
    }
}
