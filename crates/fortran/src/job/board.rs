//! What the images tell each other outside the core's calls. It lies at the start of the heap.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    Running,
    Stopped,
    Failed,
}

#[repr(C, align(128))]
struct Line<T>(T);

/// How the job ends. Each word is zero until then.
#[repr(C)]
struct Verdict {
    /// How many images have come to their normal end, or to `fail image`.
    finished: AtomicU32,
    /// One more than the image that began error termination.
    culprit: AtomicU32,
    /// One more than its exit status, once it has had its say.
    status: AtomicU32,
}

/// Where an image is asked to run accessors.
#[repr(C)]
pub struct Inbox {
    /// A stack of errands.
    pub top: AtomicPtr<u8>,
    /// The futex of the service thread: 1 while it sleeps.
    pub asleep: AtomicU32,
}

#[repr(C)]
struct Desk {
    state: Line<AtomicU32>,
    inbox: Line<Inbox>,
}

/// How often each of two images has named the other in `sync images`.
type Pair = Line<[AtomicU64; 2]>;

pub struct Board {
    verdict: &'static Verdict,
    desks: &'static [Desk],
    pairs: &'static [Pair],
}

impl Board {
    fn pairs(count: usize) -> usize {
        count * (count - 1) / 2
    }

    pub fn bytes(count: usize) -> usize {
        size_of::<Line<Verdict>>()
            + count * size_of::<Desk>()
            + Self::pairs(count) * size_of::<Pair>()
    }

    /// # Safety
    ///
    /// `start` leads to [`Board::bytes`] that began as zeros, and that last as long as the process.
    pub unsafe fn new(start: *mut u8, count: usize) -> Self {
        // SAFETY: the caller's promise, and all three parts are made of atomics.
        unsafe {
            let desks = start.add(size_of::<Line<Verdict>>()).cast::<Desk>();
            let pairs = std::slice::from_raw_parts(desks.add(count).cast(), Self::pairs(count));
            Self { verdict: &*start.cast(), desks: std::slice::from_raw_parts(desks, count), pairs }
        }
    }

    #[inline]
    pub fn state(&self, image: usize) -> State {
        match self.desks[image].state.0.load(Acquire) {
            0 => State::Running,
            1 => State::Stopped,
            _ => State::Failed,
        }
    }

    /// Gives `image` its last state, unless it has one. Gives the one that holds.
    pub fn leave(&self, image: usize, state: State) -> State {
        let _ = self.desks[image].state.0.compare_exchange(0, state as u32, AcqRel, Acquire);
        self.state(image)
    }

    #[inline]
    pub fn inbox(&self, image: usize) -> &'static Inbox {
        &self.desks[image].inbox.0
    }

    /// How often `from` has named `to`, which is another image.
    #[inline]
    pub fn greetings(&self, from: usize, to: usize) -> &'static AtomicU64 {
        &self.pairs[Self::pairs(from.max(to)) + from.min(to)].0[usize::from(from < to)]
    }

    /// Counts this image as finished, and gives whether it is the last.
    pub fn finish(&self) -> bool {
        self.verdict.finished.fetch_add(1, AcqRel) as usize + 1 == self.desks.len()
    }

    pub fn have_all_finished(&self) -> bool {
        self.verdict.finished.load(Acquire) as usize >= self.desks.len()
    }

    /// Has `image` begin error termination, unless one has. Gives the one that did.
    pub fn accuse(&self, image: usize) -> usize {
        let first = self.verdict.culprit.compare_exchange(0, image as u32 + 1, AcqRel, Acquire);
        first.map_or_else(|first| first as usize - 1, |_| image)
    }

    pub fn culprit(&self) -> Option<usize> {
        (self.verdict.culprit.load(Acquire) as usize).checked_sub(1)
    }

    /// Has every image exit with `status`.
    pub fn pronounce(&self, status: u8) {
        self.verdict.status.store(u32::from(status) + 1, Release);
    }

    pub fn sentence(&self) -> Option<u8> {
        self.verdict.status.load(Acquire).checked_sub(1).map(|status| status as u8)
    }
}
