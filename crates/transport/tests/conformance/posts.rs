//! A post is seen whole, by everyone, in its own call and round only.

use crate::member::{Member, holds, on_every_link, pattern, write};
use rankwise_transport::{POST_BYTES, ROUNDS};

/// Makes a call in which everyone reads everyone's posts, with no barrier at its end.
fn exchange(member: &mut Member, rounds: usize, length: usize) {
    member.call += 1;
    let (link, call) = (&member.link, member.call);
    let content = |rank, round| pattern([rank, call as usize, round, 0], length);
    for round in 0..rounds {
        assert!(link.posted(link.rank(), call, round).is_none());
        let draft = link.draft(link.rank(), call, round);
        assert_eq!(draft.addr() % 64, 8);
        // SAFETY: the post is this member's, and is not yet published.
        unsafe { write(draft, &content(link.rank(), round)) };
        link.publish(call, round, &member.peers());
    }
    for (peer, round) in (0..link.size()).flat_map(|peer| (0..rounds).map(move |r| (peer, r))) {
        let post = member.wait(|| link.posted(peer, call, round));
        assert_eq!(post, link.draft(peer, call, round));
        // SAFETY: the post is published.
        assert!(unsafe { holds(post, &content(peer, round)) }, "call {call}, from {peer}");
    }
}

#[test]
fn full_posts_in_every_round_do_not_overlap() {
    on_every_link(&[1, 2, 3, 4], |member| {
        (0..6).for_each(|_| exchange(member, ROUNDS, POST_BYTES))
    });
}

#[test]
fn a_member_that_runs_ahead_overwrites_nothing_that_is_still_being_read() {
    on_every_link(&[2, 5, 6], |member| (0..1000).for_each(|turn| exchange(member, 1, turn % 200)));
}

#[test]
fn members_know_their_places() {
    on_every_link(&[1, 4], |member| {
        let link = &member.link;
        assert_eq!(link.members(), Vec::from_iter(0..link.size()));
        assert_eq!(link.endpoint().number(), link.rank());
        assert!(link.processes().len() == link.size() && link.processes().is_sorted());
        assert!(!link.host().is_inherited());
    });
}
