//! When each member of a group came to a call.

use crate::link::Link;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

impl Link {
    /// Two are enough, as no member is ever more than one call ahead of another.
    #[inline]
    fn arrival(&self, member: usize, call: u64) -> &AtomicU64 {
        &self.region.seat(member).arrivals[call as usize & 1]
    }

    /// Notes when this member came to `call`. Its first post there publishes that too.
    #[inline]
    pub fn arrive(&self, call: u64, time: u64) {
        self.arrival(self.rank(), call).store(time, Relaxed);
    }

    /// The member that came last to the call which this one has just completed, and when. `None` if
    /// some member does not note its arrivals here.
    pub fn last_arrival(&self, call: u64) -> Option<(usize, u64)> {
        (0..self.size()).try_fold((0, 0), |last, member| {
            let time = self.arrival(member, call).load(Relaxed);
            (time != 0).then_some(if time > last.1 { (member, time) } else { last })
        })
    }
}
