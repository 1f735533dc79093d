"""Each example gives one answer on any ranks. `cargo xtask test examples` builds and runs them."""

import json
import math
import re
import signal
from functools import cache

import numpy as np
import pytest

from jobs import Job

SIZES = (1, 2, 3, 7, 16)
JOBS = [*(Job(threads=n) for n in SIZES), *(Job(n, 1) for n in SIZES), Job(3), Job(2, 3)]
every_job = pytest.mark.parametrize("job", JOBS, ids=str)


def fields(printed):
    return dict(re.findall(r"^(\w+): (.*)$", printed, re.MULTILINE))


def answer(job, *command):
    """What the program printed, apart from its number of ranks, which must be the job's."""
    result = job.run(*command)
    assert (result.returncode, result.stderr) == (0, "")
    found = fields(result.stdout)
    assert int(found.pop("ranks")) == job.ranks
    return found


@cache
def alone(*command):
    return answer(Job(threads=1), *command)


@every_job
@pytest.mark.parametrize("side", [16, 101])
def test_cg_has_the_same_bits(job, side):
    found = answer(job, "cg", "--side", side)
    assert found == alone("cg", "--side", side)
    assert float(found["error"]) < 1e-10
    assert found["hash"] != alone("cg", "--side", side + 1)["hash"]


def test_cg_refuses_more_ranks_than_rows():
    result = Job(threads=3).run("cg", "--side", 2)
    assert result.returncode == 1
    assert "each of the 3 ranks a row" in result.stderr


@every_job
@pytest.mark.parametrize("count", [0, 5, 300_001])
def test_sample_sort_agrees_with_numpy(job, count):
    indices = np.arange(count, dtype=np.uint64)
    bits = indices * np.uint64(0x9E3779B97F4A7C15)
    keys = np.sort((bits ^ bits >> 32) ** 3)
    found = answer(job, "sample_sort", "--keys", count)
    assert int(found["checksum"], 16) == (keys * (indices + 1)).sum()
    pieces = json.loads(found["pieces"])
    assert sum(pieces) == count
    assert max(pieces) <= 1.1 * count / job.ranks + 1


MONTE_CARLO = ("monte_carlo", "--batches", 60)


@every_job
def test_monte_carlo_has_the_same_answer(job):
    found = answer(job, *MONTE_CARLO)
    assert found == alone(*MONTE_CARLO)
    # Four standard deviations for six million points.
    assert float(found["pi"]) == pytest.approx(math.pi, abs=0.0027)


@pytest.mark.parametrize(
    ("job", "victim", "survivors"),
    [
        (Job(2), 1, [0]),
        (Job(4), 0, [1, 2, 3]),
        (Job(4), 2, [0, 1, 3]),
        (Job(3, 2), 3, [0, 1, 4, 5]),
    ],
    ids=str,
)
def test_monte_carlo_survives_a_killed_rank(job, victim, survivors):
    result = job.run(*MONTE_CARLO, "--kill", victim, keep_going=True)
    assert result.returncode == 128 + signal.SIGABRT, result.stderr
    assert fields(result.stdout)["pi"] == alone(*MONTE_CARLO)["pi"]
    rounds = re.findall(r"running (\d+) batches on ranks (.*)", result.stdout)
    redone = [int(batches) for batches, ranks in rounds if json.loads(ranks) == survivors]
    assert len(redone) == 1, result.stdout
    assert 0 < redone[0] < 60, "only the lost work is done again"


@every_job
def test_kmeans_has_the_same_bits(job, tmp_path):
    points = np.random.default_rng(0).normal(size=(3001, 3)) * [1, 1e-3, 1e3]
    np.save(tmp_path / "points.npy", points)

    def written(job):
        options = ["--labels", tmp_path / "labels.npy", "--final-centres", tmp_path / "centres.npy"]
        result = job.run("kmeans", tmp_path / "points.npy", *options)
        assert result.returncode == 0, result.stderr
        return np.load(tmp_path / "labels.npy"), np.load(tmp_path / "centres.npy")

    labels, centres = written(job)
    assert [labels.tobytes(), centres.tobytes()] == [a.tobytes() for a in written(Job(threads=1))]
    np.testing.assert_allclose(centres, [points[labels == k].mean(axis=0) for k in range(8)])
