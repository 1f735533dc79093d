//! What goes wrong in a statement, and how the program hears of it.

use crate::job::terminate;
use std::ptr::null_mut;

/// Values of `stat=`, as `iso_fortran_env` and the compiler have them.
pub mod stat {
    pub const UNLOCKED: i32 = 0;
    pub const LOCKED: i32 = 1;
    pub const LOCKED_OTHER_IMAGE: i32 = 2;
    /// Whatever the standard has no name for.
    pub const OTHER: i32 = 1;
    pub const NO_MEMORY: i32 = 5014;
    pub const STOPPED_IMAGE: i32 = 6000;
    pub const FAILED_IMAGE: i32 = 6001;
}

pub type Outcome<T = ()> = Result<T, Fault>;

/// An error condition. It is boxed, so that an [`Outcome`] fits in registers.
#[derive(Clone)]
pub struct Fault(Box<(i32, String)>);

impl Fault {
    #[cold]
    pub fn new(stat: i32, text: impl ToString) -> Self {
        Self(Box::new((stat, text.to_string())))
    }

    #[cold]
    pub fn other(text: impl ToString) -> Self {
        Self::new(stat::OTHER, text)
    }

    pub fn stat(&self) -> i32 {
        self.0.0
    }

    pub fn text(&self) -> &str {
        &self.0.1
    }

    /// Whether it only says that an image has stopped or failed.
    pub fn is_absence(&self) -> bool {
        matches!(self.stat(), stat::STOPPED_IMAGE | stat::FAILED_IMAGE)
    }
}

/// A statement's `stat=` and `errmsg=`, each null if it has none.
#[derive(Clone, Copy)]
pub struct Status {
    stat: *mut i32,
    message: *mut u8,
    room: usize,
}

impl Status {
    pub const NONE: Self = Self::only(null_mut());

    #[inline]
    pub const fn new(stat: *mut i32, message: *mut u8, room: usize) -> Self {
        Self { stat, message, room }
    }

    #[inline]
    pub const fn only(stat: *mut i32) -> Self {
        Self::new(stat, null_mut(), 0)
    }

    /// Whether the program goes on after an error.
    #[inline]
    pub fn is_heeded(self) -> bool {
        !self.stat.is_null()
    }

    /// Tells the program how `statement` went. With no `stat=`, a fault ends the job.
    #[inline]
    pub fn report(self, statement: impl std::fmt::Display, outcome: Outcome) {
        match outcome {
            // SAFETY: the compiler passed it.
            Ok(()) if self.is_heeded() => unsafe { *self.stat = 0 },
            Ok(()) => {}
            Err(fault) => self.fail(&statement, &fault),
        }
    }

    #[cold]
    fn fail(self, statement: &dyn std::fmt::Display, fault: &Fault) {
        let text = format!("{statement}: {}", fault.text());
        if !self.is_heeded() {
            terminate(&text);
        }
        // SAFETY: the compiler passed both, and the message has that much room.
        unsafe {
            *self.stat = fault.stat();
            if !self.message.is_null() {
                self.message.write_bytes(b' ', self.room);
                self.message.copy_from_nonoverlapping(text.as_ptr(), text.len().min(self.room));
            }
        }
    }
}
