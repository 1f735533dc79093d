//! The command line, and all that can go wrong before the ranks run.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::thread;

use crate::harness::{Outcome, Setup, run, run_within, sorted_lines};

#[track_caller]
fn assert_one_line(outcome: &Outcome, part: &str) {
    assert_eq!(
        (outcome.stdout.as_str(), outcome.stderr.lines().count()),
        ("", 1),
        "{}",
        outcome.stderr
    );
    assert!(outcome.last_word().contains(part), "{}", outcome.stderr);
}

#[test]
fn the_default_is_one_rank_a_core() {
    let outcome = run("echo hello").finish().expect(0);
    assert_eq!(outcome.stdout.lines().count(), thread::available_parallelism().unwrap().get());
    assert_eq!(outcome.stderr, "");
}

#[test]
fn arguments_after_the_program_reach_it_untouched() {
    let outcome = run("-n 1 --no-tags printf <%s> -n 3 --help -- --keep-going")
        .args([OsStr::new(""), OsStr::new("a b"), OsStr::from_bytes(b"\xff\xfe")])
        .finish();
    assert_eq!(outcome.bytes, b"<-n><3><--help><--><--keep-going><><a b><\xff\xfe>");
    for first in ["--", "--no-tags", "-h"] {
        let outcome =
            run_within(r#"printf '#!/bin/sh\necho "<$1>"' >p; chmod +x p; "$@""#, "-n 1 ./p");
        assert_eq!(outcome.arg(first).finish().stdout, format!("[0] <{first}>\n"));
    }
}

#[test]
fn a_bad_number_of_ranks_gets_one_line() {
    for ranks in ["0", "-1", "two", "1.5", "", "4097", "99999999999999999999999"] {
        let outcome = run("-n").args([ranks, "true"]).finish().expect(2);
        assert_one_line(&outcome, "from 1 to 4096");
    }
}

#[test]
fn the_transport_is_shm_in_any_letter_case() {
    let outcome = run("-n 1 --transport ShM").script("echo $RANKWISE_TRANSPORT").finish();
    assert_eq!(outcome.expect(0).stdout, "[0] shm\n");
    assert_one_line(&run("--transport pigeon true").finish().expect(2), "shm");
}

#[test]
fn a_program_that_cannot_run_gets_one_line() {
    assert_one_line(&run("-n 4").finish().expect(2), "PROGRAM");
    assert_one_line(&run("-n 4 no-such-program").finish().expect(127), "\"no-such-program\"");
    assert_one_line(&run("-n 4 ./stdout").finish().expect(126), "Permission denied");
    assert_one_line(&run("-n 4 /").finish().expect(126), "Permission denied");
}

#[test]
fn a_program_that_exists_but_is_not_found_gets_a_hint() {
    let create = r#"echo '#!/no/such/shell' >solver; chmod +x solver; "$@""#;
    assert_one_line(&run_within(create, "solver").finish().expect(127), "write ./");
    assert_one_line(&run_within(create, "./solver").finish().expect(127), "interpreter");
}

#[test]
fn many_ranks_start_under_the_usual_descriptor_limit() {
    let script = r#"echo $rank; [ $rank = 255 ] && : >all; until [ -e all ]; do sleep 1; done"#;
    let outcome = run_within(r#"ulimit -n 1024; "$@""#, "-n 256").script(script).finish().expect(0);
    let expected: String = (0..256).map(|rank| format!("[{rank}] {rank}\n")).collect();
    assert_eq!(sorted_lines(&outcome.stdout), sorted_lines(&expected));
}

#[test]
fn a_soft_descriptor_limit_binds_the_ranks_but_not_the_launcher() {
    let script = "ulimit -Sn; [ $rank = 39 ] && : >all; await all";
    let job = run_within(r#"ulimit -Sn 32; "$@""#, "-n 40 --no-tags").script(script);
    assert_eq!(job.finish().expect(0).stdout, "32\n".repeat(40));
}

#[test]
fn running_out_of_descriptors_at_any_point_ends_the_job_and_says_so() {
    for limit in 6..40 {
        let job = run_within(&format!(r#"ulimit -n {limit}; exec "$@""#), "-n 40 sleep 600");
        assert_one_line(&job.finish().expect(1), "oo many open files");
    }
}

#[test]
fn ranks_inherit_no_descriptor_or_signal_setting_of_the_launchers() {
    let state = |setup: Setup| {
        let script = "ls /proc/self/fd; exec grep -E '^Sig(Blk|Ign)' /proc/self/status";
        let stdout = setup.script(script).finish().expect(0).stdout;
        let (descriptors, masks) = stdout.split_once("SigBlk:").unwrap();
        // The C library keeps the signals from 32 up for itself.
        let parse = |mask: &str| u64::from_str_radix(mask.trim(), 16).unwrap() & 0x7fff_ffff;
        (descriptors.to_owned(), masks.split("SigIgn:").map(parse).collect::<Vec<_>>())
    };
    let (descriptors, masks) = state(run("-n 1 --no-tags"));
    let (direct_descriptors, direct_masks) = state(run_within(r#"shift 2; "$@""#, ""));
    assert_eq!(descriptors, direct_descriptors);
    assert!(masks.iter().zip(direct_masks).all(|(mask, direct)| mask & !direct == 0), "{masks:x?}");
}
