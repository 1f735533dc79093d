//! What a front end has to do when its language runs one thread at a time, under a lock.

use std::sync::OnceLock;

/// The interpreter that runs the user's program. Each method is called on whichever thread has
/// the need, which may be one of Rankwise's own, and none is called by a warm call that never waits.
pub trait Interpreter: Sync {
    /// The line that made this thread's call, as "solver.py:88". It stands in for every
    /// [`Site::Rust`](super::Site::Rust). The thread may hold locks, so this must not wait.
    fn site(&self) -> Option<String>;

    /// This thread is about to wait for another, so it must let go of the interpreter's lock.
    fn release(&self);

    /// Asked now and then in a long wait, with no lock held that other calls need. An answer such
    /// as "was interrupted" fails the group, and completes the sentence "rank 2 …".
    fn interruption(&self) -> Option<String>;

    /// The system's ids of the program's threads. While one of them could run, the rank is in no
    /// deadlock.
    fn threads(&self) -> Vec<u32>;
}

static INSTALLED: OnceLock<&'static dyn Interpreter> = OnceLock::new();

/// Makes `interpreter` the one behind every call in this process. Only the first counts.
pub fn install(interpreter: &'static dyn Interpreter) {
    let _ = INSTALLED.set(interpreter);
}

#[inline]
pub(crate) fn interpreter() -> Option<&'static dyn Interpreter> {
    INSTALLED.get().copied()
}

#[inline]
pub(crate) fn release_interpreter() {
    if let Some(interpreter) = interpreter() {
        interpreter.release();
    }
}
