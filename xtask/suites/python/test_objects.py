"""Pickled objects."""

import collections
import dataclasses
import pickle
import threading

import numpy as np
import pytest
from samples import same, sample, tree

import rankwise


@dataclasses.dataclass
class Point:
    x: int
    label: str


class Text(str):
    pass


class Explosive:
    def __reduce__(self):
        return (int, ("not a number",))


class Witness:
    """Arrives as the protocol, and the type that its buffer has by then."""

    def __reduce_ex__(self, protocol):
        return (report, (protocol, pickle.PickleBuffer(bytearray(1 << 20))))


def report(protocol, buffer):
    return protocol, type(buffer)


def objects(rank):
    yield from [None, True, rank, -1 - rank, 255, 256, 2**63 - 1, -(2**63), 2**70, -0.0, 1j]
    yield from ["", "é" * rank, "x" * 255, "x" * 256, "\ud800", b"\0" * rank, bytearray(b"ab")]
    yield from [(), [], {}, ((), [[]]), {"rank": rank, (1, 2.5): [None, {"a": b""}]}, {rank}]
    yield from [list(range(400 * rank)), [[n] for n in range(40)], Point(rank, "p"), Text("t")]
    yield collections.OrderedDict(a=rank)


def alike(found, expected):
    assert (type(found), repr(found)) == (type(expected), repr(expected))


@pytest.mark.ranks(1, 2, 5)
def test_every_call_on_every_kind_of_object(world):
    rank, size, root = world.rank, world.size, world.size // 2
    for each in map(list, zip(*map(objects, range(size)), strict=True)):
        alike(world.broadcast_object(each[rank], root), each[root])
        alike(world.scatter_object(each if rank == root else None, root), each[rank])
        alike(world.gather_object(each[rank], root), each if rank == root else None)
        alike(world.all_gather_object(each[rank]), each)
        alike(
            world.all_to_all_object((rank, x) for x in each), [(r, each[rank]) for r in range(size)]
        )
        receiving = world.start_receive_object((rank + 1) % size, 1)
        world.start_send_object(each[rank], (rank - 1) % size, 1).wait()
        alike(receiving.wait(), each[(rank + 1) % size])
        world.send_object(each[rank], rank)
        assert world.probe(rank).shape is None
        alike(world.receive_any_object(), (each[rank], rank))


def test_sharing_and_cycles_are_kept_but_nothing_is_an_alias(world):
    inner = [world.rank]
    cycle = [inner, inner]
    cycle.append(cycle)
    for rank, copy in enumerate(world.all_gather_object(cycle)):
        assert copy[0] == [rank]
        assert copy[0] is copy[1] is not inner
        assert copy[2] is copy


def test_buffers_travel_out_of_band_and_arrive_aligned_and_writable(world):
    def contents(rank):
        return ["x" * rank, sample(rank, (3,), "u1"), sample(rank, (30_001,), "G"), np.zeros(0),
                sample(rank, (300, 200 * rank)).T, sample(rank, (100, 300))[::2]]  # fmt: skip

    own = contents(world.rank)
    world.send_object(own, 0)
    found = list(enumerate(world.all_gather_object(own)))
    found += [
        (1, world.broadcast_object(own, 1)),
        (0, world.all_reduce_object(own, lambda a, _: a)),
    ]
    found += [(r, world.receive_object(r)) for r in range(3) if world.rank == 0]
    for rank, copy in found:
        for array, expected, mine in zip(copy[1:], contents(rank)[1:], own[1:], strict=True):
            same(array, expected)
            assert array.flags.aligned
            assert array.flags.writeable
            assert not np.shares_memory(array, mine)
    assert world.broadcast_object(Witness()) == (5, memoryview)


@pytest.mark.ranks(1, 2, 5)
@pytest.mark.parametrize("length", [1, 20_000])
def test_reductions_follow_the_tree(world, length):
    words = [str(rank) * length for rank in range(world.size)]
    own, bracket = words[world.rank], "({}{})".format
    assert world.all_reduce_object(own, bracket) == tree(words, bracket)
    assert world.reduce_object([own], root=0) == (words if world.rank == 0 else None)
    assert world.all_reduce_object({own}, "or") == set(words)
    assert world.all_reduce_object((own, 2**70), "max") == (words[-1], 2**70)


@pytest.mark.parametrize(
    "call", ["broadcast", "scatter", "gather", "all_gather", "all_to_all", "reduce", "all_reduce"]
)
def test_an_object_that_will_not_pickle_fails_every_rank(world, call):
    own = [threading.Lock() if world.rank == 1 else 0] * 3
    options = {} if call.startswith("all") else {"root": 1}
    with pytest.raises(
        rankwise.InvalidArgumentError, match=r"cannot pickle '_thread\.lock'"
    ) as caught:
        getattr(world, f"{call}_object")(own, **options)
    assert caught.value.rank == 1
    assert "test_objects.py" in str(caught.value)


@pytest.mark.parametrize("count", [2, 4])
def test_there_must_be_an_object_for_each_rank(world, count):
    with pytest.raises(rankwise.InvalidArgumentError, match="each of the 3 ranks"):
        world.scatter_object(range(count))


def test_an_object_that_will_not_unpickle_fails_the_group(world):
    def calls():
        world.gather_object(Explosive() if world.rank == 2 else None)
        world.barrier()

    with pytest.raises(rankwise.MismatchError, match=r"rank 2's will not unpickle: ValueError"):
        calls()


def test_an_operator_on_objects_may_raise(world):
    def calls():
        world.reduce_object(0, lambda a, b: a / b)
        world.barrier()

    with pytest.raises(rankwise.RankFailedError if world.rank else ZeroDivisionError, match="zero"):
        calls()


def test_an_array_is_not_an_object(world):
    world.send_object(1, world.rank)
    world.barrier()
    with pytest.raises(rankwise.MismatchError, match=r"sent a value\n.* expects an array"):
        world.receive(world.rank)


@pytest.mark.ranks(2)
def test_past_two_gibibytes(world):
    """One array with more than 2**31 elements, and then 25 that come to as much."""
    marks = np.arange(0, 2**31 + 9, 2**22)
    whole = np.zeros(2**31 + 9, "u1")
    whole[marks] = marks // 2**22 % 251 + 1
    if world.rank == 0:
        world.send_object(np.array_split(whole, 25), 1)
    else:
        pieces = world.receive_object(0)
        assert all(map(np.array_equal, pieces, np.array_split(whole, 25)))
        del pieces
    copy = world.broadcast(
        whole if world.rank == 0 else None, out=whole if world.rank == 0 else None
    )
    assert copy.shape == whole.shape
    same(copy[marks], whole[marks])
