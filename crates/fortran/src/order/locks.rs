//! `lock`, `unlock` and `critical`, which the compiler makes of those two.

use crate::fault::{Fault, Outcome, Status, stat};
use crate::job::{Image, State, Wait, image};
use crate::memory::Coarray;
use rankwise_transport::Needs;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

#[repr(C)]
struct Lock {
    /// Zero, or one more than the image that holds it.
    holder: AtomicU32,
    /// How many images may be asleep, waiting for it.
    sleepers: AtomicU32,
}

impl Lock {
    /// The lock, and whether it is that of a critical construct. Such a one is the same in all
    /// teams, and outlives the image that it lies on.
    fn at(
        token: *const Coarray,
        element: usize,
        index: i32,
        status: Status,
    ) -> Outcome<(&'static Self, bool)> {
        let coarray = Coarray::of(token)?;
        if coarray.is_critical {
            return Ok((coarray.atomic(0, 0)?, true));
        }
        let offset = element.saturating_mul(size_of::<Self>());
        Ok((super::variable(token, offset, index, status)?.0, false))
    }

    fn holder(&self) -> Option<usize> {
        (self.holder.load(SeqCst) as usize).checked_sub(1)
    }

    fn try_take(&self, image: &Image) -> bool {
        self.holder.load(Relaxed) == 0
            && self.holder.compare_exchange(0, image.me as u32 + 1, SeqCst, Relaxed).is_ok()
    }

    /// Whether `holder` still had it.
    fn release(&self, image: &Image, holder: usize) -> bool {
        let released = self.holder.compare_exchange(holder as u32 + 1, 0, SeqCst, SeqCst).is_ok();
        if released && self.sleepers.load(SeqCst) > 0 {
            image.link().wake(image.link().members());
        }
        released
    }

    /// Why its holder will never unlock it. A failed one loses it, and only one image hears of that.
    fn abandonment(&self, image: &Image) -> Option<Fault> {
        let holder = self.holder()?;
        let is_abandoned = match image.state(holder) {
            State::Running => false,
            State::Stopped => self.holder() == Some(holder),
            State::Failed => self.release(image, holder),
        };
        let absence = is_abandoned.then(|| image.absence([holder]))??;
        Some(Fault::new(absence.stat(), format!("{}, with the lock in hand", absence.text())))
    }
}

struct Queue {
    image: &'static Image,
    lock: &'static Lock,
    is_critical: bool,
    is_sleeper: bool,
    /// Once it has this, it does not take the lock.
    fault: Option<Fault>,
}

impl Wait for Queue {
    const NAME: &'static str = "lock";

    fn is_over(&mut self) -> bool {
        self.fault.is_some() || self.lock.try_take(self.image)
    }

    fn obstacle(&mut self) -> Option<Fault> {
        if !std::mem::replace(&mut self.is_sleeper, true) {
            self.lock.sleepers.fetch_add(1, SeqCst);
            std::sync::atomic::fence(SeqCst);
        }
        // An image that fails in a critical construct has completed it, by the standard.
        let matters = |fault: &Fault| !self.is_critical || fault.stat() != stat::FAILED_IMAGE;
        self.fault = self.lock.abandonment(self.image).filter(matters);
        None
    }

    fn needs(&self) -> Option<Needs> {
        self.lock.holder().map(|holder| Needs { ranks: vec![holder], any: false })
    }
}

/// Gives whether this image has the lock now.
fn acquire(lock: &'static Lock, is_critical: bool, waits: bool) -> Outcome<bool> {
    let image = image();
    image.begin_segment();
    if lock.try_take(image) {
        return Ok(true);
    } else if lock.holder() == Some(image.me) {
        return Err(Fault::new(stat::LOCKED, "this image holds the lock already"));
    } else if !waits {
        super::poll(image);
        let has_failed = |fault: &Fault| fault.stat() == stat::FAILED_IMAGE;
        return lock.abandonment(image).filter(has_failed).map_or(Ok(false), Err);
    }
    let mut queue = Queue { image, lock, is_critical, is_sleeper: false, fault: None };
    let outcome = image.wait(&mut queue);
    if queue.is_sleeper {
        lock.sleepers.fetch_sub(1, SeqCst);
    }
    queue.fault.map_or(outcome, Err).map(|()| true)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn _gfortran_caf_lock(
    token: *const Coarray,
    element: usize,
    index: i32,
    acquired: *mut i32,
    stat: *mut i32,
    message: *mut u8,
    room: usize,
) {
    let status = Status::new(stat, message, room);
    let taken = Lock::at(token, element, index, status)
        .and_then(|(lock, is_critical)| acquire(lock, is_critical, acquired.is_null()));
    // SAFETY: the compiler passed it.
    if let Some(acquired) = unsafe { acquired.as_mut() } {
        *acquired = matches!(taken, Ok(true)).into();
    }
    status.report(Queue::NAME, taken.map(drop));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn _gfortran_caf_unlock(
    token: *const Coarray,
    element: usize,
    index: i32,
    stat: *mut i32,
    message: *mut u8,
    room: usize,
) {
    let (image, status) = (image(), Status::new(stat, message, room));
    image.begin_segment();
    let outcome = Lock::at(token, element, index, status).and_then(|(lock, _)| {
        if lock.release(image, image.me) {
            return Ok(());
        }
        Err(match lock.holder() {
            Some(holder) => {
                Fault::new(stat::LOCKED_OTHER_IMAGE, format!("image {} holds the lock", holder + 1))
            }
            None => Fault::new(stat::UNLOCKED, "the lock is not locked"),
        })
    });
    status.report("unlock", outcome);
}
