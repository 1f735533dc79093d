//! Two tasks as one.

use super::deadlock::merge;
use super::{Progress, Task};
use crate::{Error, Result};
use rankwise_transport::Needs;
use std::time::Duration;

/// Done when both are. Each is dropped as it ends.
pub(crate) struct Both<A, B>(Option<A>, Option<B>);

impl<A: Task, B: Task> Both<A, B> {
    #[inline]
    pub fn new(first: A, second: B) -> Self {
        Self(Some(first), Some(second))
    }

    fn each(&self) -> impl DoubleEndedIterator<Item = &dyn Task> {
        let (first, second) = (self.0.iter().map(|a| a as _), self.1.iter().map(|b| b as _));
        first.chain(second)
    }

    fn each_mut(&mut self) -> impl Iterator<Item = &mut dyn Task> {
        self.0.iter_mut().map(|a| a as _).chain(self.1.iter_mut().map(|b| b as _))
    }
}

/// Whether the task moved.
#[inline]
fn step(task: &mut Option<impl Task>) -> Result<bool> {
    let progress = task.as_mut().map_or(Ok(Progress::Stuck), Task::advance)?;
    if progress == Progress::Done {
        *task = None;
    }
    Ok(progress != Progress::Stuck)
}

impl<A: Task, B: Task> Task for Both<A, B> {
    #[inline]
    fn advance(&mut self) -> Result<Progress> {
        Ok(match (step(&mut self.0)? | step(&mut self.1)?, &*self) {
            (_, Self(None, None)) => Progress::Done,
            (true, _) => Progress::Moved,
            (false, _) => Progress::Stuck,
        })
    }

    fn settle(&mut self) {
        self.each_mut().for_each(Task::settle);
    }

    fn inspect(&mut self, waited: Duration) -> Option<Error> {
        self.each_mut().find_map(|task| task.inspect(waited))
    }

    fn needs(&self) -> Option<Needs> {
        merge(self.each().map(Task::needs))
    }

    fn is_unserved(&self) -> bool {
        self.each().all(Task::is_unserved)
    }

    fn describe(&self) -> String {
        self.each().map(Task::describe).collect::<Vec<_>>().join(" and ")
    }

    fn abandon(&mut self, error: Error) -> Error {
        self.each_mut().fold(error, |error, task| task.abandon(error))
    }
}
