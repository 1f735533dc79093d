"""Groups, meshes, memory in common, and worlds of threads."""

import itertools
import pickle

import numpy as np
import pytest
from samples import LAYOUTS, same, sample, tree

import rankwise
from rankwise import Halo, Mesh, Route


@pytest.mark.ranks(5)
def test_split_orders_by_key_and_may_leave_ranks_out(world):
    half = world.split(-(world.rank % 2), key=-world.rank)
    assert half.members() == [[4, 2, 0], [3, 1]][world.rank % 2]
    assert half.all_gather_object(world.rank) == half.members()
    some = world.split(None if world.rank == 1 else np.int8(7))
    assert (some and some.members()) == (None if world.rank == 1 else [0, 2, 3, 4])
    assert world.split_by_host().size in (1, 5)
    assert repr(world) == f"<rankwise.World: rank {world.rank} of 5>"


def test_a_group_ends_by_itself(world):
    with world.duplicate() as group:
        assert group.all_reduce(1) == 3
    with pytest.raises(rankwise.InvalidArgumentError, match="closed"):
        group.barrier()
    group = world.duplicate()
    if world.rank == 1:
        del group
    else:
        with pytest.raises(rankwise.RankFailedError, match="rank 1 finished before its first call"):
            group.barrier()
    assert world.all_reduce(1) == 3


def test_recovery_after_a_mismatch(world):
    with pytest.raises(rankwise.MismatchError):
        world.all_reduce(np.zeros(world.rank))
    assert world.recover().all_reduce(world.rank) == 3


def test_allocated_arrays_are_ordinary_ones(world):
    a = world.alloc((300, 200), "f4")
    same(a, np.zeros((300, 200), "f4"))
    a[...] = sample(world.rank, a.shape, "f4")
    part = a[::2, 5:]
    del a
    world.all_reduce(part, out=part)
    same(part, tree([sample(r, (300, 200), "f4")[::2, 5:] for r in range(3)], np.add))
    same(world.alloc(0), np.zeros(0))
    with pytest.raises(rankwise.InvalidArgumentError, match="references to objects"):
        world.alloc(3, object)
    with pytest.raises(rankwise.ResourcesError):
        world.alloc((2**40, 2**40))


def test_a_shared_array_is_read_only(world):
    for layout, shape in zip(LAYOUTS, itertools.cycle([(50, 30), (0, 2), (7,)])):
        table = sample(1, shape, "c8")
        shared = world.share(layout(table) if world.rank == 2 else None, root=2)
        same(shared, table)
        with pytest.raises(ValueError, match="WRITEABLE"):
            shared.flags.writeable = True


def test_a_counter_hands_out_each_number_once(world):
    counter, mine = world.counter(), []
    while (number := counter.add()) < 50:
        mine.append(number)
    assert sorted(world.all_reduce_object(mine)) == list(range(50))
    assert (counter.get(), counter.is_stopped()) == (53, False)
    world.barrier()
    counter.stop()
    assert counter.is_stopped()
    world.barrier()


def test_mesh_geometry():
    mesh, table = Mesh((2, 3), names="yx"), np.arange(6).reshape(2, 3)
    assert mesh == Mesh(" y=2, x=3 ") != Mesh("2 X 3")
    assert Mesh.balanced(6, 2).sizes in [(2, 3), (3, 2)]
    assert [mesh.rank(mesh.coordinates(rank)) for rank in mesh.ranks()] == list(range(6))
    part = mesh.slice("x", slice(1, None))
    assert part.ranks() == table[:, 1:].ravel().tolist()
    assert pickle.loads(pickle.dumps(part)) == part == eval(repr(part))
    assert [line.ranks() for line in mesh.lines(0)] == table.T.tolist()
    assert mesh.line(4, -1).ranks() == [3, 4, 5]
    assert (mesh.neighbour(2, "x"), mesh.neighbour(2, "x", periodic=True)) == (None, 0)
    assert mesh.block(4, (5, 7)) == (slice(3, 5), slice(3, 5))
    with pytest.raises(rankwise.InvalidArgumentError, match="z"):
        mesh.line(0, "z")


@pytest.mark.ranks(4)
def test_cutting_a_mesh(world):
    grid = world.on_mesh(Mesh([2, 2], ["y", "x"]))
    y, x = grid.coordinates
    assert (grid.rank_at((y, x)), grid.coordinates_of(2)) == (grid.rank, (1, 0))
    assert grid.neighbour("y", -1) == (x if y else None)
    assert grid.row().members() == grid.along("x").members() == [2 * y, 2 * y + 1]
    assert grid.column().members() == grid.along([0]).members() == [x, x + 2]
    right = grid.slice("x", range(1, 2))
    assert (right and right.members()) == ([1, 3] if x else None)
    grid.set_tiling("Bisection")
    assert (grid.tiling, grid.route) == ("bisection", Route.tiled(grid.mesh, "bisection"))
    chain = Route.along([(0, 2), (2, 1), (1, 3)])
    assert chain.edges(3) == [(3, 1), (1, 2), (2, 0)]
    world.set_route(chain)
    assert world.all_reduce(world.rank) == grid.all_reduce(grid.rank) == 6


@pytest.mark.ranks(1, 3, 4)
@pytest.mark.parametrize("shape", [(7, 9), (400, 5000)], ids=str)
def test_blocks_and_halos_match_a_padded_array(world, shape):
    grid, whole = world.on_balanced_mesh(2), sample(0, shape, "f4")
    block, place = grid.scatter_blocks(whole if grid.rank == 0 else None)
    same(block, whole[place])
    assert place == grid.block(shape)
    for layout, periodic in zip(LAYOUTS, itertools.cycle([True, False])):
        widths = [(1, 1), (2, 2)]
        padded = np.pad(whole, widths, "wrap" if periodic else "constant")
        window = tuple(slice(s.start, s.stop + sum(w)) for s, w in zip(place, widths, strict=True))
        own = layout(np.pad(block, widths))
        grid.exchange_halo(own, Halo((1, 2), periodic=periodic, corners=True))
        same(own, padded[window])
        gathered = grid.gather_blocks(own[1:-1, 2:-2], out=layout(np.zeros_like(whole)))
        same(gathered, whole) if grid.rank == 0 else same(gathered is None, True)
    out = np.zeros_like(block, order="F")
    same(grid.scatter_blocks(whole, out=out)[0], block)
    if (gathered := grid.gather_blocks(block, root=grid.size - 1)) is not None:
        same(gathered, whole)


def test_a_read_only_halo_fails_the_neighbours(world):
    line, cells = world.on_mesh(3), np.zeros(4)
    cells.flags.writeable = line.rank != 1
    with pytest.raises(rankwise.InvalidArgumentError, match="its array is read-only"):
        line.exchange_halo(cells)


@pytest.mark.ranks(4)
def test_a_mesh_recovers_with_a_hole(world):
    grid, whole = world.on_mesh("2x2"), sample(0, (4, 4))
    if grid.rank == 1:
        grid.abort("gave up")
        return
    with pytest.raises(rankwise.RankFailedError, match="rank 1 gave up"):
        grid.barrier()
    grid = grid.recover()
    assert (grid.failed(), grid.rank_at((0, 1))) == ([1], None)
    gathered = grid.gather_blocks(whole[grid.block((4, 4))], out=np.zeros((4, 4)))
    whole[:2, 2:] = 0
    if grid.rank == 0:
        same(gathered, whole)


def test_threads_are_ranks():
    inputs = [sample(rank, (50_000,)) for rank in range(3)]
    for total in rankwise.threads(3, lambda w: w.all_reduce(inputs[w.rank], lambda a, b: a - b)):
        same(total, tree(inputs, np.subtract))
    with pytest.raises(rankwise.RankFailedError, match="rank 1 raised ZeroDivisionError") as caught:
        rankwise.threads(3, lambda world: world.all_reduce(1 / (world.rank - 1)))
    assert isinstance(caught.value.__cause__, ZeroDivisionError)
    with pytest.raises(rankwise.InvalidArgumentError, match="not 0"):
        rankwise.threads(0, print)


def test_each_process_becomes_threads(world):
    found = world.threads(2, lambda hybrid: (hybrid.rank, hybrid.all_reduce(hybrid.rank)))
    assert found == [(2 * world.rank, 15), (2 * world.rank + 1, 15)]
