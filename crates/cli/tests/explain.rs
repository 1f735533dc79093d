//! `rankwise explain`, run as a user would run it.

use std::process::{Command, Output};

use serde_json::{Value, json};

fn explain(words: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_rankwise"));
    command.arg("explain").args(words.split(' ')).output().unwrap()
}

fn printed(words: &str) -> String {
    let output = explain(words);
    assert!(output.status.success() && output.stderr.is_empty(), "{words}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn answer(words: &str) -> Value {
    serde_json::from_str(&printed(&format!("{words} --format json"))).unwrap()
}

#[test]
fn edges_come_in_schedule_order_and_original_numbers() {
    let block = json!([[0, 4], [0, 1], [0, 2], [0, 3], [4, 5], [4, 6], [4, 7]]);
    for (words, edges) in [
        ("broadcast --mesh 2x4", block.clone()),
        ("Broadcast --mesh 2X4 -n 8 --tiling BLOCK --bytes 8", block.clone()),
        ("all_reduce --mesh host=2,gpu=4", block),
        ("gather --mesh 2x2 --traversal dfs", json!([[0, 2], [2, 3], [0, 1]])),
        ("scatter --mesh 2x4 --failed 4", json!([[0, 5], [0, 1], [0, 2], [0, 3], [5, 6], [5, 7]])),
        ("reduce --mesh 2x2 --root 3 --failed 0", json!([[3, 1], [3, 2]])),
        ("broadcast --mesh 2x2 --failed 0", json!([[1, 2], [2, 3]])),
        ("broadcast -n 4 --tiling bisection", json!([[0, 1], [0, 2], [2, 3]])),
        ("broadcast -n 5 --failed 1-2 --root 4", json!([[4, 0], [4, 3]])),
        ("broadcast -n 1", json!([])),
        ("all-reduce -n 6", Value::Null),
        ("all-gather --mesh 2x4", Value::Null),
    ] {
        assert_eq!(answer(words)["edges"], edges, "{words}");
    }
}

#[test]
fn the_algorithm_depends_on_size_and_mode() {
    for (words, algorithm, rounds, bytes) in [
        ("all-reduce -n 4 --bytes 8", "carried", 1, 12 * 8),
        ("barrier -n 20", "carried", 2, 0),
        ("all-reduce -n 4 --bytes 1MiB", "owners", 2, 6 << 20),
        ("gather -n 4 --bytes 1MiB", "pull", 1, 3 << 20),
        ("gather -n 4 --bytes 1MiB --mode alloc", "push", 1, 3 << 20),
        ("broadcast -n 64 --bytes 1MiB", "tree", 2, 63 << 20),
        // Ranks 3 to 5 are two subtrees of the promised order, so their edge carries two arrays.
        ("reduce --mesh 2x3 --bytes 1KiB", "routed", 2, 6 << 10),
    ] {
        let found = answer(words);
        let found = [&found["algorithm"], &found["rounds"], &found["bytes"]];
        assert_eq!(found, [&json!(algorithm), &json!(rounds), &json!(bytes)], "{words}");
    }
}

#[test]
fn hosts_change_the_algorithm_and_the_load_on_links() {
    for (words, algorithm, link) in [
        ("all-reduce -n 16 --hosts 4", "host-owners", json!(3 << 19)),
        ("all-reduce -n 16 --hosts 4 --placement round-robin", "host-owners", json!(15 << 18)),
        ("all-reduce -n 16 --hosts 4 --bytes 8KiB", "host-tree", json!(24 << 10)),
        ("all-reduce -n 2 --hosts 2", "everyone", json!(1 << 20)),
        ("all-reduce -n 20 --hosts 2 --bytes 2KiB", "carried", Value::Null),
        // The hosts have 3, 2 and 2 ranks.
        ("all-gather -n 7 --hosts 3", "host-ring", json!(5 << 20)),
        ("broadcast --mesh 2x4 --hosts 2", "routed", json!(1 << 20)),
        ("all-reduce -n 7 --hosts 2 --failed 4-6", "owners", Value::Null),
        ("all-reduce -n 1000000000 --hosts 1000", "host-tree", Value::Null),
    ] {
        let found = answer(words);
        let found = (&found["algorithm"], &found["busiest_link_bytes"]);
        assert_eq!(found, (&json!(algorithm), &link), "{words}");
    }
    let text = printed("broadcast -n 8 --hosts 2");
    assert!(text.contains("hosts      2, with the ranks dealt in blocks\n"), "{text}");
    assert!(text.contains("link       1 MiB in or out of the busiest host\n"), "{text}");
    let refusal = String::from_utf8(explain("barrier -n 2 --hosts 3").stderr).unwrap();
    assert!(refusal.contains("3 hosts are too many for 2 ranks"), "{refusal}");
}

#[test]
fn text_shows_the_tree_the_order_and_the_steps() {
    let expected = "\
reduce of 64 KiB to rank 0 on 5 ranks

mesh       2x3
failed     1
algorithm  routed: data follows the tree of the block tiling
order      ((0+2)+(3+4))+5
rounds     2, after 1 round of opening exchange
bytes      320 KiB between ranks, in all

tree, 2 deep
  0
  ├─ 3
  │  ├─ 4
  │  └─ 5
  └─ 2

edges, breadth-first
  0→3  0→2  3→4  3→5

round 1
  2 → 0      64 KiB  input of 2
  4 → 3      64 KiB  input of 4
  5 → 3      64 KiB  input of 5

round 2
  3 → 0     128 KiB  result of 3-4; input of 5
";
    assert_eq!(printed("reduce --mesh 2x3 --failed 1 --bytes 64KiB"), expected);
}

#[test]
fn every_collective_is_shown_briefly_in_every_format_at_any_size() {
    let names = "barrier broadcast scatter gather all-gather all-to-all reduce all-reduce \
                 reduce-scatter scan exclusive-scan";
    for name in names.split(' ') {
        for group in ["-n 1", "-n 2", "--mesh 3x3x2 --failed 0", "-n 40", "-n 1000000000000"] {
            let words = format!("{name} {group}");
            assert!(printed(&words).lines().count() < 400, "{words}");
            assert!(answer(&words)["rounds"].is_u64(), "{words}");
            let svg = printed(&format!("{words} --format svg"));
            assert!(svg.ends_with("</svg>\n") && !svg.contains("NaN") && !svg.contains("inf"));
        }
    }
    assert!(printed("gather --mesh 400x400").contains("level 2, 159201 ranks"));
    assert!(printed("reduce --mesh 1000000x1000000 --failed 7").contains("not counted"));
}

fn prediction(words: &str) -> Value {
    answer(words)["prediction"].take()
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))
}

#[test]
fn a_large_call_takes_as_long_as_its_busiest_link() {
    for (words, mebibytes) in [
        ("all-reduce -n 16 --hosts 4", 1.5),
        ("all-reduce -n 16 --hosts 4 --placement round-robin", 3.75),
        ("all-gather -n 7 --hosts 3", 5.0),
        ("gather -n 8 --hosts 4 --root 5 --failed 0-2", 3.0),
        ("broadcast --mesh 4x4 --hosts 4", 3.0),
        ("all-to-all -n 65536 --hosts 1024", 64.0 * 1023.0 / 1024.0),
    ] {
        let found = prediction(&format!("{words} --bytes 1GiB --latency 0 --bandwidth 1MiB/s"));
        let (seconds, bytes) = (number(&found["seconds"]), number(&found["link"]["bytes"]));
        for ratio in [seconds / 1024.0 / mebibytes, bytes / f64::from(1 << 30) / mebibytes] {
            assert!((1.0..1.03).contains(&ratio), "{words}: {found}");
        }
        let sum: f64 = found["parts"].as_object().unwrap().values().map(number).sum();
        assert!((sum / seconds - 1.0).abs() < 1e-9 && found["limit"] == "bandwidth", "{found}");
    }
}

#[test]
fn a_small_call_takes_as_long_as_its_hops() {
    for (words, hops) in [
        ("barrier -n 8 --hosts 8", 1.0),
        ("all-reduce -n 200 --hosts 100 --bytes 8", 3.0),
        // Two for the opening, and two each up and down the tree.
        ("all-reduce -n 64 --hosts 16 --bytes 4KiB", 6.0),
        ("broadcast -n 5 --hosts 5 --tiling fanout:1 --bytes 8", 5.0),
        ("broadcast -n 5 --hosts 5 --tiling fanout:1 --bytes 8 --failed 2", 4.0),
        ("all-reduce -n 8", 0.0),
    ] {
        let seconds = number(&prediction(&format!("{words} --latency 1s"))["seconds"]);
        assert!(hops < seconds && seconds < hops + 0.001, "{words}: {seconds}");
    }
}

#[test]
fn a_prediction_is_shown_in_every_format_and_only_if_asked_for() {
    let call = "gather -n 4 --hosts 4 --root 2 --bytes 12500000";
    let speeds = "--latency 2ms --bandwidth 100Mbps --overhead 0 --host-bandwidth 1e18B/s";
    let expected = "\
time       3 s, predicted for links of 100 Mbit/s and 2 ms
of which   opening exchange 2.02 ms, latency 2 ms, bandwidth 3 s
limit      bandwidth; the busiest link takes 35.8 MiB into host 2
";
    let [text, svg] = ["text", "svg"].map(|f| printed(&format!("{call} {speeds} --format {f}")));
    assert!(text.contains(expected), "{text}");
    assert!(expected.lines().all(|line| svg.contains(&format!(">{}<", &line[11..]))), "{svg}");
    assert!(!printed(call).contains("time") && answer(call).get("prediction").is_none());
}

#[test]
fn the_largest_groups_are_predicted_and_a_sample_is_owned_up_to() {
    let large = "-n 65536 --hosts 512 --latency 2us";
    assert!(printed(&format!("all-gather {large}")).contains("\nsample     the prediction rests"));
    assert!(number(&prediction(&format!("scan {large}"))["sample"]["ranks"]) > 1.0);
    assert_eq!(prediction(&format!("broadcast {large} --bytes 1KiB"))["sample"], Value::Null);
    let reason = "the simulation takes up to 65536 ranks";
    let beyond = "all-reduce -n 65537 --hosts 512 --latency 2us";
    assert_eq!(prediction(beyond), json!({ "seconds": null, "reason": reason }));
    assert!(printed(beyond).contains(&format!("time       not predicted: {reason}\n")));
}

#[test]
fn the_help_gives_the_default_speeds() {
    let help = printed("--help");
    let stated =
        ["latency", "bandwidth", "overhead", "host-latency", "host-bandwidth"].map(|name| {
            let (_, rest) = help.split_once(&format!("--{name} ")).unwrap();
            let (_, rest) = rest.split_once("[default: ").unwrap();
            format!("--{name} {}", rest.split_once(']').unwrap().0)
        });
    let machine = |speeds: &str| prediction(&format!("barrier -n 2 {speeds}"))["machine"].take();
    assert!(stated.iter().all(|one| machine(one) == machine(&stated.join(" "))), "{stated:?}");
}

#[test]
fn axis_names_stay_text() {
    let words = r#"broadcast --mesh <b>&"=2,x=2"#;
    assert_eq!(answer(words)["axes"], json!(["<b>&\"", "x"]));
    let svg = printed(&format!("{words} --format svg"));
    assert!(svg.contains(">&lt;b&gt;&amp;\"</text>") && !svg.contains("<b>"));
}

#[test]
fn bad_input_gets_one_line() {
    for (words, fault) in [
        ("shuffle -n 4", "expected broadcast, scatter"),
        ("broadcast", "-n"),
        ("broadcast -n 0", "from 1 up"),
        ("broadcast -n -3", "from 1 up"),
        ("broadcast --mesh 2x", "such as 2x4"),
        ("broadcast --mesh 2x0", "axis 1 has length 0"),
        ("broadcast --mesh 99999999999x99999999999", "too large"),
        ("broadcast --mesh 2x4 -n 6", "-n asks for 6 ranks, but the mesh 2x4 has 8"),
        ("broadcast -n 4 --tiling fanout:0", "K at least 1"),
        ("broadcast -n 4 --traversal up", "bfs, dfs"),
        ("broadcast -n 4 --root 4", "root 4 is out of range: the ranks are 0 to 3"),
        ("broadcast -n 4 --failed 1,9", "failed rank 9 is out of range"),
        ("broadcast -n 4 --failed 1,two", "\"two\" is not a rank"),
        ("broadcast -n 4 --failed 0-99999999999", "at most"),
        ("broadcast -n 4 --failed 0-3", "all 4 ranks of the mesh have failed"),
        ("broadcast -n 4 --failed 2 --root 2", "the root, rank 2, has failed"),
        ("all-gather -n 4 --root 2", "all-gather has no root"),
        ("broadcast -n 4 --bytes lots", "64KiB"),
        ("broadcast -n 4 --latency 50", "it needs a unit"),
        ("broadcast -n 4 --latency -1us", "a time from zero up"),
        ("broadcast -n 4 --bandwidth 10G", "10Gbit/s or 10GB/s"),
        ("broadcast -n 4 --bandwidth 0Gbps", "from 1 bit/s"),
    ] {
        let output = explain(words);
        let error = String::from_utf8(output.stderr).unwrap();
        assert!(!output.status.success() && output.stdout.is_empty(), "{words}");
        assert!(error.lines().count() == 1 && error.contains(fault), "{words}: {error}");
    }
}
