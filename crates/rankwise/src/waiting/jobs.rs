//! A rank's non-blocking calls, in queues. Only the first in each queue can move, and the few
//! that it lets by, so a step costs the same however many wait behind it.

use super::{Progress, Task};
use crate::group::Group;
use crate::{Error, Result};
use rankwise_transport::platform::Instant;
use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included};
use std::ops::RangeInclusive;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

/// What remains to be done when a job has ended, outside the engine's lock: it may run user code.
pub(crate) type Epilogue = Box<dyn FnOnce() + Send>;

/// How a non-blocking call stands before the engine has seen it.
#[derive(PartialEq)]
pub(crate) enum Outset {
    /// It needs no job.
    Done,
    /// It may well end within moments.
    Promising,
    Slow,
}

/// A task, with the buffers that it works on and the place for its result.
pub(crate) trait Job: Send {
    fn task(&mut self) -> &mut dyn Task;

    /// Ends the task if nobody wants it any more and it can be taken back.
    fn is_cancelled(&mut self) -> bool;

    /// When its future was first polled.
    fn awaited_since(&self) -> Option<Instant>;

    /// Drops the task, and stores the result.
    fn finish(self: Box<Self>, outcome: Result<()>) -> Epilogue;
}

pub(super) struct Entry {
    /// Before the group, which it refers to.
    pub job: Box<dyn Job>,
    pub group: Arc<Group>,
    pub obstacle: Option<Error>,
    pub stuck_since: Option<Instant>,
}

impl Entry {
    /// An error or `Done` ends the job.
    pub fn advance(&mut self) -> Result<Progress> {
        if self.job.is_cancelled() {
            return Ok(Progress::Done);
        }
        let (group, task) = (&self.group, self.job.task());
        let attempt = AssertUnwindSafe(|| group.check().and_then(|()| task.advance()));
        let progress = catch_unwind(attempt).unwrap_or_else(|_| Err(group.own_panic()));
        match (progress, self.obstacle.take()) {
            (Err(error), _) | (Ok(Progress::Stuck), Some(error)) => Err(task.abandon(error)),
            (Ok(Progress::Stuck), None) => Ok(Progress::Stuck),
            (Ok(Progress::Moved), _) if task.is_unserved() => Ok(Progress::Moved),
            (moved, _) => {
                self.stuck_since = None;
                moved
            }
        }
    }

    pub fn finish(self, outcome: Result<()>) -> Epilogue {
        let (epilogue, group) = (self.job.finish(outcome), self.group);
        Box::new(move || {
            epilogue();
            drop(group);
        })
    }
}

/// One of a group's queues.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Lane {
    Collectives,
    /// To this member.
    Sends(usize),
    /// From this member, or from any.
    Receives(Option<usize>),
}

/// Names a job. Those of a group sort together, and those of a queue in their order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Key {
    group: usize,
    lane: Lane,
    place: u64,
}

pub(super) type Keys = RangeInclusive<Key>;

impl Key {
    pub(super) const ALL: Keys = Self { group: 0, lane: Lane::Collectives, place: 0 }..=Self {
        group: usize::MAX,
        lane: Lane::Collectives,
        place: 0,
    };

    pub(super) fn new(group: &Group, lane: Lane, place: u64) -> Self {
        Self { group: std::ptr::from_ref(group).addr(), lane, place }
    }

    pub(super) fn of_group(group: &Group) -> Keys {
        let last = Self::new(group, Lane::Receives(Some(usize::MAX)), u64::MAX);
        Self::new(group, Lane::Collectives, 0)..=last
    }

    /// All the keys of its queue.
    pub(super) fn queue(self) -> Keys {
        Self { place: 0, ..self }..=Self { place: u64::MAX, ..self }
    }

    /// The first of the jobs that must move if it is to end. A receive can find its own message.
    fn leader(self) -> Self {
        if matches!(self.lane, Lane::Receives(_)) { self } else { *self.queue().start() }
    }
}

pub(super) type Jobs = BTreeMap<Key, Entry>;

/// The jobs that can move, of those that `keys` depend on.
pub(super) struct Heads {
    next: std::ops::Bound<Key>,
    last: Key,
    overtakers: Vec<Key>,
}

impl Heads {
    pub fn of(keys: &Keys) -> Self {
        Self { next: Included(keys.start().leader()), last: *keys.end(), overtakers: Vec::new() }
    }

    pub fn next<'j>(&mut self, jobs: &'j mut Jobs) -> Option<(Key, &'j mut Entry)> {
        if let Some(key) =
            std::iter::from_fn(|| self.overtakers.pop()).find(|key| jobs.contains_key(key))
        {
            return Some((key, jobs.get_mut(&key)?));
        }
        let (&key, entry) = jobs.range_mut((self.next, Included(self.last))).next()?;
        let passed = entry.job.task().overtakers().map_or(key, |places| {
            let overtakers = places.into_iter().map(|place| Key { place, ..key });
            self.overtakers.extend(overtakers.filter(|other| key < *other && *other <= self.last));
            self.last.min(*key.queue().end())
        });
        self.next = Excluded(passed);
        Some((key, entry))
    }

    pub fn map<T>(mut self, jobs: &mut Jobs, mut each: impl FnMut(&mut dyn Task) -> T) -> Vec<T> {
        std::iter::from_fn(|| Some(each(self.next(jobs)?.1.job.task()))).collect()
    }
}
