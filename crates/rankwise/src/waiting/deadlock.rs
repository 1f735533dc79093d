//! Finds ranks that wait for each other, and never reports ranks that could still move.
//!
//! A rank that has been stuck for a while publishes whom it needs, under an *episode* number that
//! changes whenever anything in the rank moves. Those records may be stale: a rank may not have
//! seen its news yet, or be stopped. So a set of ranks that need each other is only a suspicion.
//! Each rank in it keeps checking that it is stuck, that its non-blocking calls are, and that its
//! other threads sleep, and *vouches* for that. Once all have vouched twice more in the same
//! episodes, each has made a whole check since the suspicion was formed, when none was moving. No
//! news can be on its way, and the verdict is safe.

use super::lineage::Enrolled;
use super::{Rank, Task};
use crate::executor::{name_ranks, tabulate};
use crate::group::{Group, lock};
use crate::{Error, ErrorKind};
use rankwise_transport::{Endpoint, Needs, Quiet, Stall, ThreadId, thread_id};
use std::collections::BTreeMap;
use std::sync::{Mutex, Weak};

type Stalls = BTreeMap<usize, Stall>;

/// One of the rank's threads that is stuck in a call.
struct Wait {
    thread: ThreadId,
    needs: Option<Needs>,
    /// Whether it has found itself stuck since the rank last vouched.
    checked: bool,
}

#[derive(Default)]
struct State {
    waits: Vec<Wait>,
    episode: u64,
    /// What the episode stands for: the needs, and the moves that the engine had made.
    published: Option<(Needs, u64)>,
    /// The other threads at the last look, and when they were first all found asleep.
    quiet: Option<Quiet>,
    first_quiet: Option<Quiet>,
    suspects: Stalls,
}

/// What a rank's stuck threads know together.
#[derive(Default)]
pub(super) struct Watch(Mutex<State>);

/// This thread's entry in its rank's watch.
pub(super) struct Stalled<'a> {
    rank: &'a Rank,
    thread: ThreadId,
    /// The last episode that this thread's wait was part of.
    episode: Option<u64>,
    /// Whether, at the last look, the records showed a cycle.
    pub is_in_a_cycle: bool,
    _enrolled: Enrolled,
}

/// A rank with several waits may go on as soon as any of the ranks in any of them acts.
pub(super) fn merge(all: impl Iterator<Item = Option<Needs>>) -> Option<Needs> {
    let mut all: Vec<Needs> = all.collect::<Option<_>>()?;
    all.retain(|needs| !needs.ranks.is_empty());
    all.dedup();
    if all.len() == 1 {
        return all.pop();
    }
    let mut ranks: Vec<_> = all.into_iter().flat_map(|needs| needs.ranks).collect();
    ranks.sort_unstable();
    ranks.dedup();
    Some(Needs { ranks, any: true })
}

/// The ranks that `start` waits for, directly or not, and that can never move if the records are
/// true. Empty if `start` itself can.
fn suspects(start: usize, stall_of: impl Fn(usize) -> Option<Stall>) -> Stalls {
    let reach = |stall_of: &dyn Fn(usize) -> Option<Stall>| {
        let (mut found, mut seen, mut next) =
            (Stalls::new(), std::collections::BTreeSet::from([start]), vec![start]);
        while let Some(rank) = next.pop() {
            let Some(stall) = stall_of(rank) else { continue };
            next.extend(stall.needs.ranks.iter().filter(|&&other| seen.insert(other)));
            found.insert(rank, stall);
        }
        found
    };
    let mut stuck = reach(&stall_of);
    loop {
        let is_stuck = |rank: &usize| stuck.contains_key(rank);
        let is_free = |Needs { ranks, any }: &Needs| match any {
            true => ranks.is_empty() || !ranks.iter().all(is_stuck),
            false => !ranks.iter().any(is_stuck),
        };
        let free: Vec<_> = stuck
            .iter()
            .filter(|(_, stall)| is_free(&stall.needs))
            .map(|(&rank, _)| rank)
            .collect();
        if free.is_empty() {
            return reach(&|rank| stuck.get(&rank).cloned());
        }
        free.iter().for_each(|rank| drop(stuck.remove(rank)));
    }
}

fn condemn(endpoint: &Endpoint, stuck: &Stalls) {
    let texts: Vec<_> = stuck.keys().map(|&rank| endpoint.stall_text(rank)).collect();
    let row = |((&rank, stall), text): ((&usize, &Stall), &'_ String)| {
        let any = if stall.needs.any && stall.needs.ranks.len() > 1 { "any of " } else { "" };
        (rank, format!("needs {any}{}", name_ranks(&stall.needs.ranks)), text.clone())
    };
    let rows: Vec<_> = stuck.iter().zip(&texts).map(row).collect();
    let table =
        tabulate(rows.iter().map(|(rank, needs, text)| (*rank, needs.clone(), text.as_str())));
    let episodes: Vec<_> = stuck.iter().map(|(&rank, stall)| (rank, stall.episode)).collect();
    endpoint.condemn(&episodes, &format!("deadlock: ranks wait for each other{table}"));
}

impl<'a> Stalled<'a> {
    pub fn new(rank: &'a Rank) -> Self {
        let (thread, _enrolled) = (thread_id(), rank.lineage.enrol());
        lock(&rank.watch.0).waits.push(Wait { thread, needs: None, checked: false });
        Self { rank, thread, episode: None, is_in_a_cycle: false, _enrolled }
    }

    pub fn verdict(&self, group: &Group) -> Option<Error> {
        let text = self.rank.endpoint.verdict(self.episode?)?;
        let renumbered =
            group.link.members().iter().enumerate().any(|(rank, &number)| rank != number);
        let note = if renumbered { "\n(ranks are numbered as in the first world)" } else { "" };
        Some(Error::new(ErrorKind::Deadlock, None, text + note))
    }

    /// Call this just after finding `task` stuck.
    pub fn look(&mut self, task: &dyn Task) {
        let Rank { endpoint, engine, lineage, watch, groups, .. } = self.rank;
        self.is_in_a_cycle = false;
        let (own, background) = (task.needs(), engine.survey());
        let groups: Vec<_> = lock(groups).iter().filter_map(Weak::upgrade).collect();
        let mut guard = lock(&watch.0);
        let state = &mut *guard;
        let wait = state.waits.iter_mut().find(|wait| wait.thread == self.thread);
        *wait.expect("it is listed") = Wait { thread: self.thread, needs: own, checked: true };
        let (moves, background) = background;
        let needs = merge(state.waits.iter().map(|wait| wait.needs.clone()).chain([background]));
        let Some(now) = needs.map(|needs| (needs, moves)) else { return state.withdraw(endpoint) };
        if state.published.as_ref() != Some(&now) {
            state.publish(endpoint, now, task);
        }
        self.episode = Some(state.episode);

        let stuck = suspects(endpoint.number(), |rank| endpoint.stall_of(rank));
        self.is_in_a_cycle = !stuck.is_empty();
        if self.is_in_a_cycle && state.waits.iter().all(|wait| wait.checked) {
            state.waits.iter_mut().for_each(|wait| wait.checked = false);
            let waiting = Vec::from_iter(state.waits.iter().map(|wait| wait.thread));
            let quiet = lineage.quiet(&waiting, &groups);
            if !state.stays_quiet(quiet) {
                // Another thread may have acted for the rank, or may yet.
                let same = state.published.take().expect("it was just published");
                state.publish(endpoint, same, task);
                self.episode = Some(state.episode);
                return;
            }
            endpoint.vouch();
        }
        let since = |(rank, now): (&usize, &Stall)| {
            state
                .suspects
                .get(rank)
                .filter(|then| then.episode == now.episode)
                .map(|then| now.vouches - then.vouches)
        };
        match stuck.iter().map(since).min() {
            Some(Some(0 | 1)) => {}
            Some(Some(_)) => condemn(endpoint, &stuck),
            _ => state.suspects = stuck,
        }
    }
}

impl State {
    fn publish(&mut self, endpoint: &Endpoint, now: (Needs, u64), task: &dyn Task) {
        self.episode += 1;
        endpoint.stall(self.episode, &now.0, &task.describe());
        self.published = Some(now);
    }

    fn stays_quiet(&mut self, now: Option<Quiet>) -> bool {
        let last = std::mem::replace(&mut self.quiet, now);
        let Some(now) = &self.quiet else { return false };
        let first = self.first_quiet.get_or_insert_with(|| now.clone());
        last.is_some_and(|last| now.has_lasted_since(&last)) && !now.naps_since(first)
    }

    fn withdraw(&mut self, endpoint: &Endpoint) {
        endpoint.unstall();
        (self.published, self.quiet, self.first_quiet) = (None, None, None);
    }
}

impl Drop for Stalled<'_> {
    fn drop(&mut self) {
        let mut state = lock(&self.rank.watch.0);
        state.waits.retain(|wait| wait.thread != self.thread);
        state.withdraw(&self.rank.endpoint);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each wait is a rank, whether any of its needs will do, and those needs.
    fn stuck(start: usize, waits: &[(usize, bool, &[usize])]) -> Vec<usize> {
        let stall_of = |rank| {
            let &(_, any, ranks) = waits.iter().find(|wait| wait.0 == rank)?;
            Some(Stall { episode: 1, vouches: 0, needs: Needs { ranks: ranks.to_vec(), any } })
        };
        suspects(start, stall_of).into_keys().collect()
    }

    #[test]
    fn a_cycle_is_stuck_with_all_that_wait_for_it_but_a_chain_is_not() {
        let waits: &[(_, _, &[_])] = &[(0, false, &[1]), (1, false, &[2]), (2, false, &[1])];
        assert_eq!(stuck(0, waits), [0, 1, 2]);
        assert_eq!(stuck(1, waits), [1, 2]);
        assert_eq!(stuck(0, &waits[..2]), [0; 0]);
    }

    #[test]
    fn a_running_rank_frees_only_those_for_whom_any_will_do() {
        assert_eq!(stuck(0, &[(0, false, &[1, 2]), (1, false, &[0])]), [0, 1]);
        assert_eq!(stuck(1, &[(0, true, &[1, 2]), (1, false, &[0])]), [0; 0]);
    }
}
