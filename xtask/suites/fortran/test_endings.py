"""Stop codes, error termination, and what the other images see of one that has ended."""

import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from fortran.building import alone, launched
from jobs import succeed

KILLED = 128 + 9
STARTS = pytest.mark.parametrize("start", [launched, alone])


@pytest.fixture
def program(compiler):
    return compiler.build("endings")


def test_a_stop_or_a_failure_lets_the_others_finish(program):
    """Some outlast the second that a launcher gives after a bad status, so all run at once."""
    ways = {"stop": 0, "stop 3": 3, "stop text": 0, "exit": 0, "fail": 0}
    jobs = [(start, n, how) for start in (launched, alone) for n in (1, 2, 3, 8) for how in ways]
    with ThreadPoolExecutor(len(jobs)) as pool:
        results = pool.map(lambda job: job[0](job[1], program, "others finish", job[2]), jobs)
    for (_, images, how), result in zip(jobs, results, strict=True):
        assert result.returncode == ways[how], result.stderr
        assert sorted(result.stdout.split()) == ["begun"] * images + ["ok"] * (images - 1)
        assert {"stop 3": "STOP 3", "stop text": "STOP enough"}.get(how, "") in result.stderr


@pytest.mark.parametrize("images", [2, 3, 8])
@pytest.mark.parametrize("how", ["stop", "fail", "kill"])
@pytest.mark.parametrize(
    "case", ["barriers", "images", "lock", "event", "memory", "other team", "new team"]
)
def test_stat_tells_of_an_image_that_has_ended(program, case, how, images):
    result = launched(images, program, case, how, keep_going=how == "kill")
    assert result.stdout == "ok\n" * (images - 1), result.stderr
    assert result.returncode == (KILLED if how == "kill" else 0)


def test_barriers_stay_in_step_after_a_death_in_mid_call(program):
    result = alone(4, program, "mid call", "kill")
    assert (result.returncode, result.stdout) == (KILLED, "ok\n" * 3), result.stderr


@STARTS
@pytest.mark.parametrize(("how", "state"), [("stop", "stopped"), ("fail", "failed")])
def test_without_stat_the_job_ends_with_an_error(program, start, how, state):
    result = start(3, program, "no stat", how)
    assert (result.returncode, result.stdout) == (2, "begun\n" * 3)
    assert result.stderr.count(f"sync all: image 3 has {state}") == 1
    assert re.search(r"Fortran runtime error on image [12], at \S*endings.F90:\d+", result.stderr)


@pytest.mark.parametrize(
    ("start", "images"), [(partial(launched, keep_going=True), 3), (launched, 1), (alone, 8)]
)
@pytest.mark.parametrize(
    ("how", "status", "words"),
    [
        ("error stop 7", 7, "ERROR STOP 7"),
        ("error stop text", 1, "ERROR STOP broken"),
        ("runtime error", 2, "Bad integer"),
    ],
)
def test_error_termination_ends_images_that_compute(program, start, images, how, status, words):
    result = start(images, program, "computing", how)
    assert (result.returncode, result.stdout) == (status, "begun\n" * images)
    assert words in result.stderr


def test_a_crash_ends_a_job_with_no_launcher(program):
    result = alone(2, program, "computing", "crash")
    assert result.returncode == 128 + 11
    assert "image 2 was killed by signal 11 (SIGSEGV)" in result.stderr


@pytest.mark.parametrize(
    ("case", "patterns"),
    [
        ("shape", ["co_sum: shape", r"ranks 0-1 +i32\[3\] +\S+F90:\d+", r"rank 2 +i32\[2\]"]),
        ("operation", [r"ranks 0-1 +sync all +\S+F90:\d+", r"rank 2 +co_max +\S+F90:\d+"]),
        ("type", ["element type", "f32", "i32"]),
        ("root", ["co_broadcast: root"]),
        ("deadlock", ["deadlock", r"sync images, at \S+F90:\d+", r"event wait, at \S+F90:\d+"]),
        ("no such image", ["there is no image 4 in a team of 3"]),
    ],
)
def test_a_mistake_is_named(program, case, patterns):
    result = launched(3, program, case)
    assert (result.returncode, result.stdout) == (2, "")
    for pattern in patterns:
        assert re.search(pattern, result.stderr), result.stderr


def test_a_report_has_the_programs_lines(compiler):
    result = launched(2, "--report", compiler.build("order"), "sync_images")
    assert succeed(result) == "ok\n" * 2
    assert re.search(r"sync images.*order.F90:\d+", result.stderr), result.stderr
