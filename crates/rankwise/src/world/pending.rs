//! The handle of a non-blocking call, and the job behind it.

use super::World;
use crate::Result;
use crate::group::{Group, Hold, forked, lock};
use crate::observe::{Facts, Followed, Label, Late, Span};
use crate::raw::Site;
use crate::waiting::{Epilogue, Job, Key, Outset, Task};
use rankwise_transport::platform::Instant;
use std::fmt;
use std::pin::Pin;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Mutex, OnceLock};
use std::task::{Context, Poll, Waker};

/// A call's buffers, and what its task has found once that has ended.
struct Makings<B, F, T> {
    buffers: B,
    found: Option<Result<F>>,
    finish: fn(B, F, &Group) -> Result<T>,
}

/// Makes a call's result, on the thread that takes it.
trait Finish<T>: Send {
    fn finish(self: Box<Self>, group: &Group) -> Result<T>;
}

impl<B: Send, F: Send, T> Finish<T> for Makings<B, F, T> {
    fn finish(self: Box<Self>, group: &Group) -> Result<T> {
        (self.finish)(self.buffers, self.found.expect("nobody waits for it")?, group)
    }
}

type Deferred<T> = Box<dyn Finish<T>>;

struct Slot<T> {
    state: Mutex<(Option<Deferred<T>>, Option<Waker>)>,
    ended: AtomicBool,
    unwanted: AtomicBool,
    polled: OnceLock<Instant>,
    /// Whom the call needed last, if calls are being recorded.
    late: OnceLock<Late>,
}

enum Course<T> {
    /// The call ended as it was started.
    Ended(Mutex<Option<Deferred<T>>>),
    Job(Arc<Slot<T>>, Key),
}

/// A call that goes on while the rank does something else. It owns its arrays, and gives them
/// back with its result: [`wait`](Pending::wait) for that, or `.await` it.
///
/// If it is dropped, the call still goes on, and the world waits for it when that is dropped. Only
/// a receive that no message has been matched to is taken back.
#[must_use = "a non-blocking call's result and error come from `wait` or `.await`"]
pub struct Pending<T> {
    course: Course<T>,
    group: Hold,
    /// The record of an `.await` that has begun.
    awaited: Option<Span>,
}

impl<T> Pending<T> {
    fn take(&self) -> Option<Result<T>> {
        let deferred = match &self.course {
            Course::Ended(deferred) => lock(deferred).take(),
            Course::Job(slot, _) => lock(&slot.state).0.take(),
        };
        Some(deferred?.finish(&self.group))
    }

    /// Ends the record of a wait for this call.
    fn record(&self, span: Option<Span>, result: &Result<T>) {
        if let (Some(span), Course::Job(slot, _)) = (span, &self.course) {
            let late = slot.late.get().copied();
            span.end(&Facts { late, ..Facts::default() }, result.as_ref().err());
        }
    }

    /// Whether [`wait`](Pending::wait) would return at once.
    pub fn is_done(&self) -> bool {
        let Course::Job(slot, key) = &self.course else { return true };
        let done = || self.group.link.host().is_inherited() || slot.ended.load(Acquire);
        done() || {
            self.group.rank.engine.poke(*key);
            done()
        }
    }

    /// Waits for the call to end. The group's time-out counts from here, or from the first poll.
    #[track_caller]
    pub fn wait(self) -> Result<T> {
        self.wait_shared().expect("`.await` has not taken the result")
    }

    /// [`wait`](Pending::wait) for any number of threads. All but one of them get `None`.
    #[track_caller]
    pub fn wait_shared(&self) -> Option<Result<T>> {
        if self.group.link.host().is_inherited() {
            return Some(Err(forked()));
        }
        let span = self.group.begin_span(Label::blocking("wait", Site::caller()), Facts::default);
        if let Course::Job(_, key) = self.course {
            self.group.rank.engine.finish_job(&self.group, key);
        }
        let result = self.take()?;
        self.record(span, &result);
        Some(result)
    }

    /// Has `waker`, in place of any earlier one, woken when the call ends. It may be woken sooner,
    /// and is not if the call has ended already. The group's time-out counts from here.
    pub fn notify(&self, waker: &Waker) {
        let Course::Job(slot, key) = &self.course else { return };
        if self.group.link.host().is_inherited() {
            return;
        }
        slot.polled.get_or_init(Instant::now);
        lock(&slot.state).1 = Some(waker.clone());
        if !self.group.link.host().allows_background() {
            self.group.rank.engine.poke(*key);
            waker.wake_by_ref();
        }
    }
}

impl<T> Future for Pending<T> {
    type Output = Result<T>;

    #[track_caller]
    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Result<T>> {
        if self.group.link.host().is_inherited() {
            return Poll::Ready(Err(forked()));
        }
        self.notify(context.waker());
        let label = Label::awaited(Site::caller());
        let span = self.awaited.take().or_else(|| self.group.begin_span(label, Facts::default));
        let Some(result) = self.take() else {
            self.awaited = span;
            return Poll::Pending;
        };
        self.record(span, &result);
        Poll::Ready(result)
    }
}

impl<T> Drop for Pending<T> {
    fn drop(&mut self) {
        let Course::Job(slot, key) = &self.course else { return };
        slot.unwanted.store(true, Relaxed);
        // A receive must be taken back before a later one is posted behind it.
        if Arc::strong_count(slot) > 1 && !self.group.link.host().is_inherited() {
            self.group.rank.engine.poke(*key);
        }
    }
}

impl<T> fmt::Debug for Pending<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Pending").finish_non_exhaustive()
    }
}

/// A task that can run in the background.
pub(super) trait Background: Task + 'static {
    /// What it has found out, besides the data.
    type Found: Send + 'static;

    /// Takes any short cut that it has.
    fn begin(&mut self) -> Outset {
        Outset::Slow
    }

    fn found(&mut self) -> Self::Found;

    /// The name of its blocking form.
    fn name(&self) -> &'static str;

    fn facts(&self) -> Facts;

    /// Ends it early, if it has had no effect yet.
    fn cancel(&mut self) -> bool {
        false
    }
}

/// A task, and the boxed buffers that it borrows.
struct Owning<K: Background, B, T> {
    task: Followed<'static, K>,
    span: Option<Span>,
    makings: *mut Makings<B, K::Found, T>,
    slot: Arc<Slot<T>>,
    cancelled: bool,
}

// SAFETY: a task's pointers lead into the buffers, which may be sent, and into its group.
unsafe impl<K: Background, B: Send, T> Send for Owning<K, B, T> {}

impl<K: Background, B: Send + 'static, T: 'static> Job for Owning<K, B, T> {
    fn task(&mut self) -> &mut dyn Task {
        &mut self.task
    }

    fn is_cancelled(&mut self) -> bool {
        self.cancelled = self.slot.unwanted.load(Relaxed) && self.task.task.cancel();
        self.cancelled
    }

    fn awaited_since(&self) -> Option<Instant> {
        self.slot.polled.get().copied()
    }

    fn finish(self: Box<Self>, outcome: Result<()>) -> Epilogue {
        let Self { task: Followed { mut task, late, .. }, span, makings, slot, cancelled } = *self;
        if let Some(span) = span {
            // The rank was not held up, unless it waits: so the blame goes to the wait.
            let facts = task.facts();
            facts.late.or(late).inspect(|&late| _ = slot.late.set(late));
            span.end(&Facts { late: None, ..facts }, outcome.as_ref().err());
        }
        let found = (!cancelled).then(|| outcome.map(|()| task.found()));
        drop(task);
        // SAFETY: it came from a box, and the task was all that referred to it.
        let mut makings = unsafe { Box::from_raw(makings) };
        makings.found = found;
        let mut state = lock(&slot.state);
        state.0 = Some(makings);
        slot.ended.store(true, Release);
        let waker = state.1.take();
        drop(state);
        Box::new(move || {
            waker.into_iter().for_each(Waker::wake);
            drop(slot);
        })
    }
}

impl World {
    /// Starts the task that `make` gives for `buffers`.
    ///
    /// # Safety
    ///
    /// The references that `make` gets are not really `'static`: it keeps them only in the task.
    #[track_caller]
    pub(super) unsafe fn start<K: Background, B: Send + 'static, T: 'static>(
        &self,
        buffers: B,
        make: impl FnOnce(&'static Group, &'static mut B) -> Result<K>,
        finish: fn(B, K::Found, &Group) -> Result<T>,
    ) -> Result<Pending<T>> {
        self.group.enter().check()?;
        let makings = Box::into_raw(Box::new(Makings { buffers, found: None, finish }));
        // SAFETY: the engine keeps the group for as long as the job, which drops the task before
        // the buffers. If there is no task, nothing refers to them.
        let (group, mut task) = unsafe {
            let group = &*std::ptr::from_ref::<Group>(&self.group);
            let task = make(group, &mut (*makings).buffers);
            (group, task.inspect_err(|_| drop(Box::from_raw(makings)))?)
        };
        let outset = task.begin();
        if outset == Outset::Done {
            let found = task.found();
            drop(task);
            // The next collective in the queue may have been started by another thread meanwhile.
            group.rank.endpoint.rouse();
            // SAFETY: it came from a box, and the task was all that referred to it.
            let mut makings = unsafe { Box::from_raw(makings) };
            makings.found = Some(Ok(found));
            let course = Course::Ended(Mutex::new(Some(makings)));
            return Ok(Pending { course, group: self.group.clone(), awaited: None });
        }
        let task = Followed::<K>::new(group, task);
        let label = Label::started(task.task.name(), Site::caller());
        let span = group.begin_span(label, || task.task.facts());
        let slot = Arc::new(Slot {
            state: Mutex::new((None, None)),
            ended: AtomicBool::new(false),
            unwanted: AtomicBool::new(false),
            polled: OnceLock::new(),
            late: OnceLock::new(),
        });
        let job = Owning { task, span, makings, slot: Arc::clone(&slot), cancelled: false };
        let key =
            group.rank.engine.start(self.group.share(), Box::new(job), outset == Outset::Promising);
        Ok(Pending { course: Course::Job(slot, key), group: self.group.clone(), awaited: None })
    }
}
