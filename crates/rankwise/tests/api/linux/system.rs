//! Signals, clocks and the system's accounts of a process.

use crate::support::Setup;
use rankwise_testkit::wait_until;
use std::time::Duration;

pub const MIB: usize = 1 << 20;

/// Sends a signal to a process of this test.
pub fn signal(process: u32, signal: i32) {
    // SAFETY: it takes no pointers.
    assert_eq!(unsafe { libc::kill(process as i32, signal) }, 0);
}

/// Sends this thread a signal, which takes effect before this returns.
pub fn raise(signal: i32) {
    // SAFETY: it takes no pointers.
    assert_eq!(unsafe { libc::raise(signal) }, 0);
}

pub fn die() -> ! {
    raise(libc::SIGKILL);
    unreachable!()
}

/// Keeps a crash from leaving a file, and from taking the time to write one.
pub fn forbid_core_dumps() {
    // SAFETY: it takes no pointers.
    assert_eq!(unsafe { libc::prctl(libc::PR_SET_DUMPABLE, 0) }, 0);
}

fn clock(id: libc::clockid_t) -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer leads to a `timespec`.
    assert_eq!(unsafe { libc::clock_gettime(id, &mut time) }, 0);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// A time that all processes share.
pub fn now() -> Duration {
    clock(libc::CLOCK_MONOTONIC)
}

pub fn thread_cpu_time() -> Duration {
    clock(libc::CLOCK_THREAD_CPUTIME_ID)
}

pub fn process_cpu_time() -> Duration {
    clock(libc::CLOCK_PROCESS_CPUTIME_ID)
}

fn status(process: &str, field: &str) -> Option<String> {
    let text = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    text.lines().find_map(|line| Some(line.strip_prefix(field)?.strip_prefix(':')?.trim().into()))
}

/// A figure of this process's memory, such as `VmHWM`, in bytes.
pub fn memory(field: &str) -> usize {
    status("self", field).unwrap().trim_end_matches(" kB").parse::<usize>().unwrap() << 10
}

pub fn await_stop(process: u32) {
    let stopped = || status(&process.to_string(), "State").is_some_and(|s| s.starts_with('T'));
    wait_until("a process to stop", stopped);
}

pub fn await_exit(process: u32) {
    wait_until("a process to end", || status(&process.to_string(), "State").is_none());
}

/// The descriptor of this process for its job's memory.
pub fn job_file() -> std::path::PathBuf {
    let mut descriptors = std::fs::read_dir("/proc/self/fd").unwrap().map(|e| e.unwrap().path());
    let is_job = |target: std::path::PathBuf| target.to_string_lossy().contains("memfd:rankwise");
    descriptors.find(|path| path.read_link().is_ok_and(is_job)).unwrap()
}

/// The memory that the whole job holds in common.
pub fn job_bytes() -> usize {
    std::os::unix::fs::MetadataExt::blocks(&job_file().metadata().unwrap()) as usize * 512
}

/// The memory that this process and its job hold, wherever messages may be.
pub fn held_bytes() -> usize {
    // What has been freed is the allocator's to keep or not.
    #[cfg(target_env = "gnu")]
    // SAFETY: it only gives free pages back.
    unsafe {
        libc::malloc_trim(0);
    }
    memory("RssAnon") + job_bytes()
}

/// Worlds of `size` whose processes no other test shares: one for each rank, and one for all.
pub fn apart(size: usize) -> [Setup; 2] {
    [Setup::Processes(size), Setup::Hybrid(1, size)]
}

/// A forked child. It is ended with this value, if it lasts that long.
pub struct Forked(Option<i32>);

impl Forked {
    /// The child succeeds if `body` returns.
    pub fn run(body: impl FnOnce()) -> Self {
        // SAFETY: a rank's other threads are parked, and hold no lock that the child could need.
        match unsafe { libc::fork() } {
            0 => {
                let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(body));
                // SAFETY: it takes no pointers.
                unsafe { libc::_exit(outcome.is_err().into()) }
            }
            child => {
                assert!(child > 0);
                Self(Some(child))
            }
        }
    }

    #[track_caller]
    pub fn assert_success(mut self) {
        let (child, mut status) = (self.0.take().unwrap(), 0);
        // SAFETY: the pointer leads to an integer.
        assert_eq!(unsafe { libc::waitpid(child, &mut status, 0) }, child);
        assert_eq!(status, 0, "the forked child failed");
    }
}

impl Drop for Forked {
    fn drop(&mut self) {
        self.0.inspect(|&child| signal(child as u32, libc::SIGKILL));
    }
}

/// Tests that need gigabytes take turns.
pub fn large_memory() -> std::sync::MutexGuard<'static, ()> {
    static TURN: std::sync::Mutex<()> = std::sync::Mutex::new(());
    TURN.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
