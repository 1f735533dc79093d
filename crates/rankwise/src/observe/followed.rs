//! Finds out whom a message, or any other task that is no collective, waits for.

use super::{Facts, Label, Late};
use crate::group::Group;
use crate::raw::Site;
use crate::waiting::{Lane, Progress, Task, wait};
use crate::{Error, Result};
use rankwise_transport::Needs;
use rankwise_transport::journal::now;
use std::borrow::BorrowMut;
use std::marker::PhantomData;
use std::time::Duration;

/// A task `K`, owned or borrowed, that notes when a rank which it was stuck on lets it move.
pub(crate) struct Followed<'g, K, T = K> {
    group: &'g Group,
    pub task: T,
    pub late: Option<Late>,
    /// While the task is stuck, whom it needs.
    stuck: Option<Option<Needs>>,
    kind: PhantomData<fn() -> K>,
}

impl<'g, K: Task, T: BorrowMut<K>> Followed<'g, K, T> {
    pub fn new(group: &'g Group, task: T) -> Self {
        Self { group, task, late: None, stuck: None, kind: PhantomData }
    }

    fn note(&mut self, progress: Progress) {
        let task = self.task.borrow();
        if progress == Progress::Stuck {
            self.stuck.get_or_insert_with(|| task.needs());
        } else if let Some(needs) = self.stuck.take().flatten() {
            let rank = match needs.ranks[..] {
                [rank] => Some(rank),
                // A receive from any rank knows its sender by now.
                _ => task.awaited().map(|member| self.group.link.members()[member]),
            };
            self.late = rank.map(|rank| Late { rank, came: now() }).or(self.late);
        }
    }
}

impl<K: Task, T: BorrowMut<K>> Task for Followed<'_, K, T> {
    fn advance(&mut self) -> Result<Progress> {
        let progress = self.task.borrow_mut().advance()?;
        if self.group.recorder.is_some() && !matches!(self.place(), Some((Lane::Collectives, _))) {
            self.note(progress);
        }
        Ok(progress)
    }

    fn settle(&mut self) {
        self.task.borrow_mut().settle();
    }

    fn awaited(&self) -> Option<usize> {
        self.task.borrow().awaited()
    }

    fn inspect(&mut self, waited: Duration) -> Option<Error> {
        self.task.borrow_mut().inspect(waited)
    }

    fn needs(&self) -> Option<Needs> {
        self.task.borrow().needs()
    }

    fn is_unserved(&self) -> bool {
        self.task.borrow().is_unserved()
    }

    fn describe(&self) -> String {
        self.task.borrow().describe()
    }

    fn abandon(&mut self, error: Error) -> Error {
        self.task.borrow_mut().abandon(error)
    }

    fn outlives_failure(&self) -> bool {
        self.task.borrow().outlives_failure()
    }

    fn place(&self) -> Option<(Lane, u64)> {
        self.task.borrow().place()
    }

    fn overtakers(&self) -> Option<Vec<u64>> {
        self.task.borrow().overtakers()
    }
}

impl Group {
    /// [`wait`]s for `task`, which is the whole of the user's call `name`.
    #[inline]
    pub fn attend<K: Task>(
        &self,
        name: &'static str,
        site: Site,
        task: &mut K,
        bytes: impl Fn(&K) -> usize,
    ) -> Result<()> {
        self.attend_part(name, site, false, task, bytes)
    }

    /// The same for a part of a call. A `sequel` goes on with the call that was recorded last.
    #[inline]
    pub fn attend_part<K: Task>(
        &self,
        name: &'static str,
        site: Site,
        sequel: bool,
        task: &mut K,
        bytes: impl Fn(&K) -> usize,
    ) -> Result<()> {
        match self.recorder {
            None => wait(self, task),
            Some(_) => self.attend_recorded(Label::blocking(name, site), sequel, task, bytes),
        }
    }

    #[inline(never)]
    fn attend_recorded<K: Task>(
        &self,
        label: Label,
        sequel: bool,
        task: &mut K,
        bytes: impl Fn(&K) -> usize,
    ) -> Result<()> {
        let span = self
            .recorder
            .and_then(|recorder| recorder.begin(label, &Facts::of_bytes(bytes(task)), sequel));
        let mut followed = Followed::<K, _>::new(self, task);
        let result = wait(self, &mut followed);
        if let Some(span) = span {
            let facts = Facts { late: followed.late, ..Facts::of_bytes(bytes(followed.task)) };
            span.end(&facts, result.as_ref().err());
        }
        result
    }
}
