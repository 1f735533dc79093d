//! A sleeper is woken by news and by departures, and not only by its own clock.

use crate::member::{Member, on_every_link};
use rankwise_transport::{Alarm, Departure, Waiter};
use std::time::{Duration, Instant};

/// The shortest of several sleeps of member 0, each begun only after member 1 has done `ring`.
/// A busy machine can make a sleep longer, but never shorter.
fn shortest_sleep(member: &mut Member, awaited: Option<usize>, ring: fn(&Member)) -> Duration {
    let sleeps = (0..4).map(|_| {
        let call = member.begin();
        member.meet(0);
        let link = &member.link;
        // These waits ring no bell, and set no alarm.
        let meet_quietly = |round| {
            link.publish(call, round, &[]);
            while link.posted(1 - link.rank(), call, round).is_none() {
                std::thread::yield_now();
            }
        };
        meet_quietly(1);
        let alarm = (link.rank() == 0).then(|| Alarm::set(link.endpoint(), awaited));
        meet_quietly(2);
        if link.rank() == 1 {
            ring(member);
        }
        meet_quietly(3);
        let start = Instant::now();
        alarm.into_iter().for_each(Alarm::sleep);
        let slept = start.elapsed();
        meet_quietly(4);
        slept
    });
    sleeps.min().unwrap()
}

#[test]
fn a_ring_between_the_alarm_and_the_sleep_is_not_lost() {
    on_every_link(&[2], |member| {
        let unwoken = shortest_sleep(member, None, |_| ());
        for awaited in [None, Some(1)] {
            let woken = shortest_sleep(member, awaited, |member| member.link.wake(&[0]));
            assert!(member.rank() == 1 || woken < unwoken / 2, "{woken:?} against {unwoken:?}");
        }
        let post = |member: &Member| member.link.publish(member.call, 5, &[0]);
        let woken = shortest_sleep(member, Some(1), post);
        assert!(member.rank() == 1 || woken < unwoken / 2, "{woken:?} against {unwoken:?}");
        let by_another = shortest_sleep(member, Some(0), |member| member.link.wake(&[0]));
        assert!(member.rank() == 1 || by_another > Duration::from_millis(5));
    });
}

#[test]
fn a_departure_wakes_whoever_is_awaited() {
    on_every_link(&[2], |member| {
        let unwoken = shortest_sleep(member, None, |_| ());
        let woken = shortest_sleep(member, Some(0), |m| m.link.leave(&Departure::Finished));
        assert!(member.rank() == 1 || woken < unwoken / 2, "{woken:?} against {unwoken:?}");
    });
}

#[test]
fn a_rank_that_is_asleep_is_woken() {
    on_every_link(&[2], |member| {
        let unwoken = shortest_sleep(member, None, |_| ());
        let sleeps = (0..30).map(|_| {
            member.begin();
            let start = Instant::now();
            if member.rank() == 0 {
                Alarm::set(member.link.endpoint(), Some(1)).sleep();
            } else {
                std::thread::sleep(Duration::from_millis(1));
                member.link.wake(&[0]);
            }
            start.elapsed()
        });
        let woken = sleeps.min().unwrap();
        assert!(member.rank() == 1 || woken < unwoken / 2, "{woken:?} against {unwoken:?}");
    });
}

#[test]
fn a_waiter_spins_then_yields_then_asks_to_sleep_and_never_spins_in_a_crowd() {
    on_every_link(&[1], |member| {
        let (host, mut waiter) = (member.link.host(), Waiter::new());
        assert!(!host.is_crowded() && waiter.spin(host));
        while waiter.spin(host) {}
        assert!(waiter.give_way());
        while waiter.give_way() {}
        assert!(!waiter.spin(host));
        waiter.reset();
        host.count_ranks(100_000);
        assert!(host.is_crowded() && !waiter.spin(host));
    });
}

#[test]
#[cfg(target_os = "linux")]
fn a_waiter_sleeps_instead_of_yielding_while_that_feeds_a_busy_thread() {
    use rustix::thread::{CpuSet, sched_getcpu, sched_setaffinity};
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

    on_every_link(&[1], |member| {
        let yields = || {
            let mut waiter = Waiter::new();
            while waiter.spin(member.link.host()) {}
            waiter.give_way()
        };
        let (mut core, is_busy) = (CpuSet::new(), AtomicBool::new(true));
        core.set(sched_getcpu());
        sched_setaffinity(None, &core).unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| {
                while is_busy.load(Relaxed) {
                    std::hint::spin_loop()
                }
            });
            while yields() {}
            is_busy.store(false, Relaxed);
        });
        rankwise_testkit::wait_until("yields to resume", yields);
    });
}

#[test]
#[cfg(target_os = "linux")]
fn signals_neither_prolong_a_pause_nor_cut_it_short() {
    rankwise_testkit::in_this_process(|| {
        let (start, time) = (Instant::now(), Duration::from_millis(30));
        rankwise_testkit::under_signals(|| rankwise_transport::platform::pause(time));
        assert!(start.elapsed() >= time);
    });
}
