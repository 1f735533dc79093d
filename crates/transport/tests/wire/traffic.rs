//! TCP between ends that behave.

use crate::support::{End, SIZES, isolated, job, until};
use rankwise_testkit::in_this_process;
use rankwise_transport::wire::{FRAME_BYTES, Loss};
use std::time::{Duration, Instant};

#[test]
fn frames_of_every_size_keep_their_order_among_all_pairs() {
    let (mut ends, _) = job::<4>();
    let others = |process| (0..4).filter(move |&other| other != process);
    for bytes in SIZES.repeat(3) {
        for (process, end) in ends.iter_mut().enumerate() {
            others(process).for_each(|to| end.send(to, bytes));
            end.poll();
        }
    }
    until(&mut ends, |ends| {
        (0..4).all(|to| others(to).all(|from| ends[to].log.frames(from) == 3 * SIZES.len()))
    });
    assert!(ends.iter().all(|end| end.log.losses.is_empty()));
}

#[test]
fn dialling_each_other_leaves_one_connection_in_any_interleaving() {
    let descriptors = || std::fs::read_dir("/proc/self/fd").unwrap().count();
    isolated(|| {
        for schedule in 0..256 {
            let (mut ends, _) = job::<2>();
            let before = descriptors();
            for turn in 0..8 {
                let process = (schedule >> turn) & 1;
                ends[process].send(1 - process, 100);
                ends[process].poll();
            }
            until(&mut ends, |ends| {
                ends[0].log.frames(1) + ends[1].log.frames(0) == 8 && descriptors() == before + 2
            });
            assert!(ends.iter().all(|end| end.log.losses.is_empty()));
        }
    });
}

#[test]
fn what_the_socket_refuses_is_queued_and_follows() {
    let (mut ends, _) = job::<2>();
    assert!(!ends[0].wire.knows(1));
    ends[0].send(1, 1);
    until(&mut ends, |ends| ends[1].wire.knows(0));
    (0..100).for_each(|_| ends[0].send(1, FRAME_BYTES));
    assert!(ends[0].wire.backlog(1) > 0);
    until(&mut ends, |ends| ends[1].log.frames(0) == 101);
    assert_eq!(ends[0].wire.backlog(1), 0);
}

#[test]
fn expecting_one_process_does_not_starve_another() {
    let (mut ends, _) = job::<3>();
    ends[1].send(0, 1);
    until(&mut ends, |ends| ends[0].log.frames(1) == 1);
    ends[2].send(0, 1);
    let [End { wire, log, .. }, others @ ..] = &mut ends;
    until(others, |_| {
        wire.poll(Some(1), log);
        log.frames(2) == 1
    });
}

#[test]
fn closing_delivers_everything_though_the_peer_keeps_sending() {
    for closer in 0..2 {
        in_this_process(|| {
            let (mut ends, _) = job::<2>();
            ends.swap(0, closer);
            let [mut leaving, mut staying] = ends;
            (0..60).for_each(|_| leaving.send(1 - closer, FRAME_BYTES));
            let thread = std::thread::spawn(move || leaving.wire.close());
            while staying.log.losses.is_empty() {
                staying.send(closer, 1000);
                staying.poll();
                std::thread::sleep(Duration::from_millis(1));
            }
            assert_eq!((staying.loss(closer).0, staying.log.frames(closer)), (Loss::Closed, 60));
            thread.join().unwrap();
        });
    }
}

#[test]
fn two_ends_with_full_windows_can_both_close() {
    in_this_process(|| {
        let (mut ends, _) = job::<2>();
        std::thread::scope(|scope| {
            for (process, end) in ends.iter_mut().enumerate() {
                (0..60).for_each(|_| end.send(1 - process, FRAME_BYTES));
                scope.spawn(|| end.wire.close());
            }
        });
        assert_eq!(ends[0].wire.backlog(1) + ends[1].wire.backlog(0), 0);
    });
}

#[test]
fn a_watcher_sees_a_close_even_in_mid_handshake_and_a_latecomer_is_refused() {
    let ([mut first, mut closer, mut third, mut late], _) = job::<4>();
    for watcher in [&mut first, &mut third] {
        watcher.wire.watch(1);
        watcher.poll_for(Duration::from_millis(20));
    }
    closer.wire.close();
    assert_eq!([first.loss(1).0, third.loss(1).0], [Loss::Closed; 2]);
    late.send(1, 1);
    let (loss, story) = late.loss(1);
    assert!(loss == Loss::Refused && story.contains("127.0.0.1"), "{loss:?}: {story}");
    assert_eq!(late.wire.backlog(1), 0);
}

#[test]
fn a_shunned_process_does_not_take_the_other_for_dead() {
    let (mut ends, _) = job::<3>();
    ends[1].send(0, 1);
    until(&mut ends, |ends| ends[0].log.frames(1) == 1);
    for process in [1, 2] {
        ends[0].wire.shun(process);
        ends[process].send(0, 1);
        until(&mut ends, |ends| !ends[process].log.losses.is_empty());
        let (loss, story) = ends[process].loss(0);
        assert!(
            loss == Loss::Silent && story.contains("cut this process off"),
            "{loss:?}: {story}"
        );
    }
    assert!(ends[0].log.losses.is_empty() && ends[0].log.frames(1) + ends[0].log.frames(2) == 1);
}

#[test]
fn a_sleeper_rests_while_idle_and_is_woken_by_a_frame() {
    let (mut ends, _) = job::<2>();
    ends[0].send(1, 1);
    until(&mut ends, |ends| ends[1].log.frames(0) == 1);
    let readiness = ends[1].wire.readiness().unwrap();
    let (start, mut wakes) = (Instant::now(), 0);
    while start.elapsed() < Duration::from_millis(300) {
        readiness.wait(Duration::from_secs(5));
        ends[1].poll();
        wakes += 1;
    }
    assert!(wakes < 12, "{wakes} wakes");
    ends[0].send(1, 1);
    // Waiting consumes nothing, so every wait returns at once.
    let start = Instant::now();
    std::thread::spawn(move || (0..50).for_each(|_| readiness.wait(Duration::from_secs(5))))
        .join()
        .unwrap();
    assert!(start.elapsed() < Duration::from_secs(3));
    ends[1].poll();
    assert_eq!(ends[1].log.frames(0), 2);
}
