"""Each call of torch.distributed, against what one process works out with PyTorch's arithmetic."""

import functools
import itertools
import operator
import warnings

import pytest
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from forking import noise, on_two_hosts, run
from torch.distributed import ReduceOp

FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
INTEGERS = [torch.int8, torch.uint8, torch.int16, torch.int32, torch.int64]
COMPLEX = [torch.complex64, torch.complex128]
OPERATORS = [
    (ReduceOp.SUM, operator.add, [*FLOATS, *INTEGERS, *COMPLEX, torch.bool]),
    (ReduceOp.PRODUCT, operator.mul, [*FLOATS, *INTEGERS, torch.bool]),
    (ReduceOp.MIN, torch.minimum, [*FLOATS, *INTEGERS, torch.bool]),
    (ReduceOp.MAX, torch.maximum, [*FLOATS, *INTEGERS, torch.bool]),
    (ReduceOp.BAND, operator.and_, [*INTEGERS, torch.bool]),
    (ReduceOp.BOR, operator.or_, [*INTEGERS, torch.bool]),
    (ReduceOp.BXOR, operator.xor, [*INTEGERS, torch.bool]),
]
MOVED = [torch.float32, torch.bfloat16, torch.bool, torch.complex64, torch.float8_e4m3fn]


def on_ranks(body):
    """Makes a test of `body` for one rank and for five, and for three on two hosts."""

    @pytest.mark.parametrize("setup", [1, 5, "hosts"])
    def test(setup):
        warnings.simplefilter("ignore", FutureWarning)
        run(3, body, variables=on_two_hosts) if setup == "hosts" else run(setup, body)

    return test


def tree(tensors, combine=operator.add):
    """Small floats are combined in float32, and the result is left in it."""
    if len(tensors) == 1:
        return tensors[0].float() if tensors[0].dtype in FLOATS[:2] else tensors[0]
    middle = 1 << (len(tensors) - 1).bit_length() - 1
    return combine(tree(tensors[:middle], combine), tree(tensors[middle:], combine))


def laid_out(tensor, layout):
    """The same elements, in one of four layouts."""
    if layout % 4 == 1 and tensor.dim() == 2:
        return tensor.t().contiguous().t()
    if layout % 4 == 2:
        return torch.stack([tensor, tensor], -1)[..., 1]
    if layout % 4 == 3 and tensor.is_floating_point() and tensor.element_size() > 1:
        return torch._neg_view(-tensor)
    return tensor.clone()


def blank(shape, dtype, layout):
    return laid_out(noise(99, shape, dtype), layout)


def same(found, expected):
    found, expected = (list(x) if isinstance(x, list | tuple) else [x] for x in (found, expected))
    assert len(found) == len(expected)
    for own, other in zip(found, expected, strict=True):
        own, other = (x.float() if x.dtype == MOVED[-1] else x for x in (own, other.to(own.dtype)))
        assert torch.equal(own, other), (own, other)


def ways(rank):
    """For each layout a way to make a call. Ranks differ both in layout and in whether they block."""

    def call(is_started, function, *arguments, **named):
        work = function(*arguments, **named, async_op=is_started)
        assert (work is not None) == is_started
        if is_started:
            work.wait()

    return [(turn + rank, functools.partial(call, (turn + rank) % 3 == 0)) for turn in range(4)]


@on_ranks
def test_every_operator_follows_the_tree_for_every_type(rank, size):
    layouts = itertools.cycle(ways(rank)[:3])
    for (op, combine, dtypes), shape in itertools.product(OPERATORS, [(), (0, 2), (7, 3)]):
        for dtype in dtypes:
            inputs, (layout, call) = [noise(r, shape, dtype) for r in range(size)], next(layouts)
            own = laid_out(inputs[rank], layout)
            call(dist.all_reduce, own, op)
            same(own, tree(inputs, combine))
            own = laid_out(inputs[rank], layout + 1)
            call(dist.reduce, own, size - 1, op)
            same(own, tree(inputs, combine) if rank == size - 1 else inputs[rank])


@on_ranks
def test_large_tensors_of_any_layout_are_reduced_where_they_lie(rank, size):
    inputs = [noise(r, (301, 257), torch.bfloat16) for r in range(size)]
    for layout, call in ways(rank):
        own = laid_out(inputs[rank], layout)
        address = own.data_ptr()
        call(dist.all_reduce, own)
        same(own, tree(inputs))
        assert own.data_ptr() == address
    matrix = noise(rank, (6, 4))
    dist.all_reduce(matrix[:, 1])
    same(matrix[:, 1], tree([noise(r, (6, 4))[:, 1] for r in range(size)]))
    same(matrix[:, 2:], noise(rank, (6, 4))[:, 2:])


@on_ranks
def test_means_and_scaled_sums(rank, size):
    for dtype, (layout, call) in itertools.product([*FLOATS, torch.int32], ways(rank)):
        inputs = [noise(r, (size * 2, 3), dtype) for r in range(size)]
        mean = tree(inputs) / size
        own, piece = laid_out(inputs[rank], layout), blank((2, 3), dtype, layout)
        call(dist.reduce_scatter_tensor, piece, own, ReduceOp.AVG)
        same(piece, mean[2 * rank : 2 * rank + 2])
        call(dist.all_reduce, own, ReduceOp.AVG)
        same(own, mean)
        own = laid_out(inputs[rank], layout)
        call(dist.reduce, own, 0, ReduceOp.AVG)
        same(own, mean if rank == 0 else inputs[rank])
    large = torch.full([3], 60000, dtype=torch.float16)
    dist.all_reduce(large, ReduceOp.AVG)
    assert large.tolist() == [60000] * 3
    own = noise(rank, (5,))
    dist.all_reduce(own, dist._make_nccl_premul_sum(rank + 0.5))
    same(own, tree([noise(r, (5,)) * (r + 0.5) for r in range(size)]))


@on_ranks
def test_broadcast_gather_and_scatter(rank, size):
    for dtype, shape, (layout, call) in itertools.product(MOVED, [(), (0,), (4, 3)], ways(rank)):
        inputs, root = [noise(r, shape, dtype) for r in range(size)], (layout - rank) % size
        own, mine = laid_out(inputs[rank], layout), rank == root
        call(dist.broadcast, own, root)
        same(own, inputs[root])
        own, pieces = laid_out(inputs[rank], layout), [blank(shape, dtype, r) for r in range(size)]
        call(dist.gather, own, pieces if mine else None, root)
        same(pieces if mine else inputs, inputs)
        own = blank(shape, dtype, layout)
        call(dist.scatter, own, pieces if mine else None, root)
        same(own, inputs[rank])
        pieces = [blank(shape, dtype, r) for r in range(size)]
        call(dist.all_gather, pieces, own)
        same(pieces, inputs)
        whole = blank((size, *shape), dtype, layout)
        call(dist.all_gather_into_tensor, whole, own)
        same(whole, torch.stack(inputs))


@on_ranks
def test_the_two_ends_need_only_as_many_elements(rank, size):
    own = noise(0, (1, 6))[:, :1].expand(2, 3) if rank == 0 else torch.zeros(6)
    dist.broadcast(own, 0)
    same(own.flatten(), noise(0, (1, 6))[0, :1].expand(6))
    number = torch.tensor(1.0 if rank % 2 else [1.0])
    dist.all_reduce(number)
    assert number.item() == size


@on_ranks
def test_pieces_may_be_uneven_or_part_of_the_whole(rank, size):
    inputs = [noise(r, (r % 3, 2)) for r in range(size)]
    for layout, call in ways(rank):
        pieces = [blank(piece.shape, torch.float32, layout) for piece in inputs]
        call(dist.all_gather, pieces, inputs[rank])
        same(pieces, inputs)
        own = blank(inputs[rank].shape, torch.float32, layout)
        call(dist.reduce_scatter, own, [piece * (rank + 1) for piece in inputs])
        same(own, tree([inputs[rank] * (r + 1) for r in range(size)]))
        whole = noise(rank, (size, 5000))
        call(dist.reduce_scatter_tensor, whole[rank], whole)
        call(dist.all_gather_into_tensor, whole, whole[rank])
        same(whole, tree([noise(r, (size, 5000)) for r in range(size)]))


@on_ranks
def test_reduce_scatter(rank, size):
    for dtype, (layout, call) in itertools.product([torch.float16, torch.complex64], ways(rank)):
        inputs = [noise(r, (size, 3, 2), dtype) for r in range(size)]
        own = blank((3, 2), dtype, layout)
        call(dist.reduce_scatter, own, [laid_out(piece, layout) for piece in inputs[rank]])
        same(own, tree(inputs)[rank])
        own = blank((3, 2), dtype, layout)
        call(dist.reduce_scatter_tensor, own, inputs[rank].conj())
        same(own, tree(inputs)[rank].conj())


@on_ranks
def test_all_to_all(rank, size):
    for dtype, (layout, call) in itertools.product(MOVED, ways(rank)):
        for rows in (lambda sender, to: 2, lambda sender, to: (2 * sender + to) % 3):
            sent, due = (
                [noise(10 * a + b, (rows(a, b), 3), dtype) for a, b in pairs]
                for pairs in ([(rank, r) for r in range(size)], [(r, rank) for r in range(size)])
            )
            pieces = [blank(piece.shape, dtype, layout) for piece in due]
            call(dist.all_to_all, pieces, [laid_out(piece, layout) for piece in sent])
            same(pieces, due)
            whole = blank(torch.cat(due).shape, dtype, layout)
            splits = [[len(piece) for piece in side] for side in (due, sent)]
            splits = [None, None] if splits == [[2] * size] * 2 else splits
            call(dist.all_to_all_single, whole, laid_out(torch.cat(sent), layout), *splits)
            same(whole, torch.cat(due))


@on_ranks
def test_coalesced_calls(rank, size):
    shapes = [(3,), (), (size, 4), (0,)]
    inputs = [[noise(10 * r + i, shape) for i, shape in enumerate(shapes)] for r in range(size)]
    sums = [tree(column) for column in zip(*inputs, strict=True)]
    for layout, call in ways(rank):
        own = [laid_out(tensor, layout) for tensor in inputs[rank]]
        lists = [[blank(shape, torch.float32, r) for shape in shapes] for r in range(size)]
        call(dist.all_gather_coalesced, lists, own)
        same([*itertools.chain(*lists)], [*itertools.chain(*inputs)])
        call(dist.all_reduce_coalesced, own)
        same(own, sums)
    mixed = [noise(rank, (size, 2), dtype) for dtype in (torch.int64, torch.float32, torch.int64)]
    sums = [tree([noise(r, (size, 2), own.dtype) for r in range(size)]) for own in mixed]
    rows, wholes = [own[0].clone() for own in mixed], [own.clone() for own in mixed]
    with dist._coalescing_manager():
        for row, own in zip(rows, mixed, strict=True):
            dist.reduce_scatter_tensor(row, own)
    with dist._coalescing_manager(async_ops=True) as manager:
        for whole, row in zip(wholes, rows, strict=True):
            dist.all_gather_into_tensor(whole, row)
    manager.wait()
    with dist._coalescing_manager():
        for own in mixed:
            dist.all_reduce(own)
    same(wholes + mixed, sums + sums)


@on_ranks
def test_a_sparse_sum_has_the_bits_of_the_dense_one(rank, size):
    for sparse_axes, dtype, (_, call) in itertools.product([1, 2], FLOATS[1:3], ways(rank)[:3]):
        masks = [
            noise(r, (9, 4)[:sparse_axes] + (1,) * (2 - sparse_axes)) > r - 1 for r in range(size)
        ]
        inputs = [noise(r + 7, (9, 4), dtype) * mask * (r != 1) for r, mask in enumerate(masks)]
        own = inputs[rank].to_sparse(sparse_axes)
        call(dist.all_reduce, own)
        assert own.is_sparse
        assert not own._values().is_inference()
        same(own.to_dense(), tree(inputs))


@on_ranks
def test_objects(rank, size):
    values = [{"rank": r, "data": "x" * 5000 * r} for r in range(size)]
    found, last = [None] * size, size - 1
    dist.all_gather_object(found, values[rank])
    assert found == values
    found = [None] * size if rank == last else None
    dist.gather_object(values[rank], found, last)
    assert found == (values if rank == last else None)
    own = [None]
    dist.scatter_object_list(own, found, last)
    assert own == [values[rank]]
    dist.broadcast_object_list(own, last)
    assert own == [values[last]]
    if size > 1:
        dist.send_object_list([rank, None], (rank + 1) % size)
        found = [0, 0]
        assert dist.recv_object_list(found, (rank - 1) % size) == (rank - 1) % size
        assert found == [(rank - 1) % size, None]


@on_ranks
def test_functional_collectives_reach_the_group_from_cpp(rank, size):
    inputs, group = [noise(r, (size, 3)) for r in range(size)], dist.group.WORLD
    own = inputs[rank]
    same(functional.all_gather_tensor(own, 0, group) + 0, torch.cat(inputs))
    same(functional.reduce_scatter_tensor(own, "sum", 0, group)[0], tree(inputs)[rank])
    same(functional.all_to_all_single(own, None, None, group) + 0, torch.stack(inputs)[:, rank])
    same(functional.broadcast(own, size - 1, group) + 0, inputs[-1])
    pending = functional.all_reduce(own, "avg", group)
    dist.all_reduce(pending, ReduceOp.MAX)
    same(pending + 0, tree(inputs) / size)


@on_ranks
def test_the_groups_own_methods_take_loose_arguments(rank, size):
    group, own = dist.group.WORLD, torch.tensor([rank + 1.0])
    assert (group.name(), group.group_name, group.group_desc) == ("rankwise", "0", "default_pg")
    pieces = [torch.zeros(1) for _ in range(size)]
    group.allgather(pieces, own).wait()
    assert torch.cat(pieces).tolist() == list(range(1, size + 1))
    group.broadcast(own, size - 1).wait()
    group.allreduce(own).wait()
    group.reduce(own, root=0, op=ReduceOp.MAX).wait()
    assert group.allreduce([own], ReduceOp.MIN).get_future().wait()[0].item() == size * size
    assert group.world.all_reduce(rank) == sum(range(size))


@on_ranks
def test_tensors_keep_their_modes_and_their_storage_can_still_be_freed(rank, size):
    leaf = torch.nn.Parameter(noise(rank, (3, 2)).t())
    with torch.inference_mode():
        frozen = noise(rank, (3, 2)).t()
    for tensor in (leaf, frozen):
        dist.broadcast(tensor, 0, async_op=True).wait()
        dist.all_reduce(tensor, ReduceOp.AVG)
        same(tensor.detach(), tree([noise(0, (3, 2)).t()] * size) / size)
    assert leaf.requires_grad
    assert leaf.grad_fn is None
    assert leaf.untyped_storage().resize_(0).size() == 0


@on_ranks
def test_messages(rank, size):
    after, before = (rank + 1) % size, (rank - 1) % size
    for dtype, (layout, _) in itertools.product(MOVED, ways(rank)):
        first, second = (blank((300, 50), dtype, layout) for _ in range(2))
        sent = [laid_out(noise(2 * rank + tag, (300, 50), dtype), layout) for tag in (0, 1)]
        steps = [
            dist.P2POp(dist.irecv, second, before, tag=1),
            dist.P2POp(dist.irecv, first, before),
        ]
        steps += [dist.P2POp(dist.isend, sent[tag], after, tag=tag) for tag in (0, 1)]
        for work in dist.batch_isend_irecv(steps):
            work.wait()
        same([first, second], [noise(2 * before + tag, (300, 50), dtype) for tag in (0, 1)])
    if rank > 0:
        dist.send(torch.tensor([10 * rank]), 0, tag=7)
        return
    own = torch.tensor(0)
    heard = [(dist.recv(own, tag=7), own.item()) for _ in range(size - 1)]
    assert sorted(heard) == [(r, 10 * r) for r in range(1, size)]
