//! A word that the kernel marks the moment a process dies.
//!
//! The word is a robust futex, held by a thread that does nothing else. The kernel marks it before
//! it frees the process's memory, which for a large process takes far longer than peers may wait;
//! a pidfd or a closed pipe tells only afterwards. A forked child has no such thread, so it can
//! neither hide its parent's death nor fake it.

use std::io;
use std::mem::MaybeUninit;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::mpsc;
use std::thread::JoinHandle;

/// `FUTEX_OWNER_DIED` in `linux/futex.h`.
const OWNER_DIED: u32 = 0x4000_0000;

/// `struct robust_list_head` in `linux/futex.h`, followed by the list's only entry.
#[repr(C)]
struct RobustList {
    first: *const *const RobustList,
    entry_to_word: isize,
    pending: usize,
    entry: *const RobustList,
}

#[repr(transparent)]
pub(super) struct Lifeline(AtomicU32);

/// The thread that holds a lifeline. Unless it is released, it goes on until the process ends.
pub(super) struct Holder {
    thread: JoinHandle<Box<MaybeUninit<RobustList>>>,
    release: mpsc::Sender<()>,
}

// SAFETY: only the kernel follows its pointers.
unsafe impl Send for RobustList {}

impl Holder {
    /// Cuts the lifeline, and waits until the kernel has no more use for it.
    pub fn release(self) {
        let _ = self.release.send(());
        let _ = self.thread.join();
    }
}

impl Lifeline {
    /// Emulators that lack robust futexes leave the lifeline unheld, and then the launcher's word
    /// is all that peers have.
    ///
    /// # Safety
    ///
    /// It stays mapped until the holder is released.
    pub unsafe fn hold(&self) -> io::Result<Holder> {
        // SAFETY: the caller's promise.
        let lifeline = unsafe { &*std::ptr::from_ref(self) };
        let ((done, held), (release, released)) = (mpsc::channel(), mpsc::channel());
        let holder = std::thread::Builder::new()
            .name(crate::threads::LIFELINE_THREAD.into())
            .stack_size(64 << 10);
        let thread = holder.spawn(move || {
            refuse_signals();
            let mut list = Box::new_uninit();
            lifeline.register(list.as_mut_ptr());
            let _ = done.send(());
            while released.recv().is_err() {
                std::thread::park();
            }
            // The kernel reads the list as this thread ends, so whoever joins it frees that.
            list
        })?;
        held.recv().map_err(io::Error::other)?;
        Ok(Holder { thread, release })
    }

    fn register(&self, list: *mut RobustList) {
        // SAFETY: the list is ours, outlives this thread, and is filled in before the kernel hears
        // of it. It replaces the C library's list for this thread, which takes no robust mutex.
        let registered = unsafe {
            let entry = &raw const (*list).entry;
            let entry_to_word = self.0.as_ptr().addr().wrapping_sub(entry.addr()) as isize;
            list.write(RobustList { first: entry, entry_to_word, pending: 0, entry: list });
            libc::syscall(libc::SYS_set_robust_list, list, std::mem::offset_of!(RobustList, entry))
        };
        if registered == 0 {
            self.0.store(rustix::thread::gettid().as_raw_pid() as u32, Release);
        }
    }

    /// Whether the holder has died; `None` if there never was one.
    pub fn is_cut(&self) -> Option<bool> {
        let word = self.0.load(Acquire);
        (word != 0).then_some(word & OWNER_DIED != 0)
    }
}

/// Leaves the process's signals to the program's own threads.
fn refuse_signals() {
    let mut all = MaybeUninit::uninit();
    // SAFETY: the set is filled before it is read.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_BLOCK, all.as_ptr(), std::ptr::null_mut());
    }
}
