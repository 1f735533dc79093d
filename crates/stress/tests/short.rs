//! A few seconds of each campaign.

#![cfg(target_os = "linux")]

fn stress(arguments: &str) -> String {
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_stress"));
    let ended = command.args(arguments.split(' ')).output().unwrap();
    let [output, errors] =
        [ended.stdout, ended.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(ended.status.success(), "stress {arguments}\n{output}{errors}");
    output
}

#[test]
fn random_programs_give_what_the_interpreter_gives() {
    assert!(stress("programs --runs 20 --jobs 2").contains("20 runs, of which 0 failed"));
}

#[test]
fn faults_at_random_moments_leave_no_hang_wrong_result_orphan_or_file() {
    let output = stress("faults --runs 200 --jobs 8");
    for place in ["StartUp: in init", "Large: moving", "Large: borrowing", "Recovery: recovering"] {
        assert!(output.contains(place), "no fault landed in {place}\n{output}");
    }
}
