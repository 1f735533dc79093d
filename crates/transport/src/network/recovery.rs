//! How survivors on several hosts agree on a new group.
//!
//! 1. A member waits until every other is recovering or gone.
//! 2. It waits until each lower member has published a *will*, a list of survivors, or is gone. It
//!    takes the will of the highest of them that has one, or else its own list, and publishes that.
//!    So every member above the lowest one that lives carries that one's list, whoever else dies.
//! 3. Once all wills are in and alike, each host's members settle on a region as on one host.
//! 4. It waits until the far survivors have their links too, so that no frame comes too soon.
//!
//! A host that has fallen silent may be running on by itself. So a member goes on only with more
//! than half of those that are not known to have ended, and two sides of a cut cannot both do that.

use super::switchboard::Hearsay;
use super::{Far, Frame, Kind};
use crate::link::Link;
use crate::protocol::Status;
use crate::succession::Recovery;
use std::io;
use std::sync::PoisonError;

/// How far a member has come.
#[derive(Default)]
pub(super) struct Stage {
    will: Option<Vec<usize>>,
    heir: Option<Box<Link>>,
}

/// What one member knows of another.
struct Standing {
    status: Status,
    has_ended: bool,
    will: Option<Vec<usize>>,
    joined: bool,
}

impl Standing {
    fn is_gone(&self) -> bool {
        self.status >= Status::Finished
    }
}

impl Far {
    /// A far member that has begun to recover.
    pub fn recovering(&self) -> Option<usize> {
        let mut core = self.core();
        let recovers = |hearsay: &Hearsay| {
            hearsay.will.is_some()
                || hearsay.left().is_some_and(|left| left.0 == Status::Recovering)
        };
        self.route(&mut core)
            .hearsay
            .iter()
            .find_map(|(&member, hearsay)| recovers(hearsay).then_some(member))
    }

    fn standings(&self, link: &Link) -> Vec<Standing> {
        let near = |member| {
            let status = link.near_status(member);
            let will = link.region.seat(member).will.read(link.size());
            Standing { status, has_ended: status >= Status::Finished, will, joined: true }
        };
        let far = |member| {
            let mut core = self.core();
            let (status, has_ended) =
                self.standing(&mut core, member).map_or((Status::Present, false), |s| (s.0, s.2));
            let hearsay = self.route(&mut core).hearsay.get(&member);
            let (will, joined) =
                hearsay.map_or((None, false), |hearsay| (hearsay.will.clone(), hearsay.joined));
            Standing { status, has_ended, will, joined }
        };
        (0..link.size())
            .map(|member| if self.is_far(member) { far(member) } else { near(member) })
            .collect()
    }

    /// # Safety
    ///
    /// As for [`Link::recover`].
    pub unsafe fn recover(&self, link: &Link) -> io::Result<Recovery> {
        let (all, mut stage) =
            (self.standings(link), self.recovery.lock().unwrap_or_else(PoisonError::into_inner));
        let awaited = |members: std::ops::Range<usize>, ready: &dyn Fn(&Standing) -> bool| {
            let late: Vec<_> =
                members.filter(|&member| !all[member].is_gone() && !ready(&all[member])).collect();
            late.iter()
                .filter(|&&member| self.is_far(member))
                .for_each(|&member| self.watch(member));
            (!late.is_empty()).then_some(Recovery::Awaits(late))
        };
        let tell_all = |kind, body: &[u8]| {
            self.send_all(&mut self.core(), Frame::new(kind), body, |_, _| true)
        };

        let Some(will) = stage.will.clone() else {
            let recovering = || awaited(0..all.len(), &|other| other.status == Status::Recovering);
            if let Some(waiting) =
                recovering().or_else(|| awaited(0..self.rank, &|other| other.will.is_some()))
            {
                return Ok(waiting);
            }
            let inherited = all[..self.rank].iter().rev().find_map(|other| other.will.clone());
            let will = inherited.unwrap_or_else(|| {
                (0..all.len()).filter(|&member| !all[member].is_gone()).collect()
            });
            link.region.seat(self.rank).will.publish(&will);
            link.ring_members();
            tell_all(
                Kind::Will,
                &Vec::from_iter(will.iter().flat_map(|&rank| (rank as u16).to_le_bytes())),
            );
            stage.will = Some(will);
            return Ok(Recovery::Awaits(Vec::new()));
        };
        if stage.heir.is_none() {
            if let Some(waiting) = awaited(0..all.len(), &|other| other.will.is_some()) {
                return Ok(waiting);
            }
            let agrees = |other: &&Standing| other.will.as_ref() == Some(&will);
            // A member that has its new link may have dropped this group already.
            let with_us =
                all.iter().filter(agrees).filter(|other| !other.is_gone() || other.has_ended);
            let (with_us, ended) = with_us
                .fold((0, 0), |(n, ended), other| (n + 1, ended + usize::from(other.has_ended)));
            let possible = all.iter().filter(|other| !other.has_ended).count() + ended;
            let split = all.iter().any(|other| !other.is_gone() && !agrees(&other));
            if 2 * with_us <= possible || split || !will.contains(&self.rank) {
                return Ok(Recovery::Refused(format!(
                    "only {with_us} of the {possible} ranks that may still be running can be reached, and recovery needs more than half"
                )));
            }
            // SAFETY: the caller's promise, and the members here that come this far have one will.
            stage.heir = Some(Box::new(unsafe { link.succeed(&will) }?));
            tell_all(Kind::Joined, &[]);
        }
        Ok(match awaited(0..all.len(), &|other| other.joined) {
            Some(waiting) => waiting,
            None => Recovery::Done(*stage.heir.take().expect("it has been made")),
        })
    }
}
