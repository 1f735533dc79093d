//! A collective in a job that keeps records.

use super::Group;
use crate::Result;
use crate::executor::Gist;
use crate::observe::{Facts, Label, Recorder};
use crate::raw::Request;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

/// A call that took fewer nanoseconds waited for nobody. Asking who came last would take a cache
/// line from each member, and so slow the calls that have least to tell.
const PROMPT: u64 = 1000;

impl Group {
    /// # Safety
    ///
    /// As for [`World::execute`](crate::World::execute).
    #[inline(never)]
    pub(super) unsafe fn execute_recorded(
        &self,
        recorder: &'static Recorder,
        request: &mut Request,
    ) -> Result<()> {
        self.check_process()?;
        let (operation, site, rank) = (request.operation, request.site, self.link.rank());
        let mut facts = Facts::of_bytes(request.recorded_bytes(rank));
        facts.call = self.calls_begun() + 1;
        let span = recorder.begin(Label::blocking(operation.name(), site), &facts, request.sequel);
        let mut span = span.ok_or_else(super::forked)?;
        self.recorded.store(self.recorded.load(Relaxed) + 1, Relaxed);
        let result = self.take_turn(operation, site).and_then(|mut member| {
            facts.call = self.arrive(span.start());
            let gist = Gist::of(request);
            // SAFETY: the caller's promise.
            unsafe { self.execute_in_turn(&mut member, request, gist) }?;
            facts.bytes = request.recorded_bytes(rank);
            if span.stop() >= PROMPT {
                facts.late = self.last_to_arrive(facts.call);
            }
            Ok(())
        });
        span.end(&facts, result.as_ref().err());
        result
    }

    /// Notes when the user made the collective whose turn has come, and gives its number.
    #[inline]
    pub(super) fn arrive(&self, time: u64) -> u64 {
        let call = self.calls_completed() + 1;
        self.link.arrive(call, time);
        call
    }

    #[inline]
    fn calls_completed(&self) -> u64 {
        self.link.completed(self.link.rank())
    }

    /// The collectives that have been completed, and the non-blocking ones that are yet to be.
    #[inline]
    pub(super) fn calls_begun(&self) -> u64 {
        let served = self.served.load(Acquire);
        self.calls_completed() + self.queued.load(Acquire) - served
    }

    /// How many blocking collectives have been made, if calls are being recorded.
    #[inline]
    pub fn recorded_calls(&self) -> Option<u64> {
        self.recorder.map(|_| self.recorded.load(Relaxed))
    }

    /// What is known of the non-blocking collective with the number `call`.
    pub(super) fn facts(&self, request: &Request, call: u64) -> Facts {
        let late = (self.calls_completed() == call).then(|| self.last_to_arrive(call)).flatten();
        Facts { bytes: request.recorded_bytes(self.link.rank()), call, late }
    }
}
