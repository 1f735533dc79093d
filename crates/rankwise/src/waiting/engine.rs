//! A rank's non-blocking calls, and the thread that moves them while the rank computes.
//!
//! A thread that waits for one of them runs them all itself, and the progress thread stands aside.
//! So waiting costs no hand-over between threads.

use super::deadlock::merge;
use super::jobs::{Entry, Heads, Job, Jobs, Key, Keys, Lane};
use super::{Lineage, Progress, Task, wait};
use crate::group::{Group, lock};
use crate::{Error, ErrorKind, Result};
use rankwise_transport::platform::Instant;
use rankwise_transport::{Alarm, Endpoint, Needs, Waiter};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::Thread;
use std::time::Duration;

/// The steps that a call takes as it is started. Small ones need no more, and no other thread.
const FIRST_STEPS: usize = 4;
/// Waking the progress thread, and taking a call back from it, costs about this much.
const HAND_OVER: Duration = Duration::from_micros(3);

pub(crate) struct Engine {
    endpoint: Arc<Endpoint>,
    jobs: Mutex<Jobs>,
    /// New jobs go here first, so that starting one does not wait for a turn of all the others.
    arrivals: Mutex<Vec<(Key, Entry)>>,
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
            jobs: Mutex::default(),
            arrivals: Mutex::default(),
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

    fn jobs(&self) -> MutexGuard<'_, Jobs> {
        let mut jobs = lock(&self.jobs);
        let arrivals = std::mem::take(&mut *lock(&self.arrivals));
        jobs.extend(arrivals);
        jobs
    }

    fn unpark(&self) {
        lock(&self.thread).iter().for_each(Thread::unpark);
    }

    /// Has the progress thread look at the jobs again.
    pub fn stir(&self) {
        self.unpark();
        self.endpoint.rouse();
    }

    /// Takes on a job, and gives the key by which to wait for it. If it `may_linger`, it is a collective
    /// whose peers tend to arrive together, and worth going on with for as long as a hand-over takes.
    pub fn start(
        self: &Arc<Self>,
        group: Arc<Group>,
        mut job: Box<dyn Job>,
        may_linger: bool,
    ) -> Key {
        let (lane, place) = job.task().place().expect("a job is in a queue");
        let key = Key::new(&group, lane, place);
        self.moves.fetch_add(1, Relaxed);
        let mut entry = Entry { job, group, obstacle: None, stuck_since: None };
        let mut steps = std::iter::repeat_with(|| entry.advance()).take(FIRST_STEPS);
        let mut last = steps.find(|step| !matches!(step, Ok(Progress::Moved)));
        if matches!(last, None | Some(Ok(Progress::Stuck))) && may_linger && self.seems_idle() {
            let start = Instant::now();
            let mut steps = std::iter::repeat_with(|| entry.advance());
            last = steps.find(|step| {
                matches!(step, Ok(Progress::Done) | Err(_)) || start.elapsed() > HAND_OVER
            });
        }
        let outcome = match last {
            Some(Ok(Progress::Done)) => Ok(()),
            Some(Err(error)) => Err(error),
            _ => match self.ensure_thread() {
                Ok(()) => {
                    entry.job.task().settle();
                    lock(&self.arrivals).push((key, entry));
                    self.stir();
                    return key;
                }
                Err(error) => Err(entry.job.task().abandon(error)),
            },
        };
        entry.finish(outcome)();
        // The next collective in the queue may have been started by another thread meanwhile.
        self.endpoint.rouse();
        key
    }

    fn seems_idle(&self) -> bool {
        self.jobs.try_lock().is_ok_and(|jobs| jobs.is_empty()) && lock(&self.arrivals).is_empty()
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

    /// Gives one step to each job that can move and is `among` these. `Done` if none that is
    /// `wanted` is left.
    fn turn(&self, among: &Keys, wanted: &Keys) -> Progress {
        let (mut jobs, mut heads) = (self.jobs(), Heads::of(among));
        let (mut ended, mut moved) = (Vec::new(), false);
        while let Some((key, entry)) = heads.next(&mut jobs) {
            match entry.advance() {
                Ok(Progress::Stuck) => {}
                Ok(Progress::Moved) => moved = true,
                outcome => ended.extend(jobs.remove(&key).map(|e| e.finish(outcome.map(drop)))),
            }
        }
        moved |= !ended.is_empty();
        self.moves.fetch_add(moved.into(), Relaxed);
        let done = jobs.range(wanted.clone()).next().is_none();
        drop(jobs);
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

    /// Gives the job, or the one that it is behind, one step, for a thread that only passes by. With no progress
    /// thread, nothing else would move the other queues, so they get one too.
    pub fn poke(&self, key: Key) {
        let others = (!self.endpoint.host().allows_background()).then_some(Key::ALL);
        for keys in [key..=key].into_iter().chain(others) {
            self.poll(&keys);
            self.turn(&keys, &keys);
            self.settle(&keys);
        }
    }

    /// Where there can be no progress thread, a rank that is stuck in another call does its work.
    /// Says whether a job moved.
    pub(super) fn stand_in(&self) -> bool {
        !self.is_idle() && {
            let progress = self.turn(&Key::ALL, &Key::ALL);
            self.settle(&Key::ALL);
            progress != Progress::Stuck
        }
    }

    pub(super) fn is_idle(&self) -> bool {
        self.jobs().is_empty()
    }

    fn poll(&self, keys: &Keys) {
        let (mut jobs, mut heads) = (self.jobs(), Heads::of(keys));
        while let Some((_, entry)) = heads.next(&mut jobs) {
            if entry.group.link.spans_hosts() {
                entry.group.link.poll(None);
                break;
            }
        }
    }

    fn settle(&self, keys: &Keys) {
        Heads::of(keys).map(&mut self.jobs(), |task| task.settle());
    }

    /// A job that is found stuck for the first time is taken to have `waited` already.
    pub(super) fn inspect(&self, waited: Duration) {
        let (mut jobs, mut heads, now) = (self.jobs(), Heads::of(&Key::ALL), Instant::now());
        while let Some((key, entry)) = heads.next(&mut jobs) {
            let since = *entry.stuck_since.get_or_insert(now.checked_sub(waited).unwrap_or(now));
            entry.obstacle = entry.group.obstacle(entry.job.task(), now - since);
            if entry.obstacle.is_none() && entry.group.timeout().is_some() {
                let overdue = overdue(&mut jobs, key, since, now);
                jobs.entry(key).and_modify(|entry| entry.obstacle = overdue);
            }
        }
    }

    /// A job needs what the first in its queue does.
    fn needs(&self, keys: &Keys) -> Option<Needs> {
        merge(Heads::of(keys).map(&mut self.jobs(), |task| task.needs()).into_iter())
    }

    /// How many moves the jobs have made, and whom they need, after one more try.
    pub(super) fn survey(&self) -> (u64, Option<Needs>) {
        self.poll(&Key::ALL);
        self.turn(&Key::ALL, &Key::ALL);
        self.settle(&Key::ALL);
        let needs = self.needs(&Key::ALL);
        (self.moves.load(Relaxed), needs)
    }

    /// The progress thread. It never yields: it would get the core back only after a time slice.
    fn serve(&self) {
        let _enrolled = Lineage::enrol_servant();
        let (mut waiter, mut tired, mut alarm) = (Waiter::new(), false, None::<Alarm>);
        while !self.closed.load(SeqCst) {
            let progress = if self.helpers.load(SeqCst) > 0 {
                Progress::Done
            } else {
                self.turn(&Key::ALL, &Key::ALL)
            };
            if progress == Progress::Done {
                std::thread::park();
            }
            if progress != Progress::Stuck {
                (waiter, tired, alarm) = (Waiter::new(), false, None);
            } else if !tired && waiter.spin(self.endpoint.host()) {
                self.poll(&Key::ALL);
            } else {
                tired = true;
                self.settle(&Key::ALL);
                match alarm.take() {
                    Some(alarm) => alarm.sleep(),
                    None => {
                        alarm = Some(Alarm::set(&self.endpoint, None));
                        self.inspect(Duration::ZERO);
                    }
                }
            }
        }
    }

    /// Runs the jobs on this thread until none that is `wanted`, of the group's, is left.
    fn help(&self, group: &Group, wanted: Keys) {
        if self.jobs().range(wanted.clone()).next().is_none() {
            return;
        }
        self.helpers.fetch_add(1, SeqCst);
        // An error fails the group, and then its jobs end at their next step.
        while wait(group, &mut Helper { engine: self, group, wanted: &wanted }).is_err() {}
        self.helpers.fetch_sub(1, SeqCst);
        if !self.is_idle() {
            self.settle(&Key::ALL);
            self.stir();
        }
    }

    pub fn finish_job(&self, group: &Group, key: Key) {
        self.help(group, key..=key);
    }

    #[cold]
    pub fn finish_collectives(&self, group: &Group) {
        self.help(group, Key::new(group, Lane::Collectives, 0).queue());
    }

    /// Finishes the group's collectives and sends, which peers may be counting on.
    pub fn flush(&self, group: &Group) {
        let last = Key::new(group, Lane::Sends(usize::MAX), u64::MAX);
        self.help(group, Key::new(group, Lane::Collectives, 0)..=last);
    }

    pub fn drain(&self, group: &Group) {
        self.help(group, Key::of_group(group));
    }

    pub fn has_work(&self, group: &Group) -> bool {
        self.jobs().range(Key::of_group(group)).next().is_some()
    }
}

/// The time-out of the job at `key`, which has been stuck `since` then, or of one that it stands for.
/// No thread waits for a future, so its time is kept here.
fn overdue(jobs: &mut Jobs, key: Key, since: Instant, now: Instant) -> Option<Error> {
    let task = jobs.get_mut(&key)?.job.task();
    let (is_unserved, leads) = (task.is_unserved(), task.overtakers().is_some());
    let queue = jobs.range_mut(key..=if leads { *key.queue().end() } else { key });
    let awaited = queue.filter_map(|(&key, entry)| {
        let awaited = entry.job.awaited_since()?;
        (entry.job.task().is_unserved() == is_unserved).then_some((awaited, key))
    });
    // A receive waits for a message of its own, and any other job for the first in its queue.
    let (awaited, oldest) = awaited.min()?;
    let (key, since) = if is_unserved { (oldest, awaited) } else { (key, since.max(awaited)) };
    let entry = jobs.get_mut(&key)?;
    entry.group.time_out(entry.job.task(), now - since.min(now))
}

/// Waiting for some of the jobs, as a task.
struct Helper<'a> {
    engine: &'a Engine,
    group: &'a Group,
    wanted: &'a Keys,
}

impl Task for Helper<'_> {
    fn advance(&mut self) -> Result<Progress> {
        Ok(self.engine.turn(&Key::ALL, self.wanted))
    }

    fn settle(&mut self) {
        self.engine.settle(&Key::ALL);
    }

    fn inspect(&mut self, waited: Duration) -> Option<Error> {
        self.engine.inspect(waited);
        None
    }

    fn needs(&self) -> Option<Needs> {
        self.engine.needs(self.wanted)
    }

    fn is_unserved(&self) -> bool {
        !Heads::of(self.wanted)
            .map(&mut self.engine.jobs(), |task| task.is_unserved())
            .contains(&false)
    }

    fn describe(&self) -> String {
        let mut jobs = self.engine.jobs();
        let first = Heads::of(self.wanted).next(&mut jobs);
        first.map(|(_, entry)| entry.job.task().describe()).unwrap_or_default()
    }

    /// The error goes through the job that it is about, which adds the number of its call.
    fn abandon(&mut self, error: Error) -> Error {
        let mut jobs = self.engine.jobs();
        match Heads::of(self.wanted).next(&mut jobs) {
            Some((_, entry)) => entry.job.task().abandon(error),
            None => self.group.fail(error),
        }
    }
}
