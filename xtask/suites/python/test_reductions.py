"""Operators and numeric dtypes, and the reductions that compute on elements."""

import math
import operator
from fractions import Fraction

import numpy as np
import pytest
from samples import COMPLEX, FLOATS, INTEGERS, LAYOUTS, SWAPPED, same, sample, tree

import rankwise

UFUNCS = {
    "sum": np.add,
    "product": np.multiply,
    "min": np.minimum,
    "max": np.maximum,
    "nan_min": np.fmin,
    "nan_max": np.fmax,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}


def times(left, right):
    """NumPy may fuse the steps of a complex product."""
    result = np.empty_like(left)
    result.real = left.real * right.real - left.imag * right.imag
    result.imag = left.real * right.imag + left.imag * right.real
    return result


def reduced(inputs, ufunc):
    dtype = inputs[0].dtype
    if dtype.char == "e":
        inputs = [a.astype("f4") for a in inputs]
    return tree(inputs, times if ufunc is np.multiply and dtype.char in "FD" else ufunc).astype(
        dtype
    )


@pytest.mark.ranks(5)
@pytest.mark.parametrize("dtype", ["?", *INTEGERS, *FLOATS, *COMPLEX, *SWAPPED])
def test_every_operator_on_every_numeric_dtype(world, dtype):
    for length in (5, 20_001):
        inputs = [sample(r, (length,), dtype) for r in range(world.size)]
        for name, ufunc in UFUNCS.items():
            if name in ("and", "or", "xor") and np.dtype(dtype).kind in "fc":
                continue
            expected, own = reduced(inputs, ufunc), inputs[world.rank].copy()
            same(world.all_reduce(own, name), expected)
            same(world.reduce_scatter(own, name), np.array_split(expected, world.size)[world.rank])
            same(world.all_reduce(own, ufunc if world.rank % 2 else name, out=own), expected)


def test_byte_order_may_differ_in_a_reduction(world):
    own = sample(world.rank, (9,), "<>"[world.rank % 2] + "f8")
    same(world.all_reduce(own), tree([sample(r, (9,)) for r in range(3)], np.add).astype(own.dtype))


def test_python_numbers_stay_python_numbers(world):
    rank = world.rank
    for own, op, expected in [
        (rank + 1, " Product\n", 6),
        (rank / 2, "SUM", 1.5),
        (rank * 1j, "sum", 3j),
        (rank > 0, "sum", 2),
        (rank > 0, "and", False),
        (np.float32(rank), "NanMax", np.float32(2)),
        (np.array(rank, "i2"), "max", np.int16(2)),
    ]:
        result = world.all_reduce(own, op)
        assert (type(result), result) == (type(expected), expected)
    assert world.exclusive_scan(rank + 1) == [None, 1, 3][rank]
    same(world.all_gather([rank]), np.arange(3))


@pytest.mark.ranks(4)
@pytest.mark.parametrize("dtype", FLOATS)
def test_extremes_propagate_nan_and_order_zeros(world, dtype):
    for holder in range(4):
        own = np.array([np.nan if world.rank == holder else world.rank + 1], dtype)
        assert np.isnan(world.all_reduce(own, "min")).all()
        assert world.all_reduce(own, "nan_min") == (2 if holder == 0 else 1)
        zero = np.array(-0.0 if world.rank == holder else 0.0, dtype)
        assert np.signbit(world.all_reduce(zero, "min"))
        assert not np.signbit(world.all_reduce(zero, "max"))


@pytest.mark.ranks(4)
def test_the_same_bits_whatever_the_size_or_route(world):
    own = [1e16, 1.0, -1e16, 1.0][world.rank]
    for tiling in (None, "bisection", "Fanout: 1"):
        world.set_tiling(tiling)
        for length in (1, 3_000, 300_000):
            same(world.all_reduce(np.full(length, own)), np.full(length, (1e16 + 1) + (-1e16 + 1)))
    a, b = sample(world.rank, (7,)), sample(world.rank + 9, (90_000,))
    same(world.all_reduce(np.r_[a, b]), np.r_[world.all_reduce(a), world.all_reduce(b)])


@pytest.mark.ranks(2, 5)
@pytest.mark.parametrize("length", [1, 6, 30_000])
def test_callables_and_ufuncs_need_not_commute(world, length):
    inputs = [sample(r, (length,), "i2").astype("i8") for r in range(world.size)]
    own = inputs[world.rank]
    for op in (lambda a, b: 3 * a - b, np.subtract, np.frompyfunc(operator.sub, 2, 1)):
        expected = tree(inputs, op).astype("i8")
        same(world.all_reduce(own, op), expected)
        same(world.start_all_reduce(own, op).wait(), expected)
        same(world.scan(own, op), tree(inputs[: world.rank + 1], op).astype("i8"))


@pytest.mark.parametrize("op", [max, math.gcd, lambda a, b: a if abs(a) > b else b])
def test_a_function_of_two_numbers_is_an_operator(world, op):
    inputs = [sample(r, (40,), "i2").astype("i4") for r in range(3)]
    expected = [tree(column, op) for column in np.array(inputs).T]
    same(world.all_reduce(inputs[world.rank], op), np.array(expected, "i4"))


@pytest.mark.parametrize("prefix", ["", "start_"])
@pytest.mark.parametrize("length", [3, 100_000])
def test_an_operator_that_raises_fails_the_peers(world, prefix, length):
    def add(a, b):
        if world.rank == 1:
            raise KeyError("boom")
        return a + b

    def calls():
        result = getattr(world, prefix + "all_reduce")(np.arange(length), add)
        same(result.wait() if prefix else result, 3 * np.arange(length))
        world.barrier()

    with pytest.raises(KeyError if world.rank == 1 else rankwise.RankFailedError, match="boom"):
        calls()


def test_a_function_that_reduces_one_array_stands_for_its_operator(world):
    own = np.arange(3) * world.rank
    same(world.all_reduce(own, sum), np.arange(3) * 3)
    same(world.all_reduce(own, np.max), np.arange(3) * 2)
    assert world.all_reduce_object([world.rank], sum) == [0, 1, 2]


def test_an_operator_cannot_silently_cut_strings(world):
    with pytest.raises((ValueError, rankwise.RankFailedError), match="too long for <U2"):
        world.all_reduce(np.array(["ab"]), lambda a, b: np.char.add(a, b))


def test_an_operator_cannot_silently_lose_fractions(world):
    with pytest.raises((TypeError, rankwise.RankFailedError), match="Cannot cast"):
        world.all_reduce(np.arange(4), lambda a, b: (a + b) / 2)


@pytest.mark.ranks(1, 2, 3, 5)
@pytest.mark.parametrize("dtype", ["f4", "f8", ">f8"])
def test_exact_sums_match_fractions_on_any_number_of_ranks(world, dtype):
    whole = (sample(0, (40, 3)) * 10.0 ** np.arange(-20, 20)[:, None] / 1e4).astype(dtype)
    rows, scalar = rankwise.partition(40, world.size, world.rank), whole.dtype.type
    columns = [sum(map(Fraction, column.tolist())) for column in whole.T]
    squares = sum(Fraction(x) ** 2 for x in whole.ravel().tolist())
    for layout in LAYOUTS:
        piece = layout(whole[rows])
        same(world.exact_sum(piece), scalar(sum(columns)))
        same(world.exact_mean(piece), scalar(sum(columns) / 120))
        same(world.exact_dot(piece, whole[rows]), scalar(squares))
        same(world.exact_norm(piece), scalar(Fraction(math.isqrt(int(squares * 4**99)), 2**99)))
        same(world.exact_sum_along(piece), np.array(columns, scalar))
        same(world.exact_mean_along(piece.T, -1), np.array([c / 40 for c in columns], scalar))


def test_accumulators_and_complex_sums(world):
    own = [1e300, 3.0, -1e300][world.rank]
    same(world.exact_sum([own + 1j]), 3 + 3j)
    total, squares = rankwise.Accumulator(), rankwise.Accumulator()
    total.add(own)
    total.add(np.array([0.5, 0.5], "f4"))
    total.add_products([2.0], [0.5])
    squares.add_squares([[3.0], [4.0], [0.0]][world.rank])
    world.exact_merge([total, squares])
    total.merge(total)
    assert (float(total), total.divided(4), squares.sqrt()) == (18, 4.5, 5)
    same(total.round("f4"), np.float32(18))
    total.clear()
    assert total.round() == 0


@pytest.mark.ranks(1, 3, 4)
@pytest.mark.parametrize("dtype", ["f8", "i2", "c8", "g", ">f4"])
def test_shards_follow_the_tree_over_elements(world, dtype):
    whole = sample(1, (23, 2), dtype)
    piece = LAYOUTS[world.rank](whole[rankwise.partition(23, world.size, world.rank)])
    leaves = list(whole.reshape(-1, 1))
    same(world.reduce_shards(piece), tree(leaves, np.add)[0])
    same(world.reduce_shards(piece, lambda a, b: a - b), tree(leaves, np.subtract)[0])
    assert world.reduce_shards(piece[:0]) is None


@pytest.mark.parametrize("dtype", ["f4", "u1", "?", ">i4"])
def test_where_the_extremes_are(world, dtype):
    inputs = np.array([sample(r, (4, 5), dtype) for r in range(3)])
    own = LAYOUTS[world.rank + 1](inputs[world.rank])
    for which in ("min", "max"):
        values, ranks = getattr(world, f"all_reduce_arg_{which}")(own)
        same(values, getattr(inputs, which)(0))
        same(ranks, getattr(inputs, f"arg{which}")(0))
        expected = (getattr(inputs, which)(), getattr(inputs, f"arg{which}")())
        assert getattr(world, f"arg_{which}_shards")(own) == expected
    assert world.arg_min_shards(own[:0]) is None


@pytest.mark.parametrize("dtype", ["f2", "f8", "c16", "g"])
def test_means(world, dtype):
    inputs = [sample(r, (6, 4), dtype) for r in range(3)]
    total = tree([a.astype("f4") if dtype == "f2" else a for a in inputs], np.add)
    expected = (total.view(total.real.dtype) / 3).view(total.dtype).astype(dtype)
    for layout in LAYOUTS:
        own = layout(inputs[world.rank])
        same(world.all_reduce_mean(own), expected)
        same(world.all_reduce_mean(own, out=layout(np.zeros_like(own))), expected)
        assert world.all_reduce_mean(own, out=own) is own
        same(own, expected)
    assert world.all_reduce_mean(world.rank**2) == 5 / 3


@pytest.mark.parametrize("dtype", ["f4", ">i8", "g", "m8[s]"])
def test_a_batch_is_reduced_in_place(world, dtype):
    shapes = [(3,), (0, 2), (), (70, 90), (2, 2), (5, 1)]
    inputs = [[sample(r + 9 * len(shape), shape, dtype) for r in range(3)] for shape in shapes]
    arrays = [layout(each[world.rank]) for layout, each in zip(LAYOUTS, inputs, strict=True)]
    world.all_reduce_batch(iter(arrays), "max")
    for array, each in zip(arrays, inputs, strict=True):
        same(array, np.asarray(tree(each, np.maximum), dtype))
    world.all_reduce_batch([])


@pytest.mark.ranks(3, 17)
@pytest.mark.parametrize(
    ("op", "number"), [("sum", 2**62), ("product", -(2**21) - 1), (sum, 2**62)]
)
def test_pythons_own_integers_raise_and_do_not_wrap(world, op, number):
    assert world.all_reduce((2**63 - 1) * (world.rank == 1)) == 2**63 - 1
    for call in [
        lambda group: group.all_reduce(number, op),
        lambda group: group.start_all_reduce(number, op).wait(),
        lambda group: (group.scan(number, op), group.barrier()),
    ]:
        with pytest.raises((OverflowError, rankwise.RankFailedError), match="not fit in 64 bits"):
            call(world.duplicate())
