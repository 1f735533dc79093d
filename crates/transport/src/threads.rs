//! Whether the other threads of this process could act for a rank that is stuck.
//!
//! Any thread may hold a reference to a world, and nothing records which do. So a thread that has
//! used Rankwise is marked, in a way that the threads it starts inherit and that `/proc` shows: it
//! blocks one real-time signal. A marked thread could act unless it sleeps on a futex with no
//! time-out, as an idle pool or a `join` does. Any other thread could act only if it is running,
//! or is taking a short nap: it may belong to a pool that is older than the world. A long sleep, or
//! one nap after another, is what a watchdog does, and that must not hide a deadlock.

/// Tells the threads of a process apart.
pub type ThreadId = u32;

/// Threads that sleep, and how often each has run. An equal count means that it is the same sleep.
#[derive(Clone, Debug, Default)]
pub struct Quiet {
    marked: Vec<(ThreadId, u64)>,
    napping: Vec<(ThreadId, u64)>,
}

impl Quiet {
    /// Whether no marked thread has run since `then`.
    pub fn has_lasted_since(&self, then: &Self) -> bool {
        self.marked == then.marked
    }

    /// Whether a thread has yet to wake from a nap that it was taking `then`.
    pub fn naps_since(&self, then: &Self) -> bool {
        self.napping.iter().any(|nap| then.napping.contains(nap))
    }
}

pub use system::{quiet, thread_id};

/// The name of the threads that tend wires. They never act for a rank.
pub(crate) const WIRE_THREAD: &str = "rankwise-wire";

/// Marks this thread, and those that it goes on to start.
#[inline]
pub fn mark_thread() {
    thread_local! {
        static MARKED: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
    }
    if !MARKED.replace(true) {
        system::mark();
    }
}

#[cfg(target_os = "linux")]
mod system {
    use super::{Quiet, ThreadId};
    use std::fs;
    use std::os::unix::fs::FileExt;

    /// A nap is a sleep of fewer seconds than this.
    const NAP_SECONDS: libc::c_long = 5;

    fn signal() -> libc::c_int {
        libc::SIGRTMAX() - 3
    }

    #[cold]
    pub fn mark() {
        let mut set = std::mem::MaybeUninit::uninit();
        // SAFETY: the set is filled before it is read.
        unsafe {
            libc::sigemptyset(set.as_mut_ptr());
            libc::sigaddset(set.as_mut_ptr(), signal());
            libc::pthread_sigmask(libc::SIG_BLOCK, set.as_ptr(), std::ptr::null_mut());
        }
    }

    /// This thread's id.
    pub fn thread_id() -> ThreadId {
        rustix::thread::gettid().as_raw_pid() as ThreadId
    }

    /// The file holds the number of the system call, and then its arguments.
    fn sleeps_for_good(thread: ThreadId) -> Option<bool> {
        let call = fs::read_to_string(format!("/proc/self/task/{thread}/syscall")).ok()?;
        let mut words = call.split_whitespace();
        Some(words.next()?.parse() == Ok(libc::SYS_futex) && words.nth(3)? == "0x0")
    }

    /// The third argument of the call leads to its length, which opens with the seconds.
    fn naps(thread: ThreadId) -> Option<bool> {
        let call = fs::read_to_string(format!("/proc/self/task/{thread}/syscall")).ok()?;
        let mut words = call.split_whitespace();
        (words.next()?.parse() == Ok(libc::SYS_clock_nanosleep)).then_some(())?;
        let address = u64::from_str_radix(words.nth(2)?.strip_prefix("0x")?, 16).ok()?;
        let mut seconds = [0; size_of::<libc::c_long>()];
        fs::File::open("/proc/self/mem").ok()?.read_exact_at(&mut seconds, address).ok()?;
        Some(libc::c_long::from_ne_bytes(seconds) < NAP_SECONDS)
    }

    /// `None` if a thread that is not `excused` could act, or if that cannot be told.
    /// Those `suspected` count as marked.
    pub fn quiet(excused: impl Fn(ThreadId) -> bool, suspected: &[ThreadId]) -> Option<Quiet> {
        let mut quiet = Quiet::default();
        for entry in fs::read_dir("/proc/self/task").ok()? {
            let thread: ThreadId = entry.ok()?.file_name().to_str()?.parse().ok()?;
            if excused(thread) {
                continue;
            }
            let status = fs::read_to_string(format!("/proc/self/task/{thread}/status")).ok()?;
            let field =
                |name| Some(status.lines().find_map(|line| line.strip_prefix(name))?.trim());
            if field("Name:")? == super::WIRE_THREAD {
                continue;
            }
            if !field("State:")?.starts_with(['S', 'Z']) {
                return None;
            }
            let sleep = (thread, field("voluntary_ctxt_switches:")?.parse().ok()?);
            let blocked = u128::from_str_radix(field("SigBlk:")?, 16).ok()?;
            if blocked >> (signal() - 1) & 1 == 1 || suspected.contains(&thread) {
                sleeps_for_good(thread)?.then_some(())?;
                quiet.marked.push(sleep);
            } else if naps(thread) == Some(true) {
                quiet.napping.push(sleep);
            }
        }
        Some(quiet)
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use super::{Quiet, ThreadId};
    use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

    pub fn mark() {}

    /// This thread's id.
    pub fn thread_id() -> ThreadId {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        thread_local!(static ID: ThreadId = NEXT.fetch_add(1, Relaxed));
        ID.with(|id| *id)
    }

    /// This system does not show what other threads are doing, so `None` unless there can be none.
    pub fn quiet(_excused: impl Fn(ThreadId) -> bool, _suspected: &[ThreadId]) -> Option<Quiet> {
        (!crate::platform::HAS_THREADS).then(Quiet::default)
    }
}
