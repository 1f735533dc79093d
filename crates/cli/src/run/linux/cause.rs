//! Works out why a job failed: the launcher's last word and exit status.
//!
//! The first rank to exit is often a victim, which saw an error while the culprit was still
//! unwinding or dumping core. Each victim's report names the rank that it blames.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use rankwise_transport::{Report, signal_name};

/// The status with which a panic in `main` ends a Rust program.
const PANIC_STATUS: i32 = 101;

/// How a job ended, if not well.
#[derive(Debug, PartialEq)]
pub struct Verdict {
    pub status: u8,
    pub message: Option<String>,
}

impl Verdict {
    pub fn new(status: u8, message: String) -> Self {
        Self { status, message: Some(message) }
    }
}

/// A rank that exited badly without the launcher's doing.
#[derive(Clone, Copy)]
pub struct Failure {
    pub rank: usize,
    pub status: ExitStatus,
}

/// The exit code, or 128 plus the signal.
pub fn shell_status(status: ExitStatus) -> u8 {
    let status = status.code().or(status.signal().map(|signal| 128 + signal));
    status.and_then(|status| status.try_into().ok()).unwrap_or(1)
}

/// The first cause of `failures`, which are in the order of their exits.
pub fn first_cause(failures: &[Failure], report: impl Fn(usize) -> Report) -> Option<Verdict> {
    let mut chain = vec![failures.first()?.rank];
    while let Some(blamed) = report(*chain.last()?).blames {
        if let Some(cycle) = chain.iter().position(|&rank| rank == blamed) {
            // Ranks that blame each other are equally at fault. Prefer the lowest, so that the
            // verdict does not hang on which of them exited first.
            chain[cycle..].sort_unstable_by(|a, b| b.cmp(a));
            break;
        }
        chain.push(blamed);
    }
    // A culprit that exited 0, or that the launcher ended, has no status to give. Its nearest
    // victim has one, and an error that names it.
    let failure_of = |rank: &usize| failures.iter().find(|failure| failure.rank == *rank);
    let cause = *chain.iter().rev().find_map(failure_of)?;
    Some(Verdict::new(shell_status(cause.status), describe(cause, report(cause.rank))))
}

fn describe(Failure { rank, status }: Failure, report: Report) -> String {
    let ending = match status.signal() {
        Some(signal) => {
            let core = if status.core_dumped() { " (core dumped)" } else { "" };
            format!("rank {rank} was killed by {}{core}{}", signal_name(signal), report.kill)
        }
        None => format!("rank {rank} exited with status {}", shell_status(status)),
    };
    let died_of_panic =
        status.code() == Some(PANIC_STATUS) || status.signal() == Some(libc::SIGABRT);
    // The panic of an `unwrap` on a Rankwise error only quotes that error, and less legibly.
    let quotes = |panic: &str, error: &str| error.lines().next().is_some_and(|e| panic.contains(e));
    match (report.panic, report.error) {
        (Some(panic), Some(error)) if quotes(&panic, &error) => format!("{ending}: {error}"),
        (Some(panic), _) if died_of_panic => format!("rank {rank} {panic}"),
        (_, Some(error)) => format!("{ending}: {error}"),
        (Some(panic), None) => format!("{ending} after it {panic}"),
        (None, None) => ending,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn exit(rank: usize, code: i32) -> Failure {
        Failure { rank, status: ExitStatus::from_raw(code << 8) }
    }

    fn report(panic: Option<&str>, error: Option<&str>) -> Report {
        Report { panic: panic.map(Into::into), error: error.map(Into::into), ..Report::default() }
    }

    /// The job's status, when rank `r` blames `blames[r]`.
    fn status(failures: &[Failure], blames: &[Option<usize>]) -> Option<u8> {
        let report = |rank: usize| Report { blames: blames[rank], ..report(None, None) };
        first_cause(failures, report).map(|verdict| verdict.status)
    }

    #[test]
    fn without_blame_the_first_exit_is_the_cause() {
        assert_eq!(status(&[], &[None]), None);
        assert_eq!(status(&[exit(1, 11), exit(0, 10)], &[None, None]), Some(11));
    }

    #[test]
    fn blame_is_followed_to_its_end() {
        let blames = [Some(1), Some(2), None];
        assert_eq!(status(&[exit(0, 10), exit(1, 11), exit(2, 12)], &blames), Some(12));
        assert_eq!(status(&[exit(0, 10), exit(2, 12)], &blames), Some(12));
    }

    #[test]
    fn a_culprit_that_did_not_fail_leaves_its_nearest_victim() {
        assert_eq!(status(&[exit(0, 10), exit(1, 11)], &[Some(1), Some(2), None]), Some(11));
    }

    #[test]
    fn a_cycle_gives_one_verdict_whoever_exits_first() {
        let mut failures = [exit(0, 10), exit(1, 11), exit(2, 12)];
        for _ in 0..3 {
            assert_eq!(status(&failures, &[Some(2), Some(2), Some(1)]), Some(11));
            failures.rotate_left(1);
        }
    }

    #[test]
    fn the_message_gives_what_most_likely_ended_the_rank() {
        let boom = Some("panicked at a.rs:3: boom");
        let unwrap = Some("panicked at a.rs:3: Err(\"no\\nway\")");
        let error = Some("no\nway");
        for (code, panic, error, expected) in [
            (3, None, None, "rank 2 exited with status 3"),
            (101, boom, None, "rank 2 panicked at a.rs:3: boom"),
            (101, boom, error, "rank 2 panicked at a.rs:3: boom"),
            (101, unwrap, error, "rank 2 exited with status 101: no\nway"),
            (1, boom, error, "rank 2 exited with status 1: no\nway"),
            (1, boom, None, "rank 2 exited with status 1 after it panicked at a.rs:3: boom"),
        ] {
            assert_eq!(describe(exit(2, code), report(panic, error)), expected);
        }
    }
}
