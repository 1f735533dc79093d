//! Which ranks a thread of this process may be acting for.

use crate::group::{Group, lock};
use crate::raw::interpreter;
use rankwise_transport::{Holders, Quiet, ThreadId, mark_thread, own_stack, quiet, thread_id};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

/// The threads whose part is known, and the ranks whose worlds each may hold.
static KNOWN: Mutex<BTreeMap<ThreadId, Vec<u64>>> = Mutex::new(BTreeMap::new());

/// A rank, and the ranks within which its thread was started. Their worlds are in its scope.
#[derive(Clone)]
pub(crate) struct Lineage {
    /// Its own comes last.
    ranks: Vec<u64>,
    /// For a process's world, the stack of the thread that got it. It may have been moved from there.
    cradle: Option<Range<usize>>,
}

fn fresh_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Relaxed)
}

/// Takes a thread off the list of the known.
pub(crate) struct Enrolled(Option<ThreadId>);

impl Drop for Enrolled {
    fn drop(&mut self) {
        self.0.inspect(|thread| drop(lock(&KNOWN).remove(thread)));
    }
}

fn enrol(ranks: Vec<u64>) -> Enrolled {
    mark_thread();
    let (thread, mut known) = (thread_id(), lock(&KNOWN));
    let new = !known.contains_key(&thread);
    known.entry(thread).or_insert(ranks);
    Enrolled(new.then_some(thread))
}

impl Lineage {
    /// For the rank that `init` gives.
    pub fn of_process() -> Self {
        mark_thread();
        Self { ranks: vec![fresh_id()], cradle: Some(own_stack()) }
    }

    /// For a rank whose thread this one is about to start, perhaps as one of `parent`'s.
    pub fn of_thread(parent: Option<&Self>) -> Self {
        let mut ranks = lock(&KNOWN).get(&thread_id()).cloned().unwrap_or_default();
        ranks.extend(parent.iter().flat_map(|parent| &parent.ranks));
        ranks.push(fresh_id());
        Self { ranks, cradle: None }
    }

    /// Says that this thread acts for this rank, if nothing is known of it yet.
    pub fn enrol(&self) -> Enrolled {
        enrol(self.ranks.clone())
    }

    /// Says that this thread runs no code of the user's but operators.
    pub fn enrol_servant() -> Enrolled {
        enrol(Vec::new())
    }

    /// Whether the process's world was last used from somewhere other than a stack of the rank's.
    fn is_in_reach_of_all(&self, groups: &[Arc<Group>]) -> bool {
        let Some(cradle) = &self.cradle else { return false };
        let mut places = groups.iter().filter_map(|group| group.whereabouts());
        places.any(|place| !cradle.contains(&place) && !own_stack().contains(&place))
    }

    /// `None` if a thread that is not among `waiting` could act for this rank, which is in `groups`.
    pub fn quiet(&self, waiting: &[ThreadId], groups: &[Arc<Group>]) -> Option<Quiet> {
        let (known, own) = (lock(&KNOWN).clone(), self.ranks[self.ranks.len() - 1]);
        let is_global = self.cradle.is_some();
        let stranger = |ranks: &Vec<u64>| ranks.is_empty() || !(is_global || ranks.contains(&own));
        let interpreted = interpreter().map(|interpreter| interpreter.threads());
        let excused =
            |thread| waiting.contains(&thread) || known.get(&thread).is_some_and(stranger);
        let holders = match interpreted {
            Some(_) => Holders::None,
            None if self.is_in_reach_of_all(groups) => Holders::All,
            None if is_global || groups.len() > 1 => Holders::Any,
            None => Holders::Older,
        };
        quiet(excused, &interpreted.unwrap_or_default(), holders)
    }
}
