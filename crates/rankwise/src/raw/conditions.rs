//! For a front end whose ranks also share memory of its own, and wait for what others write there.

use super::{Operation, Site};
use crate::waiting::{Progress, Task};
use crate::world::Offshoot;
use crate::{Error, ErrorKind, Result, World};
use rankwise_transport::{Link, Needs};
use std::time::Duration;

/// Something to wait for. The rank that brings it about must call [`Link::wake`].
pub trait Condition {
    /// Whether the wait is over. It is not asked again once it is.
    fn is_met(&mut self) -> bool;

    /// Does other work that has come up. Gives whether there was any, which keeps the rank awake.
    fn pass_time(&mut self) -> bool;

    /// Whether it never will be met. Asked before each sleep, and followed by one more look.
    fn is_hopeless(&mut self) -> bool;

    /// Whom it waits for. `None` if it will be met as long as the ranks run.
    fn needs(&self) -> Option<Needs>;
}

struct Awaiting<'a, C> {
    condition: &'a mut C,
    name: &'static str,
    site: Site<'a>,
}

impl<C: Condition> Task for Awaiting<'_, C> {
    #[inline]
    fn advance(&mut self) -> Result<Progress> {
        Ok(if self.condition.is_met() {
            Progress::Done
        } else if self.condition.pass_time() {
            Progress::Moved
        } else {
            Progress::Stuck
        })
    }

    fn inspect(&mut self, _: Duration) -> Option<Error> {
        let text = || format!("{} needs a rank that has ended", self.name);
        self.condition.is_hopeless().then(|| Error::new(ErrorKind::RankFailed, None, text()))
    }

    fn needs(&self) -> Option<Needs> {
        self.condition.needs()
    }

    fn describe(&self) -> String {
        format!("{}, at {}", self.name, self.site)
    }

    fn abandon(&mut self, error: Error) -> Error {
        error
    }

    fn outlives_failure(&self) -> bool {
        true
    }
}

impl World {
    /// This rank's place in the transport.
    #[inline]
    pub fn link(&self) -> &Link {
        &self.group.link
    }

    /// Waits for `condition` as for a call named `name`. It fails if that is hopeless or part of a
    /// deadlock, and the error does not stick to the group.
    #[inline]
    #[track_caller]
    pub fn wait_for(&self, name: &'static str, condition: &mut impl Condition) -> Result<()> {
        let site = Site::caller();
        self.group.attend(name, site, &mut Awaiting { condition, name, site }, |_| 0)
    }

    /// Like [`split`](World::split), but the new group goes on when this one is recovered.
    #[track_caller]
    pub fn split_apart(&self, operation: Operation, color: usize, key: usize) -> Result<World> {
        let group = self.divide_as(operation, Some(color), key, Offshoot::Apart)?;
        Ok(group.expect("a rank with a color joins a group"))
    }
}
