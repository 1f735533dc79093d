//! Real links that agree on a new group, while one of them leaves or dies at any moment.

use super::check;
use crate::{Alarm, Departure, Link, Recovery};
use std::sync::Arc;

/// Runs each of `ranks` on its own link of a new group, and gives the links that they return.
fn group(ranks: &[fn(&Link) -> Option<Link>]) -> Vec<Link> {
    let links = Arc::new(Link::threads(ranks.len()).unwrap());
    let others = Vec::from_iter((1..ranks.len()).map(|rank| {
        let (links, body) = (Arc::clone(&links), ranks[rank]);
        loom::thread::spawn(move || body(&links[rank]))
    }));
    let first = ranks[0](&links[0]);
    first.into_iter().chain(others.into_iter().filter_map(|other| other.join().unwrap())).collect()
}

fn begin(link: &Link) {
    link.leave(&Departure::GaveUp { kind: 0, culprit: None, message: "!".into() });
    assert!(link.begin_recovery());
}

fn attempt(link: &Link) -> Option<Link> {
    // SAFETY: each rank has begun, and stops once it has its link.
    match unsafe { link.recover() }.unwrap() {
        Recovery::Done(heir) => Some(heir),
        Recovery::Awaits(_) => None,
        Recovery::Refused(reason) => panic!("{reason}"),
    }
}

fn recover(link: &Link) -> Option<Link> {
    begin(link);
    loop {
        let alarm = Alarm::set(link.endpoint(), None);
        match attempt(link) {
            None => alarm.sleep(),
            heir => return heir,
        }
    }
}

#[test]
fn a_member_that_drops_the_group_meanwhile_is_not_a_survivor() {
    let drop_group = |link: &Link| {
        link.leave(&Departure::Finished);
        None
    };
    check(Some(3), move || {
        assert_eq!(group(&[recover, drop_group])[0].members(), [0]);
    });
}

/// It dies before it has proposed a group, or after.
#[test]
fn survivors_agree_though_the_lowest_dies() {
    let die = |link: &Link| {
        begin(link);
        let heir = attempt(link);
        link.endpoint().end(&Departure::Failed("!".into()));
        heir
    };
    check(Some(2), move || {
        let heirs = group(&[die, recover, recover]);
        for heir in &heirs {
            assert!(heir.members().ends_with(&[1, 2]) && heir.members() == heirs[0].members());
            assert!(std::ptr::eq(heir.region.succession(), heirs[0].region.succession()));
        }
    });
}
