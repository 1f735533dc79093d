"""Every launcher gives one world, with the right hosts and the same bits."""

import os
import re
import time

import pytest
from launchers import (
    CONFORMANCE,
    MPIEXEC,
    ONE_HOST,
    ROUND_ROBIN,
    SECRET,
    SRUN,
    UNEVEN,
    prefix,
    ranks_by_host,
)
from running import Command, Job

ALL = ["variables", "torchrun", *SRUN, *MPIEXEC]
WITHOUT_CHANNEL = ["variables", "torchrun", "srun-none"]
PLACEMENTS = {"one_host": ONE_HOST, "uneven": UNEVEN, "round_robin": ROUND_ROBIN}
CG = [os.environ["CG"], "--side", 40]


def needs(launcher, placement):
    """The least that a user must set."""
    return SECRET if launcher in WITHOUT_CHANNEL and placement != ONE_HOST else {}


def cases():
    for launcher in ALL:
        for name, placement in PLACEMENTS.items():
            # torchrun numbers each node's ranks in a block.
            if (launcher, name) != ("torchrun", "round_robin"):
                yield pytest.param(launcher, placement, id=f"{launcher}-{name}")


def check(job, placement, due_hash):
    reports = job.succeed().reports("passed")
    seen = {rank: (r["size"], r["hosts"], r["hash"]) for rank, r in reports.items()}
    due = (len(placement), ranks_by_host(placement), due_hash)
    assert seen == dict.fromkeys(range(len(placement)), due)


def hash_of_cg(job):
    (found,) = re.findall(r"hash\W+([0-9a-f]{16})", job.succeed().output)
    return found


@pytest.fixture(scope="module")
def due_cg():
    with Job([Command(CG, {})]) as job:
        return hash_of_cg(job)


@pytest.mark.parametrize(("launcher", "placement"), list(cases()))
def test_conformance(cluster, due_hash, launcher, placement):
    with cluster.start(launcher, placement, [CONFORMANCE], needs(launcher, placement)) as job:
        check(job, placement, due_hash)


@pytest.mark.parametrize(("launcher", "placement"), list(cases()))
def test_cg_has_the_bits_of_one_rank(cluster, due_cg, launcher, placement):
    with cluster.start(launcher, placement, CG, needs(launcher, placement)) as job:
        assert hash_of_cg(job) == due_cg


@pytest.mark.parametrize("launcher", ["srun-pmi2", "srun-pmix", *MPIEXEC])
def test_tcp_takes_its_secret_from_the_launcher(cluster, due_hash, launcher):
    with cluster.start(launcher, ROUND_ROBIN, [CONFORMANCE], {"RANKWISE_TRANSPORT": "tcp"}) as job:
        check(job, ROUND_ROBIN, due_hash)


@pytest.mark.parametrize(("launcher", "mpi"), [("srun-pmi2", "mpich"), ("srun-pmix", "openmpi")])
def test_srun_uses_the_mpi_on_the_loaders_path(cluster, due_hash, launcher, mpi):
    variables = {"RANKWISE_TRANSPORT": "mpi", "LD_LIBRARY_PATH": prefix(mpi) / "lib"}
    program = ["env", *(f"{name}={value}" for name, value in variables.items()), CONFORMANCE]
    with cluster.start(launcher, ROUND_ROBIN, program) as job:
        check(job, ROUND_ROBIN, due_hash)


@pytest.mark.parametrize("launcher", ["variables", "srun-none", "mpich"])
@pytest.mark.parametrize("placement", [ONE_HOST, UNEVEN], ids=["one_host", "uneven"])
def test_two_jobs_at_once(cluster, due_hash, launcher, placement):
    def start():
        return cluster.start(launcher, placement, [CONFORMANCE], needs(launcher, placement))

    with start() as one, start() as other:
        check(one, placement, due_hash)
        check(other, placement, due_hash)


@pytest.mark.parametrize("launcher", ["variables", "srun-none"])
def test_without_a_secret_every_rank_refuses_at_once(cluster, launcher):
    start = time.monotonic()
    with cluster.start(launcher, UNEVEN, [CONFORMANCE]) as job:
        assert all(job.finish())
        assert job.output.count("base64 > ~/.rankwise-secret") == len(UNEVEN)
    assert time.monotonic() - start < 20


@pytest.mark.parametrize("launcher", ["srun-pmi2", "srun-pmix", "mpich", "openmpi"])
def test_a_child_of_a_rank_is_alone(cluster, due_hash, launcher):
    with cluster.start(launcher, UNEVEN, [CONFORMANCE, "parent"]) as job:
        check(job, UNEVEN, due_hash)
        assert [report["said"]["size"] for report in job.reports("child").values()] == [1] * 5


def test_a_batch_script_is_alone_and_its_steps_are_jobs(cluster, due_hash, tmp_path):
    """The script of docs/clusters.md, with the secret in its default place."""
    script, log = tmp_path / "job.sh", tmp_path / "log"
    script.touch(0o755)
    script.write_text(
        "#!/bin/sh -e\n#SBATCH --nodes=3 --ntasks=5\n"
        "(umask 077; head -c 32 /dev/urandom | base64 > ~/.rankwise-secret)\n"
        f"{CONFORMANCE} | grep '\"size\":1' >/dev/null\nsrun {CONFORMANCE}\n",
    )
    words = [
        "sh",
        "-c",
        f"sbatch --wait --output {log} {script}; status=$?; cat {log}; exit $status",
    ]
    with Job([Command(words, {**cluster.slurm.variables, "HOME": tmp_path})]) as job:
        reports = job.succeed().reports("passed")
    assert [(len(r["hosts"]), r["hash"]) for r in reports.values()] == [(3, due_hash)] * 5


@pytest.mark.parametrize("inner", ["mpich", "openmpi", "torch"])
def test_the_innermost_launcher_wins(cluster, inner):
    """Each of srun's two tasks starts a job of three."""
    launcher = {
        "mpich": "mpiexec -launcher fork -hosts 127.0.0.1 -n 3",
        "openmpi": "mpiexec --allow-run-as-root --map-by :oversubscribe --mca ras ^slurm -n 3",
        "torch": "torchrun --standalone --local-addr=127.0.0.1 --no-python --nproc-per-node=3",
    }[inner]
    program = [*f"{prefix(inner)}/bin/{launcher}".split(), CONFORMANCE]
    with cluster.start("srun-none", ["h0", "h1"], program) as job:
        assert job.succeed().output.count('"hosts":[[0,1,2]]') == 6


def test_torchrun_restarts_a_job(cluster, due_hash):
    script = f'[ "$TORCHELASTIC_RESTART_COUNT$RANK" != 03 ] && exec {CONFORMANCE}'
    options = ["--max-restarts=1"]
    with cluster.start("torchrun", ONE_HOST, ["sh", "-c", script], options=options) as job:
        check(job, ONE_HOST, due_hash)


def own_mpi_cases():
    for launcher in [*MPIEXEC, "srun-pmi2"]:
        for name, placement, transport, late in [
            ("one_host-first", ONE_HOST, None, False),
            ("one_host-late", ONE_HOST, None, True),
            ("mpi-first", UNEVEN, "mpi", False),
            ("tcp-first", UNEVEN, "tcp", False),
            ("tcp-late", UNEVEN, "tcp", True),
        ]:
            yield pytest.param(launcher, placement, transport, late, id=f"{launcher}-{name}")


@pytest.mark.parametrize(("launcher", "placement", "transport", "late"), list(own_mpi_cases()))
def test_a_program_may_start_mpi_itself(cluster, due_hash, launcher, placement, transport, late):
    library = cluster.build_own_mpi(launcher if launcher in MPIEXEC else "mpich")
    program = [CONFORMANCE, "own-mpi", library, *(["--late"] if late else [])]
    variables = {"RANKWISE_TRANSPORT": transport, **SECRET} if transport else {}
    if (launcher, transport, late) == ("openmpi", "tcp", True):
        with cluster.start(launcher, placement, program, variables) as job:
            assert all(job.finish())
            assert "has not started its MPI before Rankwise" in job.output
        variables["RANKWISE_RENDEZVOUS"] = "h0:6999"
        program = ["env", *(f"{name}={value}" for name, value in variables.items()), *program]
    with cluster.start(launcher, placement, program, variables) as job:
        check(job, placement, due_hash)
