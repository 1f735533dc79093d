//! Waiting as a good neighbour: spin briefly, then yield, then sleep.

use crate::endpoint::Endpoint;
use crate::host::Host;
use crate::platform::{HAS_THREADS, Instant, begin_spin, is_spin_over, pause};
use crate::protocol::Armed;
use std::cell::Cell;
use std::time::Duration;

/// Polls between looks at the clock while spinning.
const POLLS_A_LOOK: u32 = 64;
/// Sleeping and being woken costs about this much, so a shorter wait is not worth it.
const YIELD: Duration = Duration::from_micros(200);
/// With many ranks to a core one yield can outlast [`YIELD`], and is still cheaper than sleep.
const LEAST_YIELDS: u32 = 16;
/// A yield that lasts this long has given a busy thread its whole time slice.
const SLICE: Duration = Duration::from_millis(1);
/// The longest that a thread which keeps losing slices sleeps instead, before it yields again.
const RESPITE: Duration = Duration::from_millis(200);
/// A killed process rings no bell, so a sleeper looks round this often.
const TICK: Duration = Duration::from_millis(20);

/// The state of one wait. Make a new one, or [`reset`](Waiter::reset) it, after any progress.
#[derive(Default)]
pub struct Waiter {
    polls: u32,
    yields: u32,
    /// Whether the job has a core for each rank, so that a long yield is another program's doing.
    has_core: bool,
    since: Option<Instant>,
}

impl Waiter {
    /// A wait that has just begun.
    #[inline]
    pub fn new() -> Self {
        Self::default()
    }

    /// Begins the wait anew.
    #[inline]
    pub fn reset(&mut self) {
        *self = Self::default();
    }

    /// How long this wait has lasted, less its first moments.
    pub fn waited(&mut self) -> Duration {
        self.since.get_or_insert_with(Instant::now).elapsed()
    }

    /// Pauses for an instant. False when the time for spinning is over: wake the peers that are
    /// owed it, and go on to [`Waiter::give_way`].
    #[inline]
    pub fn spin(&mut self, host: &Host) -> bool {
        self.polls = self.polls.wrapping_add(1);
        if self.polls == 1 {
            begin_spin();
            self.has_core = !host.is_crowded();
        }
        let over = self.yields > 0
            || !self.has_core
            || (self.polls.is_multiple_of(POLLS_A_LOOK) && is_spin_over(self.waited()));
        if !over {
            std::hint::spin_loop();
        }
        !over
    }

    /// Offers the core to another thread. False when it is time to set an [`Alarm`] and sleep.
    pub fn give_way(&mut self) -> bool {
        if !HAS_THREADS {
            self.yields = 1;
            return false;
        }
        if self.yields >= LEAST_YIELDS && self.waited() > YIELD {
            return false;
        }
        self.yields += 1;
        if self.has_core {
            return yield_warily();
        }
        std::thread::yield_now();
        true
    }

    /// Waits a little for something that rings no bell.
    pub(crate) fn poll_slowly(&mut self, host: &Host) {
        #[cfg(all(test, loom))]
        loom::thread::yield_now();
        if !self.spin(host) {
            self.doze();
        }
    }

    /// The same, with no spin.
    pub(crate) fn doze(&mut self) {
        if !self.give_way() {
            pause((self.waited() / 4).min(TICK));
        }
    }
}

/// Yields, unless that has lately been costing whole time slices. Then it gives false: beside a busy
/// program, such as a loader of data, a sleeper gets its core back as soon as it is woken.
fn yield_warily() -> bool {
    thread_local! {
        /// When this thread last lost a slice, and for how long after that it does not yield.
        static LOSS: Cell<Option<(Instant, Duration)>> = const { Cell::new(None) };
    }
    let loss = LOSS.get().map(|(time, respite)| (time.elapsed(), respite));
    if loss.is_some_and(|(age, respite)| age < respite) {
        return false;
    }
    let start = Instant::now();
    std::thread::yield_now();
    if start.elapsed() > SLICE {
        // The respite grows while losses go on, so a short disturbance has a short effect.
        let recent = loss.filter(|&(age, respite)| age < 2 * respite + 10 * SLICE);
        let respite = recent.map_or(Duration::ZERO, |(_, last)| (2 * last).clamp(SLICE, RESPITE));
        LOSS.set(Some((Instant::now(), respite)));
    }
    true
}

/// A request to be woken. Set it, look once more for what is awaited, and only then sleep.
pub struct Alarm<'a> {
    endpoint: &'a Endpoint,
    armed: Armed,
}

impl<'a> Alarm<'a> {
    /// Asks to be woken by the rank with the number `awaited`, or by any. A departure wakes all.
    pub fn set(endpoint: &'a Endpoint, awaited: Option<usize>) -> Self {
        Self { endpoint, armed: endpoint.bell(endpoint.number()).arm(awaited) }
    }

    /// Sleeps until woken, for a few hundredths of a second at most.
    pub fn sleep(self) {
        let sleep = |most: Duration| {
            self.endpoint.bell(self.endpoint.number()).sleep(self.armed, most.min(TICK))
        };
        match self.endpoint.host().network() {
            Some(network) => network.while_asleep(sleep),
            None => sleep(TICK),
        }
        #[cfg(target_os = "linux")]
        go_home(self.endpoint);
    }
}

/// The kernel wakes sleepers on their waker's core, and is slow to move threads that keep yielding.
/// So where ranks outnumber cores, each steps to the one that its number picks, and is then let go.
#[cfg(target_os = "linux")]
fn go_home(endpoint: &Endpoint) -> Option<()> {
    use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

    let allowed = endpoint.host().is_crowded().then(|| sched_getaffinity(None).ok())??;
    let count = allowed.count() as usize;
    let home =
        (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)).nth(endpoint.number() % count)?;
    // Under a quota a host can be crowded, and yet have a core for each rank.
    if home != sched_getcpu() && endpoint.host().ranks() > count {
        let mut only = CpuSet::new();
        only.set(home);
        sched_setaffinity(None, &only).ok()?;
        sched_setaffinity(None, &allowed).ok()?;
    }
    Some(())
}
