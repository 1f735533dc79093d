//! Seeing a call through: by waiting for it here, or in the background in the [`engine`].

mod both;
mod deadlock;
mod engine;
mod jobs;
mod lineage;

use crate::executor::name_ranks;
use crate::group::Group;
use crate::raw::{interpreter, release_interpreter};
use crate::{Error, ErrorKind, Result};
pub(crate) use both::Both;
use deadlock::{Stalled, Watch};
pub(crate) use engine::Engine;
pub(crate) use jobs::{Epilogue, Job, Key, Lane, Outset};
pub(crate) use lineage::Lineage;
use rankwise_transport::platform::HAS_THREADS;
use rankwise_transport::{Alarm, Endpoint, Needs, Waiter};
use std::io::Write;
use std::sync::{Arc, LazyLock, Mutex, Weak};
use std::time::Duration;

/// How long a rank waits before it asks other hosts after the ranks that it needs.
pub(crate) const ENQUIRY: Duration = Duration::from_millis(10);
/// How often a stuck rank looks for a deadlock.
const LOOK: Duration = Duration::from_millis(30);

/// A wait that has lasted this long is reported, once.
static LONG_WAIT: LazyLock<Duration> = LazyLock::new(|| {
    let seconds =
        std::env::var("RANKWISE_LONG_WAIT").ok().and_then(|text| text.trim().parse().ok());
    seconds.map_or(Duration::from_secs(60), |s| {
        Duration::try_from_secs_f64(s).unwrap_or(Duration::MAX)
    })
});

/// What came of an attempt to go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Progress {
    /// Nothing can be done until a peer acts.
    Stuck,
    Moved,
    Done,
}

/// A call that can stop and be resumed.
pub(crate) trait Task {
    /// Does what can be done without waiting.
    fn advance(&mut self) -> Result<Progress>;

    /// Wakes the peers that it has given news to. Called whenever it stops spinning.
    fn settle(&mut self) {}

    /// The one member that it is stuck on, if there is just one.
    fn awaited(&self) -> Option<usize> {
        None
    }

    /// Looks for a reason to give up, just before a sleep. It counts only if the task is still
    /// stuck afterwards: a peer may have done its part and then left.
    fn inspect(&mut self, waited: Duration) -> Option<Error>;

    /// Whom it waits for. `None` if it will move as long as the ranks run.
    fn needs(&self) -> Option<Needs>;

    /// Whether all its moves so far have only cleared the way, and so put off no time-out.
    fn is_unserved(&self) -> bool {
        false
    }

    /// As "call 3, barrier, at src/main.rs:7".
    fn describe(&self) -> String;

    /// Gives up, and leaves its buffers safe to free. Gives the error for the user.
    fn abandon(&mut self, error: Error) -> Error;

    /// Whether it goes on though its group has an error, and has no time-out.
    fn outlives_failure(&self) -> bool {
        false
    }

    /// The queue that it is in, and its place there.
    fn place(&self) -> Option<(Lane, u64)> {
        None
    }

    /// The places in that queue whose tasks can move before this one ends. `None` if it holds none up.
    fn overtakers(&self) -> Option<Vec<u64>> {
        Some(Vec::new())
    }
}

/// What a rank has once, whatever groups it is in.
pub(crate) struct Rank {
    pub endpoint: Arc<Endpoint>,
    pub engine: Arc<Engine>,
    pub lineage: Lineage,
    pub groups: Mutex<Vec<Weak<Group>>>,
    watch: Watch,
}

impl Rank {
    pub fn new(endpoint: &Arc<Endpoint>, lineage: Lineage) -> Arc<Self> {
        let (endpoint, engine) = (Arc::clone(endpoint), Engine::new(endpoint));
        Arc::new(Self {
            endpoint,
            engine,
            lineage,
            groups: Mutex::default(),
            watch: Watch::default(),
        })
    }
}

impl Drop for Rank {
    fn drop(&mut self) {
        self.engine.close();
    }
}

impl Group {
    pub fn needs(&self, members: impl IntoIterator<Item = usize>, any: bool) -> Needs {
        let mut ranks: Vec<_> =
            members.into_iter().map(|member| self.link.members()[member]).collect();
        ranks.sort_unstable();
        Needs { ranks, any }
    }

    /// Takes in what other hosts have sent.
    #[inline]
    pub fn poll(&self, task: &(impl Task + ?Sized)) {
        if self.link.spans_hosts() {
            self.link.poll(task.awaited());
        }
    }

    /// Why `task`, which is stuck, should give up.
    pub fn obstacle(&self, task: &mut (impl Task + ?Sized), waited: Duration) -> Option<Error> {
        let own = task.inspect(waited);
        if task.outlives_failure() {
            return own;
        }
        let ended = || self.departure_among([self.link.rank()].into_iter(), |_, _| true);
        let found = || own.or_else(ended).or_else(|| self.revocation());
        self.error().cloned().or_else(|| Some(found()?.while_in(task.describe())))
    }

    fn time_out(&self, task: &dyn Task, waited: Duration) -> Option<Error> {
        (waited > self.timeout()? && !task.outlives_failure()).then(|| {
            let (missing, text) = self.account(task, waited);
            Error::new(ErrorKind::Timeout, missing.first().copied(), text)
        })
    }

    /// The members that `task` is known to wait for, and a sentence about the wait.
    fn account(&self, task: &dyn Task, waited: Duration) -> (Vec<usize>, String) {
        let needs = task.needs().map(|needs| needs.ranks).unwrap_or_default();
        let mut missing: Vec<_> =
            needs.into_iter().filter_map(|number| self.rank_of(number)).collect();
        missing.sort_unstable();
        let whom = if missing.is_empty() { "its peers".into() } else { name_ranks(&missing) };
        let (rank, call) = (self.link.rank(), task.describe());
        (missing, format!("rank {rank} waited {waited:.1?} for {whom} in {call}"))
    }
}

/// Runs `task` to its end on this thread.
#[inline]
pub(crate) fn wait(group: &Group, task: &mut impl Task) -> Result<()> {
    let (mut waiter, mut vigil, mut earlier) = (Waiter::new(), None, Duration::ZERO);
    let error = loop {
        match task.advance() {
            Ok(Progress::Done) => return Ok(()),
            Ok(Progress::Moved) => {
                if vigil.take().is_some() {
                    earlier += waiter.waited();
                }
                waiter = Waiter::new();
            }
            Ok(Progress::Stuck) if !HAS_THREADS && group.rank.engine.stand_in() => {}
            Ok(Progress::Stuck) if waiter.spin(group.link.host()) => group.poll(task),
            Ok(Progress::Stuck) => {
                task.settle();
                release_interpreter();
                if vigil.is_none() {
                    group.poll(task);
                }
                if !waiter.give_way()
                    && let Err(error) = vigil
                        .get_or_insert_with(|| Vigil::new(group, earlier))
                        .rest(task, waiter.waited())
                {
                    break error;
                }
            }
            Err(error) => break error,
        }
    };
    drop(vigil);
    Err(task.abandon(error))
}

/// The state of a wait that has come to sleeping.
struct Vigil<'g> {
    group: &'g Group,
    /// An alarm that has been set, and the reason to give up that was found after that.
    alarm: Option<(Alarm<'g>, Option<Error>)>,
    stalled: Option<Stalled<'g>>,
    /// How long the same task was stuck before its last move.
    earlier: Duration,
    next_look: Duration,
    reported: bool,
}

impl<'g> Vigil<'g> {
    fn new(group: &'g Group, earlier: Duration) -> Self {
        Self { group, alarm: None, stalled: None, earlier, next_look: LOOK, reported: false }
    }

    /// Sets the alarm and inspects on one turn, and acts on that on the next. The caller tries the
    /// task between turns.
    #[cold]
    fn rest(&mut self, task: &mut dyn Task, waited: Duration) -> Result<()> {
        let link = &self.group.link;
        match self.alarm.take() {
            Some((_, Some(error))) => return Err(error),
            Some((alarm, None)) => {
                self.look_round(task, waited);
                self.heed_interpreter(waited)?;
                alarm.sleep();
            }
            None => {
                let engine = &self.group.rank.engine;
                let stands_in = !HAS_THREADS && !engine.is_idle();
                let awaited = task.awaited().filter(|_| !stands_in);
                let alarm = Alarm::set(link.endpoint(), awaited.map(|peer| link.members()[peer]));
                if stands_in {
                    engine.inspect(Duration::ZERO);
                }
                // A verdict is given before its judge leaves, so it must be looked for after that.
                let obstacle = self.group.obstacle(task, waited);
                let verdict = self.stalled.as_ref().and_then(|stalled| stalled.verdict(self.group));
                let in_vain = if task.is_unserved() { self.earlier + waited } else { waited };
                let error = verdict.or(obstacle).or_else(|| self.group.time_out(task, in_vain));
                self.alarm = Some((alarm, error));
            }
        }
        Ok(())
    }

    fn heed_interpreter(&self, waited: Duration) -> Result<()> {
        let asked = interpreter().filter(|_| self.earlier + waited >= ENQUIRY);
        asked.and_then(|interpreter| interpreter.interruption()).map_or(Ok(()), |how| {
            let rank = self.group.link.rank();
            Err(Error::new(ErrorKind::RankFailed, Some(rank), format!("rank {rank} {how}")))
        })
    }

    fn look_round(&mut self, task: &dyn Task, waited: Duration) {
        if waited < self.next_look {
            return;
        }
        // The longer a wait has been no deadlock, the less is spent on looking for one.
        self.next_look = waited + (waited / 8).clamp(LOOK, 10 * LOOK);
        let stalled = self.stalled.get_or_insert_with(|| Stalled::new(&self.group.rank));
        stalled.look(task);
        if waited > *LONG_WAIT && !std::mem::replace(&mut self.reported, true) {
            let (_, mut text) = self.group.account(task, waited);
            if stalled.is_in_a_cycle {
                text +=
                    "; that is a deadlock, unless a rank is stopped or another thread acts for one";
            }
            tracing::warn!("{text}");
            // The one thing that the library prints: nothing else would show why a job hangs.
            if !self.group.link.host().note_wait(&text) && !tracing::enabled!(tracing::Level::WARN)
            {
                let _ = writeln!(std::io::stderr(), "rankwise: {text}");
            }
        }
    }
}
