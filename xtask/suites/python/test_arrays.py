"""What counts as an array: dtypes of any kind, buffers, and DLPack."""

import array
import ctypes
import gc
import sys
import tracemalloc

import numpy as np
import pytest
from samples import LAYOUTS, same, sample, tree

import rankwise

PARTICLE = np.dtype([("position", ">f8", (3,)), ("name", "U4"), ("born", "M8[D]"), ("up", "?")])
DTYPES = {
    "bool": "?",
    "swapped": ">f8",
    "bytes": "S7",
    "text": ">U6",
    "void": "V5",
    "time": "M8[25ms]",
    "duration": ">m8[h]",
    "long": "G",
    "particle": PARTICLE,
    "nested": np.dtype([("tag", "u1"), ("inner", PARTICLE, (2,))], align=True),
    "reordered": np.dtype({"names": ["b", "é'"], "formats": ["i4", "f8"], "offsets": [12, 0]}),
    "titled": np.dtype([(("the mass", "m"), "f4")]),
    "wide": np.dtype([(f"column{number}", "u1") for number in range(300)]),
}


@pytest.mark.parametrize("name", DTYPES)
def test_receivers_learn_any_dtype(world, name):
    rank, dtype = world.rank, np.dtype(DTYPES[name])
    for turn, rows in enumerate([0, 1, 6, 30_000 // dtype.itemsize]):
        inputs = [sample(r, (rows, 2), dtype) for r in range(3)]
        own, whole = LAYOUTS[turn + rank](inputs[rank]), np.concatenate(inputs, dtype=dtype)
        same(world.broadcast(own if rank == 1 else None, root=1), inputs[1])
        same(world.start_scatter(whole if rank == 0 else None).wait()[0], own)
        same(world.all_gather(own), whole)
        same(world.all_gather(own, out=LAYOUTS[rank](np.zeros_like(whole))), whole)
        same(world.share(own, root=2), inputs[2])
        for sent in (own, own[:, 0]):
            world.send(sent, (rank + 1) % 3)
        assert world.probe((rank - 1) % 3).dtype == dtype
        same(world.receive((rank - 1) % 3), inputs[rank - 1])
        same(world.receive((rank - 1) % 3, out=np.zeros(rows, dtype)), inputs[rank - 1][:, 0])
    line = world.on_mesh(3)
    cells, _ = line.scatter_blocks(sample(0, (9,), dtype) if rank == 0 else None)
    line.exchange_halo(cells, rankwise.Halo(periodic=True))
    same(cells, sample(0, (9,), dtype)[[(3 * rank + step) % 9 for step in (-2, 1, 4)]])


@pytest.mark.parametrize(
    ("usual", "odd"),
    [("<f8", ">f8"), ("<M8[s]", "<M8[ms]"), ("|S4", "<U1"), ([("x", "<f8")], [("y", "<f8")])],
    ids=str,
)
@pytest.mark.parametrize("call", ["broadcast", "all_gather", "receive", "halo"])
def test_dtypes_of_one_size_are_told_apart(world, usual, odd, call):
    own = sample(world.rank, (3,), odd if world.rank == 1 else usual)
    kept = own.copy()
    calls = {
        "broadcast": lambda: world.broadcast(own, out=own),
        "all_gather": lambda: world.all_gather(own),
        "receive": lambda: world.receive(0, out=own) if world.rank == 1 else world.receive(1),
        "halo": lambda: world.on_mesh(3).exchange_halo(own),
    }
    if (call, world.rank) == ("receive", 0):
        world.send(own, 1)
    with pytest.raises(rankwise.MismatchError) as caught:
        calls[call]()
    assert f"{odd}[" in str(caught.value)
    same(own, kept)


def test_a_view_of_some_fields_leaves_the_others_alone(world):
    table = sample(world.rank, (5,), PARTICLE)
    expected, view = table.copy(), table[["born", "position"]]
    expected[["born", "position"]] = sample(0, (5,), PARTICLE)[["born", "position"]]
    world.broadcast(view, out=view)
    same(table, expected)


def test_structures_and_times_reduce(world):
    inputs = [sample(r, (2000,), [("value", "f8"), ("owner", "i2")]) for r in range(3)]
    expected = tree(inputs, lambda a, b: np.where(a["value"] < b["value"], a, b))
    own = inputs[world.rank]
    same(world.all_reduce(own, lambda a, b: np.where(a["value"] < b["value"], a, b)), expected)
    same(world.all_reduce(own, lambda a, b: min(a.item(), b.item())), expected)
    same(world.all_reduce(np.datetime64(world.rank, "D"), "max"), np.datetime64(2, "D"))
    same(world.all_reduce(np.timedelta64(world.rank, "s")), np.timedelta64(3, "s"))


def test_buffers_are_read_and_written_where_they_lie(world):
    rank = world.rank
    same(world.all_gather(b"ab"[:rank]), np.frombuffer(b"aab", "u1"))
    for own in (array.array("i", [rank, 1]), (ctypes.c_double * 2)(rank, 1), bytearray([rank, 1])):
        assert world.all_reduce(own, out=own) is own
        assert list(own) == [3, 3]
    memory = bytearray([rank] * 6)
    world.broadcast(b"xyz", out=memoryview(memory)[::-2])
    assert list(memory) == [rank, ord("z"), rank, ord("y"), rank, ord("x")]
    memory.clear()


class Tensor:
    """Offers nothing but DLPack."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


class OldTensor(Tensor):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


@pytest.mark.parametrize("kind", [Tensor, OldTensor])
@pytest.mark.parametrize("dtype", ["?", "i1", "u4", "f2", "f8", "c8"])
def test_dlpack_in_and_out(world, kind, dtype):
    for layout, shape in zip(LAYOUTS, [(0, 2), (4, 3), (5,), (3, 2)], strict=False):
        inputs = [sample(r, shape, dtype) for r in range(3)]
        own, expected = layout(inputs[world.rank]), np.concatenate(inputs)
        out, references = kind(layout(np.zeros_like(expected))), sys.getrefcount(own)
        same(world.all_gather(kind(own)), expected)
        assert world.start_all_gather(kind(own), out=out).wait() is out
        same(out.array, expected)
        assert sys.getrefcount(own) == references


def test_a_read_only_tensor_is_no_output(world):
    frozen = np.broadcast_to(1.0, (1,))
    with pytest.raises(rankwise.InvalidArgumentError, match="read-only"):
        world.all_reduce(Tensor(frozen), out=Tensor(frozen))


def test_bfloat16_is_summed_in_float32_and_rounded_once(world):
    import ml_dtypes

    inputs = [sample(r, (999,)).astype(ml_dtypes.bfloat16) for r in range(3)]
    expected = tree([a.astype("f4") for a in inputs], np.add).astype(ml_dtypes.bfloat16)
    own = inputs[world.rank]
    same(world.all_reduce(own), expected)
    stand_in = world.all_reduce(own.view(rankwise.bfloat16))
    same(stand_in.astype("f4"), expected.astype("f4"))
    same(world.broadcast(Tensor(stand_in)), expected)
    difference = world.all_reduce(own.view(rankwise.bfloat16), np.subtract)
    same(difference.astype("f4"), tree(inputs, np.subtract).astype("f4"))


def test_no_layout_is_copied_and_nothing_leaks(world):
    views = [layout(sample(0, (600, 500))) for layout in LAYOUTS[:4]]

    def calls():
        for view in views:
            world.all_reduce(view, out=view)
            world.start_broadcast(view, out=view).wait()
            world.exact_sum(view)
        for _ in range(200):
            world.all_gather_object([world.all_reduce(1.5), world.all_gather([1])])
            world.start_all_reduce(1, lambda a, b: a + b)
        world.barrier()

    calls()
    tracemalloc.start()
    calls()
    gc.collect()
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < 10_000
    assert peak < views[0].nbytes / 10
