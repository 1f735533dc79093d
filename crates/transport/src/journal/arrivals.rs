//! When each member of a group came to a call.

use crate::link::Link;
use crate::platform::AtomicU64;
use crate::region::Seat;
use std::sync::atomic::Ordering::Relaxed;

impl Seat {
    /// Two are enough, as no member is ever more than one call ahead of another.
    #[inline]
    pub(crate) fn arrival(&self, call: u64) -> &AtomicU64 {
        &self.arrivals[call as usize & 1]
    }
}

impl Link {
    /// Notes when this member came to `call`. Its first post there publishes that too.
    #[inline]
    pub fn arrive(&self, call: u64, time: u64) {
        self.region.seat(self.rank()).arrival(call).store(time, Relaxed);
    }

    /// The member that came last to the call which this one has just completed, and when. `None` if
    /// some member does not note its arrivals here.
    pub fn last_arrival(&self, call: u64) -> Option<(usize, u64)> {
        (0..self.size()).try_fold((0, 0), |last, member| {
            let time = self.region.seat(member).arrival(call).load(Relaxed);
            (time != 0).then_some(if time > last.1 { (member, time) } else { last })
        })
    }
}
