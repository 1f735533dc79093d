//! What each launcher's variables mean.

use crate::harness::{Rank, test};

const STEP: &str = "SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_PROCID=2 SLURM_STEP_NUM_TASKS=4 \
                    SLURM_STEP_NUM_NODES=2 SLURM_STEP_NODELIST=n[1-2]";
const TORCH: &str = "TORCHELASTIC_RUN_ID=none RANK=5 WORLD_SIZE=8 LOCAL_WORLD_SIZE=4 \
                     MASTER_ADDR=localhost MASTER_PORT=29500";
const OPEN_MPI: &str = "OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=3 PMIX_RANK=1 PMIX_NAMESPACE=p";

fn detect(variables: &str) -> Rank {
    Rank::with(&format!("ACT=detect {variables}"))
}

#[track_caller]
fn check(cases: &[(&str, &str)]) {
    for (variables, expected) in cases {
        assert_eq!(detect(variables).outcome(), *expected, "{variables}");
    }
}

#[test]
fn each_launcher_is_known() {
    test(|| {
        check(&[
            (STEP, "2 of 4 by srun"),
            (&format!("{STEP} SLURM_STEP_NUM_NODES=1"), "2 of 4 by srun, one host"),
            (
                &format!("{STEP} PMI_JOBID=7.0 PMI_RANK=2 PMI_SIZE=4 PMI_FD=9"),
                "2 of 4 by srun, MPI",
            ),
            (&format!("{STEP} PMIX_RANK=2 PMIX_NAMESPACE=slurm.pmix.7.0"), "2 of 4 by srun, MPI"),
            (OPEN_MPI, "1 of 3 by Open MPI's mpiexec, MPI"),
            (
                &format!("{OPEN_MPI} OMPI_COMM_WORLD_LOCAL_SIZE=3"),
                "1 of 3 by Open MPI's mpiexec, MPI, one host",
            ),
            ("PMI_RANK=0 PMI_SIZE=2 PMI_FD=9 MPI_LOCALNRANKS=1", "0 of 2 by mpiexec, MPI"),
            ("PMIX_RANK=1 PMIX_NAMESPACE=p RANKWISE_SIZE=2", "1 of 2 by a PMIx launcher, MPI"),
            (TORCH, "5 of 8 by torchrun"),
            (&format!("{TORCH} LOCAL_WORLD_SIZE=8"), "5 of 8 by torchrun, one host"),
            ("RANK=1 WORLD_SIZE=2 MASTER_ADDR=n1 MASTER_PORT=1", "1 of 2 by environment variables"),
            (
                "JOB_COMPLETION_INDEX=3 RANKWISE_SIZE=4 RANKWISE_RENDEZVOUS=job-0.job:7000",
                "3 of 4 by environment variables",
            ),
        ]);
    });
}

#[test]
fn a_lone_process_is_alone() {
    test(|| {
        check(&[
            ("", "alone"),
            // A batch script, and the shell of `salloc`.
            ("SLURM_JOB_ID=7 SLURM_PROCID=0 SLURM_NTASKS=4", "alone"),
            ("SLURM_PROCID=0 SLURM_STEP_ID=4294967290 SLURM_STEP_NUM_TASKS=4", "alone"),
            ("OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=1 PMIX_RANK=0", "alone"),
            ("RANK=0 WORLD_SIZE=1", "alone"),
            ("RANK=captain", "alone"),
            ("JOB_COMPLETION_INDEX=3", "alone"),
            ("RANKWISE_RANK= RANKWISE_SIZE=·", "alone"),
        ]);
    });
}

#[test]
fn variables_work_as_people_type_them() {
    test(|| {
        for address in ["LocalHost:7000", "·tcp://127.0.0.1:7000·", "[::1]:7000", "localhost:·7000"]
        {
            let variables = format!(
                "RANKWISE_RANK=·01 RANKWISE_SIZE=2· RANKWISE_RENDEZVOUS={address} \
                 RANKWISE_JOIN_TIMEOUT=2.5·S"
            );
            check(&[(&variables, "1 of 2 by environment variables, one host")]);
        }
    });
}

#[test]
fn a_wrong_variable_is_refused_by_name() {
    test(|| {
        for (variables, words) in [
            ("RANKWISE_RANK=0", "RANKWISE_SIZE is not set"),
            ("RANKWISE_SIZE=2", "RANKWISE_RANK is not set"),
            (
                "RANKWISE_RANK=2 RANKWISE_SIZE=2",
                "RANKWISE_RANK is \"2\", but must be a rank from 0",
            ),
            ("RANK=-1 WORLD_SIZE=2", "RANK is \"-1\""),
            ("RANK=0 WORLD_SIZE=0", "WORLD_SIZE is \"0\""),
            ("RANK=0 WORLD_SIZE=2 MASTER_ADDR=n1", "MASTER_PORT is not set"),
            ("RANK=0 WORLD_SIZE=2 MASTER_ADDR=n1:80 MASTER_PORT=80", "MASTER_ADDR is \"n1:80\""),
            ("RANK=0 WORLD_SIZE=2 RANKWISE_RENDEZVOUS=n1", "RANKWISE_RENDEZVOUS is \"n1\""),
            ("RANK=0 WORLD_SIZE=2 RANKWISE_RENDEZVOUS=n1:65536", "RANKWISE_RENDEZVOUS is"),
            ("RANK=0 WORLD_SIZE=2 RANKWISE_JOIN_TIMEOUT=NaN", "RANKWISE_JOIN_TIMEOUT is \"NaN\""),
            ("PMIX_RANK=0", "RANKWISE_SIZE is not set"),
            ("PMI_ID=0 PMI_PORT=n1:80 MPI_LOCALNRANKS=4", "without -pmi-port"),
            ("SLURM_PROCID=2 SLURM_NTASKS=4", "SLURM_STEP_NUM_TASKS is not set"),
            (&format!("{STEP} SLURM_STEP_NODELIST=n[1-"), "SLURM_STEP_NODELIST is \"n[1-\""),
        ] {
            detect(variables).fails_with(words);
        }
        Rank::with("RANK=0 WORLD_SIZE=2").fails_with("set RANKWISE_RENDEZVOUS=HOST:PORT");
    });
}

#[test]
fn the_innermost_launcher_wins() {
    test(|| {
        let plain = "RANK=0 WORLD_SIZE=2 MASTER_ADDR=n1 MASTER_PORT=1";
        for (outer, inner, expected) in [
            (STEP, TORCH, "5 of 8 by torchrun"),
            (TORCH, STEP, "2 of 4 by srun"),
            (STEP, OPEN_MPI, "1 of 3 by Open MPI's mpiexec, MPI"),
            (OPEN_MPI, TORCH, "5 of 8 by torchrun"),
            (TORCH, OPEN_MPI, "1 of 3 by Open MPI's mpiexec, MPI"),
            (plain, OPEN_MPI, "1 of 3 by Open MPI's mpiexec, MPI"),
            (STEP, plain, "0 of 2 by environment variables"),
            (STEP, "PMI_RANK=0 PMI_SIZE=1 MPI_LOCALNRANKS=1", "alone"),
            // A script has copied the launcher's own numbers.
            (STEP, "RANK=2 WORLD_SIZE=4", "2 of 4 by srun"),
        ] {
            let inner = inner.split_whitespace().collect::<Vec<_>>().join(",");
            check(&[(&format!("{outer} ACT=launch:ACT=detect,{inner}"), expected)]);
        }
    });
}
