"""Reads a call's options, which PyTorch gives as one object or as loose arguments."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any

from torch.distributed import ReduceOp


class Options:
    """The loose form, under the names that PyTorch's option objects use."""

    asyncOp = True
    reduceOp: Any = ReduceOp(ReduceOp.SUM)
    rootRank = 0
    timeout = timedelta(0)


#: The option that a loose argument of each type stands for, and how to convert it.
_LOOSE: dict[type, tuple[str, Callable[[Any], object]]] = {
    int: ("rootRank", int),
    timedelta: ("timeout", lambda timeout: timeout),
    float: ("timeout", lambda seconds: timedelta(seconds=seconds)),
    ReduceOp: ("reduceOp", lambda operator: operator),
    ReduceOp.RedOpType: ("reduceOp", ReduceOp),
}


def read(given: tuple[Any, ...], named: dict[str, Any]) -> Options:
    """The options that follow the tensors in a call of a process group's method."""
    options = Options()
    for value in (*given, *named.values()) if named else given:
        if type(value) in _LOOSE:
            name, convert = _LOOSE[type(value)]
            setattr(options, name, convert(value))
        elif hasattr(value, "asyncOp"):
            options = value
        elif value is not None:
            raise TypeError(f"expected a root, an operator, a time-out or options, not {value!r}")
    return options
