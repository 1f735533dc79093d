//! Everyone learns why a member has left, and still sees all that it published.

use crate::member::{Member, holds, on_every_link, pattern, write};
use rankwise_transport::Departure::{self, Failed, Finished, GaveUp};

fn gave_up(culprit: Option<usize>, message: &str) -> Departure {
    GaveUp { kind: 4, culprit, message: message.into() }
}

/// Member 1 publishes a post and does `leave`. The others must find `expected`.
fn leaves(leave: impl Fn(&Member) + Sync, expected: &Departure) {
    on_every_link(&[4], |member| {
        let (call, last) = (member.begin(), pattern([1; 4], 1000));
        let link = &member.link;
        assert!((0..4).all(|peer| link.departure(peer).is_none() && link.completed(peer) == 0));
        member.meet(0);
        if link.rank() == 1 {
            // SAFETY: the post is this member's, and is not yet published.
            unsafe { write(link.draft(1, call, 1), &last) };
            link.publish(call, 1, &[]);
            link.complete(call);
            leave(member);
        } else {
            member.wait(|| link.departure(1));
            assert_eq!(link.completed(1), call);
            // SAFETY: the post is published.
            assert!(unsafe { holds(link.posted(1, call, 1).unwrap(), &last) });
        }
        member.meet(2);
        assert_eq!(link.departure(1).as_ref(), Some(expected));
        assert_eq!(link.departure(0), None);
        member.meet(3);
    });
}

#[test]
fn each_kind_of_departure_arrives_as_it_was_given() {
    let all = [Finished, Failed("fell över".into()), gave_up(Some(0), "no"), gave_up(None, "no")];
    for departure in all {
        leaves(|member| member.link.leave(&departure), &departure);
    }
}

#[test]
fn a_rank_that_ends_has_left_its_groups() {
    for departure in [Finished, Failed("panicked".into())] {
        leaves(|member| member.link.endpoint().end(&departure), &departure);
    }
}

#[test]
fn the_first_reason_stands() {
    let (first, failed) = (gave_up(Some(2), "first"), Failed("later".into()));
    let in_turn = |member: &Member| {
        for departure in [&first, &gave_up(None, "second"), &failed, &Finished] {
            member.link.leave(departure);
        }
        member.link.endpoint().end(&failed);
    };
    leaves(in_turn, &first);
    let twice = |member: &Member| [&failed, &Finished].map(|d| member.link.endpoint().end(d))[0];
    leaves(twice, &failed);
}

#[test]
fn a_long_text_is_cut_between_characters() {
    let long = Failed(format!("a{}", "é".repeat(5000)));
    leaves(|member| member.link.leave(&long), &Failed(format!("a{}", "é".repeat(2045))));
}

#[test]
#[cfg(target_os = "linux")]
fn a_process_that_ends_without_a_word_has_left() {
    rankwise_testkit::processes(3, &[1], || {
        let mut member = crate::member::join();
        let call = member.begin();
        if member.rank() == 1 {
            member.link.publish(call, 0, &[]);
            std::process::exit(7);
        }
        assert!(matches!(member.wait(|| member.link.departure(1)), Failed(_)));
        assert!(member.link.posted(1, call, 0).is_some());
    });
}
