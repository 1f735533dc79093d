//! Signals to the launcher, and what is left afterwards. `Job::finish` checks that nothing is.

use std::os::unix::process::CommandExt;

use nix::sys::signal::Signal::{
    SIGCONT, SIGHUP, SIGINT, SIGKILL, SIGQUIT, SIGSTOP, SIGTERM, SIGTSTP, SIGUSR1, SIGUSR2,
};
use nix::sys::signal::{kill, killpg};

use crate::harness::{Job, Setup, eventually, run, run_within, sorted_lines};

/// Starts two ranks, and waits until both have printed "ready".
fn start_two(setup: Setup, script: &str) -> Job {
    // A shell gives each job a process group, without which the kernel ignores SIGTSTP.
    let job = setup.args(["-n", "2"]).script(script).with(|c| c.process_group(0)).start();
    job.await_text("stdout", "ready", 2);
    job
}

#[test]
fn terminating_signals_are_passed_on() {
    for signal in [SIGINT, SIGTERM, SIGHUP, SIGQUIT] {
        let number = signal as i32;
        let script =
            format!("ulimit -c 0; trap 'echo caught; exit 9' {number}; echo ready; await never");
        let job = start_two(run(""), &script);
        job.signal(signal);
        let outcome = job.finish().expect(128 + number);
        assert_eq!(outcome.stdout.matches("caught").count(), 2);
        assert_eq!(outcome.last_word(), format!("ended by {signal}"));
    }
}

#[test]
fn user_signals_are_passed_on_and_end_nothing() {
    let job =
        start_two(run(""), "trap 'echo one' USR1; trap 'echo two' USR2; echo ready; await go");
    for (signal, text) in [(SIGUSR1, "one"), (SIGUSR2, "two")] {
        job.signal(signal);
        job.await_text("stdout", text, 2);
    }
    job.touch("go");
    assert_eq!(job.finish().expect(0).stdout.lines().count(), 6);
}

#[test]
fn ranks_that_ignore_a_signal_are_killed_after_the_grace_period() {
    let job = start_two(run(""), "trap '' TERM; echo ready; idle");
    job.signal(SIGTERM);
    job.finish().expect(143);
}

#[test]
fn a_second_signal_kills_at_once() {
    // The trap would finish within the grace period.
    let script = "trap 'trap \"\" INT; echo caught; await sent; sleep 2; echo finished' INT
                  echo ready; await never";
    let job = start_two(run(""), script);
    job.signal(SIGINT);
    job.await_text("stdout", "caught", 2);
    std::thread::sleep(std::time::Duration::from_millis(200));
    job.signal(SIGINT);
    job.touch("sent");
    assert!(!job.finish().expect(130).stdout.contains("finished"));
}

#[test]
fn a_program_behind_a_wrapper_has_time_to_clean_up() {
    let script = "(trap 'sleep 0.2; echo saved; exit' TERM; echo ready; await never); :";
    let job = start_two(run(""), script);
    job.signal(SIGTERM);
    assert_eq!(job.finish().expect(143).stdout.matches("saved").count(), 2);
}

/// A rank with a child, an orphan, and a program behind a wrapper.
const FAMILY: &str = "sleep 600 & (sleep 600 &); sh -c 'echo ready; sleep 600; :'; :";

#[test]
fn no_descendant_outlives_the_launcher() {
    for signal in [SIGINT, SIGTERM, SIGKILL] {
        let job = start_two(run(""), FAMILY);
        job.signal(signal);
        assert!(!job.finish().status.success());
    }
}

#[test]
fn no_descendant_outlives_the_launchers_process_group() {
    let job = start_two(run(""), FAMILY);
    killpg(job.pid(), SIGKILL).unwrap();
    assert_eq!(job.finish().stderr, "");
}

#[test]
fn no_descendant_outlives_the_supervisor() {
    let job = start_two(run(""), FAMILY);
    kill(job.supervisor(), SIGKILL).unwrap();
    assert_eq!(
        job.finish().expect(137).last_word(),
        "the job's supervisor was killed by signal 9 (SIGKILL)"
    );
}

#[test]
fn no_rank_outlives_both() {
    let job = start_two(run(""), "echo ready; exec sleep 600");
    let supervisor = job.supervisor();
    job.signal(SIGSTOP);
    job.await_stopped(1);
    kill(supervisor, SIGKILL).unwrap();
    job.signal(SIGKILL);
    assert_eq!(job.finish().stderr, "");
}

#[test]
fn a_child_that_the_launcher_inherited_is_spared() {
    let shell_line = r#"mkfifo log; (cat log; echo spared) & cd /; exec "$@" >"$OLDPWD/log""#;
    let mut job = run_within(shell_line, "-n 1").script("sleep 600 & echo hello").start();
    job.await_text("stdout", "[0] hello\nspared\n", 1);
    assert!(eventually("the launcher's exit", || job.launcher.try_wait().unwrap()).success());
}

#[test]
fn a_signal_during_start_up_leaves_nothing() {
    for signal in [SIGTERM, SIGKILL] {
        let job = run("-n 200").script("echo ready; exec sleep 600").start();
        job.await_text("stdout", "ready", 1);
        job.signal(signal);
        assert!(!job.finish().status.success());
    }
}

#[test]
fn a_job_stops_and_resumes_as_one() {
    let job = start_two(run(""), "echo ready; exec sleep 600");
    for _ in 0..2 {
        job.signal(SIGTSTP);
        job.await_stopped(3);
        job.signal(SIGCONT);
        job.await_stopped(0);
    }
    job.signal(SIGTSTP);
    job.await_stopped(3);
    job.signal(SIGKILL);
    assert_eq!(job.finish().stderr, "");
}

#[test]
fn a_hang_up_stays_ignored_under_nohup() {
    let script = "trap 'echo later' USR1; echo ready; await go; echo survived";
    let job = start_two(run_within(r#"trap '' HUP; exec "$@""#, "--no-tags"), script);
    job.signal(SIGHUP);
    job.signal(SIGUSR1);
    job.await_text("stdout", "later", 2);
    job.touch("go");
    assert_eq!(sorted_lines(&job.finish().expect(0).stdout)[4..], ["survived"; 2]);
}

#[test]
fn an_interrupt_works_though_a_script_has_ignored_it() {
    let job = start_two(run_within(r#"trap '' INT; exec "$@""#, ""), "echo ready; exec sleep 600");
    job.signal(SIGINT);
    job.finish().expect(130);
}
