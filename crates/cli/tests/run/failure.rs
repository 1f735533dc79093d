//! What the launcher does when a rank fails.

use crate::harness::{eventually, lines_of, run, status_field};

#[test]
fn a_failure_ends_the_others_and_gives_the_status() {
    let outcome = run("-n 4").script("[ $rank = 2 ] && exit 7; idle").finish().expect(7);
    assert_eq!(outcome.stderr, "rankwise: rank 2 exited with status 7\n");
}

#[test]
fn death_by_a_signal_gives_128_plus_its_number() {
    for (signal, name) in
        [(9, "signal 9 (SIGKILL)"), (15, "signal 15 (SIGTERM)"), (40, "signal 40")]
    {
        let script = format!("[ $rank = 0 ] || kill -{signal} $$");
        let outcome = run("-n 2").script(&script).finish().expect(128 + signal);
        assert_eq!(outcome.last_word(), format!("rank 1 was killed by {name}"));
    }
}

#[test]
fn a_rank_that_ignores_the_launcher_is_killed_and_is_no_cause() {
    let script = "trap '' TERM; [ $rank = 0 ] && { : >ready; idle; }; await ready; exit 3";
    let outcome = run("-n 2").script(script).finish().expect(3);
    assert_eq!(outcome.last_word(), "rank 1 exited with status 3");
}

#[test]
fn eight_ranks_with_multi_line_errors_give_whole_lines_and_one_cause() {
    let script = r#"printf 'error in %s\n  first detail\n  no newline' $rank >&2; exit 5"#;
    let outcome = run("-n 8 --keep-going").script(script).finish().expect(5);
    for rank in 0..8 {
        let expected = [&format!("error in {rank}"), "  first detail", "  no newline"];
        assert_eq!(lines_of(&outcome.stderr, rank), expected);
    }
    assert_eq!(outcome.stderr.lines().count(), 8 * 3 + 1);
    assert!(outcome.last_word().ends_with("exited with status 5"));
}

#[test]
fn keep_going_spares_the_survivors_and_keeps_the_first_status() {
    let script = "[ $rank = 1 ] && { echo $$; exit 7; }; await go; sleep 2; echo alive; exit $rank";
    let job = run("-n 3 --keep-going").script(script).start();
    job.await_text("stdout", "\n", 1);
    let failed = nix::unistd::Pid::from_raw(lines_of(&job.read("stdout"), 1)[0].parse().unwrap());
    eventually("rank 1 to be reaped", || status_field(failed, "State").is_none().then_some(()));
    job.touch("go");
    let outcome = job.finish().expect(7);
    assert_eq!(outcome.stdout.matches("alive").count(), 2);
    assert_eq!(outcome.last_word(), "rank 1 exited with status 7");
}

#[test]
fn a_rank_that_ends_well_disturbs_nobody() {
    let outcome = run("-n 2").script("[ $rank = 0 ] || { sleep 2; echo late; }").finish();
    assert_eq!(outcome.expect(0).stdout, "[1] late\n");
}

#[test]
fn a_child_of_a_rank_cannot_fail_the_job() {
    let outcome = run("-n 1").script("( (await orphaned; exit 9) & ); : >orphaned").finish();
    assert_eq!(outcome.expect(0).stderr, "");
}
