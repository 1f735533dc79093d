"""Arrays to test with, and what NumPy says that the results should be."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]

INTEGERS = ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]
FLOATS = ["f2", "f4", "f8", "g"]
COMPLEX = ["c8", "c16", "G"]
SWAPPED = [">i2", ">u8", ">f2", ">f8", ">c8"]


def sample(seed: int, shape: Sequence[int], dtype: DTypeLike = "f8") -> Array:
    """The same on whichever rank it is made, and not constant."""
    dtype, random = np.dtype(dtype), np.random.default_rng(seed)
    if dtype.kind == "b":
        return np.asarray(random.random(shape) < 0.5)
    if dtype.kind == "f":
        return np.asarray(random.normal(size=shape)).astype(dtype)
    if dtype.kind == "c":
        return np.asarray(random.normal(size=shape) + 1j * random.normal(size=shape)).astype(dtype)
    if dtype.kind in "SU":
        return np.asarray(random.integers(0, 10**6, shape)).astype(dtype)
    if dtype.names is not None:
        records = np.zeros(shape, dtype)
        for index, name in enumerate(dtype.names):
            records[name] = sample(seed + 100 * index, records[name].shape, records[name].dtype)
        return records
    bits = bytearray(random.bytes(math.prod(shape) * dtype.itemsize))
    return np.frombuffer(bits, dtype).reshape(shape)


def tree(values: Sequence[Any], combine: Callable[[Any, Any], Any]) -> Any:
    """The promised order of a reduction."""
    if len(values) == 1:
        return values[0]
    middle = 1 << (len(values) - 1).bit_length() - 1
    return combine(tree(values[:middle], combine), tree(values[middle:], combine))


def _within(whole: Array, view: Array) -> Array:
    view[...] = whole
    return view


def _stepped(a: Array) -> Array:
    wide = np.zeros([2 * extent for extent in a.shape], a.dtype)
    return _within(a, wide[(slice(1, None, 2),) * a.ndim] if a.ndim else wide)


def _unaligned(a: Array) -> Array:
    return _within(a, np.ndarray(a.shape, a.dtype, bytearray(a.nbytes + 1), offset=1))


def _field(a: Array) -> Array:
    return _within(a, np.zeros(a.shape, [("tag", "u1"), ("value", a.dtype)])["value"])


LAYOUTS: list[Callable[[Array], Array]] = [
    lambda a: a.copy(order="C"),
    lambda a: a.copy(order="F"),
    lambda a: np.flip(np.flip(a).copy()) if a.ndim else a.copy(),
    _stepped,
    _unaligned,
    _field,
]
"""Each gives a new array with the same elements."""


def same(found: Any, expected: Any) -> None:
    found, expected = np.asarray(found), np.asarray(expected)
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape), (found, expected)
    if found.dtype.names is not None:
        for name in found.dtype.names:
            same(found[name], expected[name])
    else:
        assert np.array_equal(found, expected, equal_nan=found.dtype.kind in "fcmM"), (
            found,
            expected,
        )
