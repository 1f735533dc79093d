//! `rankwise bench`, run as a user would run it.
#![cfg(target_os = "linux")]

use std::process::Output;
use std::time::Duration;

use assert_cmd::Command;
use serde_json::{Value, json};

const RANKWISE: &str = env!("CARGO_BIN_EXE_rankwise");

/// Runs `rankwise` with these words, of which `SELF` stands for its own path.
fn rankwise(words: &str, input: &str) -> Output {
    Command::new(RANKWISE)
        .args(words.split(' ').map(|word| if word == "SELF" { RANKWISE } else { word }))
        .write_stdin(input)
        .timeout(Duration::from_secs(120))
        .output()
        .unwrap()
}

/// The standard output of a run that must succeed and, having no terminal, show no progress.
fn printed(words: &str) -> String {
    let output = rankwise(words, "");
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn complaint(words: &str) -> String {
    let output = rankwise(words, "");
    assert!(!output.status.success() && output.stdout.is_empty(), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn every_collective_gives_the_right_result_in_every_mode() {
    // Three ranks, and a size on each side of the change from timing loops to timing calls.
    let text = printed("bench -n 3 --sizes 8,40k --time 1ms --json");
    let report: Value = serde_json::from_str(&text).unwrap();
    assert_eq!(report["ranks"], 3);
    assert_eq!(report["modes"], json!(["processes", "threads", "alloc"]));
    let results = report["results"].as_array().unwrap();
    assert_eq!(results.len(), 3 * (1 + 11 * 2));
    for result in results {
        assert!(result["seconds"].as_f64().unwrap() > 0.0, "{result}");
        assert_eq!(result["calls"].as_u64().unwrap() % 3, 0, "each is the root as often: {result}");
    }
}

#[test]
fn every_other_case_gives_the_right_result() {
    let sets = "layouts,allocating,elements,scans,uneven,values,non-blocking,groups,fixed-root";
    // One element, a matrix with an odd number of rows, and one that is streamed or lent.
    let text = printed(&format!("bench -n 3 --only {sets} --sizes 8,96,40k --time 1us --json"));
    let report: Value = serde_json::from_str(&text).unwrap();
    assert_eq!(report["results"].as_array().unwrap().len(), 3 * (1 + 41 * 3));
}

#[test]
fn the_table_has_a_row_for_each_case_and_a_column_for_each_mode() {
    let text = printed("bench -n 2 --only gather --sizes 1k,8 --mode alloc,threads --time 0.001");
    let rows: Vec<Vec<_>> = text.lines().map(|line| line.split_whitespace().collect()).collect();
    assert_eq!(rows.len(), 5, "{text}");
    assert_eq!(rows[2], ["collective", "piece", "threads", "alloc"]);
    assert_eq!(rows[3][..3], ["gather", "8", "B"]);
    assert_eq!(rows[4][..3], ["gather", "1", "KiB"]);
    assert!(rows[4][3..].iter().all(|time| time.parse::<f64>().unwrap() > 0.0), "{text}");
}

#[test]
fn under_a_launcher_it_uses_the_job_and_reports_once() {
    for ranks in [1, 3] {
        let words = format!("run --no-tags -n {ranks} SELF bench --only reduce --sizes 8 --json");
        let report: Value = serde_json::from_str(&printed(&words)).unwrap();
        assert_eq!(report["ranks"], ranks);
        assert_eq!(report["modes"], json!(["processes", "alloc"]));
    }
}

#[test]
fn options_that_contradict_the_job_are_refused_once() {
    for (option, reason) in [("-n 3", "this job has 2"), ("--mode threads", "without a launcher")] {
        let text = complaint(&format!("run -n 2 SELF bench {option}"));
        assert_eq!(text.matches(reason).count(), 1, "{text}");
    }
}

#[test]
fn the_default_cases_are_the_grid_and_then_those_beside_it() {
    let text = printed("bench -n 2 --list");
    let cases: Vec<_> = text.lines().collect();
    assert_eq!(cases.len(), 54);
    assert_eq!(cases[49..51], ["halo-rows 1 MiB", "halo-columns 8 B"]);
    assert_eq!(cases[..3], ["barrier", "all-reduce 8 B", "all-reduce 1 KiB"]);
    assert_eq!(cases[40..42], ["reduce-scatter 16 MiB", "ping-pong 8 B"]);

    let cases: Vec<Value> = serde_json::from_str(&printed("bench -n 2 --list --json")).unwrap();
    assert_eq!(cases.iter().filter(|case| case["grid"] == true).count(), 41);
}

#[test]
fn cases_too_large_for_memory_are_left_out_and_named() {
    let output = rankwise("bench -n 64 --only all_to_all --sizes 8,16m --list", "");
    assert_eq!(output.stdout, b"all-to-all 8 B\n");
    assert!(String::from_utf8_lossy(&output.stderr).contains("left out: all-to-all 16 MiB"));
}

#[test]
fn a_bad_option_gets_one_line() {
    for (option, reason) in [
        ("-n 0", "a whole number from 1"),
        ("--only allgatherv", "the collectives are barrier, all-reduce,"),
        ("--sizes 12", "a multiple of 8"),
        ("--sizes 0", "above zero"),
        ("--time soon", "such as 200ms"),
        ("--time nan", "such as 200ms"),
        ("--only gather --sizes 1t", "raise --max-memory"),
    ] {
        let text = complaint(&format!("bench {option}"));
        assert!(text.contains(reason) && text.lines().count() == 1, "{option}: {text}");
    }
}

#[test]
fn a_server_answers_each_request_and_ends_with_its_input() {
    let words = "run --no-tags -n 2 SELF bench --serve --mode alloc";
    let output = rankwise(words, "barrier 0 0.001\nscatter 2048 0.001\n");
    assert!(output.status.success(), "{output:?}");
    let text = String::from_utf8(output.stdout).unwrap();
    let kinds: Vec<_> = text.lines().filter_map(|line| line.split(' ').next()).collect();
    assert_eq!(kinds, ["ready", "timed", "timed"]);
    assert!(text.starts_with("ready 2 Rankwise "), "{text}");
}
