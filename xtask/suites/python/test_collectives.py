"""Every collective on arrays against NumPy, in both forms, in every layout, small and large."""

import numpy as np
import pytest
from samples import LAYOUTS, same, sample, tree

import rankwise

SHAPES = [(7, 5, 2), (2, 3), (0, 4), (1, 0, 2), (301, 257)]


def expectations(world, shape, axis):
    """Each call's name, input, options and result."""
    rank, size = world.rank, world.size
    root = (len(shape) + axis) % size
    inputs = [sample(r, shape) for r in range(size)]
    uneven = [
        np.take(inputs[r], range(shape[axis] * r % 4 % (shape[axis] + 1)), axis)
        for r in range(size)
    ]
    total, whole = tree(inputs, np.add), np.concatenate(uneven, axis)

    def mine(a):
        return np.array_split(a, size, axis)[rank]

    own, only_root = inputs[rank], inputs[root] if rank == root else None
    yield "broadcast", only_root, {"root": root}, inputs[root]
    yield "scatter", only_root, {"root": root, "axis": axis}, mine(inputs[root])
    yield "gather", uneven[rank], {"root": root, "axis": axis}, whole if rank == root else None
    yield "all_gather", uneven[rank], {"axis": axis}, whole
    for join in (0, 1):
        joined = np.concatenate([mine(a) for a in inputs], join)
        yield "all_to_all", own, {"split_axis": axis, "join_axis": join}, joined
    yield "reduce", own, {"root": root}, total if rank == root else None
    yield "all_reduce", own, {}, total
    yield "reduce_scatter", own, {"axis": axis}, mine(total)
    yield "scan", own, {}, tree(inputs[: rank + 1], np.add)
    yield "exclusive_scan", own, {}, tree(inputs[:rank], np.add) if rank else None


@pytest.mark.ranks(1, 2, 5)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("prefix", ["", "start_"])
def test_every_collective_in_every_layout(world, shape, prefix):
    for turn in range(len(LAYOUTS)):
        lay_in = LAYOUTS[(turn + world.rank) % len(LAYOUTS)]
        lay_out = LAYOUTS[(turn + 2 * world.rank + 1) % len(LAYOUTS)]
        for name, a, options, expected in expectations(world, shape, turn % 2):
            given = None if a is None else lay_in(a)
            blank = np.full(3, 9.0) if expected is None else lay_out(np.zeros_like(expected))
            for out in (None, blank):
                result = getattr(world, prefix + name)(given, **options, out=out)
                result = result.wait() if prefix else result
                if name == "scatter":
                    result, rows = result
                    assert rows == rankwise.partition(shape[turn % 2], world.size, world.rank)
                if expected is None:
                    assert result is None
                    same(blank, np.full(3, 9.0))
                else:
                    same(result, expected)
                    assert result is out or (out is None and result.flags.writeable)
                if a is not None:
                    same(given, a)


@pytest.mark.parametrize("length", [5, 100_001])
def test_in_place(world, length):
    inputs, rank = [sample(r, (length, 2)) for r in range(3)], world.rank
    for layout in LAYOUTS:
        for name, options, expected in [
            ("all_reduce", {}, tree(inputs, np.add)),
            ("reduce", {"root": 1}, tree(inputs, np.add) if rank == 1 else inputs[rank]),
            ("broadcast", {"root": 2}, inputs[2]),
            ("scan", {}, tree(inputs[: rank + 1], np.add)),
            ("exclusive_scan", {}, tree(inputs[: max(rank, 1)], np.add)),
        ]:
            a = layout(inputs[rank])
            getattr(world, name)(a, **options, out=a)
            same(a, expected)


@pytest.mark.parametrize("rows", [6, 60_000])
def test_an_input_may_overlap_its_output(world, rows):
    inputs = [sample(r, (rows,)) for r in range(3)]
    a = inputs[world.rank].copy()
    same(world.all_reduce(a[::-1], out=a), tree(inputs, np.add)[::-1])
    a = inputs[world.rank].copy()
    same(world.all_reduce(a[:-1], out=a[1:]), tree(inputs, np.add)[:-1])
    a = inputs[world.rank].copy()
    same(world.all_gather(a[: rows // 3], out=a), np.concatenate([x[: rows // 3] for x in inputs]))
    a, mine = inputs[world.rank].copy(), rankwise.partition(rows, 3, world.rank)
    same(world.all_to_all(a, out=a), np.concatenate([x[mine] for x in inputs]))


def test_axes_count_from_the_end(world):
    whole = sample(0, (2, 3, 7))
    piece, rows = world.scatter(whole if world.rank == 1 else None, root=1, axis=-1)
    same(piece, whole[..., rows])
    same(world.all_gather(piece, axis=-1), whole)
    assert world.joined_shape(piece, -1) == whole.shape


def test_senders_choose_the_lengths_of_pieces(world):
    whole, rank = sample(0, (2, 8)), world.rank
    piece, rows = world.scatter_pieces(whole, [3, 0, 5], axis=1)
    assert rows == [slice(0, 3), slice(3, 3), slice(3, 8)][rank]
    same(piece, whole[:, rows])
    lengths = np.array([[1, 0, 2], [4, 4, 0], [0, 3, 1]])
    inputs = [sample(r, (lengths[r].sum(), 2)) for r in range(3)]
    expected = [np.split(inputs[r], lengths[r].cumsum())[rank] for r in range(3)]
    for joined, received in (
        world.all_to_all_pieces(inputs[rank], lengths[rank]),
        world.start_all_to_all_pieces(inputs[rank], lengths[rank]).wait(),
    ):
        same(joined, np.concatenate(expected))
        assert received == lengths[:, rank].tolist()


def test_a_broadcast_view_is_an_input(world):
    view = np.broadcast_to(sample(world.rank, (4,)), (50_000, 4))
    total = tree([sample(r, (4,)) for r in range(3)], np.add)
    same(world.all_reduce(view), np.broadcast_to(total, view.shape))


def test_a_broadcast_into_one_column_changes_only_that(world):
    matrix = sample(world.rank, (6, 4)).copy(order="CF"[world.rank % 2])
    expected = matrix.copy()
    expected[:, 2] = sample(1, (6, 4))[:, 2]
    world.broadcast(root=1, out=matrix[:, 2])
    same(matrix, expected)


def test_broadcasts_from_two_roots_leave_nothing_over(world):
    assert [world.broadcast(10 + world.rank, root) for root in (0, 1)] == [10, 11]
    assert world.try_probe() is None
    world.barrier()


@pytest.mark.ranks(4)
def test_empty_pieces_keep_their_other_extents(world):
    rows = [3, 0, 5, 0]
    whole = np.concatenate([sample(r, (rows[r], 2)) for r in range(4)])
    same(world.all_gather(sample(world.rank, (rows[world.rank], 2))), whole)
    for length in (0, 2):
        piece, _ = world.scatter(whole[:length] if world.rank == 0 else None)
        same(piece, np.array_split(whole[:length], 4)[world.rank])
