//! Meeting at a Unix socket.

use crate::harness::{Rank, all_meet, reserve, start, test};
use std::time::{Duration, Instant};

pub fn plain(size: usize, port: u16) -> String {
    format!("RANKWISE_RANK=# RANKWISE_SIZE={size} RANKWISE_RENDEZVOUS=localhost:{port}")
}

#[test]
fn no_launcher_needs_a_secret_or_its_own_server() {
    test(|| {
        let (_store, id) = reserve();
        for variables in [
            plain(3, id),
            format!("RANK=# WORLD_SIZE=3 MASTER_ADDR=127.0.0.1 MASTER_PORT={id}"),
            format!(
                "TORCHELASTIC_RUN_ID=none RANK=# WORLD_SIZE=3 LOCAL_WORLD_SIZE=3 \
                 MASTER_ADDR=localhost MASTER_PORT={id}"
            ),
            format!(
                "SLURM_JOB_ID={id} SLURM_STEP_ID=0 SLURM_PROCID=# SLURM_STEP_NUM_TASKS=3 \
                 SLURM_STEP_NUM_NODES=1 SLURM_STEP_NODELIST=localhost"
            ),
            format!(
                "OMPI_COMM_WORLD_RANK=# OMPI_COMM_WORLD_SIZE=3 OMPI_COMM_WORLD_LOCAL_SIZE=3 \
                 PMIX_RANK=# PMIX_NAMESPACE=job{id}"
            ),
        ] {
            assert!(all_meet(start((0..3).rev(), &variables)).starts_with("met by None"));
        }
    });
}

#[test]
fn jobs_at_once_or_in_turn_have_their_own_secrets() {
    test(|| {
        let ((_one, first), (_other, second)) = (reserve(), reserve());
        let jobs = [start(0..3, &plain(3, first)), start(0..3, &plain(3, second))];
        let [one, other] = jobs.map(all_meet);
        let again = all_meet(start(0..3, &plain(3, first)));
        assert!(one != other && one != again);
    });
}

#[test]
fn jobs_at_one_port_of_different_loopback_addresses_stay_apart() {
    test(|| {
        let (_id, id) = reserve();
        let at = |host| plain(2, id).replace("localhost", host);
        let [one, other] = ["127.0.0.2", "127.0.0.3"]
            .map(|host| start([0], &(at(host) + " RANKWISE_JOIN_TIMEOUT=60")));
        let other = all_meet(other.into_iter().chain(start([1], &at("127.0.0.3"))));
        assert!(all_meet(one.into_iter().chain(start([1], &at("127.0.0.2")))) != other);
    });
}

#[test]
fn ranks_that_never_come_are_named() {
    test(|| {
        let (_id, id) = reserve();
        let variables = format!("{} RANKWISE_JOIN_TIMEOUT=3", plain(6, id));
        for rank in start([4, 0], &variables) {
            rank.fails_with("ranks 1-3, 5 did not come within 3 s (RANKWISE_JOIN_TIMEOUT");
        }
        let hasty = format!("{variables} RANKWISE_JOIN_TIMEOUT=0.1");
        start([1], &hasty).remove(0).fails_with("rank 0 did not come");
    });
}

#[test]
fn a_rank_that_dies_in_an_exchange_is_named() {
    test(|| {
        for victim in [0, 2] {
            let (_id, id) = reserve();
            let _victim = start([victim], &format!("{} ACT=vanish", plain(4, id)));
            for rank in start((0..4).filter(|&rank| rank != victim), &plain(4, id)) {
                rank.fails_with(&format!("rank {victim} ended while the job was joining"));
            }
        }
    });
}

#[test]
fn a_rank_that_gives_up_while_others_are_awaited_is_named_at_once() {
    test(|| {
        let ((_id, id), begun) = (reserve(), Instant::now());
        let hub = start([0], &plain(3, id)).remove(0);
        let hasty = format!("{} RANKWISE_JOIN_TIMEOUT=2", plain(3, id));
        start([1], &hasty).remove(0).fails_with("rank 0 did not answer");
        hub.fails_with("rank 1 ended while the job was joining");
        assert!(begun.elapsed() < Duration::from_secs(30));
    });
}

#[test]
fn two_of_one_rank_stop_the_job() {
    test(|| {
        let (_id, id) = reserve();
        for rank in start([1, 1, 0], &plain(3, id)) {
            rank.fails_with("two processes came as rank 1");
        }
        let twins = start([0, 0], &format!("{} RANKWISE_JOIN_TIMEOUT=3", plain(2, id)));
        let outcomes: Vec<_> = twins.into_iter().map(Rank::outcome).collect();
        assert!(outcomes.iter().any(|one| one.contains("another process")), "{outcomes:?}");
    });
}

#[test]
fn a_process_of_another_size_is_turned_away_and_does_no_harm() {
    test(|| {
        let (_id, id) = reserve();
        let mut job = start([0], &plain(2, id));
        start([1], &plain(3, id)).remove(0).fails_with("one of 2 processes, but rank 1 one of 3");
        job.extend(start([1], &plain(2, id)));
        all_meet(job);
    });
}
