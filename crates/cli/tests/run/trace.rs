//! `rankwise run --trace`.

use std::collections::HashMap;
use std::pin::pin;
use std::task::{Context, Waker};
use std::time::Duration;
use std::{fs, thread};

use nix::sys::signal::Signal::{SIGINT, SIGKILL};
use nix::sys::signal::raise;
use rankwise::{World, op};
use serde_json::Value;

use crate::harness::{Job, Outcome, run, run_within};
use crate::program::{VICTIM, job};

struct Trace(Vec<Value>);

/// Waits for the job and reads its trace, in which no two slices of one track may overlap.
#[track_caller]
fn finish(mut job: Job) -> (Outcome, Trace) {
    let outcome = job.wait();
    let mut file: Value = serde_json::from_str(&job.read("t.json")).expect(&outcome.stderr);
    let Value::Array(events) = file["traceEvents"].take() else { panic!("{file}") };
    let mut ends = HashMap::new();
    for slice in events.iter().filter(|event| event["ph"] == "X") {
        let [start, length] =
            ["ts", "dur"].map(|time| (slice[time].as_f64().unwrap() * 1000.0).round() as u64);
        assert!(ends.insert(slice["tid"].as_u64(), start + length) <= Some(start), "{slice}");
    }
    (outcome, Trace(events))
}

impl Trace {
    fn on(&self, track: &str, phase: &str) -> Vec<&Value> {
        let names =
            |event: &&Value| event["name"] == "thread_name" && event["args"]["name"] == track;
        let tid = &self.0.iter().find(names).expect(track)["tid"];
        self.0.iter().filter(|event| event["ph"] == phase && event["tid"] == *tid).collect()
    }

    fn names(&self, track: &str) -> Vec<&str> {
        self.on(track, "X").iter().map(|slice| slice["name"].as_str().unwrap()).collect()
    }

    /// The details of a rank's last call.
    fn last(&self, rank: usize) -> &Value {
        &self.on(&format!("rank {rank}"), "X").pop().unwrap()["args"]
    }

    fn last_error(&self, rank: usize) -> &str {
        self.last(rank)["error"].as_str().unwrap()
    }
}

#[test]
fn each_call_has_its_operation_site_bytes_and_number() {
    let job = job("-n 2 --trace t.json", |world| {
        world.duplicate()?;
        let first = world.start_receive(0u8, world.rank(), 0)?;
        let mut second = pin!(world.start_receive(0u8, world.rank(), 0)?);
        (0..2).try_for_each(|_| world.send(&1u8, world.rank(), 0))?;
        first.wait()?;
        while second.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {}
        world.all_reduce(&[1.0; 100], op::Sum).map(drop)
    });
    let (outcome, trace) = finish(job.start());
    assert_eq!(outcome.expect(0).stderr, "");
    for rank in 0..2 {
        let names = trace.names(&format!("rank {rank}"));
        assert_eq!(names, ["duplicate", "send", "send", "wait", "all_reduce"]);
        assert_eq!(
            trace.names(&format!("rank {rank}, non-blocking 1")),
            ["start_receive", "await"]
        );
        assert_eq!(trace.names(&format!("rank {rank}, non-blocking 2")), ["start_receive"]);
        assert_eq!([&trace.last(rank)["bytes"], &trace.last(rank)["call"]], [800, 4]);
    }
    for slice in trace.0.iter().filter(|event| event["ph"] == "X") {
        assert!(slice["args"]["site"].as_str().unwrap().starts_with(file!()), "{slice}");
    }
}

#[test]
fn a_panic_is_the_error_of_the_calls_that_it_fails_and_stays_text() {
    const WORDS: &str = "\"}]\\ <b>\n\u{1b}é";
    let job = job("-n 2 --trace t.json", |world| {
        let sum =
            |left: u8, right| if world.rank() == 1 { panic!("{WORDS}") } else { left + right };
        world.all_reduce(&1, op::from_fn(sum))?;
        world.barrier()
    });
    let (outcome, trace) = finish(job.start());
    outcome.expect(101);
    assert_eq!(trace.names("rank 1"), ["all_reduce (failed)"]);
    assert!(trace.last_error(1).ends_with(WORDS) && trace.last_error(0).contains(WORDS));
}

#[test]
fn a_killed_rank_leaves_its_calls_and_the_one_that_it_was_in() {
    let job = job("-n 2 --trace t.json --report", |world| {
        world.barrier()?;
        let die = |left: u8, _| {
            if world.rank() == 1 {
                raise(SIGKILL).unwrap();
            }
            left
        };
        world.all_reduce(&1, op::from_fn(die))?;
        world.barrier()
    });
    let (outcome, trace) = finish(job.start());
    assert!(outcome.expect(137).stderr.contains("rank 1 never finished all_reduce at "));
    assert_eq!(trace.names("rank 1"), ["barrier", "all_reduce (unfinished)"]);
    assert!(trace.last(1)["unfinished"] == true && trace.last(1)["call"] == 2);
    assert!(trace.last_error(0).contains("rank 1 was killed"));
}

#[test]
fn a_deadlock_is_the_error_of_each_call_in_it() {
    let job =
        job("-n 2 --trace t.json", |world| world.receive::<u8>(1 - world.rank(), 0).map(drop));
    let (outcome, trace) = finish(job.start());
    outcome.expect(VICTIM);
    for rank in 0..2 {
        assert_eq!(trace.names(&format!("rank {rank}")), ["receive (failed)"]);
        assert!(trace.last_error(rank).contains("deadlock"), "{}", trace.last(rank));
    }
}

#[test]
fn an_error_outside_any_recorded_call_is_marked() {
    let (outcome, trace) =
        finish(job("-n 1 --trace t.json", |world| world.send(&0u8, 9, 0)).start());
    outcome.expect(VICTIM);
    let error = &trace.on("rank 0", "i")[0]["args"]["error"];
    assert!(error.as_str().unwrap().contains("names rank 9"), "{error}");
}

#[test]
fn a_launcher_that_is_interrupted_or_killed_leaves_the_trace() {
    for signal in [SIGINT, SIGKILL] {
        let job = job("-n 2 --trace t.json", |world| {
            world.barrier()?;
            let hang = |left: u8, _| {
                eprintln!("ready");
                thread::sleep(Duration::from_secs(600));
                left
            };
            world.all_reduce(&1, op::from_fn(hang)).map(drop)
        })
        .start();
        job.await_text("stderr", "ready", 2);
        job.signal(signal);
        let (_, trace) = finish(job);
        for track in ["rank 0", "rank 1"] {
            assert_eq!(trace.names(track), ["barrier", "all_reduce (unfinished)"]);
        }
    }
}

#[test]
fn a_long_job_keeps_its_first_and_last_calls_and_exact_counts() {
    // The more ranks a world has, the fewer calls each keeps: 256 of each kind here.
    let job = job("-n 1 --trace t.json --report", |world: &World| {
        let calls = |all: &World| match all.rank() {
            0 => (0..1000).try_for_each(|bytes| all.send(&vec![0u8; bytes], 0, 0)),
            _ => Ok(()),
        };
        world.threads(1024, calls).map(drop)
    });
    let (outcome, trace) = finish(job.start());
    let report = outcome.expect(0).stderr;
    assert!(
        report.contains("488 between them were dropped") && report.contains(" 1000 "),
        "{report}"
    );
    let sends = trace.0.iter().filter(|event| event["name"] == "send");
    assert!(
        sends.map(|send| send["args"]["bytes"].as_u64().unwrap()).eq((0..256).chain(744..1000))
    );
    assert!(trace.0.iter().any(|event| event["name"] == "488 calls dropped"));
}

#[test]
fn a_path_that_cannot_be_written_stops_the_job_before_it_starts() {
    for (path, cause) in [("no/t.json", "No such file or directory"), (".", "Is a directory")] {
        let outcome = run("-n 1 --trace").args([path, "echo", "started"]).finish().expect(1);
        assert_eq!(
            outcome.stderr,
            format!("rankwise: cannot write the trace to {path:?}: {cause}\n")
        );
        assert_eq!(outcome.stdout, "");
    }
}

#[test]
fn a_job_that_never_starts_leaves_the_file_as_it_was() {
    let mut job = run_within(r#"echo old >t.json; exec "$@""#, "--trace t.json ./missing").start();
    job.wait().expect(127);
    assert_eq!(job.read("t.json"), "old\n");

    let mut job = run("--trace t.json ./missing").start();
    job.wait().expect(127);
    assert!(!fs::exists(job.path("t.json")).unwrap());
}

#[test]
fn a_longer_file_is_replaced() {
    let job = run_within(r#"seq 1000 >t.json; exec "$@""#, "-n 1 --trace t.json true");
    assert!(finish(job.start()).1.0.is_empty());
}

#[test]
fn a_trace_that_is_lost_at_the_end_fails_the_job() {
    let outcome = run("-n 1 --trace /dev/full true").finish().expect(1);
    assert!(outcome.last_word().ends_with("No space left on device"), "{}", outcome.stderr);
}
