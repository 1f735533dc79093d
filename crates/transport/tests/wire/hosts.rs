//! TCP between two network namespaces. These need root and `ip`, so the cluster suite runs them:
//!
//! ```text
//! cargo test -p rankwise-transport --test wire -- --ignored hosts::
//! ```

use crate::support::{End, isolated, until};
use rankwise_transport::wire::tcp::Listener;
use rankwise_transport::wire::{FRAME_BYTES, Loss};
use std::process::Command;
use std::sync::mpsc;
use std::time::{Duration, Instant};

type Task = Box<dyn FnOnce() + Send>;

/// A thread in a network namespace of its own.
struct Host(mpsc::Sender<Task>);

impl Host {
    fn new() -> Self {
        let (sender, tasks) = mpsc::channel::<Task>();
        std::thread::spawn(move || {
            // SAFETY: no memory is involved.
            assert_eq!(unsafe { libc::unshare(libc::CLONE_NEWNET) }, 0, "this needs root");
            tasks.into_iter().for_each(|task| task());
        });
        Self(sender)
    }

    fn run<T: Send + 'static>(&self, task: impl FnOnce() -> T + Send + 'static) -> T {
        let (sender, result) = mpsc::channel();
        self.0.send(Box::new(move || drop(sender.send(task())))).unwrap();
        result.recv().unwrap()
    }

    fn ip(&self, line: &str) {
        let mut command = Command::new("ip");
        command.args(line.split(' '));
        assert!(self.run(move || command.status().unwrap().success()), "ip {line}");
    }
}

/// Two hosts on one link, which also have the same private address, as a container bridge gives.
/// `situation` runs on the first, and can cut the link at the second.
fn two_hosts(situation: fn([End; 2], &dyn Fn())) {
    let hosts = [Host::new(), Host::new()];
    // SAFETY: no memory is involved.
    let second = hosts[1].run(|| unsafe { libc::gettid() });
    hosts[0].ip(&format!("link add link0 type veth peer name link0 netns {second}"));
    for (index, host) in hosts.iter().enumerate() {
        host.ip("address add 172.17.0.1/16 dev link0");
        host.ip(&format!("address add 10.1.0.{}/24 dev link0", index + 1));
        host.ip("link set lo up");
        host.ip("link set link0 up");
    }
    let listeners = hosts.each_ref().map(|host| host.run(|| Listener::bind(None, false).unwrap()));
    let cards = listeners.each_ref().map(Listener::card);
    let mut processes = 0..;
    let ends = listeners.map(|listener| {
        let (process, cards) = (processes.next().unwrap(), cards.clone());
        hosts[process].run(move || End::open(listener, process, &cards))
    });
    let [first, second] = hosts;
    // The link stays up, so that packets vanish as they do when a host loses power.
    first.run(move || situation(ends, &|| second.ip("address flush dev link0")));
}

fn connect(ends: &mut [End; 2]) {
    ends[0].send(1, 1);
    until(ends, |ends| ends[1].log.frames(0) == 1);
}

fn assert_silent_in_time(end: &mut End) {
    let start = Instant::now();
    let (loss, story) = end.loss(1);
    assert!(loss == Loss::Silent && story.contains("10.1.0.2"), "{loss:?}: {story}");
    assert!(start.elapsed() < Duration::from_millis(2500), "{:?}", start.elapsed());
}

#[test]
#[ignore = "needs root"]
fn a_host_is_silent_while_dialled() {
    isolated(|| {
        two_hosts(|[mut end, _other], cut| {
            cut();
            end.wire.watch(1);
            assert_silent_in_time(&mut end);
        });
    });
}

#[test]
#[ignore = "needs root"]
fn a_host_falls_silent_while_idle() {
    isolated(|| {
        two_hosts(|mut ends, cut| {
            connect(&mut ends);
            ends[0].poll_for(Duration::from_secs(3));
            assert!(ends[0].log.losses.is_empty());
            cut();
            assert_silent_in_time(&mut ends[0]);
        });
    });
}

#[test]
#[ignore = "needs root"]
fn a_host_falls_silent_behind_a_full_window() {
    isolated(|| {
        two_hosts(|mut ends, cut| {
            connect(&mut ends);
            (0..100).for_each(|_| ends[0].send(1, FRAME_BYTES));
            ends[0].poll_for(Duration::from_secs(4));
            assert!(ends[0].log.losses.is_empty());
            cut();
            assert_silent_in_time(&mut ends[0]);
        });
    });
}

#[test]
#[ignore = "needs root"]
fn closing_gives_up_on_a_silent_host_with_data_in_flight() {
    isolated(|| {
        two_hosts(|mut ends, cut| {
            connect(&mut ends);
            cut();
            let start = Instant::now();
            ends[0].send(1, 1000);
            ends[0].wire.close();
            assert!(ends[0].wire.explain(1).unwrap().contains("has not answered"));
            assert!(start.elapsed() < Duration::from_millis(2500), "{:?}", start.elapsed());
        });
    });
}

#[test]
#[ignore = "needs root"]
fn a_host_falls_silent_with_its_link_down() {
    isolated(|| {
        two_hosts(|mut ends, _| {
            connect(&mut ends);
            assert!(
                Command::new("ip")
                    .args(["link", "set", "link0", "down"])
                    .status()
                    .unwrap()
                    .success()
            );
            ends[0].send(1, 1000);
            assert_silent_in_time(&mut ends[0]);
        });
    });
}
