//! Which processes have ended in good order.
//!
//! A closed port does not say whether its process finished or died. So a process that closes first
//! hands its number to the one that watches it in the ring of [`losses`](super::losses), with all
//! the numbers that it was handed itself, and waits for a receipt. Whoever comes to watch a process
//! has thus been told if it finished, and otherwise takes it for dead.
//!
//! A process that is closing gives receipts only to higher ones. When all close at once, the
//! numbers therefore go down the ring and not round it for ever.

use super::{Frame, Kind};
use std::collections::BTreeSet;

#[derive(Default)]
pub(super) struct Parting {
    parted: BTreeSet<u32>,
    /// The process that was last handed them, and how many they were.
    handed: Option<(u32, usize)>,
    /// How many the last receipt was for.
    received: usize,
}

impl Parting {
    pub fn has_parted(&self, process: u32) -> bool {
        self.parted.contains(&process)
    }

    pub fn begin(&mut self, own: u32) {
        self.parted.insert(own);
    }

    pub fn is_handed_over(&self) -> bool {
        self.received == self.parted.len()
    }

    /// The frame for `heir`, unless it has had the same.
    pub fn hand_to(&mut self, heir: u32) -> Option<(Frame, Vec<u8>)> {
        let now = Some((heir, self.parted.len()));
        (std::mem::replace(&mut self.handed, now) != now && !self.is_handed_over()).then(|| {
            let body = self.parted.iter().flat_map(|process| process.to_le_bytes()).collect();
            (Frame { number: self.parted.len() as u64, ..Frame::new(Kind::Parting) }, body)
        })
    }

    /// Takes what process `from` hands over, in a job of `size`, and gives the receipt if one is due.
    pub fn inherit(
        &mut self,
        [own, from, size]: [u32; 3],
        frame: Frame,
        body: &[u8],
    ) -> Option<Frame> {
        if self.has_parted(own) && from < own {
            return None;
        }
        let processes = body.as_chunks().0.iter().map(|&bytes| u32::from_le_bytes(bytes));
        self.parted.extend(processes.filter(|&process| process < size && process != own));
        Some(Frame { kind: Kind::Parted, ..frame })
    }

    pub fn take_receipt(&mut self, frame: Frame) {
        self.received = self.received.max(frame.number as usize).min(self.parted.len());
    }
}
