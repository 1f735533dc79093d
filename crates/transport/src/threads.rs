//! Whether the other threads of this process could act for a rank that is stuck.
//!
//! Any thread may hold a reference to a world, and nothing records which do. So a thread that has
//! used Rankwise is marked, in a way that the threads it starts inherit and that `/proc` shows: it
//! blocks one real-time signal. A marked thread could act unless it sleeps on a futex with no
//! time-out, as an idle pool or a `join` does. Any other thread may belong to a pool that is older
//! than the world. It could act if it is running, waits for input, or is taking a short nap. A long
//! sleep, or one nap after another, is what a watchdog does, and that must not hide a deadlock.
//!
//! That leniency is only for a world on a stack, which no older thread reaches but through a scope.
//! One in a static or on the heap is within any thread's reach, and then all count as marked.

/// Tells the threads of a process apart.
pub type ThreadId = u32;

/// Which unmarked threads could come to hold a rank's world.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holders {
    /// The world has been seen where any thread may reach it.
    All,
    /// It is owned, and may have been given away.
    Any,
    /// It is only borrowed by the rank's thread, which may have lent it to a pool.
    Older,
    /// It belongs to an interpreter, whose threads are known.
    None,
}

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

pub use system::{own_stack, quiet, thread_id};

/// The name of the threads that tend wires. They never act for a rank.
pub(crate) const WIRE_THREAD: &str = "rankwise-wire";

/// The name of the thread that holds a lifeline, which never does either.
#[cfg(target_os = "linux")]
pub(crate) const LIFELINE_THREAD: &str = "rankwise-alive";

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
    use super::{Holders, Quiet, ThreadId};
    use std::fs;
    use std::mem::MaybeUninit;
    use std::ops::Range;
    use std::os::unix::fs::FileExt;

    /// A nap is a sleep of fewer seconds than this.
    const NAP_SECONDS: libc::c_long = 5;

    fn signal() -> libc::c_int {
        libc::SIGRTMAX() - 3
    }

    #[cold]
    pub fn mark() {
        let mut set = MaybeUninit::uninit();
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

    /// The addresses that this thread's stack may take. Empty if the system does not say.
    pub fn own_stack() -> Range<usize> {
        let (mut attributes, mut start, mut bytes) =
            (MaybeUninit::uninit(), std::ptr::null_mut(), 0);
        // SAFETY: the attributes are read and destroyed only if they have been filled.
        unsafe {
            if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) == 0 {
                libc::pthread_attr_getstack(attributes.as_ptr(), &mut start, &mut bytes);
                libc::pthread_attr_destroy(attributes.as_mut_ptr());
            }
        }
        start.addr()..start.addr() + bytes
    }

    /// What a thread sleeps on.
    #[derive(Clone, Copy, PartialEq)]
    enum Sleep {
        /// A futex, with no time-out.
        Lock,
        Nap,
        /// A longer timer, or a futex with a time-out.
        Timer,
        /// Any other system call.
        Input,
    }

    /// `None` if it does not sleep after all.
    fn sleep_of(thread: ThreadId) -> Option<Sleep> {
        // The file holds the number of the system call, and then its arguments.
        let call = fs::read_to_string(format!("/proc/self/task/{thread}/syscall")).ok()?;
        let mut words = call.split_whitespace();
        Some(match words.next()?.parse().ok()? {
            libc::SYS_futex if words.nth(3)? == "0x0" => Sleep::Lock,
            libc::SYS_clock_nanosleep if is_nap(words.nth(2)?) == Some(true) => Sleep::Nap,
            libc::SYS_futex | libc::SYS_clock_nanosleep => Sleep::Timer,
            // After the process has been stopped, only the kernel's function shows what call it was.
            libc::SYS_restart_syscall if is_in(thread, &["nanosleep", "futex"]) => Sleep::Timer,
            _ => Sleep::Input,
        })
    }

    fn is_in(thread: ThreadId, functions: &[&str]) -> bool {
        let function = fs::read_to_string(format!("/proc/self/task/{thread}/wchan"));
        function.is_ok_and(|function| functions.iter().any(|part| function.contains(part)))
    }

    /// The `address` leads to a sleep's length, which opens with the seconds.
    fn is_nap(address: &str) -> Option<bool> {
        let address = u64::from_str_radix(address.strip_prefix("0x")?, 16).ok()?;
        let mut seconds = [0; size_of::<libc::c_long>()];
        fs::File::open("/proc/self/mem").ok()?.read_exact_at(&mut seconds, address).ok()?;
        Some(libc::c_long::from_ne_bytes(seconds) < NAP_SECONDS)
    }

    /// When the thread started, in ticks of the system's clock.
    fn birth(thread: ThreadId) -> Option<u64> {
        let fields = fs::read_to_string(format!("/proc/self/task/{thread}/stat")).ok()?;
        fields.rsplit_once(')')?.1.split_whitespace().nth(19)?.parse().ok()
    }

    /// `None` if a thread that is not `excused` could act, or if that cannot be told.
    /// Those `suspected` count as marked.
    pub fn quiet(
        excused: impl Fn(ThreadId) -> bool,
        suspected: &[ThreadId],
        holders: Holders,
    ) -> Option<Quiet> {
        let (mut quiet, mut readers) = (Quiet::default(), Vec::new());
        for entry in fs::read_dir("/proc/self/task").ok()? {
            let thread: ThreadId = entry.ok()?.file_name().to_str()?.parse().ok()?;
            if excused(thread) {
                continue;
            }
            let status = fs::read_to_string(format!("/proc/self/task/{thread}/status")).ok()?;
            let field =
                |name| Some(status.lines().find_map(|line| line.strip_prefix(name))?.trim());
            if [super::WIRE_THREAD, super::LIFELINE_THREAD].contains(&field("Name:")?) {
                continue;
            }
            if !field("State:")?.starts_with(['S', 'Z']) {
                return None;
            }
            let sleep = (thread, field("voluntary_ctxt_switches:")?.parse().ok()?);
            let blocked = u128::from_str_radix(field("SigBlk:")?, 16).ok()?;
            let is_marked = blocked >> (signal() - 1) & 1 == 1
                || suspected.contains(&thread)
                || holders == Holders::All;
            match sleep_of(thread) {
                Some(Sleep::Lock) if is_marked => quiet.marked.push(sleep),
                // A main thread may end before the others.
                _ if field("State:")?.starts_with('Z') => {}
                _ if is_marked => return None,
                Some(Sleep::Nap) => quiet.napping.push(sleep),
                Some(Sleep::Lock | Sleep::Timer) => {}
                Some(Sleep::Input) | None => readers.push(thread),
            }
        }
        let could_act = |&reader: &ThreadId| match holders {
            Holders::All | Holders::Any => true,
            // A marked thread that is idle may be waiting for it.
            Holders::Older => !quiet.marked.is_empty() || birth(reader) <= birth(thread_id()),
            Holders::None => false,
        };
        (!readers.iter().any(could_act)).then_some(quiet)
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use super::{Holders, Quiet, ThreadId};
    use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

    pub fn mark() {}

    /// Empty, since nothing here asks where a world lies.
    pub fn own_stack() -> std::ops::Range<usize> {
        0..0
    }

    /// This thread's id.
    pub fn thread_id() -> ThreadId {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        thread_local!(static ID: ThreadId = NEXT.fetch_add(1, Relaxed));
        ID.with(|id| *id)
    }

    /// This system does not show what other threads are doing, so `None` unless there can be none.
    pub fn quiet(
        _excused: impl Fn(ThreadId) -> bool,
        _suspected: &[ThreadId],
        _: Holders,
    ) -> Option<Quiet> {
        (!crate::platform::HAS_THREADS).then(Quiet::default)
    }
}
