//! Decides whether a rank held the job up.
//!
//! Some rank comes last to every call, so being waited for proves nothing. And a rank that waits
//! for a slow one is then late itself. A straggler is waited for much more than it waits.

use std::collections::BTreeMap;

/// A straggler has cost some one rank at least this many nanoseconds, and this part of the job.
const LEAST_DELAY: u128 = 20_000_000;
const LEAST_PART: u128 = 20;

/// How long the first rank of each pair waited for the second.
pub type Waits<R> = BTreeMap<(R, R), u128>;

#[derive(Clone, Copy, Default)]
pub struct Balance {
    /// How long the others waited for this rank, in all and at most for one of them.
    pub caused: u128,
    worst: u128,
    /// How long it waited for them.
    waited: u128,
}

impl Balance {
    fn net(&self) -> u128 {
        self.caused.saturating_sub(self.waited)
    }
}

/// The ranks that held up a job of `length` nanoseconds: the worst, and any that is half as bad.
pub fn stragglers<R: Ord + Copy>(waits: &Waits<R>, length: u64) -> Vec<(R, Balance)> {
    let mut balances = BTreeMap::<R, Balance>::new();
    for (&(waiter, awaited), &time) in waits {
        balances.entry(waiter).or_default().waited += time;
        let balance = balances.entry(awaited).or_default();
        (balance.caused, balance.worst) = (balance.caused + time, balance.worst.max(time));
    }
    let least = LEAST_DELAY.max(u128::from(length) / LEAST_PART);
    balances.retain(|_, rank| rank.worst >= least && rank.caused >= 2 * rank.waited);
    let top = balances.values().map(Balance::net).max().unwrap_or(0);
    balances.into_iter().filter(|(_, rank)| 2 * rank.net() >= top).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For a job of one second, from (waiter, awaited, milliseconds).
    fn named(waits: &[(u8, u8, u128)]) -> Vec<u8> {
        let waits = waits.iter().map(|&(from, to, time)| ((from, to), time * 1_000_000)).collect();
        stragglers(&waits, 1_000_000_000).into_iter().map(|(rank, _)| rank).collect()
    }

    #[test]
    fn a_rank_that_only_passes_a_delay_on_is_not_to_blame() {
        assert_eq!(named(&[(1, 2, 500), (0, 1, 520), (3, 0, 540)]), [2]);
    }

    #[test]
    fn ranks_that_take_turns_at_being_late_are_no_stragglers() {
        assert_eq!(named(&[(0, 1, 400), (1, 0, 300)]), [0u8; 0]);
    }

    #[test]
    fn a_small_part_of_the_job_makes_no_straggler() {
        assert_eq!(named(&[(0, 1, 40), (2, 1, 40), (3, 1, 40)]), [0u8; 0]);
    }

    #[test]
    fn ranks_that_are_about_as_slow_are_all_named() {
        assert_eq!(named(&[(0, 1, 400), (0, 2, 300), (0, 3, 100)]), [1, 2]);
    }
}
