//! A team's collective calls. The core's errors stick to a group, and Fortran's do not: after one,
//! the images that are left make a new group, and keep their indices.

use super::Team;
use crate::fault::{Fault, Outcome, Status};
use crate::job::{image, terminate};
use crate::lock;
use rankwise::raw::{Collective, Destination, ElementType, Kind, Operation, Request, Site, View};
use rankwise::{Error, ErrorKind, World, op};

/// The images of a team that still make its calls.
pub struct Survivors {
    pub world: World,
    calls: u64,
    /// Why some are missing.
    absence: Option<Fault>,
}

/// The core's message, with a key to its words.
pub fn explain(error: &Error) -> String {
    let mut text = format!("{error}\n(rank 0 is image 1, rank 1 is image 2, and so on");
    if text.lines().next().is_some_and(|title| title.ends_with("shape")) {
        text += "; a shape lists the last dimension first";
    }
    text + ")"
}

impl Survivors {
    pub(super) fn new(world: World) -> Self {
        Self { world, calls: 0, absence: None }
    }

    /// The rank of the image that has `index` in `team`, if it is still here.
    #[inline]
    pub fn rank_of(&self, team: &Team, index: i32) -> Option<usize> {
        let position = index as usize - 1;
        if self.absence.is_none() {
            return Some(position);
        }
        self.world.link().members().iter().position(|&member| member == team.images[position])
    }

    /// Makes a new group, and gives the last call that any of its images has begun.
    fn regroup(&mut self, team: &Team) -> u64 {
        let last = loop {
            self.world = self.world.recover().unwrap_or_else(|error| terminate(&explain(&error)));
            match self.world.all_reduce(&self.calls, op::Max) {
                Ok(last) => break last,
                Err(error) if error.kind() == ErrorKind::RankFailed => {}
                Err(error) => terminate(&explain(&error)),
            }
        };
        let mut present = self.world.members();
        present.sort_unstable();
        let missing = team.images.iter().filter(|image| present.binary_search(image).is_err());
        self.absence = image().absence(missing.copied());
        last
    }

    /// Deals with the failure of a call. Gives its outcome, unless it is to be made again.
    #[cold]
    fn recover(&mut self, team: &Team, error: &Error, status: Status) -> Result<(), Fault> {
        let fault = match error.kind() {
            ErrorKind::RankFailed => image().absence(self.world.members()),
            ErrorKind::Mismatch | ErrorKind::InvalidArgument => None,
            _ => terminate(&explain(error)),
        };
        let fault = fault.unwrap_or_else(|| Fault::other(explain(error)));
        if !status.is_heeded() {
            return Err(fault);
        }
        // If an image was killed in mid-call, others may have finished it and begun the next.
        let is_behind = self.regroup(team) > self.calls;
        if is_behind || !fault.is_absence() { Err(fault) } else { Ok(()) }
    }
}

impl Team {
    /// Makes `call` on the images that are left. It may have a result even though some are missing.
    #[inline]
    pub fn call<R>(
        &self,
        status: Status,
        mut call: impl FnMut(&Survivors) -> rankwise::Result<R>,
    ) -> (Option<R>, Outcome) {
        let survivors = &mut *lock(&self.circle.survivors);
        survivors.calls += 1;
        loop {
            match call(survivors) {
                Ok(result) => return (Some(result), survivors.absence.clone().map_or(Ok(()), Err)),
                Err(error) => {
                    if let Err(fault) = survivors.recover(self, &error, status) {
                        return (None, Err(fault));
                    }
                }
            }
        }
    }

    /// A barrier, in which all must be making the same `operation`.
    #[inline]
    pub fn synchronise(&self, operation: Operation, status: Status) -> Outcome {
        image().begin_segment();
        self.call(status, |survivors| survivors.barrier(operation)).1
    }

    /// Each image that is left, and its `words`.
    pub fn gather<const N: usize>(
        &self,
        operation: Operation,
        words: [usize; N],
        status: Status,
    ) -> (Vec<(usize, [usize; N])>, Outcome) {
        let (all, outcome) = self.call(status, |survivors| survivors.gather(operation, words));
        (all.unwrap_or_default(), outcome)
    }
}

impl Survivors {
    #[inline]
    pub fn barrier(&self, operation: Operation) -> rankwise::Result<()> {
        // SAFETY: a barrier touches no array.
        unsafe { self.world.execute(&mut Request::barrier(operation, Site::caller())) }
    }

    pub(super) fn gather<const N: usize>(
        &self,
        operation: Operation,
        words: [usize; N],
    ) -> rankwise::Result<Vec<(usize, [usize; N])>> {
        let mut all = vec![[0; N]; self.world.size()];
        let mut request = Request {
            operation,
            element: Some(ElementType { kind: Kind::Opaque, size: size_of_val(&words) }),
            input: Some(View::list(words.as_ptr().cast(), 1)),
            output: Destination::fixed(View::list(all.as_mut_ptr().cast(), all.len())),
            ..Request::new(Collective::AllGather, Site::caller())
        };
        // SAFETY: both views are of this function's own arrays.
        unsafe { self.world.execute(&mut request) }?;
        Ok(self.world.members().into_iter().zip(all).collect())
    }
}
