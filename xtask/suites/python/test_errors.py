"""A mistake on one rank is an error on every rank."""

import datetime
import inspect
import pickle
import threading
import time

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from samples import same, sample

import rankwise


def read_only(a):
    a.flags.writeable = False
    return a


class OnDevice:
    def __dlpack__(self, **options):
        raise BufferError("it is on a GPU")


MISTAKES = {
    "its out is read-only": lambda: {"out": read_only(np.zeros(6))},
    "out is read-only": lambda: {"a": np.zeros(6, "u1"), "out": bytes(6)},
    "its out overlaps itself": lambda: {"out": as_strided(np.zeros(6), (6,), (0,))},
    "out overlaps itself": lambda: {"out": as_strided(np.zeros(6), (6,), (4,))},
    "out has dtype float32, but its array has float64": lambda: {"out": np.zeros(6, "f4")},
    r"out is \[0, 0\], which is not an array": lambda: {"out": [0, 0]},
    r"shape \[5\], but needs a length of 6": lambda: {"out": np.zeros(5)},
    "dtype object, which holds references": lambda: {"a": np.zeros(6, object)},
    "holds references": lambda: {"a": np.zeros(6, [("x", object)])},
    "has no array to send": lambda: {"a": None},
    "inhomogeneous": lambda: {"a": [[1], [2, 3]]},
    "has a mask": lambda: {"a": np.ma.zeros(6)},
    "not a 64-bit integer": lambda: {"a": 2**64},
    "it is on a GPU": lambda: {"a": OnDevice()},
    "op is 'mean', which is neither callable nor one of sum, ": lambda: {"op": "mean"},
    "op 'xor' does not apply to float64": lambda: {"op": "xor"},
    "two elements into one": lambda: {"op": np.sqrt},
    "root 3 is not one of the 3 ranks": lambda: {"root": 3},
    "root is -1": lambda: {"root": -1},
    "root is 1.0": lambda: {"root": 1.0},
}


@pytest.mark.parametrize("words", MISTAKES)
@pytest.mark.parametrize("prefix", ["", "start_"])
def test_a_bad_argument_on_one_rank(world, words, prefix):
    out = sample(9, (6,))
    arguments = {"a": sample(world.rank, (6,)), "root": 1, "out": out}
    arguments |= MISTAKES[words]() if world.rank == 1 else {}
    with pytest.raises(rankwise.InvalidArgumentError, match=words) as caught:
        getattr(getattr(world, prefix + "reduce")(**arguments), "wait", None)()
    assert (caught.value.rank, caught.value.call) == (1, 1)
    assert "test_errors.py:" in str(caught.value)
    same(out, sample(9, (6,)))


CALLS = {
    "split": lambda world, bad: world.split("red" if bad else 0),
    "gather": lambda world, bad: world.gather([1], axis=-2 if bad else 0),
    "scatter": lambda world, bad: world.scatter([1], root=2, axis=-1, out=3 if bad else None),
    "all_to_all_pieces": lambda world, bad: world.all_to_all_pieces([1], [1, 0, -bad]),
    "joined_shape": lambda world, bad: world.joined_shape([None if bad else 1]),
    "exact_sum": lambda world, bad: world.exact_sum([1 if bad else 1.0]),
    "exact_dot": lambda world, bad: world.exact_dot([1.0], np.ones(1, "f4" if bad else "f8")),
    "exact_sum_along": lambda world, bad: world.exact_sum_along([1.0], "x" if bad else 0),
    "exact_merge": lambda world, bad: world.exact_merge([1 if bad else rankwise.Accumulator()]),
    "reduce_shards": lambda world, bad: world.reduce_shards([1], 3 if bad else "sum"),
    "all_reduce_arg_min": lambda world, bad: world.all_reduce_arg_min(1j if bad else 1),
    "all_reduce_mean": lambda world, bad: world.all_reduce_mean([1.0], out=np.ones(1 + bad)),
    "all_reduce_batch": lambda world, bad: world.all_reduce_batch([np.ones(2)] * (1 + bad)),
    "gather_object": lambda world, bad: world.gather_object(1, "x" if bad else 2),
    "share": lambda world, bad: world.share([1], 0.5 if bad else 2),
    "on_mesh": lambda world, bad: world.on_mesh("three" if bad else 3),
    "set_route": lambda world, bad: world.set_tiling("spiral" if bad else "block"),
    "along": lambda world, bad: world.on_mesh(3).along("z" if bad else 0),
    "scatter_blocks": lambda world, bad: world.on_mesh(3).scatter_blocks(
        [1], 2, 3 if bad else None
    ),
    "gather_blocks": lambda world, bad: world.on_mesh(3).gather_blocks([None if bad else 1]),
    "threads": lambda world, bad: world.threads(-1 if bad else 1, print),
}


@pytest.mark.parametrize("name", CALLS)
def test_every_kind_of_call_reports_a_bad_argument_to_all(world, name):
    with pytest.raises(
        rankwise.InvalidArgumentError, match=f"argument in call ., {name}\n"
    ) as caught:
        CALLS[name](world, world.rank == 1)
    assert caught.value.rank == 1


@pytest.mark.parametrize(
    ("odd", "shown"),
    [
        (np.ones(1), r"shape\n.*f64\[1000000\].*\n.*f64\[1\]"),
        (np.ones(10**6, "i8"), r"f64.*\n.*i64"),
    ],
    ids=["shape", "dtype"],
)
def test_a_mismatch_shows_both_lines_and_changes_nothing(world, odd, shown):
    usual, line = sample(0, (10**6,)), inspect.currentframe().f_lineno

    def call():
        if world.rank == 2:
            world.start_all_reduce(odd).wait()
        world.all_reduce(usual, out=usual)

    with pytest.raises(rankwise.MismatchError, match=shown) as caught:
        call()
    assert f"{__file__}:{line + 4}" in str(caught.value)
    assert f"{__file__}:{line + 5}" in str(caught.value)
    same(usual, sample(0, (10**6,)))
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), copy.rank, copy.call) == (rankwise.MismatchError, 2, 1)
    with pytest.raises(rankwise.MismatchError, match=shown):
        world.barrier()


@pytest.mark.parametrize("dtype", ["f8", "g"])
def test_operators_are_compared(world, dtype):
    with pytest.raises(rankwise.MismatchError, match="operator"):
        world.all_reduce(np.ones(2, dtype), "max" if world.rank else "sum")


@pytest.mark.ranks(2)
def test_a_rank_that_has_finished(world):
    for _ in range(5):
        world.all_reduce(1)
    if world.rank == 1:
        with pytest.raises(rankwise.RankFailedError, match="rank 0 finished after call 5"):
            world.all_reduce(1)


@pytest.mark.ranks(2)
@pytest.mark.parametrize("timeout", [0.05, datetime.timedelta(milliseconds=50)], ids=str)
def test_a_time_out_names_who_is_missing(world, timeout):
    side = world.duplicate()
    if world.rank == 0:
        world.set_timeout(timeout)
        with pytest.raises(TimeoutError, match=r"for rank 1 in call 4, barrier, at .*test_errors"):
            world.barrier()
        side.send(0, 1)
        return
    while side.try_probe(0) is None:
        time.sleep(0.01)
    with pytest.raises(rankwise.InvalidArgumentError, match="length of time"):
        world.set_timeout(-1)


def test_a_deadlock_is_found_though_a_python_thread_is_parked(world):
    parked = threading.Event()
    threading.Thread(target=parked.wait).start()
    try:
        with pytest.raises(rankwise.DeadlockError, match=r"rank 0 +needs rank 1 .*test_errors\.py"):
            world.receive((world.rank + 1) % 3)
    finally:
        parked.set()
