//! The record of one call, from its start to its end.

use super::{Facts, Label, Late, Recorder};
use crate::Error;
use crate::group::lock;
use crate::world::last_panic;
use rankwise_transport::journal::{Event, Slot, now};

/// A call that is under way. Dropping it records the call's end, so a panic does too.
pub(crate) struct Span {
    recorder: &'static Recorder,
    event: Event,
    slot: Slot,
    sequel: bool,
    error: Option<String>,
}

impl Recorder {
    /// Begins a call, which counts unless it is a `sequel`. A forked child records nothing.
    #[inline]
    pub fn begin(&'static self, label: Label, facts: &Facts, sequel: bool) -> Option<Span> {
        if self.recording.is_inherited() {
            return None;
        }
        let (start, mut book) = (now(), lock(&self.book));
        let event = Event::new(book.site(label), start, facts.bytes as u64, facts.call);
        let slot = book.journal.begin(&event, sequel);
        Some(Span { recorder: self, event, slot, sequel, error: None })
    }
}

impl Span {
    #[inline]
    pub fn start(&self) -> u64 {
        self.event.start
    }

    /// Stops the clock, and gives the call's length.
    #[inline]
    pub fn stop(&mut self) -> u64 {
        if self.event.end == 0 {
            self.event.end = now();
        }
        self.event.end - self.event.start
    }

    #[inline]
    pub fn end(mut self, facts: &Facts, error: Option<&Error>) {
        self.stop();
        (self.event.bytes, self.event.call) = (facts.bytes as u64, facts.call);
        self.error = error.map(Error::to_string);
        if let Some(Late { rank, came }) = facts.late.filter(|late| late.rank != self.recorder.rank)
        {
            // The launcher starts the ranks one by one, and the last is not slow for that.
            let since = self.event.start.max(self.recorder.recording.joined());
            (self.event.awaited, self.event.waited) = (rank as u32, came.saturating_sub(since));
        }
    }
}

impl Drop for Span {
    #[inline]
    fn drop(&mut self) {
        if self.event.end == 0 {
            self.error = std::thread::panicking().then(last_panic);
            self.stop();
        }
        if !self.recorder.recording.is_inherited() {
            let journal = &mut lock(&self.recorder.book).journal;
            journal.end(self.slot, &self.event, self.sequel, self.error.as_deref());
        }
    }
}
