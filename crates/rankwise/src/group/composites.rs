//! What a group keeps for the users' calls that are made of several collectives.

use super::exclusive::{Exclusive, Taken};
use super::{Group, lock};
use crate::Result;
use crate::raw::{Operation, Site};
use std::sync::Mutex;

/// A loop has few different subjects.
const SUBJECTS_KEPT: usize = 64;

/// A call in which ranks hand each other tickets to memory. Were two threads to make the same one
/// at once, a rank could take the words of one for a ticket of the other.
#[derive(Clone, Copy)]
pub(crate) enum Errand {
    Founding,
    Sharing,
    Recovering,
}

/// The subjects that the ranks have compared in full. All have the same, in the same places.
#[derive(Default)]
struct Subjects {
    kept: Vec<Box<[usize]>>,
    added: usize,
}

pub(super) struct Composites {
    errands: [Exclusive<()>; 3],
    subjects: Mutex<Subjects>,
}

impl Default for Composites {
    fn default() -> Self {
        Self { errands: [(); _].map(Exclusive::new), subjects: Mutex::default() }
    }
}

impl Group {
    /// Keeps the rank's other threads from `errand` until the guard is dropped. `None` if one is at it.
    pub(super) fn try_errand(&self, errand: Errand) -> Option<Taken<'_, ()>> {
        self.composites.errands[errand as usize].try_take()
    }

    /// The same, but a second thread fails the group, as it does in any one collective.
    #[track_caller]
    pub fn errand(&self, errand: Errand, operation: Operation) -> Result<impl Sized> {
        let site = Site::caller();
        self.check()?;
        self.try_errand(errand).ok_or_else(|| self.overlap(operation, site))
    }

    /// The number, from 1, of the subject that these `words` spell out, if it is kept.
    #[inline]
    pub fn find_subject(&self, words: impl Iterator<Item = usize> + Clone) -> Option<u32> {
        let subjects = lock(&self.composites.subjects);
        let is_same = |kept: &[usize]| {
            let mut rest = kept.iter();
            words.clone().all(|word| rest.next() == Some(&word)) && rest.len() == 0
        };
        subjects.kept.iter().position(|kept| is_same(kept)).map(|index| index as u32 + 1)
    }

    /// Keeps a subject that every rank has just been seen to have, and gives its number.
    pub fn keep_subject(&self, words: Box<[usize]>) -> u32 {
        let Subjects { kept, added } = &mut *lock(&self.composites.subjects);
        let index = std::mem::replace(added, *added + 1) % SUBJECTS_KEPT;
        kept.resize(kept.len().max(index + 1), Box::default());
        kept[index] = words;
        index as u32 + 1
    }
}
