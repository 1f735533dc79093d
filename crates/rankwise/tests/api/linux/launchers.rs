//! What `init` makes of its environment: never several worlds of one in place of a job.

use rankwise_testkit::{processes, same_body};

const PROBE: &str = "RANKWISE_TEST_PROBE";

/// For each list of variables, a process that has only those finds `expected` in what `init` gives.
fn probe(environments: &[&str], expected: &str) {
    processes(1, &[], || {
        if std::env::var_os(PROBE).is_some() {
            return println!("{:?}", rankwise::init());
        }
        for variables in environments {
            let harness = std::env::vars().filter(|(name, _)| name.starts_with("RANKWISE_TEST"));
            let output = same_body()
                .env_clear()
                .envs(harness)
                .envs(variables.split_whitespace().map(|pair| pair.split_once('=').unwrap()))
                .env(PROBE, "")
                .env("RANKWISE_JOIN_TIMEOUT", "0.2")
                // The machine's own MPI, if it has one, would abort on these made-up variables.
                .env("RANKWISE_MPI_LIBRARY", "/nonexistent")
                .output();
            let text = String::from_utf8(output.unwrap().stdout).unwrap();
            assert!(text.contains(expected), "{variables}: {text}");
        }
    });
}

#[test]
fn a_task_whose_peers_never_come_is_refused() {
    let tasks = [
        "OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=4",
        "OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_SIZE=4 PMIX_RANK=3",
        "PMI_RANK=0 PMI_SIZE=2",
        "PMI_ID=0 MPI_LOCALRANKID=0 MPI_LOCALNRANKS=4",
        "PMIX_RANK=1",
        "SLURM_PROCID=0 SLURM_NTASKS=4 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=4",
        "SLURM_PROCID=2 SLURM_NTASKS=4",
        "RANK=0 WORLD_SIZE=4",
    ];
    probe(&tasks, "Err(Launch: ");
}

#[test]
fn a_lone_process_is_a_world_of_one() {
    let alone = [
        "",
        // A batch script, and a shell from `salloc`.
        "SLURM_JOB_ID=7 SLURM_PROCID=0 SLURM_NTASKS=4",
        "SLURM_PROCID=0 SLURM_NTASKS=4 SLURM_STEP_ID=4294967290 SLURM_STEP_NUM_TASKS=1",
        "OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=1 PMIX_RANK=0",
        "RANK=0 WORLD_SIZE=1",
        "RANK=captain",
    ];
    probe(&alone, "Ok(World { rank: 0, size: 1 })");
}

#[test]
fn garbled_variables_of_our_own_launcher_are_refused() {
    let garbled = [
        "RANKWISE_JOB=nonsense RANKWISE_RANK=0 RANKWISE_SIZE=2",
        "RANKWISE_JOB=0:0:0 RANKWISE_RANK=2 RANKWISE_SIZE=2",
        "RANKWISE_JOB=0:0:0 RANKWISE_RANK=0",
        // No process has the id 0.
        "RANKWISE_JOB=0:0:0 RANKWISE_RANK=0 RANKWISE_SIZE=2",
    ];
    probe(&garbled, "Err(Launch: ");
}
