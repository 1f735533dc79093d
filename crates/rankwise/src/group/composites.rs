//! What a group keeps for the users' calls that are made of several collectives.

use super::Group;
use super::exclusive::{Exclusive, Taken};
use crate::Result;
use crate::raw::{Operation, Site};

/// A loop has few different subjects.
const SUBJECTS_KEPT: usize = 64;

/// A call in which ranks hand each other tickets to memory. Were two threads to make the same one
/// at once, a rank could take the words of one for a ticket of the other.
#[derive(Clone, Copy)]
pub(crate) enum Handover {
    Founding,
    Sharing,
    Recovering,
}

/// The subjects that the ranks have compared in full. All have the same, in the same places.
#[derive(Default)]
pub(crate) struct Subjects {
    kept: Vec<Box<[usize]>>,
    added: usize,
}

pub(super) struct Composites {
    handovers: [Exclusive<()>; 3],
    subjects: Exclusive<Subjects>,
}

impl Default for Composites {
    fn default() -> Self {
        Self {
            handovers: [(); _].map(Exclusive::new),
            subjects: Exclusive::new(Subjects::default()),
        }
    }
}

impl Group {
    /// Keeps the rank's other threads from `handover` until the guard is dropped. `None` if one is at it.
    pub(super) fn try_handover(&self, handover: Handover) -> Option<Taken<'_, ()>> {
        self.composites.handovers[handover as usize].try_take()
    }

    /// The same, but a second thread fails the group, as it does in any one collective.
    #[track_caller]
    pub fn handover(&self, handover: Handover, operation: Operation) -> Result<impl Sized> {
        let site = Site::caller();
        self.check()?;
        self.try_handover(handover).ok_or_else(|| self.overlap(operation, site))
    }

    /// A second thread fails the group here too.
    #[inline]
    pub fn subjects(&self, operation: Operation, site: Site) -> Result<Taken<'_, Subjects>> {
        self.composites.subjects.try_take().ok_or_else(|| self.overlap(operation, site))
    }
}

impl Subjects {
    /// The number, from 1, of the subject that these `words` spell out, if it is kept.
    #[inline]
    pub fn find(&self, words: impl Iterator<Item = usize> + Clone) -> Option<u32> {
        let is_same = |kept: &[usize]| {
            let mut rest = kept.iter();
            words.clone().all(|word| rest.next() == Some(&word)) && rest.len() == 0
        };
        self.kept.iter().position(|kept| is_same(kept)).map(|index| index as u32 + 1)
    }

    /// Keeps a subject that every rank has just been seen to have, and gives its number.
    pub fn keep(&mut self, words: Box<[usize]>) -> u32 {
        let index = self.added % SUBJECTS_KEPT;
        self.added += 1;
        self.kept.resize(self.kept.len().max(index + 1), Box::default());
        self.kept[index] = words;
        index as u32 + 1
    }
}
