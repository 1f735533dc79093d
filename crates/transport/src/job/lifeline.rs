//! A word that the kernel marks the moment a process dies.
//!
//! The word is a robust futex, held by a thread that does nothing else. The kernel marks it before
//! it frees the process's memory, which for a large process takes far longer than peers may wait;
//! a pidfd or a closed pipe tells only afterwards. A forked child has no such thread, so it can
//! neither hide its parent's death nor fake it.

use std::io;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::mpsc;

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

impl Lifeline {
    /// Holds the lifeline until this process ends. Emulators that lack robust futexes leave it
    /// unheld, and then the launcher's word is all that peers have.
    pub fn hold(&'static self) -> io::Result<()> {
        let (done, held) = mpsc::channel();
        let holder = std::thread::Builder::new().name("rankwise-alive".into()).stack_size(64 << 10);
        holder.spawn(move || {
            refuse_signals();
            self.register();
            let _ = done.send(());
            loop {
                std::thread::park();
            }
        })?;
        held.recv().map_err(io::Error::other)
    }

    fn register(&'static self) {
        let list = Box::into_raw(Box::<RobustList>::new_uninit()).cast::<RobustList>();
        // SAFETY: the list is ours, is never freed, and is filled in before the kernel hears of
        // it. It replaces the C library's list for this thread, which takes no robust mutex.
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
    let mut all = std::mem::MaybeUninit::uninit();
    // SAFETY: the set is filled before it is read.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_BLOCK, all.as_ptr(), std::ptr::null_mut());
    }
}
