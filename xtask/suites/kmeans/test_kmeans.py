"""The kmeans example against scikit-learn. `cargo xtask test kmeans` builds it and runs this."""

import io
import re

import numpy as np
import pytest
from sklearn.cluster import KMeans, kmeans_plusplus
from sklearn.datasets import load_digits

import jobs

DIGITS = load_digits().data
# A digit often lies exactly as far from two other digits. scikit-learn subtracts the mean first, so
# its rounding errors settle such a tie, and for some starts that changes its result.
# Hence the noise in "random-rows"; `test_ties_among_the_digits` covers ties without rounding.
RANDOM = np.random.default_rng(1)
STARTS = {
    "first-ten": DIGITS[:10],
    "plus-plus": kmeans_plusplus(DIGITS, 10, random_state=0)[0],
    "random-rows": RANDOM.choice(DIGITS, 25, replace=False) + RANDOM.normal(0, 1e-3, (25, 64)),
    "random-pixels": RANDOM.uniform(0, 8, (3, 64)),
}


class Job(jobs.Job):
    def fit(self, points=None, centres=None, options=()):
        """The labels, and what the program printed."""
        arguments = ["--labels", "labels.npy", *options]
        if points is not None:
            np.save("points.npy", points)
            arguments += ["points.npy"]
        if centres is not None:
            np.save("centres.npy", centres)
            arguments += ["--centres", "centres.npy"]
        result = self.run("kmeans", *arguments)
        assert result.returncode == 0, result.stderr
        return np.load("labels.npy"), result.stdout


THREADS = [Job(threads=ranks) for ranks in (1, 2, 5)]
PROCESSES = [Job(processes=ranks, threads=1) for ranks in (1, 2, 5)]
every_job = pytest.mark.parametrize("job", [*THREADS, *PROCESSES, Job(2, 3)], ids=str)
both_kinds = pytest.mark.parametrize("job", [Job(threads=5), Job(processes=5)], ids=str)


@pytest.fixture(autouse=True)
def _scratch_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def lloyd(points, centres, **options):
    model = KMeans(len(centres), init=centres, n_init=1, algorithm="lloyd", tol=0, **options)
    return model.fit(np.asarray(points, dtype=np.float64))


def assert_agrees(job, points, centres):
    points, centres = np.asarray(points, dtype=float), np.asarray(centres, dtype=float)
    labels, _ = job.fit(points, centres)
    np.testing.assert_array_equal(labels, lloyd(points, centres).labels_)


@every_job
@pytest.mark.parametrize("start", STARTS)
def test_digits(job, start):
    expected = lloyd(DIGITS, STARTS[start])
    labels, printed = job.fit(DIGITS, STARTS[start])
    np.testing.assert_array_equal(labels, expected.labels_)
    assert f"ranks: {job.ranks}\n" in printed
    iteration, inertia = re.search(r"converged at iteration (\d+) .* (\S+)", printed).groups()
    # scikit-learn also counts the last pass, which finds that nothing has moved.
    assert int(iteration) + 1 == expected.n_iter_
    assert float(inertia) == pytest.approx(expected.inertia_, rel=1e-8)


@both_kinds
@pytest.mark.parametrize("limit", [1, 4])
def test_iteration_limit(job, limit):
    start = STARTS["random-pixels"]
    labels, printed = job.fit(DIGITS, start, ["--max-iterations", limit])
    np.testing.assert_array_equal(labels, lloyd(DIGITS, start, max_iter=limit).labels_)
    assert f"stopped at iteration {limit} " in printed


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("endian", "<>")
@pytest.mark.parametrize("dtype", ["f8", "f4", "i8", "i4", "i2", "i1", "u8", "u4", "u2", "u1"])
def test_file_formats(dtype, endian, order):
    points = DIGITS if "u" in dtype else DIGITS - 8
    stored = np.array(points, dtype=endian + dtype, order=order)
    labels, _ = Job(threads=2).fit(stored, np.array(stored[:10], order=order))
    np.testing.assert_array_equal(labels, lloyd(points, points[:10]).labels_)


@every_job
def test_an_empty_cluster_takes_the_farthest_point(job):
    assert_agrees(job, DIGITS, np.insert(DIGITS[:9], 4, 1000, axis=0))


@both_kinds
def test_several_empty_clusters(job):
    centres = np.insert(DIGITS[:7], [0, 3, 7], 1000, axis=0)
    labels, _ = job.fit(DIGITS, centres)
    # Which of them takes which far point is left to `np.argpartition`, whose order is unspecified.
    pairs = set(zip(labels, lloyd(DIGITS, centres).labels_, strict=True))
    assert len(pairs) == len(set(labels)) == 10


@both_kinds
@pytest.mark.parametrize("centres", [[[-4], [30], [999]], [[30], [-4], [999]]])
def test_filling_one_cluster_empties_another(job, centres):
    assert_agrees(job, [[-8], [-5], [-4], [-3], [20]], centres)


@both_kinds
@pytest.mark.parametrize("centres", [[[-1], [1]], [[1], [-1]]])
def test_a_tie_goes_to_the_first_centre(job, centres):
    # The mean is zero, so scikit-learn's centring of the points leaves the tie exact.
    assert_agrees(job, [[-2], [0], [2]], centres)


@both_kinds
@pytest.mark.parametrize("seed", range(3))
def test_ties_among_the_digits(job, seed):
    # The mean of 2**10 small whole numbers is exact, and so then are scikit-learn's distances.
    points = DIGITS[:1024]
    centres = np.random.default_rng(seed).choice(points, 40, replace=False)
    distances = np.sort(((points[:, None] - centres) ** 2).sum(axis=2))
    assert np.any(distances[:, 0] == distances[:, 1])
    assert_agrees(job, points, centres)


@both_kinds
@pytest.mark.filterwarnings("ignore:Number of distinct clusters")
@pytest.mark.parametrize("centres", [[[-1], [2], [2]], [[2], [2], [-1]]])
def test_more_clusters_than_distinct_points(job, centres):
    assert_agrees(job, [[-1], [2], [-1]], centres)


@both_kinds
def test_more_ranks_than_points(job):
    assert_agrees(job, [[0, 0], [0, 1], [9, 9]], [[0, 0], [0, 1]])


def test_its_own_points_do_not_depend_on_the_ranks():
    expected, printed = Job().fit()
    assert "converged" in printed
    assert len(set(expected)) == 8
    for job in (Job(threads=1), Job(processes=5)):
        np.testing.assert_array_equal(job.fit()[0], expected)
    assert not np.array_equal(Job().fit(options=["--seed", 1])[0], expected)


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def header_alone(shape):
    file = io.BytesIO()
    header = {"descr": "<f8", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)
    return file.getvalue()


GOOD = npy(np.eye(10))
BAD_INPUTS = {
    "missing": (None, [], "cannot read points.npy: No such file"),
    "no-bytes": (b"", [], "no valid .npy header"),
    "text": (b"1,2,3\n4,5,6\n", [], "no valid .npy header"),
    "half-a-header": (GOOD[:40], [], "no valid .npy header"),
    "truncated": (GOOD[:-4], [], "the file is truncated"),
    "vast-shape": (header_alone((2**40, 8)), [], "the file is truncated"),
    "impossible-shape": (header_alone((2**40, 2**40)), [], "cannot read points.npy"),
    "1-d": (npy(np.ones(20)), [], "expected 2 dimensions, but the shape is [20]"),
    "3-d": (npy(np.ones((9, 2, 2))), [], "expected 2 dimensions"),
    "no-rows": (npy(np.ones((0, 3))), [], "the array is empty"),
    "no-columns": (npy(np.ones((9, 0))), [], "the array is empty"),
    "nan": (npy(np.array([[1, 2], [np.nan, 4]])), [], "element [1, 0] is NaN"),
    "infinite": (npy(np.array([[1, -np.inf]])), [], "element [0, 1] is -inf"),
    "complex": (npy(np.ones((9, 2), dtype=complex)), [], "the dtype is <c16"),
    "records": (npy(np.ones((9, 2), dtype="f8,f8")), [], "found records"),
    "k-zero": (GOOD, ["-k", 0], "k is 0, but must be from 1 to 10"),
    "k-large": (GOOD, ["-k", 11], "k is 11, but must be from 1 to 10"),
    "k-not-the-centres": (GOOD, ["-k", 3, "--centres", "points.npy"], "expected 3 centres"),
    "narrow-centres": (GOOD, ["--centres", "narrow.npy"], "of 10 coordinates, but found 2 of 3"),
    "unwritable": (GOOD, ["--labels", "absent/labels.npy"], "cannot write absent/labels.npy"),
}


@both_kinds
@pytest.mark.parametrize("fault", BAD_INPUTS)
def test_bad_input_is_reported_once(job, fault, tmp_path):
    contents, options, message = BAD_INPUTS[fault]
    if contents is not None:
        (tmp_path / "points.npy").write_bytes(contents)
    np.save("narrow.npy", np.ones((2, 3)))
    result = job.run("kmeans", "points.npy", *options)
    assert result.returncode == 1
    assert result.stderr.count(message) == 1, result.stderr
    assert result.stderr.count("kmeans: ") == 1, result.stderr
    assert "panicked" not in result.stderr
