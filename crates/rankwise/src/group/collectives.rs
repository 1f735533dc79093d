//! A group's collectives run one at a time, in the order in which they were started.

use super::Group;
use super::exclusive::Taken;
use crate::executor::{Attempt, Call, Gist, Member, attempt};
use crate::observe::Facts;
use crate::raw::{Operation, Request, Site, Tuning};
use crate::waiting::{ENQUIRY, Lane, Outset, Progress, Task, wait};
use crate::{Error, ErrorKind, Result};
use rankwise_plan::Route;
use rankwise_transport::Needs;
use std::ops::{DerefMut, Range};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::time::Duration;

impl Group {
    /// The member, once the non-blocking collectives that were started earlier have ended.
    #[inline(always)]
    pub(super) fn take_turn(&self, operation: Operation, site: Site) -> Result<Taken<'_, Member>> {
        if self.served.load(Acquire) != self.queued.load(Acquire) {
            self.check()?;
            self.rank.engine.finish_collectives(self);
        }
        self.take_member(operation, site)
    }

    #[inline(always)]
    fn take_member(&self, operation: Operation, site: Site) -> Result<Taken<'_, Member>> {
        // In this order, so that no call can begin after one that another thread has just failed.
        // It would overwrite posts that peers may still be reading.
        let member = self.member.try_take();
        self.check()?;
        member.ok_or_else(|| self.overlap(operation, site))
    }

    #[cold]
    pub(super) fn overlap(&self, operation: Operation, site: Site) -> Error {
        let text = format!(
            "called {operation} at {site} during another of its collectives in the same group, so \
             their order is unknown"
        );
        self.blame_self(ErrorKind::InvalidArgument, text)
    }

    /// Runs a collective call to its end.
    ///
    /// # Safety
    ///
    /// As for [`World::execute`](crate::World::execute).
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn execute(&self, request: &mut Request) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.execute_with(Gist::of(request), request) }
    }

    unsafe fn execute_with(&self, gist: Gist, request: &mut Request) -> Result<()> {
        if let Some(recorder) = self.recorder {
            // SAFETY: the caller's promise.
            return unsafe { self.execute_recorded(recorder, request) };
        }
        let mut member = self.take_turn(request.operation, request.site)?;
        // SAFETY: the caller's promise.
        unsafe { self.execute_in_turn(&mut member, request, gist) }
    }

    /// # Safety
    ///
    /// As for [`World::execute`](crate::World::execute), and the gist is the request's.
    #[inline(always)]
    pub(super) unsafe fn execute_in_turn(
        &self,
        member: &mut Member,
        request: &mut Request,
        gist: Gist,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        self.shielded(|| match unsafe { attempt(&self.link, member, request, gist) } {
            Attempt::Done => Ok(()),
            attempt => self.finish(attempt, member, request),
        })
    }

    #[inline(never)]
    fn finish(&self, attempt: Attempt, member: &mut Member, request: &mut Request) -> Result<()> {
        let call = match attempt {
            Attempt::Begun => Call::resume(&self.link, member, request),
            _ => Call::start(&self.link, member, request),
        };
        wait(self, &mut Running { group: self, call, member })
    }

    /// The members have just agreed on `route`.
    pub fn set_route(&self, route: Option<Route>, site: Site) -> Result<()> {
        self.take_turn(Operation::SetRoute, site)
            .map(|mut member| member.set_route(&self.link, route))
    }

    pub fn skip_calls(&self, calls: u64) {
        self.member.try_take().expect("no call is running").skip_calls(&self.link, calls);
    }

    pub fn tune(&self, tuning: Tuning) {
        self.member.try_take().expect("no call is running").tune(&self.link, tuning);
    }
}

/// A collective that has begun.
struct Running<'r, 'a, M> {
    group: &'r Group,
    call: Call<'r, 'a>,
    member: M,
}

impl<M: DerefMut<Target = Member>> Task for Running<'_, '_, M> {
    #[inline]
    fn advance(&mut self) -> Result<Progress> {
        let progress = self.call.advance(&self.group.link, &mut self.member)?;
        if progress == Progress::Done {
            self.group.link.complete(self.call.number);
            self.settle();
        }
        Ok(progress)
    }

    #[inline]
    fn settle(&mut self) {
        self.call.wake_peers(&self.group.link, &self.member);
    }

    fn awaited(&self) -> Option<usize> {
        self.call.awaited(&self.group.link, &self.member)
    }

    fn inspect(&mut self, waited: Duration) -> Option<Error> {
        let (link, member) = (&self.group.link, &*self.member);
        if link.spans_hosts() && waited >= ENQUIRY {
            self.call.enquire(link, member);
        }
        self.group
            .departure_among(0..link.size(), |peer, _| self.call.is_missed(link, member, peer))
    }

    /// Once all have begun a call, it moves for as long as they run.
    fn needs(&self) -> Option<Needs> {
        let absent = self.call.absentees(&self.group.link);
        (!absent.is_empty()).then(|| self.group.needs(absent, false))
    }

    fn describe(&self) -> String {
        self.call.describe()
    }

    fn abandon(&mut self, error: Error) -> Error {
        let first = self.group.fail(error.in_call(self.call.number));
        self.group.link.await_borrowers();
        first
    }
}

/// A non-blocking collective, which begins when those before it have ended.
pub(crate) struct Queued {
    group: &'static Group,
    ticket: u64,
    /// When the user started it, if calls are being recorded.
    started: Option<u64>,
    /// Refers to the request.
    running: Option<Running<'static, 'static, Taken<'static, Member>>>,
    request: *mut Request<'static>,
}

impl Queued {
    /// # Safety
    ///
    /// The request is fit for [`World::execute`](crate::World::execute).
    pub unsafe fn new(group: &'static Group, request: Request<'static>) -> Self {
        let (ticket, request) =
            (group.queued.fetch_add(1, AcqRel), Box::into_raw(Box::new(request)));
        Self { group, ticket, started: group.recorded_time(), running: None, request }
    }

    /// Tries the express, if the call's turn has come and it waits only for peers that have cores of
    /// their own.
    #[inline]
    pub fn begin(&mut self) -> Outset {
        let (group, link) = (self.group, &self.group.link);
        if !link.host().allows_background() || link.host().is_crowded() || link.spans_hosts() {
            return Outset::Slow;
        }
        let is_next = group.served.load(Acquire) == self.ticket && self.started.is_none();
        let member = is_next.then(|| group.member.try_take()).flatten();
        let Some(mut member) = member.filter(|_| group.check().is_ok()) else {
            return Outset::Promising;
        };
        // SAFETY: this is the only reference to the request, and it ends before the request does.
        let request = unsafe { &mut *self.request };
        let gist = Gist::of(request);
        // SAFETY: the promise made to `new`.
        match catch_unwind(AssertUnwindSafe(|| unsafe {
            attempt(link, &mut member, request, gist)
        })) {
            Ok(Attempt::Done) => Outset::Done,
            Ok(Attempt::Declined) => Outset::Promising,
            Ok(Attempt::Begun) => {
                let call = Call::resume(link, &mut member, request);
                self.running = Some(Running { group, call, member });
                Outset::Promising
            }
            Err(_) => {
                group.fail(group.own_panic().in_call(link.completed(link.rank()) + 1));
                Outset::Slow
            }
        }
    }

    fn request(&self) -> &Request<'static> {
        match &self.running {
            Some(running) => running.call.request(),
            // SAFETY: nothing else refers to the request now.
            None => unsafe { &*self.request },
        }
    }

    pub fn operation(&self) -> Operation {
        self.request().operation
    }

    pub fn facts(&self) -> Facts {
        let Self { group, running, .. } = self;
        let call = running.as_ref().map_or_else(|| group.calls_begun(), |r| r.call.number);
        group.facts(self.request(), call)
    }

    /// The rows that the finished call gave this rank, if it splits.
    pub fn rows(&mut self) -> Range<usize> {
        self.running = None;
        // SAFETY: nothing else refers to the request now.
        unsafe { (*self.request).rows.clone() }
    }
}

impl Drop for Queued {
    fn drop(&mut self) {
        self.running = None;
        // SAFETY: it came from a box, and nothing refers to it now.
        drop(unsafe { Box::from_raw(self.request) });
        self.group.served.fetch_add(1, AcqRel);
    }
}

impl Task for Queued {
    fn advance(&mut self) -> Result<Progress> {
        if let Some(running) = &mut self.running {
            return running.advance();
        }
        let group = self.group;
        if group.served.load(Acquire) != self.ticket {
            return Ok(Progress::Stuck);
        }
        // SAFETY: this is the only reference to the request, and it ends before the request does.
        let request = unsafe { &mut *self.request };
        let mut member = group.take_member(request.operation, request.site)?;
        if let Some(time) = self.started {
            group.arrive(time);
        }
        let call = Call::start(&group.link, &mut member, request);
        self.running = Some(Running { group, call, member });
        Ok(Progress::Moved)
    }

    fn settle(&mut self) {
        self.running.iter_mut().for_each(Task::settle);
    }

    fn inspect(&mut self, waited: Duration) -> Option<Error> {
        self.running.as_mut()?.inspect(waited)
    }

    /// Until it begins, it needs only what the calls before it need.
    fn needs(&self) -> Option<Needs> {
        self.running.as_ref().map_or(Some(self.group.needs([], true)), Task::needs)
    }

    fn describe(&self) -> String {
        self.running.as_ref().map_or("a non-blocking collective".into(), Task::describe)
    }

    fn abandon(&mut self, error: Error) -> Error {
        match &mut self.running {
            Some(running) => running.abandon(error),
            None => self.group.fail(error),
        }
    }

    fn place(&self) -> Option<(Lane, u64)> {
        Some((Lane::Collectives, self.ticket))
    }
}
