"""A failure on one host is an error on the others, in the stated time."""

import os
import signal
import subprocess
import time

import pytest
from launchers import CONFORMANCE, MPIEXEC, ONE_HOST, ROUND_ROBIN, SECRET, UNEVEN

ENDURE = [CONFORMANCE, "endure"]
TCP = {"RANKWISE_TRANSPORT": "tcp", **SECRET}
MPI = {"RANKWISE_TRANSPORT": "mpi"}
RANKS = range(5)
SILENCE = 2


def without(*ranks):
    return [rank for rank in RANKS if rank not in ranks]


def kill(report):
    """Gives the time of death."""
    now = time.time()
    os.kill(report["process"], signal.SIGKILL)
    return now


def check_failed(job, ranks, culprits, by):
    reports = job.await_reports("failed", ranks)
    for rank in ranks:
        assert reports[rank]["kind"] == "RankFailed"
        assert reports[rank]["culprit"] in culprits
        assert reports[rank]["time"] < by


def check_recovered(job, survivors):
    reports = job.await_reports("recovered", survivors)
    members = {rank: report["members"] for rank, report in reports.items()}
    assert members == dict.fromkeys(survivors, survivors)


@pytest.fixture
def network(cluster):
    yield cluster.network
    cluster.network.mend()


@pytest.mark.parametrize(("scene", "words"), [("panic", "as staged"), ("return", "finished")])
@pytest.mark.parametrize("launcher", ["variables", *MPIEXEC])
def test_a_rank_that_leaves_fails_the_others(cluster, launcher, scene, words):
    variables = MPI if launcher in MPIEXEC else TCP
    with cluster.start(launcher, ROUND_ROBIN, [CONFORMANCE, scene, 2], variables) as job:
        assert any(job.finish()) == (scene == "panic")
        reports = job.await_reports("failed", without(2)).values()
    assert {(report["kind"], report["culprit"]) for report in reports} == {("RankFailed", 2)}
    assert all(words in report["text"] for report in reports)


@pytest.mark.parametrize(
    ("launcher", "options", "placement", "victim"),
    [
        ("variables", [], UNEVEN, 0),
        ("variables", [], UNEVEN, 4),
        ("variables", [], ROUND_ROBIN, 3),
        ("srun-none", [], ONE_HOST, 0),
        ("srun-none", [], ROUND_ROBIN, 1),
        ("srun-pmi2", [], ROUND_ROBIN, 1),
        ("srun-pmix", [], ROUND_ROBIN, 1),
        ("mpich", ["-disable-auto-cleanup"], ROUND_ROBIN, 1),
        ("impi", ["-disable-auto-cleanup"], ROUND_ROBIN, 1),
        ("openmpi", ["--runtime-options", "recoverable"], ROUND_ROBIN, 1),
    ],
)
def test_the_survivors_of_a_killed_rank_recover(cluster, launcher, options, placement, victim):
    variables = {} if placement == ONE_HOST else TCP
    # MPICH's launcher announces a death with a signal that would be fatal.
    program = ["env", "--ignore-signal=USR1", *ENDURE] if launcher == "mpich" else ENDURE
    with cluster.start(launcher, placement, program, variables, options) as job:
        death = kill(job.await_reports("ready", RANKS)[victim])
        check_failed(job, without(victim), [victim], by=death + 1)
        check_recovered(job, without(victim))
        job.finish()


@pytest.mark.parametrize("launcher", MPIEXEC)
def test_over_mpi_a_killed_rank_ends_the_job(cluster, launcher):
    with cluster.start(launcher, UNEVEN, ENDURE, MPI) as job:
        kill(job.await_reports("ready", RANKS)[3])
        try:
            assert all(job.finish())
        except subprocess.TimeoutExpired:
            # Open MPI's launcher can hang when ranks abort in its library while it is ending them.
            assert launcher == "openmpi"
            assert "MPI_ERRORS_ARE_FATAL" in job.output
        assert not job.reports("recovered")


@pytest.mark.parametrize("launcher", MPIEXEC)
def test_over_mpi_a_panic_ends_a_job_that_does_not_heed_it(cluster, launcher):
    with cluster.start(launcher, ROUND_ROBIN, [CONFORMANCE, "panic", 2, "--unheeded"], MPI) as job:
        assert all(job.finish())
        assert "as staged" in job.output


@pytest.mark.parametrize("launcher", MPIEXEC)
def test_over_mpi_recover_is_refused_by_name(cluster, launcher):
    with cluster.start(launcher, UNEVEN, [CONFORMANCE, "return", 3], MPI) as job:
        for report in job.succeed().await_reports("refused", without(3)).values():
            assert "RANKWISE_TRANSPORT=tcp" in report["text"]


@pytest.mark.parametrize(("host", "minority"), [("h1", [1, 4]), ("h0", [0, 3])])
def test_after_a_cut_only_the_majority_recovers(cluster, network, host, minority):
    variables = {**TCP, "RANKWISE_SILENCE": SILENCE}
    with cluster.start("variables", ROUND_ROBIN, ENDURE, variables) as job:
        job.await_reports("ready", RANKS)
        network.cut(host)
        limit = time.time() + SILENCE + 2
        check_failed(job, without(*minority), minority, by=limit)
        check_failed(job, minority, without(*minority), by=limit)
        check_recovered(job, without(*minority))
        assert sorted(job.succeed().reports("refused")) == minority


def test_the_survivors_of_a_killed_host_recover(cluster, network):
    variables = {**TCP, "RANKWISE_SILENCE": SILENCE}
    with cluster.start("variables", ROUND_ROBIN, ENDURE, variables) as job:
        ready = job.await_reports("ready", RANKS)
        # As in a power cut, its kernel tells nobody.
        network.cut("h1")
        death = max(kill(ready[rank]) for rank in (1, 4))
        check_failed(job, without(1, 4), [1, 4], by=death + SILENCE + 2)
        check_recovered(job, without(1, 4))


def test_a_stopped_rank_is_not_a_silent_host(cluster):
    variables = {**TCP, "RANKWISE_SILENCE": SILENCE}
    with cluster.start("variables", UNEVEN, ENDURE, variables) as job:
        ready = job.await_reports("ready", RANKS)
        os.kill(ready[4]["process"], signal.SIGSTOP)
        time.sleep(2 * SILENCE + 1)
        os.kill(ready[4]["process"], signal.SIGCONT)
        assert not job.reports("failed")
        kill(ready[3])
        check_recovered(job, without(3))
