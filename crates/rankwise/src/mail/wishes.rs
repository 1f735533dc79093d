//! The receives that have no message yet.

use super::Envelope;
use std::collections::BTreeSet;

/// What a receive or a probe is looking for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Wish {
    pub from: Option<usize>,
    pub tag: u32,
}

impl Wish {
    pub fn fits(self, envelope: &Envelope) -> bool {
        self.tag == envelope.tag && self.from.is_none_or(|from| from == envelope.from)
    }
}

/// Each wish has the number of its receive. An older receive has a lower one.
#[derive(Default)]
pub(super) struct Wishes(BTreeSet<(Wish, u64)>);

impl Wishes {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add(&mut self, wish: Wish, receive: u64) {
        self.0.insert((wish, receive));
    }

    /// Says whether it was there.
    pub fn remove(&mut self, wish: Wish, receive: u64) -> bool {
        self.0.remove(&(wish, receive))
    }

    /// Removes the oldest wish that the message fits, and gives its receive.
    pub fn grant(&mut self, envelope: &Envelope) -> Option<u64> {
        let oldest = |from| {
            let wish = Wish { from, tag: envelope.tag };
            self.0.range((wish, 0)..).next().copied().filter(|found| found.0 == wish)
        };
        let candidates = [Some(envelope.from), None].into_iter().filter_map(oldest);
        let (wish, receive) = candidates.min_by_key(|found| found.1)?;
        self.remove(wish, receive).then_some(receive)
    }
}
