//! A rank's side of a group: runs calls to their end, and keeps the first error.

use super::call::Call;
use super::diagnose::name_ranks;
use super::exclusive::Exclusive;
use super::express::{self, Attempt};
use super::{Member, Progress};
use crate::raw::{Operation, Request, Site, Tuning};
use crate::world::last_panic;
use crate::{Error, ErrorKind, Result};
use rankwise_plan::Route;
use rankwise_transport::{Alarm, Departure, Link, Waiter};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

pub(crate) struct Group {
    /// Before the link, whose region it points into.
    member: Exclusive<Member>,
    pub link: Link,
    error: OnceLock<Error>,
    /// In nanoseconds.
    timeout: AtomicU64,
}

/// Fails the group if an operator panics, so that nobody is left waiting or holding a loan.
struct Unwinding<'a>(&'a Group);

impl Drop for Unwinding<'_> {
    fn drop(&mut self) {
        let rank = self.0.link.rank();
        let text = format!("rank {rank} {}", last_panic());
        self.0.abandon(Error::new(ErrorKind::RankFailed, Some(rank), text));
    }
}

impl Group {
    pub fn new(link: Link) -> Self {
        let member = Exclusive::new(Member::new(&link));
        Self { member, link, error: OnceLock::new(), timeout: AtomicU64::new(u64::MAX) }
    }

    pub fn error(&self) -> Option<&Error> {
        self.error.get()
    }

    pub fn set_timeout(&self, timeout: Option<Duration>) {
        let nanoseconds = timeout.and_then(|timeout| timeout.as_nanos().try_into().ok());
        self.timeout.store(nanoseconds.unwrap_or(u64::MAX), Relaxed);
    }

    /// Makes `error` the group's, unless it has one, and tells the peers. Gives the first error.
    #[cold]
    pub fn fail(&self, error: Error) -> Error {
        let first = self.error.get_or_init(|| {
            let (kind, message) = (error.kind() as u32, error.cause().to_owned());
            self.link.leave(&Departure::GaveUp { kind, culprit: error.rank(), message });
            error
        });
        first.clone()
    }

    /// Fails the group in the middle of a call, and gets this rank's buffers back.
    #[cold]
    fn abandon(&self, error: Error) -> Error {
        let first = self.fail(error);
        self.link.await_borrowers();
        first
    }

    /// Runs a part of a call that reaches the user's code outside the executor.
    #[inline]
    pub fn shielded<R>(&self, part: impl FnOnce() -> R) -> R {
        let unwinding = Unwinding(self);
        let result = part();
        std::mem::forget(unwinding);
        result
    }

    /// Whether the group can be used from here.
    #[inline]
    pub fn check(&self) -> Result<()> {
        if self.link.host().is_inherited() {
            let text =
                "a forked child cannot use its parent's world; call init() for one of its own";
            return Err(Error::new(ErrorKind::InvalidArgument, None, text));
        }
        self.error.get().map_or(Ok(()), |error| Err(error.clone()))
    }

    /// Runs a collective call to its end.
    ///
    /// # Safety
    ///
    /// As for [`World::execute`](crate::World::execute).
    pub unsafe fn execute(&self, request: &mut Request) -> Result<()> {
        // In this order, so that no call can begin after one that another thread has just failed.
        // It would overwrite posts that peers may still be reading.
        let member = self.member.try_take();
        self.check()?;
        let Some(mut member) = member else {
            return Err(self.overlap(request.operation, request.site));
        };
        let (link, member) = (&self.link, &mut *member);
        let unwinding = Unwinding(self);
        // SAFETY: the caller's promise.
        let outcome = match unsafe { express::attempt(link, member, request) } {
            Attempt::Done => Ok(()),
            Attempt::Declined => self.drive(Call::start(link, member, request), member),
            Attempt::Begun => self.drive(Call::resume(link, member, request), member),
        };
        std::mem::forget(unwinding);
        outcome.map_err(|error| self.abandon(error.in_call(member.calls)))
    }

    #[cold]
    fn overlap(&self, operation: Operation, site: Site) -> Error {
        let rank = self.link.rank();
        let text = format!(
            "rank {rank} called {operation} at {site} during another of its collectives in the \
             same group, so their order is unknown"
        );
        self.fail(Error::new(ErrorKind::InvalidArgument, Some(rank), text))
    }

    #[inline(never)]
    fn drive(&self, mut call: Call, member: &mut Member) -> Result<()> {
        let mut waiter = Waiter::new();
        // An alarm that has been set, and the reason to give up that was found after that.
        let mut watch: Option<(Alarm, Option<Error>)> = None;
        loop {
            match call.advance(&self.link, member)? {
                Progress::Done => {
                    self.link.complete(call.number);
                    call.wake_peers(&self.link, member);
                    return Ok(());
                }
                Progress::Moved => (waiter, watch) = (Waiter::new(), None),
                Progress::Stuck if waiter.spin(self.link.host()) => {}
                Progress::Stuck => self.rest(&mut call, member, &mut waiter, &mut watch)?,
            }
        }
    }

    /// One turn of a wait that has outlasted its spin. A reason to give up counts only if the call
    /// is still stuck afterwards: a peer may have done its part and then left.
    #[cold]
    fn rest<'g>(
        &'g self,
        call: &mut Call,
        member: &Member,
        waiter: &mut Waiter,
        watch: &mut Option<(Alarm<'g>, Option<Error>)>,
    ) -> Result<()> {
        call.wake_peers(&self.link, member);
        match watch.take() {
            Some((_, Some(error))) => return Err(error),
            Some((alarm, None)) => alarm.sleep(),
            None if waiter.give_way() => {}
            None => {
                let awaited = call.awaited(member).map(|peer| self.link.members()[peer]);
                let alarm = Alarm::set(self.link.endpoint(), awaited);
                *watch = Some((alarm, self.hopeless(call, waiter.waited())));
            }
        }
        Ok(())
    }

    fn hopeless(&self, call: &Call, waited: Duration) -> Option<Error> {
        let link = &self.link;
        let missed = |peer| {
            let (departure, completed) = (link.departure(peer)?, link.completed(peer));
            (completed < call.number).then_some((peer, departure, completed))
        };
        // A failure is more likely the first cause than a return, which may be its consequence.
        let first =
            (0..link.size()).filter_map(missed).min_by_key(|(_, departure, _)| match departure {
                Departure::GaveUp { .. } => 0,
                Departure::Failed(_) => 1,
                Departure::Finished => 2,
            });
        if let Some((peer, departure, completed)) = first {
            return Some(departed(peer, departure, completed).while_in(call.describe()));
        }
        (waited.as_nanos() > self.timeout.load(Relaxed).into()).then(|| {
            let absent = call.absentees(link);
            let awaited = if absent.is_empty() { "its peers".into() } else { name_ranks(&absent) };
            let (rank, call) = (link.rank(), call.describe());
            let text = format!("rank {rank} waited {waited:.1?} for {awaited} in {call}");
            Error::new(ErrorKind::Timeout, absent.first().copied(), text)
        })
    }

    /// The members have just agreed on `route`.
    pub fn set_route(&self, route: Option<Route>, site: Site) -> Result<()> {
        let member = self.member.try_take();
        member.ok_or_else(|| self.overlap(Operation::SetRoute, site))?.transfer.set_route(route);
        Ok(())
    }

    pub fn tune(&self, tuning: Tuning) {
        let mut member = self.member.try_take().expect("no call is running");
        member.rounds = rankwise_plan::opening(self.link.size(), self.link.rank(), tuning.radix);
        member.tuning = tuning;
    }
}

/// The error of a rank that needs `peer`, which has left after completing so many calls.
fn departed(peer: usize, departure: Departure, completed: u64) -> Error {
    let how = match departure {
        Departure::GaveUp { kind, culprit, message } => {
            return Error::new(ErrorKind::from_code(kind), culprit, message);
        }
        Departure::Failed(how) => how,
        Departure::Finished if completed == 0 => "finished before its first call".into(),
        Departure::Finished => format!("finished after call {completed}"),
    };
    Error::new(ErrorKind::RankFailed, Some(peer), format!("rank {peer} {how}"))
}

impl Drop for Group {
    fn drop(&mut self) {
        self.link.leave(&match std::thread::panicking() {
            true => Departure::Failed(last_panic()),
            false => Departure::Finished,
        });
    }
}
