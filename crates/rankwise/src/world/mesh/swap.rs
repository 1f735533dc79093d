//! A series of sends and a series of receives, run side by side in a mesh's private group.

use super::MeshWorld;
use crate::group::Group;
use crate::mail::{Receive, Send};
use crate::raw::{Destination, ElementType, Operation, Site, View};
use crate::waiting::{Both, Progress, Task};
use crate::{Error, Result};
use rankwise_transport::Needs;
use std::time::Duration;

/// Every rank knows which message comes next from each other, so one tag does for all.
const TAG: u32 = 0;

/// The messages of one call.
#[derive(Clone, Copy)]
pub(super) struct Swap<'a> {
    pub grid: &'a MeshWorld,
    pub operation: Operation,
    pub site: Site<'a>,
    /// For the job's records: the bytes that these messages add to the call, which has begun.
    pub bytes: usize,
}

impl<'a> Swap<'a> {
    /// # Safety
    ///
    /// As for [`Send::new`].
    #[inline]
    pub unsafe fn send(
        self,
        view: View<'a>,
        element: Option<ElementType>,
        to: usize,
    ) -> Result<Send<'a>> {
        // SAFETY: the caller's promise.
        unsafe { Send::new(&self.grid.private.group, (view, element), to, TAG, self.site) }
    }

    /// # Safety
    ///
    /// As for [`Receive::new`].
    #[inline]
    pub unsafe fn receive(
        self,
        out: Destination<'a>,
        element: Option<ElementType>,
        from: usize,
    ) -> Result<Receive<'a>> {
        let group = &self.grid.private.group;
        // SAFETY: the caller's promise.
        unsafe { Receive::new(group, (out, element), Some(from), TAG, self.site) }
    }

    /// Takes each message from its series when the one before it has ended and been dropped.
    ///
    /// This cannot deadlock, even where a send must wait for its receiver, as long as all the
    /// ranks' series follow one order of all the messages: the first that is left can always move.
    #[inline]
    pub fn run(
        self,
        sends: impl IntoIterator<Item = Result<Send<'a>>>,
        receives: impl IntoIterator<Item = Result<Receive<'a>>>,
    ) -> Result<()> {
        let (group, operation) = (&*self.grid.group, self.operation);
        let mut both = Both::new(
            Series { group, operation, current: None, rest: sends.into_iter() },
            Series { group, operation, current: None, rest: receives.into_iter() },
        );
        // The wait is the user's group's, so it has that one's time-out and ends with its errors.
        group
            .attend_part(operation.name(), self.site, true, &mut both, |_| self.bytes)
            .map_err(|error| self.grid.fail(error))
    }
}

/// Tasks that run one after another.
struct Series<'a, T, I> {
    /// The user's group.
    group: &'a Group,
    operation: Operation,
    current: Option<T>,
    rest: I,
}

impl<T: Task, I: Iterator<Item = Result<T>>> Task for Series<'_, T, I> {
    #[inline]
    fn advance(&mut self) -> Result<Progress> {
        let mut so_far = Progress::Stuck;
        loop {
            let task = match &mut self.current {
                Some(task) => task,
                none => match self.rest.next() {
                    Some(task) => none.insert(task?),
                    None => return Ok(Progress::Done),
                },
            };
            match task.advance()? {
                Progress::Done => (self.current, so_far) = (None, Progress::Moved),
                Progress::Moved => return Ok(Progress::Moved),
                Progress::Stuck => return Ok(so_far),
            }
        }
    }

    fn settle(&mut self) {
        self.current.iter_mut().for_each(Task::settle);
    }

    fn awaited(&self) -> Option<usize> {
        self.current.as_ref()?.awaited()
    }

    /// A peer that has failed in the user's group will send nothing more in the private one.
    fn inspect(&mut self, waited: Duration) -> Option<Error> {
        let own = self.current.as_mut()?.inspect(waited);
        self.group.departure_among(self.awaited().into_iter(), |_, _| true).or(own)
    }

    fn needs(&self) -> Option<Needs> {
        self.current.as_ref()?.needs()
    }

    fn describe(&self) -> String {
        let step = self.current.as_ref().map(|task| format!(", {}", task.describe()));
        format!("{}{}", self.operation, step.unwrap_or_default())
    }

    fn abandon(&mut self, error: Error) -> Error {
        self.current.iter_mut().for_each(|task| drop(task.abandon(error.clone())));
        error
    }
}
