//! A place is taken once.

use crate::harness::{reserve, start, test};
use crate::one_host::plain;

fn outcomes(act: &str) -> Vec<String> {
    let (_id, id) = reserve();
    let ranks = start(0..2, &format!("{} ACT={act}", plain(2, id)));
    ranks.into_iter().map(|rank| rank.outcome()).collect()
}

#[test]
fn a_descendant_of_a_rank_is_alone() {
    test(|| assert_eq!(outcomes("spawn"), ["alone"; 2]));
}

#[test]
fn a_rank_may_start_a_job_of_its_own() {
    test(|| assert_eq!(outcomes("spawn-launcher"), ["1 of 5 by torchrun, one host"; 2]));
}

#[test]
fn a_rank_cannot_join_twice() {
    test(|| {
        for outcome in outcomes("again") {
            assert!(outcome.contains("has already joined"), "{outcome}");
        }
    });
}
