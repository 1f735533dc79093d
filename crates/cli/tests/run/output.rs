//! The ranks' output and input, through files and pipes.

use std::io::{self, BufRead, BufReader, Write};
use std::process::Stdio;
use std::thread;
use std::time::Duration;

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::signal::Signal;

use crate::harness::{eventually, lines_of, run, run_within, sorted_lines, status_field};

#[test]
fn each_stream_keeps_to_itself_and_is_tagged() {
    let outcome = run("-n 2").script("echo out $rank; echo err $rank >&2").finish().expect(0);
    assert_eq!(sorted_lines(&outcome.stdout), ["[0] out 0", "[1] out 1"]);
    assert_eq!(sorted_lines(&outcome.stderr), ["[0] err 0", "[1] err 1"]);
}

#[test]
fn bytes_pass_unchanged_and_only_a_tagged_last_line_is_finished() {
    let script = r"printf 'a\377\000\r\n\nlast'";
    assert_eq!(run("-n 1").script(script).finish().bytes, b"[0] a\xff\0\r\n[0] \n[0] last\n");
    assert_eq!(run("-n 1 --no-tags").script(script).finish().bytes, b"a\xff\0\r\n\nlast");
}

#[test]
fn a_flood_of_lines_on_both_streams_of_one_file_arrives_whole_and_in_order() {
    let script = r#"
        flood() { awk "BEGIN { for (i = 0; i < 20000; i++) print \"$1 $rank\", i }"; }
        flood err >&2 & flood out; wait"#;
    let outcome = run_within(r#""$@" 2>&1"#, "-n 4").script(script).finish().expect(0);
    assert_eq!(outcome.stdout.lines().count(), 4 * 2 * 20_000);
    for rank in 0..4 {
        for stream in ["out", "err"] {
            let lines = lines_of(&outcome.stdout, rank).into_iter();
            let expected = (0..20_000).map(|i| format!("{stream} {rank} {i}"));
            assert!(lines.filter(|line| line.starts_with(stream)).eq(expected));
        }
    }
}

#[test]
fn lines_longer_than_a_pipe_stay_whole() {
    let script = r#"printf "%0300000d\n" $rank $rank >lines$rank; cat lines$rank"#;
    let outcome = run("-n 4").script(script).finish().expect(0);
    for rank in 0..4 {
        let line = "0".repeat(299_999) + &rank.to_string();
        assert!(lines_of(&outcome.stdout, rank) == [&line, &line]);
    }
}

#[test]
fn an_endless_line_takes_bounded_memory() {
    let script = "dd if=/dev/zero bs=65536 count=4096 2>/dev/null; echo done >&2; await go";
    let job = run("-n 1").script(script).with(|command| command.stdout(Stdio::null())).start();
    job.await_text("stderr", "done", 1);
    let peak = status_field(job.supervisor(), "VmHWM").unwrap();
    assert!(peak.trim_end_matches(" kB").parse::<u32>().unwrap() < 64 << 10, "{peak}");
    job.touch("go");
    job.finish().expect(0);
}

#[test]
fn a_prompt_shows_and_its_answer_reaches_rank_0() {
    let script = r#"[ $rank = 0 ] || exit 0; printf 'N = '; read n; echo "got $n""#;
    let mut job = run("-n 2").script(script).with(|command| command.stdin(Stdio::piped())).start();
    job.await_text("stdout", "[0] N = ", 1);
    job.launcher.stdin.as_mut().unwrap().write_all(b"5\n").unwrap();
    assert_eq!(job.finish().expect(0).stdout, "[0] N = got 5\n");
}

#[test]
fn a_progress_line_shows_and_makes_way_for_another_rank() {
    let job = run("-n 2")
        .script(
            r"if [ $rank = 0 ]; then printf '\r1'; await a; printf '\r2'; await c; echo ' done'
              else await b; echo hello; fi",
        )
        .start();
    for (shown, next) in [("\r1", "a"), ("\r2", "b"), ("hello", "c")] {
        job.await_text("stdout", shown, 1);
        job.touch(next);
    }
    assert_eq!(job.finish().expect(0).stdout, "[0] \r1\r2\n[1] hello\n[0]  done\n");
}

#[test]
fn only_rank_0_reads_stdin() {
    for shell_line in [r#"echo input | "$@""#, r#"echo input >file; "$@" <file"#] {
        let script = "if [ $rank = 0 ]; then await read1; await read2; fi; cat; : >read$rank";
        let outcome = run_within(shell_line, "-n 3").script(script).finish();
        assert_eq!(outcome.expect(0).stdout, "[0] input\n");
    }
}

#[test]
fn a_closed_stdout_ends_the_job_without_a_word() {
    let script = "[ $rank = 0 ] && idle; while :; do echo more; done";
    let mut job = run("-n 3").script(script).with(|command| command.stdout(Stdio::piped())).start();
    drop(job.launcher.stdout.take());
    assert_eq!(job.finish().expect(141).stderr, "");
}

#[test]
fn lost_output_fails_a_job_whose_ranks_succeed() {
    let outcome = run_within(r#""$@" >/dev/full"#, "-n 2 printf unfinished").finish().expect(1);
    assert!(outcome.last_word().contains("No space left"), "{}", outcome.stderr);
}

#[test]
fn a_late_reader_of_a_non_blocking_pipe_loses_nothing() {
    let (reader, writer) = io::pipe().unwrap();
    fcntl(&writer, FcntlArg::F_SETFL(OFlag::O_NONBLOCK)).unwrap();
    // With tags this overfills the test's pipe, yet it fits in the ranks' own.
    let script = r#"awk 'BEGIN { for (i = 0; i < 4000; i++) print "" }'; echo done >&2"#;
    let job = run("-n 8").script(script).with(|command| command.stdout(writer)).start();
    job.await_text("stderr", "done", 8);
    let counter = thread::spawn(|| BufReader::new(reader).lines().count());
    job.finish().expect(0);
    assert_eq!(counter.join().unwrap(), 8 * 4000);
}

/// Rank 0 fills the launcher's stdout, and then goes on writing.
const FLOOD: &str = r#"
    if [ $rank = 0 ]; then printf '%020000d\n' 1 2 3 4; echo full >&2; while :; do echo more; done; fi
"#;

#[test]
fn a_blocked_reader_does_not_delay_a_failure() {
    let script = format!("{FLOOD} await go; exit 7");
    let mut job =
        run("-n 2").script(&script).with(|command| command.stdout(Stdio::piped())).start();
    job.await_text("stderr", "full", 1);
    job.touch("go");
    job.await_text("stderr", "rank 1 exited with status 7", 1);
    eventually("only the launcher to be left", || (job.processes().len() == 2).then_some(()));

    let mut stdout = job.launcher.stdout.take().unwrap();
    let reader = thread::spawn(move || io::copy(&mut stdout, &mut io::sink()).unwrap());
    job.finish().expect(7);
    assert!(reader.join().unwrap() > 80_000);
}

#[test]
fn a_blocked_reader_does_not_outlast_a_signal() {
    let job = run("-n 1").script(FLOOD).with(|command| command.stdout(Stdio::piped())).start();
    job.await_text("stderr", "full", 1);
    job.signal(Signal::SIGTERM);
    assert_eq!(job.finish().expect(143).last_word(), "ended by SIGTERM");
}

#[test]
fn a_child_that_keeps_the_pipe_open_is_ended() {
    let outcome = run("-n 2").script("sleep 600 & printf bye").finish().expect(0);
    assert_eq!(sorted_lines(&outcome.stdout), ["[0] bye", "[1] bye"]);
}

#[test]
fn an_outsider_that_keeps_the_pipe_open_is_not_awaited() {
    let job = run("-n 1").script("echo $$; await go").start();
    job.await_text("stdout", "\n", 1);
    let pipe = format!("/proc/{}/fd/1", lines_of(&job.read("stdout"), 0)[0]);
    let _held = std::fs::File::options().write(true).open(pipe).unwrap();
    job.touch("go");
    job.finish().expect(0);
}

#[test]
fn an_idle_launcher_never_wakes() {
    let job = run("-n 2").script("printf prompt; exec sleep 600").start();
    job.await_text("stdout", "prompt", 2);
    let threads = |pid| std::fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
    let states = || -> Vec<String> {
        let all = threads(job.pid()).chain(threads(job.supervisor()));
        let statuses = all.map(|task| std::fs::read_to_string(task.path().join("status")).unwrap());
        let wanted = |line: &&str| line.starts_with("State") || line.contains("ctxt_switches");
        statuses.map(|status| status.lines().filter(wanted).collect()).collect()
    };
    eventually("half a second of unbroken sleep", || {
        let before = states();
        thread::sleep(Duration::from_millis(500));
        (before.iter().all(|state| state.contains("sleeping")) && states() == before).then_some(())
    });
}
