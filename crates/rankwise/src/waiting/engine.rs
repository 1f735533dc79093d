//! A rank's non-blocking calls, and the thread that moves them while the rank computes.
//!
//! A thread that waits for one of them runs them all itself, and the progress thread stands aside.
//! So waiting costs no hand-over between threads.

use super::deadlock::merge;
use super::{Lineage, Progress, Task, wait};
use crate::group::{Group, lock};
use crate::{Error, ErrorKind, Result};
use rankwise_transport::{Alarm, Endpoint, Needs, Waiter};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::thread::Thread;
use std::time::{Duration, Instant};

/// The steps that a call takes as it is started. Small ones need no more, and no other thread.
const FIRST_STEPS: usize = 4;

/// What remains to be done when a job has ended, outside the engine's lock: it may run user code.
pub(crate) type Epilogue = Box<dyn FnOnce() + Send>;

/// A task, with the buffers that it works on and the place for its result.
pub(crate) trait Job: Send {
    fn task(&mut self) -> &mut dyn Task;

    /// Ends the task if nobody wants it any more and it can be taken back.
    fn is_cancelled(&mut self) -> bool;

    /// Drops the task, and stores the result.
    fn finish(self: Box<Self>, outcome: Result<()>) -> Epilogue;
}

struct Entry {
    /// Before the group, which it refers to.
    job: Box<dyn Job>,
    group: Arc<Group>,
    id: u64,
    obstacle: Option<Error>,
    stuck_since: Option<Instant>,
}

impl Entry {
    /// An error or `Done` ends the job.
    fn advance(&mut self) -> Result<Progress> {
        if self.job.is_cancelled() {
            return Ok(Progress::Done);
        }
        let (group, task) = (&self.group, self.job.task());
        let attempt = AssertUnwindSafe(|| group.check().and_then(|()| task.advance()));
        let progress = catch_unwind(attempt).unwrap_or_else(|_| Err(group.own_panic()));
        match (progress, self.obstacle.take()) {
            (Err(error), _) | (Ok(Progress::Stuck), Some(error)) => Err(task.abandon(error)),
            (Ok(Progress::Stuck), None) => Ok(Progress::Stuck),
            (moved, _) => {
                self.stuck_since = None;
                moved
            }
        }
    }

    fn finish(self, outcome: Result<()>) -> Epilogue {
        let (epilogue, group) = (self.job.finish(outcome), self.group);
        Box::new(move || {
            epilogue();
            drop(group);
        })
    }
}

pub(crate) struct Engine {
    endpoint: Arc<Endpoint>,
    entries: Mutex<Vec<Entry>>,
    started: AtomicU64,
    moves: AtomicU64,
    /// The threads that run the jobs in place of the progress thread.
    helpers: AtomicUsize,
    thread: Mutex<Option<Thread>>,
    closed: AtomicBool,
}

impl Engine {
    pub(super) fn new(endpoint: &Arc<Endpoint>) -> Arc<Self> {
        Arc::new(Self {
            endpoint: Arc::clone(endpoint),
            entries: Mutex::default(),
            started: AtomicU64::new(0),
            moves: AtomicU64::new(0),
            helpers: AtomicUsize::new(0),
            thread: Mutex::default(),
            closed: AtomicBool::new(false),
        })
    }

    pub(super) fn close(&self) {
        if !self.endpoint.host().is_inherited() {
            self.closed.store(true, SeqCst);
            self.unpark();
        }
    }

    fn unpark(&self) {
        lock(&self.thread).iter().for_each(Thread::unpark);
    }

    /// Has the progress thread look at the jobs again.
    pub fn stir(&self) {
        self.unpark();
        self.endpoint.rouse();
    }

    /// Takes on a job, and gives the number by which to wait for it.
    pub fn start(self: &Arc<Self>, group: Arc<Group>, job: Box<dyn Job>) -> u64 {
        let id = self.started.fetch_add(1, Relaxed);
        self.moves.fetch_add(1, Relaxed);
        let mut entry = Entry { job, group, id, obstacle: None, stuck_since: None };
        let mut steps = std::iter::repeat_with(|| entry.advance()).take(FIRST_STEPS);
        let outcome = match steps.find(|step| !matches!(step, Ok(Progress::Moved))) {
            Some(Ok(Progress::Done)) => Ok(()),
            Some(Err(error)) => Err(error),
            _ => match self.ensure_thread() {
                Ok(()) => {
                    entry.job.task().settle();
                    lock(&self.entries).push(entry);
                    self.stir();
                    return id;
                }
                Err(error) => Err(entry.job.task().abandon(error)),
            },
        };
        entry.finish(outcome)();
        // The next collective in the queue may have been started by another thread meanwhile.
        self.endpoint.rouse();
        id
    }

    fn ensure_thread(self: &Arc<Self>) -> Result<()> {
        let mut thread = lock(&self.thread);
        if thread.is_none() && self.endpoint.host().allows_background() {
            let (engine, builder) =
                (Arc::clone(self), std::thread::Builder::new().name("rankwise".into()));
            let started = builder
                .stack_size(crate::world::STACK_BYTES)
                .spawn(move || engine.serve())
                .map_err(|cause| {
                    Error::new(
                        ErrorKind::Resources,
                        None,
                        format!("cannot start a progress thread: {cause}"),
                    )
                })?;
            *thread = Some(started.thread().clone());
        }
        Ok(())
    }

    /// Gives each job one step. `Done` if none that is `wanted` is left.
    fn turn(&self, wanted: impl Fn(&mut Entry) -> bool) -> Progress {
        let (mut entries, mut ended, mut moved) = (lock(&self.entries), Vec::new(), false);
        let mut index = 0;
        while let Some(entry) = entries.get_mut(index) {
            match entry.advance() {
                Ok(Progress::Stuck) => index += 1,
                Ok(Progress::Moved) => (index, moved) = (index + 1, true),
                outcome => ended.push(entries.remove(index).finish(outcome.map(drop))),
            }
        }
        moved |= !ended.is_empty();
        self.moves.fetch_add(moved.into(), Relaxed);
        let done = !entries.iter_mut().any(wanted);
        drop(entries);
        if !ended.is_empty() {
            self.endpoint.rouse();
            ended.into_iter().for_each(|epilogue| epilogue());
        }
        match (done, moved) {
            (true, _) => Progress::Done,
            (false, true) => Progress::Moved,
            (false, false) => Progress::Stuck,
        }
    }

    /// Gives each job one step, for a thread that only passes by.
    pub fn poke(&self) {
        self.poll();
        if self.turn(|_| true) != Progress::Done {
            self.settle();
        }
    }

    fn poll(&self) {
        if let Some(entry) = lock(&self.entries).iter().find(|entry| entry.group.link.spans_hosts())
        {
            entry.group.link.poll(None);
        }
    }

    fn settle(&self) {
        lock(&self.entries).iter_mut().for_each(|entry| entry.job.task().settle());
    }

    fn inspect(&self) {
        let now = Instant::now();
        for entry in lock(&self.entries).iter_mut() {
            // Waits are not timed here until they are inspected, so this one has its spin behind it.
            let waited = now - *entry.stuck_since.get_or_insert(now);
            entry.obstacle = entry.group.obstacle(entry.job.task(), waited);
        }
    }

    fn needs(&self, wanted: impl Fn(&mut Entry) -> bool) -> Option<Needs> {
        let mut entries = lock(&self.entries);
        merge(
            entries.iter_mut().filter_map(|entry| wanted(entry).then(|| entry.job.task().needs())),
        )
    }

    /// How many moves the jobs have made, and whom they need, after one more try.
    pub(super) fn survey(&self) -> (u64, Option<Needs>) {
        self.poke();
        let needs = self.needs(|_| true);
        (self.moves.load(Relaxed), needs)
    }

    /// The progress thread. It never yields: it would get the core back only after a time slice.
    fn serve(&self) {
        let _enrolled = Lineage::enrol_servant();
        let (mut waiter, mut tired, mut alarm) = (Waiter::new(), false, None::<Alarm>);
        while !self.closed.load(SeqCst) {
            let progress =
                if self.helpers.load(SeqCst) > 0 { Progress::Done } else { self.turn(|_| true) };
            if progress == Progress::Done {
                std::thread::park();
            }
            if progress != Progress::Stuck {
                (waiter, tired, alarm) = (Waiter::new(), false, None);
            } else if !tired && waiter.spin(self.endpoint.host()) {
                self.poll();
            } else {
                tired = true;
                self.settle();
                match alarm.take() {
                    Some(alarm) => alarm.sleep(),
                    None => {
                        alarm = Some(Alarm::set(&self.endpoint, None));
                        self.inspect();
                    }
                }
            }
        }
    }

    /// Runs the jobs on this thread until none of the group's that is `wanted` is left.
    fn help(&self, group: &Group, wanted: impl Fn(&mut Entry) -> bool) {
        let wanted = |entry: &mut Entry| std::ptr::eq(&*entry.group, group) && wanted(entry);
        if !lock(&self.entries).iter_mut().any(wanted) {
            return;
        }
        self.helpers.fetch_add(1, SeqCst);
        // An error fails the group, and then its jobs end at their next step.
        while wait(group, &mut Helper { engine: self, group, wanted: &wanted }).is_err() {}
        self.helpers.fetch_sub(1, SeqCst);
        if !lock(&self.entries).is_empty() {
            self.settle();
            self.stir();
        }
    }

    pub fn finish_job(&self, group: &Group, id: u64) {
        self.help(group, |entry| entry.id == id);
    }

    #[cold]
    pub fn finish_collectives(&self, group: &Group) {
        self.help(group, |entry| entry.job.task().is_collective());
    }

    pub fn drain(&self, group: &Group) {
        self.help(group, |_| true);
    }

    pub fn has_work(&self, group: &Group) -> bool {
        lock(&self.entries).iter().any(|entry| std::ptr::eq(&*entry.group, group))
    }
}

/// Waiting for some of the jobs, as a task.
struct Helper<'a> {
    engine: &'a Engine,
    group: &'a Group,
    wanted: &'a dyn Fn(&mut Entry) -> bool,
}

impl Task for Helper<'_> {
    fn advance(&mut self) -> Result<Progress> {
        Ok(self.engine.turn(self.wanted))
    }

    fn settle(&mut self) {
        self.engine.settle();
    }

    fn inspect(&mut self, waited: Duration) -> Option<Error> {
        for entry in lock(&self.engine.entries).iter_mut() {
            entry.stuck_since = entry.stuck_since.or_else(|| Instant::now().checked_sub(waited));
        }
        self.engine.inspect();
        None
    }

    /// A collective that has not begun needs what those before it do.
    fn needs(&self) -> Option<Needs> {
        let own = self.engine.needs(self.wanted)?;
        let earlier = |entry: &mut Entry| {
            std::ptr::eq(&*entry.group, self.group) && entry.job.task().is_collective()
        };
        if own.ranks.is_empty() { self.engine.needs(earlier) } else { Some(own) }
    }

    fn describe(&self) -> String {
        let mut entries = lock(&self.engine.entries);
        let first = entries
            .iter_mut()
            .find_map(|entry| (self.wanted)(entry).then(|| entry.job.task().describe()));
        first.unwrap_or_default()
    }

    fn abandon(&mut self, error: Error) -> Error {
        self.group.fail(error)
    }
}
