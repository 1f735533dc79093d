"""The operators that the core has no kernel for, as functions that it can call."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankwise import _dtypes

Array = NDArray[Any]
Function = Callable[[Any, Any], Any]

_UFUNCS: dict[str, np.ufunc] = {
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
_ON_OBJECTS: dict[str, Function] = {
    "sum": operator.add,
    "product": operator.mul,
    "min": min,
    "max": max,
    "nan_min": lambda left, right: right if math.isnan(left) else min(left, right),
    "nan_max": lambda left, right: right if math.isnan(left) else max(left, right),
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
}
_NAMES = {ufunc: name for name, ufunc in _UFUNCS.items()}
# Their second argument is no operand, so to call them would give nonsense.
_REDUCERS: list[tuple[object, str]] = [
    *[(sum, "sum"), (np.sum, "sum"), (np.prod, "product")],
    *[(np.min, "min"), (np.amin, "min"), (np.max, "max"), (np.amax, "max")],
    *[(np.nanmin, "nan_min"), (np.nanmax, "nan_max")],
]
_ON_BOOL: dict[object, str] = {
    "sum": "or",
    "product": "and",
    np.logical_and: "and",
    np.logical_or: "or",
    np.logical_xor: "xor",
}


def _meant(op: str | Function) -> str | Function:
    return next((name for reducer, name in _REDUCERS if op is reducer), op)


def simplify(op: str | Function, dtype: np.dtype[Any]) -> str | Function:
    """The name of a built-in operator that does what `op` does to `dtype`, or else `op`."""
    op = _NAMES.get(op, op) if isinstance(op, np.ufunc) else _meant(op)
    if dtype == np.bool_ and isinstance(op, str | np.ufunc):
        return _ON_BOOL.get(op, op)
    return op


def for_objects(op: str | Function) -> Function:
    op = _meant(op)
    return _ON_OBJECTS[op] if isinstance(op, str) else op


def for_arrays(op: str | Function, dtype: np.dtype[Any]) -> Callable[[Array, Array], Array]:
    """A function of two runs of elements that gives a new one. Raises if `op` cannot apply."""
    function = _UFUNCS[op] if isinstance(op, str) else op
    if dtype == _dtypes.bfloat16:
        wide = for_arrays(op, np.dtype(np.float32))
        return lambda left, right: _dtypes.narrow(wide(_dtypes.widen(left), _dtypes.widen(right)))
    if not isinstance(function, np.ufunc):
        return lambda left, right: _call(function, left, right)
    if (function.nin, function.nout, function.signature) != (2, 1, None):
        raise TypeError("a ufunc must combine two elements into one")
    if dtype.kind in "SU":
        raise TypeError("strings would be cut to a fixed length")
    if all(types.endswith("O") for types in function.types):
        return lambda left, right: _store(function(left, right).tolist(), left)
    orders_zeros = dtype.kind == "f" and op in ("min", "max", "nan_min", "nan_max")

    def apply(left: Array, right: Array) -> Array:
        # Zeros, so that the padding in a long double is the same on every rank.
        result = np.zeros_like(left)
        function(left, right, out=result)
        if orders_zeros:
            ties = left == right
            left_wins = np.signbit(left) == str(op).endswith("min")
            result[ties] = np.where(left_wins, left, right)[ties]
        return result

    apply(np.empty(0, dtype), np.empty(0, dtype))
    return apply


def _call(function: Function, left: Array, right: Array) -> Array:
    """Calls it on whole runs if it can take them, and else on each pair of elements, as for `max`."""
    try:
        result = function(left.copy(), right.copy())
    except (TypeError, ValueError):
        result = None
    if not isinstance(result, np.ndarray) or result.shape != left.shape:
        result = [function(*pair) for pair in zip(left, right, strict=True)]
    return _store(result, left)


def _store(values: Array | list[Any], like: Array) -> Array:
    result = np.zeros_like(like)
    if isinstance(values, list) and like.dtype.names is not None:
        result[:] = values
        return result
    values = np.asarray(values)
    if values.shape != like.shape:
        raise TypeError("an operator must give one element for each pair")
    both_integers = values.dtype.kind in "iu" and like.dtype.kind in "iu"
    np.copyto(result, values, casting="unsafe" if both_integers else "same_kind")
    if like.dtype.kind in "SU" and not np.array_equal(result, values):
        raise ValueError(f"an operator gave a string that is too long for {like.dtype}")
    return result
