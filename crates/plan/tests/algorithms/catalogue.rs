//! Every algorithm passes the verifier, and the verifier catches plans that are wrong.

use crate::groups::*;
use rankwise_plan::*;

#[test]
fn up_to_33_ranks_with_every_root_and_reach() {
    for size in 1..=33 {
        let roots: Vec<_> = (0..size).collect();
        for (inputs, outputs) in [(false, false), (false, true), (true, false), (true, true)] {
            check_all(&apart(size), Reach { inputs, outputs }, &roots);
        }
        check_all(&threads(size), NOTHING, &roots);
        check_all(&hybrid(size), NOTHING, &roots);
    }
}

#[test]
fn with_128_ranks() {
    for group in [apart(128), hybrid(128), threads(128)] {
        check_all(&group, NOTHING, &[0, 63, 64, 127]);
    }
}

#[test]
fn with_1000_ranks_that_stream() {
    check_all(&apart(1000), NOTHING, &[777]);
}

#[test]
fn with_1000_ranks_that_borrow() {
    check_all(&apart(1000), EVERYTHING, &[999]);
}

#[test]
fn the_opening_reaches_everyone_in_order_with_a_bounded_fan_in() {
    for size in (1..=70).chain([128, 255, 256, 257, 1000]) {
        for radix in [2, 4, RADIX] {
            let rounds: Vec<_> = (0..size).map(|rank| opening(size, rank, radix)).collect();
            assert_eq!(verify_opening(&rounds), Ok(()), "{size} ranks, radix {radix}");
            assert!(rounds.iter().flatten().all(|round| round.speakers.len() <= radix));
        }
    }
}

#[test]
fn selection_picks_an_algorithm_that_serves_and_bounds_the_fan_in_of_many_ranks() {
    for collective in Collective::ALL {
        for (size, bytes) in [1, 2, 3, 16, 17, 128]
            .into_iter()
            .flat_map(|size| (0..34).map(move |power| (size, 1usize << power)))
        {
            for reach in [NOTHING, EVERYTHING, Reach { inputs: true, outputs: false }] {
                for hosts in [1, 2, 3, size].into_iter().filter(|&hosts| hosts <= size) {
                    assert!(
                        Workload::new(collective, size, hosts, bytes, reach)
                            .algorithm()
                            .serves(collective, hosts)
                    );
                }
            }
        }
    }
    for bytes in [4 << 10, 1 << 20, 1 << 30] {
        let algorithm = Workload::new(Collective::AllReduce, 1000, 1, bytes, NOTHING).algorithm();
        let all = plans(algorithm, &apart(1000), Call::new(Collective::AllReduce));
        assert!(all.iter().all(|plan| plan.inlets.len() <= 48), "{algorithm:?}");
    }
}

/// Writes the order of combination out, with no use of the crate's own idea of it.
struct Text;

impl Values for Text {
    type Value = String;

    fn input(&self, rank: usize, _: Portion) -> String {
        rank.to_string()
    }

    fn combine(&self, left: &String, right: &String) -> String {
        format!("({left}+{right})")
    }
}

#[test]
fn the_order_is_the_promised_one() {
    let call = Call::new(Collective::AllReduce);
    for algorithm in Algorithm::ALL.into_iter().filter(|a| a.serves(call.collective, 1)) {
        for (size, promised) in
            [(6, "(((0+1)+(2+3))+(4+5))"), (11, "((((0+1)+(2+3))+((4+5)+(6+7)))+((8+9)+10))")]
        {
            let outputs = interpret(&plans(algorithm, &apart(size), call), &Text).unwrap();
            assert!(outputs.iter().all(|output| !output.is_empty()));
            assert!(outputs.iter().flatten().all(|(_, text)| text == promised), "{algorithm:?}");
        }
    }
}

/// The verifier's complaint about correct plans once `spoil` has changed them.
fn complaint(
    algorithm: Algorithm,
    reach: Reach,
    size: usize,
    spoil: impl Fn(&mut [Plan]),
) -> String {
    let call = Call { reach, ..Call::new(Collective::AllReduce) };
    let mut all = plans(algorithm, &apart(size), call);
    spoil(&mut all);
    verify(apart(size).placement(), call, &all).expect_err("the plans were spoilt").to_string()
}

#[test]
fn the_verifier_catches_each_kind_of_mistake() {
    let everyone = |spoil: fn(&mut [Plan])| complaint(Algorithm::Everyone, NOTHING, 5, spoil);
    let left_to_right = everyone(|all| {
        all[3].steps[1].terms.iter_mut().skip(1).for_each(|term| term.merges = 1);
    });
    assert!(left_to_right.starts_with("rank 3: its output"), "{left_to_right}");
    let commuted = everyone(|all| {
        let terms = &mut all[2].steps[1].terms;
        (terms[0].source, terms[1].source) = (terms[1].source, terms[0].source);
    });
    assert!(commuted.starts_with("rank 2: its output"), "{commuted}");
    let written_twice = everyone(|all| all[1].steps[1].sinks.push(Sink::Output(1)));
    assert!(written_twice.starts_with("rank 1: its output"), "{written_twice}");
    assert!(everyone(|all| all[4].steps[1].after = None).contains("too soon"));
    assert!(everyone(|all| all[0].steps[0].after = Some(1)).contains("deadlock"));
    assert!(everyone(|all| all[0].outlets[0].readers.truncate(3)).contains("nobody sends"));

    let unlent = complaint(Algorithm::Owners, EVERYTHING, 5, |all| all[2].borrowers.truncate(3));
    assert!(unlent.starts_with("rank 2: its borrowers"), "{unlent}");
    let one_twin = complaint(Algorithm::Owners, NOTHING, 5, |all| all[0].outlets[0].twin = None);
    assert!(one_twin.contains("has no twin"), "{one_twin}");
    let rounded_twice = complaint(Algorithm::Tree, NOTHING, 11, |all| {
        for plan in all {
            plan.inlets.iter_mut().for_each(|inlet| inlet.partial = false);
            plan.outlets.iter_mut().for_each(|outlet| outlet.partial = false);
        }
    });
    assert!(rounded_twice.contains("its output"), "{rounded_twice}");
}

#[test]
fn short_runs_are_not_borrowed_and_slow_work_is_shared_out() {
    use Collective::*;
    let plain = |collective| Workload::new(collective, 2, 1, 1 << 20, EVERYTHING);
    let outputs = Reach { inputs: false, outputs: true };
    assert_eq!(plain(Gather).borrowed(), EVERYTHING);
    assert_eq!(Workload { output_run: 512, ..plain(Gather) }.borrowed(), NOTHING);
    assert_eq!(Workload { input_run: 8, ..plain(AllReduce) }.borrowed(), outputs);
    assert_eq!(Workload { input_run: 512, ..plain(Scatter) }.borrowed(), EVERYTHING);

    let private = Workload { reach: NOTHING, ..plain(AllReduce) };
    assert_eq!(private.algorithm(), Algorithm::Everyone);
    assert_eq!(Workload { laborious: true, ..private }.algorithm(), Algorithm::Owners);
}

#[test]
fn a_stream_that_runs_one_way_between_a_pair_has_an_idle_twin() {
    for (collective, size) in [(Collective::Broadcast, 2), (Collective::Gather, 5)] {
        let all = plans(Algorithm::Pull, &apart(size), Call::new(collective));
        assert!(all.iter().flat_map(|plan| &plan.outlets).all(|outlet| outlet.twin.is_some()));
        assert_eq!((all[0].inlets.len(), all[0].outlets.len()), (size - 1, size - 1));
    }
}
