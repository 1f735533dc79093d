//! Sets a fault off, wherever its rank's thread may be.
//!
//! A timer interrupts the thread again and again. The handler asks the world for its phase, and
//! strikes on some turn in the phase that it aims at. So brief phases get their share of faults.

use super::scenario::{Fault, Kind};
use super::{News, PLANTED_PANIC};
use crate::job::{Event, report};
use rankwise::World;
use rankwise_transport::platform::pause;
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::{self, Thread};
use std::time::Duration;

const TICK: Duration = Duration::from_micros(15);

/// A fault in this process, which strikes once.
pub struct Trigger {
    index: usize,
    pub fault: Fault,
    /// Whether a freeze stops only the thread.
    in_threads: bool,
    has_struck: AtomicBool,
    /// Waits to end the process.
    assassin: Option<Thread>,
}

/// When to strike.
#[derive(Clone, Copy)]
pub struct Aim<'a> {
    /// The phases that count. With none, any does.
    pub phases: &'static [&'static str],
    /// The ticks, or the uses of the operator, to let pass.
    pub turns: usize,
    /// Before the first tick.
    pub delay: Duration,
    pub witness: Witness<'a>,
}

/// What says where a fault has landed.
#[derive(Clone, Copy)]
pub enum Witness<'a> {
    World(&'a World),
    Caller(&'static str),
}

thread_local! {
    /// The references hold for as long as [`Trigger::during`] keeps them here.
    static ARMED: Cell<Option<(&'static Trigger, Aim<'static>)>> = const { Cell::new(None) };
    static TIMER: Cell<Option<libc::timer_t>> = const { Cell::new(None) };
}

impl Witness<'_> {
    fn phase(self) -> &'static str {
        match self {
            Self::World(world) => world.phase(),
            Self::Caller(phase) => phase,
        }
    }
}

impl Trigger {
    pub fn new(index: usize, fault: Fault, in_threads: bool) -> &'static Self {
        let assassin = || {
            thread::park();
            let _ = std::panic::catch_unwind(|| std::panic::panic_any(PLANTED_PANIC));
            std::process::exit(101)
        };
        let assassin = (fault.kind == Kind::Exit).then(|| thread::spawn(assassin).thread().clone());
        Box::leak(Box::new(Self { index, fault, in_threads, has_struck: false.into(), assassin }))
    }

    /// Runs `part`, and strikes in it if it comes to the aim.
    pub fn during<R>(&'static self, aim: Aim, part: impl FnOnce() -> R) -> R {
        if self.has_struck() {
            return part();
        }
        // SAFETY: the timer forgets it when it is dropped, and no reference is copied out of it.
        ARMED.set(Some((self, unsafe { std::mem::transmute::<Aim, Aim<'static>>(aim) })));
        let _timer = Timer::start(
            (self.fault.kind != Kind::Panic).then_some(aim.delay + Duration::from_nanos(1)),
        );
        part()
    }

    pub fn has_struck(&self) -> bool {
        self.has_struck.load(SeqCst)
    }

    /// Strikes now, unless it has already. Either way, a doomed rank gets no further.
    pub fn strike_by_now(&self, phase: &'static str) {
        self.strike(phase);
        if self.fault.kind == Kind::Exit {
            loop {
                thread::park();
            }
        }
    }

    /// A signal handler may call this, except for a panic.
    fn strike(&self, phase: &'static str) {
        if self.has_struck.swap(true, SeqCst) {
            return;
        }
        report(&Event::Fault(News::Struck { fault: self.index, phase: phase.into() }));
        // SAFETY: it takes no pointers.
        let raise = |signal| _ = unsafe { libc::raise(signal) };
        let Fault { kind, milliseconds, .. } = self.fault;
        match kind {
            Kind::Kill => raise(libc::SIGKILL),
            Kind::Panic => std::panic::panic_any(PLANTED_PANIC),
            Kind::Exit => self.assassin.iter().for_each(Thread::unpark),
            _ if self.in_threads => pause(Duration::from_millis(milliseconds)),
            Kind::Freeze | Kind::FreezeKill | Kind::Timeout => {
                let (process, kill) = (std::process::id() as i32, kind.is_fatal());
                report(&Event::Stopping { process, milliseconds, kill });
                raise(libc::SIGSTOP);
                // Somebody else may have resumed it.
                if kill {
                    raise(libc::SIGKILL);
                }
            }
        }
    }
}

/// Counts one turn of this thread's trigger, if that `is_for_it`.
fn turn(is_for_it: impl Fn(Kind) -> bool) {
    let Some((trigger, aim)) = ARMED.get().filter(|armed| is_for_it(armed.0.fault.kind)) else {
        return;
    };
    let phase = aim.witness.phase();
    if aim.phases.is_empty() || aim.phases.contains(&phase) {
        ARMED.set(aim.turns.checked_sub(1).map(|turns| (trigger, Aim { turns, ..aim })));
        if aim.turns == 0 {
            trigger.strike(phase);
        }
    }
}

/// An operator calls this, since a panic cannot come from a signal handler.
pub fn note_operator() {
    turn(|kind| kind == Kind::Panic);
}

/// Ticks on this thread, and disarms it when dropped.
struct Timer;

/// Each tick asks for the next, so that the thread gets on however long a tick takes.
fn tick_after(delay: Duration) {
    let time = |time: Duration| libc::timespec {
        tv_sec: time.as_secs() as _,
        tv_nsec: time.subsec_nanos().into(),
    };
    let once = libc::itimerspec { it_interval: time(Duration::ZERO), it_value: time(delay) };
    if let Some(timer) = TIMER.get().filter(|_| ARMED.get().is_some()) {
        // SAFETY: the timer exists, and the pointer leads to its setting.
        unsafe { libc::timer_settime(timer, 0, &once, std::ptr::null_mut()) };
    }
}

extern "C" fn tick(_: libc::c_int) {
    // SAFETY: every thread has this place.
    let (errno, saved) = unsafe { (libc::__errno_location(), *libc::__errno_location()) };
    turn(|kind| kind != Kind::Panic);
    tick_after(TICK);
    // SAFETY: as above.
    unsafe { *errno = saved };
}

impl Timer {
    fn start(first_tick: Option<Duration>) -> Self {
        let Some(first_tick) = first_tick else { return Self };
        // SAFETY: zeros are valid for these structures, each pointer leads to one, and the handler
        // neither allocates nor locks.
        unsafe {
            libc::signal(libc::SIGUSR2, tick as *const () as libc::sighandler_t);
            let (mut event, mut timer) = (std::mem::zeroed::<libc::sigevent>(), std::mem::zeroed());
            (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_THREAD_ID, libc::SIGUSR2);
            event.sigev_notify_thread_id = rustix::thread::gettid().as_raw_pid();
            assert_eq!(libc::timer_create(libc::CLOCK_MONOTONIC, &mut event, &mut timer), 0);
            TIMER.set(Some(timer));
        }
        tick_after(first_tick);
        Self
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        // SAFETY: the timer exists, and is not used again.
        TIMER.take().inspect(|&timer| _ = unsafe { libc::timer_delete(timer) });
        ARMED.set(None);
    }
}
