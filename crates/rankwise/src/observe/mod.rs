//! Records a rank's calls for `rankwise run --report` and `--trace`.
//!
//! A group has a [`Recorder`] only if the launcher asked for records, and a call that finds none
//! does nothing more. Otherwise the call lives in a [`Span`]. It also learns who was [`Late`]: a
//! collective from the times at which the members arrived, and any other call by being [`Followed`].

mod followed;
mod recorder;
mod span;

use crate::group::Group;
use crate::raw::Request;
pub(crate) use followed::Followed;
use rankwise_transport::journal::now;
pub(crate) use recorder::{Label, Recorder};
pub(crate) use span::Span;

/// The rank that a call needed last, by its number in the first world, and when it came.
#[derive(Clone, Copy)]
pub(crate) struct Late {
    pub rank: usize,
    pub came: u64,
}

/// What a task knows of its call so far.
#[derive(Default)]
pub(crate) struct Facts {
    pub bytes: usize,
    /// Its number among the group's collectives, or zero.
    pub call: u64,
    pub late: Option<Late>,
}

impl Facts {
    pub fn of_bytes(bytes: usize) -> Self {
        Self { bytes, ..Self::default() }
    }
}

impl Group {
    /// Begins the record of a call, if calls are being recorded.
    #[inline]
    pub fn begin_span(&self, label: Label, facts: impl FnOnce() -> Facts) -> Option<Span> {
        self.recorder?.begin(label, &facts(), false)
    }

    /// The time, if calls are being recorded.
    pub fn recorded_time(&self) -> Option<u64> {
        self.recorder.map(|_| now())
    }

    /// Who came last to `call`, which this member has just completed.
    pub fn last_to_arrive(&self, call: u64) -> Option<Late> {
        let (member, came) = self.link.last_arrival(call)?;
        Some(Late { rank: self.link.members()[member], came })
    }
}

impl Request<'_> {
    /// The size of `rank`'s input or, if it has none, of its output.
    pub(crate) fn recorded_bytes(&self, rank: usize) -> usize {
        let sends = self.collective.takes_from(rank, self.root);
        let view = if sends { &self.input } else { &self.output.view };
        let size = self.element.map_or(0, |element| self.moved_size(element));
        view.map_or(0, |view| view.len.saturating_mul(size))
    }
}
