//! A rank's side of a group: its first error, its life, and the order of its collectives.

mod collectives;
mod composites;
mod exclusive;
mod recorded;
mod recovery;

use crate::executor::Member;
use crate::mail::Office;
use crate::observe::Recorder;
use crate::raw::release_interpreter;
use crate::waiting::Rank;
use crate::world::last_panic;
use crate::{Error, ErrorKind, Result};
pub(crate) use collectives::Queued;
pub(crate) use composites::Handover;
use exclusive::Exclusive;
use rankwise_transport::{Departure, Link};
use std::ops::Deref;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};
use std::time::Duration;

pub(crate) struct Group {
    /// These two come before the link, whose region they point into.
    member: Exclusive<Member>,
    office: Mutex<Office>,
    pub link: Link,
    pub rank: Arc<Rank>,
    pub recorder: Option<&'static Recorder>,
    composites: composites::Composites,
    error: OnceLock<Error>,
    /// In nanoseconds.
    timeout: AtomicU64,
    /// How many non-blocking collectives have been started, and how many of them have ended.
    queued: AtomicU64,
    served: AtomicU64,
    /// How many blocking ones have been recorded.
    recorded: AtomicU64,
    holds: AtomicUsize,
    /// The address of the world in its last call, or 0.
    whereabouts: AtomicUsize,
    /// The groups that this one was split from, and those split from it, at any remove.
    ancestors: Vec<Weak<Group>>,
    descendants: Mutex<Vec<Weak<Group>>>,
}

/// Nothing that these locks guard is left half-changed by a panic.
#[inline]
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.try_lock().ok().unwrap_or_else(|| {
        // The holder may be running an operator, and so waiting for the interpreter.
        release_interpreter();
        mutex.lock().unwrap_or_else(PoisonError::into_inner)
    })
}

/// Adds `group` to a list, which forgets those that are gone before it grows.
fn enlist(list: &Mutex<Vec<Weak<Group>>>, group: &Arc<Group>) {
    let mut list = lock(list);
    if list.len() == list.capacity() {
        list.retain(|listed| listed.strong_count() > 0);
    }
    list.push(Arc::downgrade(group));
}

/// A user's hold on a group: its world, or a pending call. When the last ends, the rank leaves.
pub(crate) struct Hold(Arc<Group>);

impl Hold {
    pub fn new(link: Link, rank: Arc<Rank>, ancestors: Vec<Weak<Group>>) -> Self {
        let group = Arc::new(Group {
            member: Exclusive::new(Member::new(&link)),
            office: Mutex::default(),
            recorder: Recorder::of(link.endpoint()),
            link,
            rank,
            composites: Default::default(),
            error: OnceLock::new(),
            timeout: AtomicU64::new(u64::MAX),
            queued: AtomicU64::new(0),
            served: AtomicU64::new(0),
            recorded: AtomicU64::new(0),
            holds: AtomicUsize::new(1),
            whereabouts: AtomicUsize::new(0),
            ancestors,
            descendants: Mutex::default(),
        });
        for ancestor in group.ancestors.iter().filter_map(Weak::upgrade) {
            enlist(&ancestor.descendants, &group);
        }
        enlist(&group.rank.groups, &group);
        Self(group)
    }

    /// A group made from this one: split from it, or else taking its place.
    pub fn derive(&self, link: Link, split: bool) -> Self {
        let live = |ancestor: &&Weak<Group>| {
            ancestor.upgrade().is_some_and(|a| a.link.recovering().is_none())
        };
        let ancestors = self.ancestors.iter().filter(live).cloned();
        let ancestors = ancestors.chain(split.then(|| Arc::downgrade(&self.0))).collect();
        let derived = Self::new(link, Arc::clone(&self.rank), ancestors);
        derived.set_timeout(self.timeout());
        derived
    }

    /// Another hold on `group`, unless the last has ended.
    pub fn of(group: Arc<Group>) -> Option<Self> {
        let more = |holds| (holds > 0).then_some(holds + 1);
        group.holds.fetch_update(Relaxed, Relaxed, more).ok().map(|_| Self(group))
    }

    /// Opens a user's call. Which threads use a world, and where it lies, show who could end a deadlock.
    #[inline(always)]
    pub fn enter(&self) -> &Group {
        rankwise_transport::mark_thread();
        self.whereabouts.store(std::ptr::from_ref(self).addr(), Relaxed);
        self
    }

    /// A reference that does not keep the rank in the group.
    pub fn share(&self) -> Arc<Group> {
        Arc::clone(&self.0)
    }
}

impl Deref for Hold {
    type Target = Group;

    #[inline]
    fn deref(&self) -> &Group {
        &self.0
    }
}

impl Clone for Hold {
    fn clone(&self) -> Self {
        self.holds.fetch_add(1, Relaxed);
        Self(self.share())
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        if self.holds.fetch_sub(1, AcqRel) > 1 || self.link.host().is_inherited() {
            return;
        }
        let panic = std::thread::panicking().then(last_panic);
        if panic.is_some() && self.rank.engine.has_work(self) {
            self.fail(self.own_panic());
        }
        self.rank.engine.drain(self);
        let readers = std::mem::take(&mut *self.office()).into_readers();
        self.link.leave(&panic.map_or(Departure::Finished, Departure::Failed));
        // SAFETY: the member has left, and its boxes went with the office.
        unsafe { self.link.close_mail(&readers) };
    }
}

/// Fails the group if the user's code panics, so that nobody is left waiting or holding a loan.
struct Unwinding<'a>(&'a Group);

impl Drop for Unwinding<'_> {
    fn drop(&mut self) {
        self.0.fail(self.0.own_panic());
        self.0.link.await_borrowers();
    }
}

impl Group {
    pub fn error(&self) -> Option<&Error> {
        self.error.get()
    }

    /// Where its world lay in its last call. `None` for a group that was split off: programs keep
    /// those in lists, with no thought of other threads.
    pub fn whereabouts(&self) -> Option<usize> {
        Some(self.whereabouts.load(Relaxed)).filter(|&at| at != 0 && self.ancestors.is_empty())
    }

    pub fn office(&self) -> MutexGuard<'_, Office> {
        lock(&self.office)
    }

    pub fn timeout(&self) -> Option<Duration> {
        Some(self.timeout.load(Relaxed)).filter(|&time| time != u64::MAX).map(Duration::from_nanos)
    }

    pub fn set_timeout(&self, timeout: Option<Duration>) {
        let nanoseconds = timeout.and_then(|timeout| timeout.as_nanos().try_into().ok());
        self.timeout.store(nanoseconds.unwrap_or(u64::MAX), Relaxed);
    }

    /// The rank in this group of the one with `number` in its first.
    pub fn rank_of(&self, number: usize) -> Option<usize> {
        self.link.members().iter().position(|&member| member == number)
    }

    /// Makes `error` the group's, unless it has one, and tells the peers. Gives the first error.
    #[cold]
    pub fn fail(&self, error: Error) -> Error {
        let first = self.error.get_or_init(|| {
            let (kind, message) = (error.kind() as u32, error.cause().to_owned());
            self.recorder.inspect(|recorder| recorder.mark_failure(&error));
            self.link.tell_launcher(&error.to_string(), error.rank());
            self.link.leave(&Departure::GaveUp { kind, culprit: error.rank(), message });
            error
        });
        first.clone()
    }

    /// Fails the group for a fault of this rank's own, which `text` goes on to describe.
    #[cold]
    pub fn blame_self(&self, kind: ErrorKind, text: impl std::fmt::Display) -> Error {
        let rank = self.link.rank();
        self.fail(Error::new(kind, Some(rank), format!("rank {rank} {text}")))
    }

    /// See [`World::close`](crate::World::close).
    pub fn close(&self, failure: Option<&str>) {
        if self.link.host().is_inherited() {
            return;
        }
        match failure {
            Some(how) => drop(self.blame_self(ErrorKind::RankFailed, how)),
            None => self.rank.engine.flush(self),
        }
        let departure = failure.map_or(Departure::Finished, |how| Departure::Failed(how.into()));
        // A call on another thread that finds an error takes its loans to be revoked already.
        self.error.get_or_init(|| {
            self.link.leave(&departure);
            closed()
        });
        self.link.leave(&departure);
        self.rank.engine.drain(self);
    }

    /// See [`World::wind_up`](crate::World::wind_up).
    pub fn wind_up(&self) {
        self.rank.engine.flush(self);
        // Another thread's collective may have lent its arrays, and only leaving revokes that.
        let Some(_member) = self.member.try_take() else { return self.close(None) };
        let _ = self.error.set(closed());
        self.rank.engine.drain(self);
    }

    pub fn own_panic(&self) -> Error {
        let rank = self.link.rank();
        Error::new(ErrorKind::RankFailed, Some(rank), format!("rank {rank} {}", last_panic()))
    }

    /// Runs a part of a call that reaches the user's code.
    #[inline(always)]
    pub fn shielded<R>(&self, part: impl FnOnce() -> R) -> R {
        let unwinding = Unwinding(self);
        let result = part();
        std::mem::forget(unwinding);
        result
    }

    /// Whether this is the process that the group belongs to.
    #[inline]
    pub fn check_process(&self) -> Result<()> {
        if self.link.host().is_inherited() { Err(forked()) } else { Ok(()) }
    }

    /// Whether the group can be used from here.
    #[inline(always)]
    pub fn check(&self) -> Result<()> {
        self.check_process()?;
        self.error.get().map_or(Ok(()), |error| Err(error.clone()))
    }

    /// The error of a rank that needs those of `peers` which have left for a reason that `counts`.
    pub fn departure_among(
        &self,
        peers: impl Iterator<Item = usize>,
        counts: impl Fn(usize, &Departure) -> bool,
    ) -> Option<Error> {
        let left = peers.filter_map(|peer| Some((peer, self.link.departure(peer)?)));
        // An error or a failure is more likely the first cause than a return, which may follow from it.
        let (peer, departure) =
            left.filter(|(peer, how)| counts(*peer, how)).min_by_key(|left| match left.1 {
                Departure::GaveUp { .. } => 0,
                Departure::Failed(_) | Departure::Vanished(_) => 1,
                Departure::Finished => 2,
            })?;
        let how = match (departure, self.link.completed(peer)) {
            (Departure::GaveUp { kind, culprit, message }, _) => {
                return Some(Error::new(ErrorKind::from_code(kind), culprit, message));
            }
            (Departure::Finished, 0) => "finished before its first call".into(),
            (Departure::Finished, completed) => format!("finished after call {completed}"),
            (failed, _) => failed.failure()?,
        };
        Some(Error::new(ErrorKind::RankFailed, Some(peer), format!("rank {peer} {how}")))
    }
}

fn closed() -> Error {
    Error::new(ErrorKind::InvalidArgument, None, "this world is closed")
}

#[cold]
pub(crate) fn forked() -> Error {
    let text = "a forked child cannot use its parent's world; call init() for one of its own";
    Error::new(ErrorKind::InvalidArgument, None, text)
}
