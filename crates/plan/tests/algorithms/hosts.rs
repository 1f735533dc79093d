//! Every algorithm is right on any placement, and the verifier knows the rules between hosts.

use crate::groups::*;
use rankwise_plan::Algorithm::*;
use rankwise_plan::*;

const TWO_LEVEL: [Algorithm; 3] = [HostOwners, HostTree, HostRing];

fn placements(size: usize) -> [Group; 6] {
    [
        spread(size, |rank| rank),
        spread(size, |rank| rank / 4),
        spread(size, usize::isqrt),
        spread(size, |rank| rank % 3),
        random(size, 4),
        // The same process ids turn up on several hosts.
        Group { processes: hybrid(size).processes, ..spread(size, |rank| rank / 7) },
    ]
}

#[test]
fn up_to_33_ranks_with_every_root() {
    let reaches = [(false, false), (false, true), (true, false), (true, true)]
        .map(|(inputs, outputs)| Reach { inputs, outputs });
    for size in 1..=33 {
        for group in placements(size) {
            // The roots take the reaches in turn, and each size starts with another.
            for (turn, reach) in reaches.into_iter().enumerate() {
                let roots = (0..size).filter(|root| (root + size) % reaches.len() == turn);
                check_all(&group, reach, &Vec::from_iter(roots));
            }
        }
    }
}

#[test]
fn with_128_ranks() {
    for group in placements(128) {
        check_all(&group, NOTHING, &[77]);
        check(&TWO_LEVEL, &group, EVERYTHING, &[127]);
    }
}

#[test]
fn with_1000_ranks() {
    check(&TWO_LEVEL, &spread(1000, |rank| rank / 24), NOTHING, &[777]);
    check(&[HostTree], &random(1000, 40), EVERYTHING, &[999]);
}

/// Such hosts run out of lanes, and then of outlets.
#[test]
fn with_small_hosts_that_have_many_shares() {
    let among_singles = |first: &[usize]| blocks(&[first, &[1; 150]].concat());
    for group in [among_singles(&[2]), among_singles(&[4, 3]), blocks(&[120, 3]), blocks(&[3; 100])]
    {
        check(&TWO_LEVEL, &group, NOTHING, &[1]);
    }
}

#[test]
fn the_verifier_refuses_what_works_only_on_one_host() {
    let complaint = |algorithm, size, reach| {
        let call = Call { reach, ..Call::new(Collective::AllReduce) };
        let all = plans(algorithm, &apart(size), call);
        verify(spread(size, |rank| rank % 2).placement(), call, &all).unwrap_err().what
    };
    assert!(complaint(Owners, 4, EVERYTHING).contains("cannot reach"));
    let (two_readers, twins) = (complaint(Everyone, 3, NOTHING), complaint(Everyone, 2, NOTHING));
    assert!(two_readers.ends_with("twin: None } cannot cross hosts"), "{two_readers}");
    assert!(twins.ends_with("twin: Some(0) } cannot cross hosts"), "{twins}");
}

#[test]
fn posts_shrink_as_the_group_grows() {
    let limits =
        |call, hosts| [16, 64, 1024, 4096].map(|size| carry_limit(call, size, hosts, true));
    assert_eq!(limits(Collective::AllGather, 2), [4 << 10, 1 << 10, 64, 64]);
    assert_eq!(limits(Collective::Gather, 8), [24 << 10, 6 << 10, 384, 96]);
    assert_eq!(limits(Collective::Gather, 9), limits(Collective::AllGather, 9));
    assert_eq!(carry_limit(Collective::AllReduce, 2, 2, true), 160 << 10);
}

#[test]
fn two_ranks_on_two_hosts_take_one_hop() {
    for collective in [Collective::AllReduce, Collective::Broadcast, Collective::ReduceScatter] {
        assert_eq!(
            Workload::new(collective, 2, 2, 1 << 30, EVERYTHING).algorithm().hops(collective, 2, 2),
            1
        );
    }
}
