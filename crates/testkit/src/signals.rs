//! A thread that is interrupted again and again, as a profiler or a timer might do it.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

/// Runs `body` under signals that come closer together than the thread's timer slack, so that a
/// plain sleep never ends. The slack is raised for that, since a busy machine could not keep up
/// with the usual 50 µs.
pub fn under_signals<R>(body: impl FnOnce() -> R) -> R {
    extern "C" fn ignore(_: libc::c_int) {}

    /// Stops the signals, even if the body panics.
    struct Calm<'a>(&'a AtomicBool);

    impl Drop for Calm<'_> {
        fn drop(&mut self) {
            // SAFETY: it takes no pointers. Zero restores the usual slack.
            unsafe { libc::prctl(libc::PR_SET_TIMERSLACK, 0 as libc::c_ulong) };
            self.0.store(true, Relaxed);
        }
    }

    let is_over = &AtomicBool::new(false);
    // SAFETY: the handler does nothing.
    let thread = unsafe {
        libc::signal(libc::SIGUSR2, ignore as *const () as libc::sighandler_t);
        libc::pthread_self() as usize
    };
    std::thread::scope(|scope| {
        scope.spawn(move || {
            while !is_over.load(Relaxed) {
                // SAFETY: that thread outlasts this scope.
                unsafe { libc::pthread_kill(thread as libc::pthread_t, libc::SIGUSR2) };
                std::thread::sleep(Duration::from_micros(100));
            }
        });
        let _calm = Calm(is_over);
        // SAFETY: it takes no pointers.
        unsafe { libc::prctl(libc::PR_SET_TIMERSLACK, 1_000_000_000 as libc::c_ulong) };
        body()
    })
}
